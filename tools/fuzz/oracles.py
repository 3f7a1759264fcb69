"""What has to hold, whatever was sent."""

from typing import Any

import jsonschema_rs

from sessionwire.protocol import json_schema

FRAME_BYTES = 2**20
REFUSALS = {"invalid", "too_large", "forbidden", "not_found", "conflict", "unauthorized"}

_STATE = jsonschema_rs.validator_for({"$defs": json_schema()["$defs"], "$ref": "#/$defs/State"})


class Finding(Exception):
    """The server broke a promise."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Finding(otherwise)


def require_equal(promise: str, one: Any, other: Any) -> None:
    if found := difference(one, other):
        raise Finding(f"{promise}: {found}")


def require_schema(state: Any) -> None:
    for error in _STATE.iter_errors(state):
        raise Finding(f"the state fits the schema: {error.instance_path} {error.message[:200]}")


def difference(one: Any, other: Any, path: str = "") -> str | None:
    """The first place where two JSON values differ. `true` is not `1`, but `1.0` is."""
    if type(one) is dict and type(other) is dict:
        if keys := one.keys() ^ other.keys():
            return f"only one has {path}/{min(keys)[:80]}"
        pairs = [(key, one[key], other[key]) for key in one]
    elif type(one) is list and type(other) is list and len(one) == len(other):
        pairs = list(zip(range(len(one)), one, other, strict=True))
    elif one == other and (type(one) is bool) == (type(other) is bool):
        return None
    else:
        return f"{path} is {one!r:.200} and {other!r:.200}"
    for key, a, b in pairs:
        if found := difference(a, b, f"{path}/{key}"):
            return found
    return None
