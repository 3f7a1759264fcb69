"""What the adapters that read another library's stream have in common."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from inspect import isawaitable
from typing import Any

import orjson

from sessionwire.protocol import Message, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience, Part
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream

log = logging.getLogger("sessionwire.adapters")


class SkippedKinds:
    """Logs each unknown kind once, since a stream may send one with every token."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._seen: set[str] = set()

    def note(self, kind: object) -> None:
        name = kind if isinstance(kind, str) else type(kind).__name__
        if name not in self._seen:
            self._seen.add(name)
            log.warning("Skipped %s of the unknown kind %s.", self._noun, quote(name))


def stream_for(session: Session, message: Message) -> Stream | None:
    """Where a reply handler writes: a new answer, or the rest of one that waited."""
    if message["type"] == "user":
        return session.stream(reply_to=message["id"])
    if message["status"] in ("waiting", "interrupted"):
        return session.stream(resume=message["id"])
    return None


def parts_of(reply: Stream) -> list[Part]:
    """Copies, since each write changes the parts in the state."""
    return [part.copy() for part in message.get("parts", ())] if (message := reply.message) else []


@asynccontextmanager
async def closing(stream: object) -> AsyncIterator[None]:
    """Close the stream when the block ends, so that a stopped answer costs no more tokens."""
    try:
        yield
    finally:
        close = getattr(stream, "aclose", None) or getattr(stream, "close", None)
        if close and isawaitable(closed := close()):
            await closed


def check_audience(audience: Audience) -> None:
    if audience not in ("user", "staff"):
        raise ValueError(f'audience must be "user" or "staff", not {audience!r}')


def audience_keys(audience: Audience) -> Object:
    """The keys that give a part this audience."""
    check_audience(audience)
    return {"audience": "staff"} if audience == "staff" else {}


def upstream_error(why: str) -> SessionwireError:
    return SessionwireError("unavailable", why)


def parse_arguments(text: str) -> dict[str, Any] | None:
    """A tool call's arguments, or `None` if the model didn't write a JSON object."""
    try:
        value = orjson.loads(text.strip() or "{}")
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None
