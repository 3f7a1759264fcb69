"""From the parts of an HTTP request to what a socket's message would hold."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import msgspec
from starlette.requests import Request

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Position, Subscribe
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.queries import QUERIES

_NUMBER_FIELDS = {
    name: {
        field.encode_name
        for field in msgspec.structs.fields(query)
        if isinstance(msgspec.inspect.type_info(field.type), msgspec.inspect.IntType)
    }
    for name, query in QUERIES.items()
}


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SessionwireError("too_large", f"A body can have at most {limit} bytes.")


def check_declared_size(request: Request, limit: int) -> None:
    declared = request.headers.get("content-length", "")
    check_size(int(declared) if declared.isdecimal() else 0, limit)


async def check_unwanted_body(request: Request) -> None:
    """Refuse one that is too large, and keep none of it."""
    check_declared_size(request, MAX_FRAME_BYTES)
    if "transfer-encoding" in request.headers:
        size = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while (message := await request.receive()).get("more_body"):
                    check_size(size := size + len(message.pop("body", b"")), MAX_FRAME_BYTES)


def session_id(request: Request) -> str:
    return convert({"session": request.path_params["session"]}, Subscribe, "path").session


def query_args(request: Request, query: str) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for key, text in request.query_params.multi_items():
        if not text:  # As a form or a URL template leaves a value out.
            continue
        if key in args:
            raise SessionwireError("invalid", f"{quote(key)} is in the query string twice.")
        is_number = key in _NUMBER_FIELDS.get(query, ()) and re.fullmatch(r"-?[0-9]{1,20}", text)
        args[key] = int(text) if is_number else text
    return args


def last_position(request: Request) -> Position | None:
    if not (last_id := request.headers.get("last-event-id")):
        return None
    if match := re.fullmatch(r"([0-9]{1,15}):([0-9]{1,15})", last_id):
        return Position(int(match[1]), int(match[2]))
    raise SessionwireError("invalid", "Last-Event-ID must be an id from this stream: SEQ:AT.")
