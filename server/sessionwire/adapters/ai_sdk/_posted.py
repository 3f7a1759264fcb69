"""Finds what is new in a POST, which holds the whole chat. The rest is left undecoded."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.ops import Id

T = TypeVar("T")

MAX_PARTS = 10_000
MAX_MESSAGES = 50_000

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


class Posted(NamedTuple):
    session: str
    action: Literal["send", "edit", "regenerate", "approve"]
    message_id: str
    parts: list[PostedPart]
    metadata: Raw
    replaces: str | None
    """The answer that is to be regenerated, if the client named it."""


def parse(data: bytes | bytearray) -> Posted:
    body = _decode_at_most(MAX_MESSAGES, "messages", data, _Body, "The body")
    named = next((m for m in reversed(body.messages) if m.id == body.message_id), None)
    action: Literal["send", "edit", "regenerate", "approve"]
    if body.trigger == "regenerate-message":
        action = "regenerate"
        message = next((m for m in reversed(body.messages) if m.role == "user"), None)
    else:
        message = named or next(reversed(body.messages), None)
        action = "edit" if body.message_id else "send"
        if message and message.role == "assistant":
            action = "approve"
    if message is None or (message.role != "user" and action != "approve"):
        raise SessionwireError(
            "invalid", '"messages" must end with a user\'s message, or with an approval.'
        )
    parts = _decode_at_most(MAX_PARTS, "parts", message.parts, list[PostedPart], '"parts"')
    message_id = body.message_id if action == "edit" and body.message_id else message.id
    replaces = None if named else body.message_id
    return Posted(body.id, action, message_id, parts, message.metadata, replaces)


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
