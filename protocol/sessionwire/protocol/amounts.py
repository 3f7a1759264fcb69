"""Numbers with a unit, as people write them in settings and in calls."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

Duration = float | str | timedelta
"""Seconds, or text with a unit such as `"30m"`."""

_TIME_UNITS = {"": 1000, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def amount(value: Any, units: Mapping[str, int], expected: str) -> int:
    """A number above zero, times its unit. Anything else raises `ValueError(expected)`."""
    match = re.fullmatch(r"(\d{1,30}(?:\.\d*)?|\.\d+)\s*([a-z]*)", str(value).strip().lower())
    if (
        not match
        or match[2] not in units
        or not (total := round(float(match[1]) * units[match[2]]))
    ):
        raise ValueError(expected)
    return total


def duration(value: Any) -> int:
    """In milliseconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return amount(value, _TIME_UNITS, "seconds above zero, or a time such as 500ms, 30m or 24h")


def duration_or_zero(value: Any) -> int:
    is_zero = value == timedelta() or re.fullmatch(r"[0.]+\s*(ms|[smhd])?", str(value).strip())
    return 0 if is_zero else duration(value)
