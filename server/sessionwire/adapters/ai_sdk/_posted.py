"""Finds what is new in a POST, which holds the whole chat. The rest is left undecoded."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.ops import Id, Object

T = TypeVar("T")

MAX_PARTS = 10_000
MAX_MESSAGES = 50_000
MAX_BODY_BYTES = 64 * 1024

_remaining: ContextVar[Iterator[int]] = ContextVar("remaining")


class _TooMany(Exception):
    pass


class _Counted(Struct, gc=False):
    """Stops a list while it is decoded. msgspec checks a length only when it has built it all."""

    def __post_init__(self) -> None:
        if next(_remaining.get(), None) is None:
            raise _TooMany


class Approval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class PostedPart(_Counted, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    approval: Approval | None = None
    provider_executed: bool | None = None
    output: Raw = Raw(b"null")
    error_text: str | None = None


class _Message(_Counted):
    id: Id
    role: str
    parts: Raw
    metadata: Raw = Raw(b"null")


class _Body(Struct, rename="camel"):
    id: str
    messages: list[_Message]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: Id | None = None


class _Envelope(Struct):
    messages: Raw


class Posted(NamedTuple):
    session: str
    action: Literal["send", "edit", "regenerate", "respond"]
    message_id: str
    parts: list[PostedPart]
    metadata: Raw
    replaces: str | None
    """The answer that is to be regenerated, if the client named it."""
    body: Object
    """The page's own fields."""


def parse(data: bytes | bytearray) -> Posted:
    body = _decode_at_most(MAX_MESSAGES, "messages", data, _Body, "The body")
    named = next((m for m in reversed(body.messages) if m.id == body.message_id), None)
    action: Literal["send", "edit", "regenerate", "respond"]
    if body.trigger == "regenerate-message":
        action = "regenerate"
        message = next((m for m in reversed(body.messages) if m.role == "user"), None)
    else:
        message = named or next(reversed(body.messages), None)
        action = "edit" if body.message_id else "send"
        if message and message.role == "assistant":
            action = "respond"
    if message is None or (message.role != "user" and action != "respond"):
        raise SessionwireError(
            "invalid", '"messages" must end with a user\'s message, or with answers to tools.'
        )
    parts = _decode_at_most(MAX_PARTS, "parts", message.parts, list[PostedPart], '"parts"')
    message_id = body.message_id if action == "edit" and body.message_id else message.id
    replaces = None if named else body.message_id
    return Posted(body.id, action, message_id, parts, message.metadata, replaces, _own_fields(data))


def _own_fields(data: bytes | bytearray) -> Object:
    if len(data) - len(decode(data, _Envelope, "The body").messages) > MAX_BODY_BYTES:
        raise SessionwireError(
            "too_large", f'The fields beside "messages" can have at most {MAX_BODY_BYTES} bytes.'
        )
    fields = decode(data, dict[str, Raw], "The body")
    own = (key for key in fields if key not in _Body.__struct_encode_fields__)
    return {key: decode(fields[key], object, "The body") for key in own}


def _decode_at_most(
    limit: int, items: str, data: bytes | bytearray | Raw, kind: type[T], subject: str
) -> T:
    _remaining.set(iter(range(limit)))
    try:
        return decode(data, kind, subject)
    except _TooMany:
        raise SessionwireError("too_large", f"There can be at most {limit} {items}.") from None


def decode(data: bytes | bytearray | Raw, kind: type[T], subject: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        problem = str(error)[:200]
    except RecursionError:
        problem = "it is nested far too deeply"
    raise SessionwireError("invalid", f"{subject} is not what useChat sends: {problem}.")
