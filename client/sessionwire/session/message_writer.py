"""Sends an open message's writes in order, one op at a time, joining the text queued meanwhile.

It runs on callbacks, so that a write costs no task and no timer.
"""

from asyncio import Future
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from sessionwire.protocol import Ack, SessionwireError
from sessionwire.protocol.encoding import Args
from sessionwire.protocol.ops import Object

from .backend import Backend

ENVELOPE_BYTES = 512
"""The size of an append without its text."""
MAX_CHARACTER_BYTES = len(r"\u0000")
RENEWALS_PER_TIMEOUT = 4


@dataclass(slots=True)
class _Text:
    part_id: str | None
    pieces: list[str]


@dataclass(slots=True)
class PartWrite:
    part: Object
    awaited: bool
    """Whether a caller awaits this write, and so can be given its refusal."""
    answered: bool = False
    refusal: SessionwireError | None = None


class MessageWriter:
    def __init__(
        self,
        backend: Backend,
        message_id: str,
        *,
        on_progress: Callable[[], None],
        on_refusal: Callable[[SessionwireError], None],
    ) -> None:
        self.paused = False
        """Whether the message may be `waiting` because this writer paused it."""
        self._backend = backend
        self._message_id = message_id
        self._on_progress, self._on_refusal = on_progress, on_refusal
        self._max_text_length = max(
            1, (backend.limits.op_bytes - ENVELOPE_BYTES) // MAX_CHARACTER_BYTES
        )
        self._queue: deque[_Text | PartWrite] = deque()
        self._queued_length = 0
        self._holds = 0
        self._busy = self._closed = self._wants_resume = False
        self._sent: PartWrite | str = ""
        self._schedule_renewal()

    def is_idle(self) -> bool:
        return not self._busy

    def is_held(self) -> bool:
        return bool(self._holds)

    def room(self) -> int:
        """How many more characters may be queued."""
        return self._max_text_length - self._queued_length

    def has_room(self) -> bool:
        return self._queued_length <= self._max_text_length

    def add_text(self, part_id: str | None, text: str) -> None:
        last = self._queue[-1] if self._queue else None
        if type(last) is _Text and last.part_id == part_id:
            last.pieces.append(text)
        else:
            self._queue.append(_Text(part_id, [text]))
        self._queued_length += len(text)
        if not self._busy:
            self._advance()

    def add_part(self, write: PartWrite) -> None:
        self._queue.append(write)
        self._advance()

    def hold(self) -> None:
        """Until `release`, keep the message `waiting` whenever there is nothing to write."""
        self._holds += 1
        self._wants_resume = False
        self._advance()

    def release(self) -> None:
        """The message stays as it is until the next write, or `resume`."""
        self._holds -= 1

    def resume(self) -> None:
        self._wants_resume = not self._holds
        self._advance()

    def is_resuming(self) -> bool:
        return self.paused and self._wants_resume

    def close(self) -> None:
        self._closed = True
        self._renewal.cancel()

    def flush_and_close(self) -> None:
        """Send all that is queued without waiting for answers, for a cancelled caller."""
        if self._closed:
            return
        self.close()
        while self._queue:
            self._send_next()

    def _advance(self) -> None:
        if self._busy or self._closed:
            return
        if self.paused and (self._queue or self._wants_resume):
            self._send("message.resume", {"messageId": self._message_id})
        elif self._queue:
            self._send_next()
        elif self._holds and not self.paused:
            self.paused = True
            self._send("message.end", {"messageId": self._message_id, "status": "waiting"})

    def _send_next(self) -> None:
        item = self._queue.popleft()
        if isinstance(item, PartWrite):
            self._send("message.part", {"messageId": self._message_id, "part": item.part}, item)
            return
        text = "".join(item.pieces)
        if len(text) > self._max_text_length:
            self._queue.appendleft(_Text(item.part_id, [text[self._max_text_length :]]))
            text = text[: self._max_text_length]
        self._queued_length -= len(text)
        args = {"messageId": self._message_id, "text": text}
        if item.part_id is not None:
            args["partId"] = item.part_id
        self._send("message.append", args)

    def _send(self, name: str, args: Args, write: PartWrite | None = None) -> None:
        self._busy, self._sent = True, write or name
        try:
            answer = self._backend.op(name, args, None)
        except SessionwireError as refusal:
            answer = self._backend.loop.create_future()
            answer.set_exception(refusal)
        answer.add_done_callback(self._answered)

    def _answered(self, answer: Future[Ack]) -> None:
        refusal = None
        try:
            answer.result()
        except SessionwireError as error:
            refusal = error
        if self._closed:
            return
        sent, self._busy = self._sent, False
        if isinstance(sent, PartWrite):
            sent.answered = True
            if refusal and sent.awaited and refusal.code not in ("conflict", "not_found"):
                sent.refusal, refusal = refusal, None
        elif sent == "message.resume":
            self.paused = False
        if refusal:
            self._on_refusal(refusal)
        self._advance()
        self._on_progress()

    def _schedule_renewal(self) -> None:
        seconds = self._backend.limits.stream_timeout / 1000 / RENEWALS_PER_TIMEOUT
        self._renewal = self._backend.clock.call_later(seconds, self._renew)

    def _renew(self) -> None:
        self._schedule_renewal()
        if not (self._busy or self.paused):
            self.add_text(None, "")
