"""Decoding a client's JSON into messages, and turning a refusal into one."""

from contextlib import suppress
from typing import Any

import msgspec
import orjson
from msgspec import DecodeError, Raw, Struct, field
from msgspec.json import Decoder

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Error, FromClient, Hello, Ping, SendOp, Subscribe
from sessionwire.protocol.parsing import convert, parse_message

MAX_JSON_DEPTH = 254  # orjson decodes deeper values than this, but can't encode them again.

Frame = bytes | bytearray | memoryview


class FlatOp(SendOp, tag="op"):
    """An op whose arguments don't nest, so it needs no check against `MAX_JSON_DEPTH`."""

    args: dict[str, str | int | float | bool | None] = field(default_factory=dict)
    expect: None = None


_Common = FlatOp | Hello | Subscribe | Ping
_decode_common = Decoder(list[_Common] | _Common).decode


class _FirstItem(Struct, array_like=True):
    """Decoding an array as this type skips the other items, and allocates nothing for them."""

    message: Raw


class _TypeOnly(Struct):
    type: str


def decode_json(data: Frame) -> Any:
    try:
        value = orjson.loads(data)
        if len(data) > 2 * MAX_JSON_DEPTH:
            orjson.dumps(value)
    except orjson.JSONDecodeError as error:
        raise SessionwireError("invalid", f"This is not valid JSON text: {error}.") from None
    except orjson.JSONEncodeError:
        raise SessionwireError("invalid", "This JSON text is nested far too deeply.") from None
    return value


def decode_frame(frame: Frame) -> list[Any]:
    """A frame of common messages is parsed in one pass. Any other gives plain JSON values.

    `typed` then parses those values one by one, so that a wrong message fails alone.
    """
    try:
        decoded = _decode_common(frame)
    except (DecodeError, UnicodeError, RecursionError):  # Looking for "type" can recurse.
        decoded = decode_json(frame)
    return decoded if type(decoded) is list else [decoded]


def typed(message: Any) -> FromClient:
    return message if isinstance(message, _Common) else parse_message(message)


def decode_hello(frame: bytes) -> Hello:
    """A socket's first message. Nothing else is decoded for an unauthenticated client."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        is_array = frame.lstrip().startswith(b"[")
        first = msgspec.json.decode(frame, type=_FirstItem).message if is_array else frame
        if msgspec.json.decode(first, type=_TypeOnly).type == "hello":
            return msgspec.json.decode(first, type=Hello)
    raise SessionwireError(
        "unauthorized", 'The first message must be a "hello", in JSON, with only a "token".'
    )


def session_id(text: str, source: str) -> str:
    """`source` says in the error where the id came from."""
    return convert({"session": text}, Subscribe, source).session


def error_message(error: SessionwireError, session: Any = None, id: Any = None) -> Error:
    """`session` and `id` may be unchecked input. They are echoed only if they are short text."""
    session, id = (v if type(v) is str and len(v) <= 1024 else None for v in (session, id))
    return Error(error.code, error.message, session, id, error.retry_after)
