"""A subscription as another protocol's server-sent events."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol

import orjson
from starlette.types import Send

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.runtime.jobs.waiters import Waiters

from ..accounts import SMALL_BYTES
from .events import EventStream
from .exchange import Exchange


class Translator(Protocol):
    """Turns a subscription into another protocol's server-sent events."""

    finished: bool
    """Once this is true, the response ends."""

    def translate(self, message: Object) -> bytes:
        """What to send for a `snapshot`, `ready`, `event`, `error` or `replied`."""


class TranslatedStream(EventStream):
    def __init__(
        self,
        exchange: Exchange,
        session: str,
        replies: Waiters,
        translator: Translator,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__(exchange, session, None)
        self._replies, self._translator = replies, translator
        self.headers.update(headers)
        # A translator may keep a replica of the state, whose memory counts as unsent bytes.
        self._snapshot_size = self._growth = 0
        self._has_gap = False

    def unsent_bytes(self) -> int:
        return super().unsent_bytes() + self._snapshot_size + self._growth

    def backlog_bytes(self) -> int:
        return super().backlog_bytes() + self._growth

    def send(self, messages: bytes) -> None:
        translator, account = self._translator, self.account
        is_large = self._growth + len(messages) > SMALL_BYTES
        self._has_gap |= bool(is_large and account and account.is_behind())
        if self._has_gap and not self._ended:
            asyncio.get_running_loop().call_soon(self.end)
            return
        decoded: Sequence[Object] = orjson.loads(b"[%b]" % messages)
        if decoded[0]["type"] == "snapshot":
            self._snapshot_size += decoded_size(messages)
        else:
            text = _appended_text(decoded)
            self._growth += decoded_size(messages) if text is None else text
        translated = [translator.translate(m) for m in decoded if not translator.finished]
        if chunks := b"".join(translated):
            self._put(chunks)
        if translator.finished:  # Ending has to wait, since the outbox is in the middle of a flush.
            asyncio.get_running_loop().call_soon(self.end)

    async def _write(self, send: Send) -> None:
        waiting = asyncio.create_task(self._tell_when_replied())
        try:
            await super()._write(send)
        finally:
            waiting.cancel()

    async def _tell_when_replied(self) -> None:
        try:
            await self._replies.replied(self._session)
        except SessionwireError as error:
            self.end(error)
        else:
            self.outbox.put(b'{"type":"replied"}')  # After the events that the handlers caused.

    def end(self, error: SessionwireError | None = None) -> None:
        # The other protocol's client would take a quiet end for a whole answer.
        if not (error or self._translator.finished):
            error = SessionwireError("unavailable", "This stream fell too far behind. Resume it.")
        super().end(error)


def decoded_size(encoded: bytes) -> int:
    """An estimate of the memory that this JSON takes as Python objects."""
    containers = encoded.count(b"[") + encoded.count(b"{")
    return len(encoded) + 64 * containers + 16 * encoded.count(b",")


def _appended_text(messages: Sequence[Object]) -> int | None:
    """The length of the new text, if the messages only append text. Otherwise None.

    Such events come by the thousand, and a replica keeps nothing of them but that text.
    """
    steps = [step for message in messages for step in message.get("patch", ())]
    if all(step[0] == "add" and type(step[2]) is str for step in steps):
        return sum(len(step[2]) for step in steps)
    return None
