"""A query string's text as the values that it stands for."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec.inspect import BoolType, IntType, type_info
from starlette.requests import Request

from sessionwire.protocol.errors import SessionwireError, quote

_SCALARS: dict[type, type] = {IntType: int, BoolType: bool}
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9])")


def arguments(request: Request, kind: type[msgspec.Struct] | None) -> dict[str, Any]:
    """Text that doesn't fit its field is left as it is, for the field's own check to refuse."""
    args: dict[str, Any] = {}
    types = _scalar_fields(kind) if kind else {}
    for key, text in request.query_params.multi_items():
        if not text:  # Forms and URL templates send an absent value as an empty one.
            continue
        if kind and _ignores(kind, key):  # It may be for the app's own `auth`.
            continue
        if key in args:
            raise SessionwireError("invalid", f"{quote(key)} is in the query string twice.")
        args[key] = text
        if key in types:
            bare = _LEADING_ZEROS.sub("", text.strip())
            with suppress(msgspec.ValidationError):
                args[key] = msgspec.convert(bare, types[key], strict=False)
    return args


def _ignores(kind: type[msgspec.Struct], key: str) -> bool:
    is_strict = kind.__struct_config__.forbid_unknown_fields
    return not is_strict and key not in kind.__struct_encode_fields__


@cache
def _scalar_fields(kind: type[msgspec.Struct]) -> dict[str, type]:
    """The fields that take a number or a boolean, optional ones included."""
    return {
        field.encode_name: _SCALARS[type(choice)]
        for field in msgspec.structs.fields(kind)
        for info in [type_info(field.type)]
        for choice in getattr(info, "types", [info])
        if type(choice) in _SCALARS
    }
