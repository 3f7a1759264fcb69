"""Parsing a request's path, query string and headers into what a socket's message would hold."""

import re
from functools import cache
from typing import Any

import msgspec
from starlette.requests import Request

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import Position, Subscribe
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.queries import Query


def session_id(text: str, source: str) -> str:
    """`source` says in the error where the id came from."""
    return convert({"session": text}, Subscribe, source).session


def query_args(request: Request, query: type[Query] | None) -> dict[str, Any]:
    args: dict[str, Any] = {}
    integers = _integer_fields(query) if query else ()
    for key, text in request.query_params.multi_items():
        if not text:  # Forms and URL templates send an absent value as an empty one.
            continue
        if key in args:
            raise SessionwireError("invalid", f"{quote(key)} is in the query string twice.")
        is_integer = key in integers and re.fullmatch(r"-?[0-9]{1,20}", text)
        args[key] = int(text) if is_integer else text
    return args


def last_position(request: Request) -> Position | None:
    if not (last_id := request.headers.get("last-event-id")):
        return None
    if match := re.fullmatch(r"([0-9]{1,15}):([0-9]{1,15})", last_id):
        return Position(int(match[1]), int(match[2]))
    raise SessionwireError("invalid", "Last-Event-ID must be an id from this stream: SEQ:AT.")


def content_length(request: Request) -> int:
    declared = request.headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


@cache
def _integer_fields(query: type[Query]) -> set[str]:
    return {
        field.encode_name
        for field in msgspec.structs.fields(query)
        if isinstance(msgspec.inspect.type_info(field.type), msgspec.inspect.IntType)
    }
