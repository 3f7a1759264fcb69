"""What waits to be sent to one client."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Protocol

from sessionwire.protocol.frames import MAX_FRAME_BYTES

MAX_PAYLOAD_BYTES = MAX_FRAME_BYTES - len("[]")
SMALL_ANSWER_BYTES = 16 * 1024
UNTIMED_BYTES = 1024  # Timing so small a frame would cost a good part of sending it.
SMALL_BACKLOG_BYTES = 128 * 1024


class Socket(Protocol):
    writable: bool
    """False while the client lags. When that ends, the transport calls `Outbox.flush`."""

    def send(self, messages: bytes) -> None:
        """Send these messages, joined by commas, as one frame. This never blocks."""


class Account(Protocol):
    """Is charged the time inside its `with` block, and limits the backlog of several outboxes."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def is_behind(self) -> bool: ...


class Sink(Protocol):
    """Where a subscriber's messages go: an `Outbox`, or straight into a replica."""

    closed: bool

    def put(self, messages: bytes) -> None: ...

    def put_answer(
        self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None = None
    ) -> None: ...


def pack(messages: Sequence[bytes]) -> list[bytes]:
    """The messages joined by commas, into as few frames as they fit in."""
    if sum(map(len, messages)) + len(messages) <= MAX_PAYLOAD_BYTES:
        return [b",".join(messages)] if messages else []
    frames, start, size = [], 0, 0
    for end, message in enumerate(messages):
        if size + len(message) > MAX_PAYLOAD_BYTES and end > start:
            frames.append(b",".join(messages[start:end]))
            start, size = end, 0
        size += len(message) + 1
    return [*frames, b",".join(messages[start:])]


def _first_frame(messages: list[bytes]) -> tuple[int, int]:
    """How many of the messages fit in a frame, and their size."""
    count = size = 0
    for message in messages:
        if count and size + count + len(message) > MAX_PAYLOAD_BYTES:
            break
        count, size = count + 1, size + len(message)
    return count, size


class _LongAnswer:
    """A long answer, which doesn't count as backlog, and the live messages behind it."""

    def __init__(self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None) -> None:
        self.frames = deque(pack(messages))
        self.more = more
        self.queued_after: list[bytes] = []

    @property
    def size(self) -> int:
        return sum(map(len, self.frames))


class Flusher:
    """Flushes every outbox that has new messages, once in each iteration of the event loop."""

    def __init__(self) -> None:
        self.waiting: list[Outbox] = []

    def schedule(self) -> None:
        asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        for outbox in waiting:
            outbox.flush()


class Outbox:
    """Joins everything that is put in during one iteration of the event loop into one frame."""

    def __init__(
        self,
        socket: Socket,
        flusher: Flusher,
        limit: int,
        on_overflow: Callable[[], None],
        on_drained: Callable[[], None],
    ) -> None:
        self._socket = socket
        self._limit = limit
        self._on_overflow = on_overflow
        self._on_drained = on_drained
        self._flusher = flusher
        self._head: list[bytes] = []  # Goes out before any long answer.
        self._long_answers: list[_LongAnswer] = []
        self._tail = self._head  # Where new messages go.
        self._bytes = 0
        self._scheduled = False
        self._fetching: asyncio.Task[None] | None = None
        self._frame_bytes = 0  # The latest frame's size. A lagging socket still holds it.
        self.closed = False
        self.account: Account | None = None

    @property
    def backlog_bytes(self) -> int:
        return self._bytes + (0 if self._socket.writable else self._frame_bytes)

    @property
    def unsent_bytes(self) -> int:
        return self.backlog_bytes + sum(answer.size for answer in self._long_answers)

    @property
    def congested(self) -> bool:
        return bool(self._long_answers) or self._bytes > MAX_FRAME_BYTES

    def put(self, messages: bytes) -> None:
        if self.closed:
            return
        if not self._scheduled:
            # Count only what the last flush left, since a burst doesn't show a slow reader.
            if self._bytes > self._limit:
                self._overflow()
                return
            self._scheduled = True
            if not (waiting := self._flusher.waiting):
                self._flusher.schedule()
            waiting.append(self)
        self._tail.append(messages)
        self._bytes += len(messages)

    def put_answer(
        self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None = None
    ) -> None:
        """Add an answer of any length. `more` is read only as the socket drains."""
        if more is None and sum(map(len, messages)) < SMALL_ANSWER_BYTES:
            for message in messages:
                self.put(message)
        elif not self.closed:
            self._long_answers.append(answer := _LongAnswer(messages, more))
            self._tail = answer.queued_after
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self._scheduled = False
        account = self.account
        if self._bytes < UNTIMED_BYTES and not self._long_answers:  # The usual case.
            if (head := self._head) and self._socket.writable:
                self._socket.send(b",".join(head))
                head.clear()
                self._frame_bytes, self._bytes = self._bytes, 0
        elif not account:
            self._drain()
        else:
            with account:
                self._drain()
                is_behind = self.backlog_bytes > SMALL_BACKLOG_BYTES and account.is_behind()
                if is_behind and not self.closed:
                    self._overflow()

    def close(self) -> None:
        """Drop what is still waiting, and take no more."""
        self.closed = True
        self._head.clear()
        self._long_answers.clear()
        self._bytes = 0
        if self._fetching:
            self._fetching.cancel()

    def _overflow(self) -> None:
        asyncio.get_running_loop().call_soon(self._on_overflow)
        self.close()

    def _drain(self) -> None:
        while self._socket.writable and (self._head or self._long_answers):
            if self._head:
                self._send_head()
                continue
            answer = self._long_answers[0]
            if answer.frames:
                self._frame_bytes = len(answer.frames[0])
                self._socket.send(answer.frames.popleft())
            elif answer.more:
                self._fetching = self._fetching or asyncio.create_task(
                    self._fetch(answer, answer.more)
                )
                return
            else:
                self._head = self._long_answers.pop(0).queued_after
        if not self.congested:
            self._on_drained()

    def _send_head(self) -> None:
        head, count, size = self._head, len(self._head), self._bytes
        if self._long_answers or size + count > MAX_PAYLOAD_BYTES:
            count, size = _first_frame(head)
        self._socket.send(b",".join(head[:count]))
        del head[:count]
        self._bytes -= size
        self._frame_bytes = size

    async def _fetch(self, answer: _LongAnswer, more: AsyncIterator[list[bytes]]) -> None:
        try:
            answer.frames.extend(pack(await anext(more)))
        except StopAsyncIteration:
            answer.more = None
        except LogGap:
            self.close()
            self._on_overflow()
        self._fetching = None
        self.flush()


class LogGap(Exception):
    """The log no longer has what a client that is catching up needs next."""
