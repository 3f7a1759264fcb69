"""The work of the validator's small steps, in checks. Measured on jsonschema-rs 0.68."""

from typing import Any

VALUE = 0.5
"""Going over a value, apart from its subschemas."""
OBJECT = 0.2
"""Copying an object or a list, without its contents."""
FLOAT = 0.4
"""Copying a float or comparing it with a number, which the validator does exactly."""
EXTREME = 4
"""The same for a float with hundreds of decimal places."""
RUN = 0.015
"""Finding whether a value passes one subschema."""
STEP = 0.002
"""Trying one character at one place in a pattern."""


def is_extreme(value: Any) -> bool:
    return type(value) is float and 0 < abs(value) < 1e-15


def copying(value: Any) -> float:
    """Each error holds a copy of its value, and of the `enum` or `const` that it failed."""
    if type(value) is str:
        return 0.02 + len(value) / (4000 if value.isascii() else 1000)
    if type(value) is list:
        return OBJECT + sum(map(copying, value))
    if type(value) is dict:
        return OBJECT + sum(map(copying, value)) + sum(map(copying, value.values()))
    return EXTREME if is_extreme(value) else FLOAT if type(value) is float else 0.02
