"""The measured costs that the limits on a schema are counted in.

Time is counted in checks. One check is about the time that it takes to find and word one error.
All figures were measured on jsonschema-rs 0.68 and Python 3.11.
"""

from math import inf
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.settings import MIB

# In checks:
VALUE = 0.5  # Visiting a value, apart from its subschemas.
OBJECT = 0.2  # Copying an object or a list, without its contents.
FLOAT = 0.4  # Copying a float or comparing it with a number, which the validator does exactly.
TINY_FLOAT = 4  # The same for a float with hundreds of decimal places.
SUBSCHEMA = 0.015  # Testing a value against one subschema.
PATTERN_STEP = 0.002  # Trying one character at one position in a pattern.

# In bytes of a compiled schema. Compile time is proportional to these.
SUBSCHEMA_BYTES = 2500
REFERENCE_BYTES = 1500
SHAPE_BYTES = 1500
ENTRY_BYTES = 100
BYTES_PER_CHECK = 2000  # What can be compiled in the time of one check.

_USER_SCHEMA_BYTES = 24 * MIB
USER_PATTERN_BYTES = 20 * MIB
_BACKEND_PATTERN_BYTES = 64 * MIB


class MemoryBudget:
    """Add each part's size before building it, so that a large schema is refused early."""

    def __init__(self, *, from_user: bool) -> None:
        self.bytes = 0.0
        self.patterns_limit = USER_PATTERN_BYTES if from_user else _BACKEND_PATTERN_BYTES
        self._limit = _USER_SCHEMA_BYTES if from_user else inf

    def add(self, size: float) -> None:
        self.bytes += size
        if self.bytes > self._limit:
            problem = f'A user\'s "schema" may take {_USER_SCHEMA_BYTES // MIB} MiB once compiled.'
            advice = "Use fewer subschemas, options and patterns, or register the form."
            raise SessionwireError("too_large", f"{problem} {advice}")


def decoded_bytes(value: Any, each_object: int = 250) -> int:
    text = orjson.dumps(value)
    items = text.count(b",") + text.count(b"[")
    return 4 * len(text) + ENTRY_BYTES * items + each_object * text.count(b"{")


def is_tiny_float(value: Any) -> bool:
    return type(value) is float and 0 < abs(value) < 1e-15


def copy_cost(value: Any) -> float:
    """Each error holds a copy of its value, and of the `enum` or `const` that it failed."""
    if type(value) is str:
        return 0.02 + len(value) / (4000 if value.isascii() else 1000)
    if type(value) is list:
        return OBJECT + sum(map(copy_cost, value))
    if type(value) is dict:
        return OBJECT + sum(map(copy_cost, value)) + sum(map(copy_cost, value.values()))
    return TINY_FLOAT if is_tiny_float(value) else FLOAT if type(value) is float else 0.02
