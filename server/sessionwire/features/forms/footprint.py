"""The memory that a compiled schema takes. The time to compile it is in proportion."""

from math import inf
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.settings import MIB

_USERS_BYTES = 24 * MIB
USERS_PATTERNS_BYTES = 20 * MIB
_PATTERNS_BYTES = 64 * MIB

# Measured on jsonschema-rs 0.68 and Python 3.11.
SUBSCHEMA_BYTES = 2500
REFERENCE_BYTES = 1500
SHAPE_BYTES = 1500
ENTRY_BYTES = 100
BYTES_PER_CHECK = 2000
"""What can be compiled in the time of one check."""


class Footprint:
    """Each part is added before it is built, so that a refusal comes early."""

    def __init__(self, *, is_users: bool) -> None:
        self.bytes = 0.0
        self.for_patterns = USERS_PATTERNS_BYTES if is_users else _PATTERNS_BYTES
        self._limit = _USERS_BYTES if is_users else inf

    def add(self, size: float) -> None:
        self.bytes += size
        if self.bytes > self._limit:
            problem = f'A user\'s "schema" may take {_USERS_BYTES // MIB} MiB once compiled.'
            advice = "Use fewer subschemas, options and patterns, or register the form."
            raise SessionwireError("too_large", f"{problem} {advice}")


def decoded_bytes(value: Any, each_object: int = 250) -> int:
    text = orjson.dumps(value)
    items = text.count(b",") + text.count(b"[")
    return 4 * len(text) + ENTRY_BYTES * items + each_object * text.count(b"{")
