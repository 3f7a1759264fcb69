"""What counts as a JSON value here, and when two of them are the same."""

from collections.abc import Mapping
from typing import Any

from .errors import SessionwireError, quote

MAX_NUMBER = 2**53


def check_value(name: str, value: Any, depth: int, max_depth: int | None = None) -> None:
    """Refuse a value that nests past `depth` levels, or holds a number JavaScript would round."""
    kind = type(value)
    if kind is dict or kind is list:
        max_depth = depth if max_depth is None else max_depth
        if depth <= 0:
            raise SessionwireError(
                "invalid", f"{quote(name)} is nested too deeply: at most {max_depth} levels."
            )
        for item in value.values() if kind is dict else value:
            if type(item) is not str:
                check_value(name, item, depth - 1, max_depth)
    elif (kind is int or kind is float) and not -MAX_NUMBER <= value <= MAX_NUMBER:
        raise SessionwireError(
            "invalid", f"{quote(name)} holds a number that is not within ±2^53. Send it as text."
        )


def without_nones(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def same(a: Any, b: Any) -> bool:
    """JSON's equality, in which `true` is not `1`, though Python says that it is."""
    if a is b:
        return True
    if a != b:
        return False
    if type(a) is dict:
        return all(same(item, b[key]) for key, item in a.items())
    if type(a) is list:
        return all(map(same, a, b))
    return (type(a) is bool) == (type(b) is bool)
