"""Hands a session's events to any number of consumers, each at its own pace."""

from asyncio import get_running_loop
from collections import deque
from typing import Self
from weakref import WeakSet

import msgspec

from sessionwire.protocol import Event, SessionwireError

from .signals import Signal
from .threads import require_current

MAX_UNREAD_BYTES = 16 * 2**20

_decode = msgspec.json.Decoder(Event).decode


class EventsMissed(Exception):
    """`Session.events()` has a gap here. The state is right, and the iterator can go on."""


class EventFeed:
    def __init__(self) -> None:
        self.changed = Signal()
        self.ended = False
        self.error: SessionwireError | None = None
        # Weak, since a loop that is left with `break` never says so.
        self._streams: WeakSet[EventStream] = WeakSet()

    def listen(self, source: object) -> "EventStream":
        """The iterator keeps `source` alive, since whoever feeds that may hold it weakly."""
        stream = EventStream(self, source)
        self._streams.add(stream)
        return stream

    def publish(self, event: Event) -> None:
        if self._streams:
            # A patch's values become part of the state, where later events change them. Bytes
            # stay as they were, and have a size.
            encoded = msgspec.json.encode(event)
            for stream in self._streams:
                stream._add(encoded)
            self.changed.notify()

    def publish_gap(self, reason: str) -> None:
        for stream in self._streams:
            stream._add_gap(reason)
        self.changed.notify()

    def end(self, error: SessionwireError | None) -> None:
        self.ended, self.error = True, error
        self.changed.notify()


class EventStream:
    """One consumer's place. Unlike a generator, it listens at once and survives raising."""

    def __init__(self, feed: EventFeed, source: object) -> None:
        self._feed, self._source = feed, source
        self._loop = get_running_loop()
        self._unread: deque[bytes | EventsMissed] = deque()
        self._unread_bytes = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        require_current(self._loop, "events()")
        while not self._unread:
            if self._feed.ended:
                raise self._feed.error or StopAsyncIteration
            await self._feed.changed.wait()
        item = self._unread.popleft()
        if isinstance(item, EventsMissed):
            raise item
        self._unread_bytes -= len(item)
        return _decode(item)

    def _add(self, encoded: bytes) -> None:
        if self._unread_bytes + len(encoded) > MAX_UNREAD_BYTES:
            self._unread.clear()
            self._unread_bytes = 0
            self._add_gap("This iterator fell too far behind, and its unread events were dropped.")
        self._unread.append(encoded)
        self._unread_bytes += len(encoded)

    def _add_gap(self, reason: str) -> None:
        if not (self._unread and isinstance(self._unread[-1], EventsMissed)):
            self._unread.append(EventsMissed(reason))
