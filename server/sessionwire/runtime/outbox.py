"""What waits to be sent to one client."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Protocol

from sessionwire.protocol.frames import MAX_FRAME_BYTES

FRAME_ROOM = MAX_FRAME_BYTES - len("[]")
SMALL_ANSWER_BYTES = 16 * 1024
CHEAP_BYTES = 1024  # Timing so small a frame would cost a good part of sending it.
SMALL_BACKLOG_BYTES = 128 * 1024


class Socket(Protocol):
    writable: bool
    """False while the client lags. When that ends, the transport calls `Outbox.flush`."""

    def send(self, messages: bytes) -> None:
        """Send these messages, joined by commas, as one frame. This never blocks."""


class Payer(Protocol):
    """Is charged the time inside its `with` block, and limits the backlog of several outboxes."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def is_behind(self) -> bool: ...


class Feed(Protocol):
    """Where a subscriber's messages go: an `Outbox`, or straight into a replica."""

    closed: bool

    def put(self, messages: bytes) -> None: ...

    def put_answer(
        self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None = None
    ) -> None: ...


def pack(messages: Sequence[bytes], room: int = FRAME_ROOM) -> list[bytes]:
    """The messages joined by commas, into runs of at most `room` bytes."""
    if sum(map(len, messages)) + len(messages) <= room:
        return [b",".join(messages)] if messages else []
    runs, start, size = [], 0, 0
    for end, message in enumerate(messages):
        if size + len(message) > room and end > start:
            runs.append(b",".join(messages[start:end]))
            start, size = end, 0
        size += len(message) + 1
    return [*runs, b",".join(messages[start:])]


class _Bulk:
    """A long answer, which doesn't count as backlog, and the live messages behind it."""

    def __init__(self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None) -> None:
        self.runs = deque(pack(messages))
        self.more = more
        self.behind: list[bytes] = []

    @property
    def size(self) -> int:
        return sum(map(len, self.runs))


class Flusher:
    """Flushes every outbox that has new messages, in one callback at the end of the loop's turn."""

    def __init__(self) -> None:
        self.waiting: list[Outbox] = []

    def schedule(self) -> None:
        asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        for outbox in waiting:
            outbox.flush()


class Outbox:
    """Joins everything that is put in during one turn of the event loop into one frame."""

    __slots__ = (
        "_bulks",
        "_bytes",
        "_fetching",
        "_first",
        "_flusher",
        "_frame_bytes",
        "_last",
        "_limit",
        "_on_overflow",
        "_on_room",
        "_scheduled",
        "_socket",
        "closed",
        "payer",
    )

    def __init__(
        self,
        socket: Socket,
        flusher: Flusher,
        limit: int,
        on_overflow: Callable[[], None],
        on_room: Callable[[], None],
    ) -> None:
        self._socket = socket
        self._limit = limit
        self._on_overflow = on_overflow
        self._on_room = on_room
        self._flusher = flusher
        self._first: list[bytes] = []  # Goes out before any bulk.
        self._bulks: list[_Bulk] = []
        self._last = self._first  # Where new messages go.
        self._bytes = 0
        self._scheduled = False
        self._fetching: asyncio.Task[None] | None = None
        self._frame_bytes = 0  # The latest frame's size. A lagging socket still holds it.
        self.closed = False
        self.payer: Payer | None = None

    @property
    def backlog_bytes(self) -> int:
        return self._bytes + (0 if self._socket.writable else self._frame_bytes)

    @property
    def unsent_bytes(self) -> int:
        return self.backlog_bytes + sum(bulk.size for bulk in self._bulks)

    @property
    def congested(self) -> bool:
        return bool(self._bulks) or self._bytes > MAX_FRAME_BYTES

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
        self._last.append(messages)
        self._bytes += len(messages)

    def put_answer(
        self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None = None
    ) -> None:
        """Add an answer of any length. `more` is read only as the socket drains."""
        if more is None and sum(map(len, messages)) < SMALL_ANSWER_BYTES:
            for message in messages:
                self.put(message)
        elif not self.closed:
            self._bulks.append(bulk := _Bulk(messages, more))
            self._last = bulk.behind
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self._scheduled = False
        payer = self.payer
        if not payer or (self._bytes < CHEAP_BYTES and not self._bulks):
            self._flush()
            return
        with payer:
            self._flush()
            if self.backlog_bytes > SMALL_BACKLOG_BYTES and not self.closed and payer.is_behind():
                self._overflow()

    def close(self) -> None:
        """Drop what is still waiting, and take no more."""
        self.closed = True
        self._first.clear()
        self._bulks.clear()
        self._bytes = 0
        if self._fetching:
            self._fetching.cancel()

    def _overflow(self) -> None:
        asyncio.get_running_loop().call_soon(self._on_overflow)
        self.close()

    def _flush(self) -> None:
        socket, first = self._socket, self._first
        if self._bulks or self._bytes + len(first) > FRAME_ROOM:
            self._drain()
        elif first and socket.writable:
            socket.send(b",".join(first))
            first.clear()
            self._frame_bytes, self._bytes = self._bytes, 0

    def _drain(self) -> None:
        while self._socket.writable and (self._first or self._bulks):
            if self._first:
                self._send_first()
                continue
            bulk = self._bulks[0]
            if bulk.runs:
                self._frame_bytes = len(bulk.runs[0])
                self._socket.send(bulk.runs.popleft())
            elif bulk.more:
                self._fetching = self._fetching or asyncio.create_task(self._fetch(bulk, bulk.more))
                return
            else:
                self._first = self._bulks.pop(0).behind
        if not self.congested:
            self._on_room()

    def _send_first(self) -> None:
        count = size = 0
        for message in self._first:
            if count and size + count + len(message) > FRAME_ROOM:
                break
            count, size = count + 1, size + len(message)
        self._socket.send(b",".join(self._first[:count]))
        del self._first[:count]
        self._bytes -= size
        self._frame_bytes = size

    async def _fetch(self, bulk: _Bulk, more: AsyncIterator[list[bytes]]) -> None:
        try:
            bulk.runs.extend(pack(await anext(more)))
        except StopAsyncIteration:
            bulk.more = None
        except LogGap:
            self.close()
            self._on_overflow()
        self._fetching = None
        self.flush()


class LogGap(Exception):
    """The log no longer has what a client that is catching up needs next."""
