"""From a client's bytes to requests for the engine, with every check that needs no session."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
import orjson
from msgspec import DecodeError, Raw, Struct, field
from msgspec.json import Decoder

from sessionwire.kernel.access import Identity, check_granted, check_op, check_service
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Error, FromClient, Hello, Ping, SendOp, SendQuery, Subscribe
from sessionwire.protocol.parsing import parse_message, parse_op, parse_query
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.protocol.values import check_value
from sessionwire.runtime import OpRequest, QueryRequest
from sessionwire.runtime.requests import Caller
from sessionwire.settings import Settings

DEEPEST_JSON = 254  # What orjson encodes. It decodes more.


class FlatOp(SendOp, tag="op"):
    """An op whose arguments don't nest, so that its frame can't be past `DEEPEST_JSON`."""

    args: dict[str, str | int | float | bool | None] = field(default_factory=dict)
    expect: None = None


_Usual = FlatOp | Hello | Subscribe | Ping
_decode_usual = Decoder(list[_Usual] | _Usual).decode


class _First(Struct, array_like=True):
    """Decoding this passes over the rest of an array, and builds nothing for it."""

    message: Raw


class _Typed(Struct):
    type: str


def decode(data: bytes | bytearray | memoryview | str) -> Any:
    try:
        value = orjson.loads(data)
        if len(data) > 2 * DEEPEST_JSON:
            orjson.dumps(value)
    except orjson.JSONDecodeError as error:
        raise SessionwireError("invalid", f"This is not valid JSON text: {error}.") from None
    except orjson.JSONEncodeError:
        raise SessionwireError("invalid", "This JSON text is nested far too deeply.") from None
    return value


def messages_in(frame: bytes | bytearray | memoryview | str) -> list[Any]:
    """The usual frame's messages come parsed. Any other's are left as JSON, for `parsed`."""
    try:
        decoded = _decode_usual(frame)
    except (DecodeError, UnicodeError, RecursionError):  # Looking for "type" can recurse.
        decoded = decode(frame)
    return decoded if type(decoded) is list else [decoded]


def hello_in(frame: bytes) -> Hello:
    """A socket's first message. Nothing else is decoded for someone who is not known."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        is_array = frame.lstrip().startswith(b"[")
        first = msgspec.json.decode(frame, type=_First).message if is_array else frame
        if msgspec.json.decode(first, type=_Typed).type == "hello":
            return msgspec.json.decode(first, type=Hello)
    raise SessionwireError(
        "unauthorized", 'The first message must be a "hello", in JSON, with only a "token".'
    )


def parsed(message: Any) -> FromClient:
    return message if isinstance(message, _Usual) else parse_message(message)


def op_request(
    caller: Caller, who: Identity, message: SendOp, encoded: bytes, settings: Settings
) -> OpRequest:
    check_granted(who, message.session)
    if len(encoded) > settings.max_op_bytes:
        raise SessionwireError(
            "too_large",
            f"This op is {len(encoded)} bytes, and the limit is {settings.max_op_bytes}.",
        )
    op = parse_op(message.op, message.args, settings.max_depth)
    check_op(who, op)
    for path, value in message.expect or ():
        check_value("expect", path, 1)
        check_value("expect", value, settings.max_depth)
    return OpRequest(caller, who, message, op, encoded)


def query_request(
    caller: Caller, who: Identity, message: SendQuery
) -> QueryRequest | CrossSessionQuery:
    """A request for its session, or else a query that has none."""
    query = parse_query(message.query, message.args)
    if not query.for_users:
        check_service(who, f"The query {query.name}")
    if isinstance(query, CrossSessionQuery):
        if message.session is not None:
            raise SessionwireError("invalid", f'The query {query.name} takes no "session".')
        return query
    if message.session is None:
        raise SessionwireError("invalid", f'The query {query.name} needs a "session".')
    check_granted(who, message.session)
    return QueryRequest(caller, message.session, message.id, query)


def check_room_for(session: str, sessions: Collection[str], settings: Settings) -> None:
    limit = settings.max_subscriptions
    if session not in sessions and len(sessions) >= limit:
        raise SessionwireError(
            "too_large", f"A connection can be in {limit} sessions. Unsubscribe from one first."
        )


def error_message(error: SessionwireError, session: Any = None, id: Any = None) -> Error:
    """The error on the wire. It repeats the sender's session and id, unless they are absurd."""
    session, id = (v if type(v) is str and len(v) <= 1024 else None for v in (session, id))
    return Error(error.code, error.message, session, id, error.retry_after)
