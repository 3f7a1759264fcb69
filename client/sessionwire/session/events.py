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
        # Weak, since an iterator isn't told when its loop is left with `break`.
        self._iterators: WeakSet[EventIterator] = WeakSet()

    def listen(self, source: object) -> "EventIterator":
        """The iterator keeps `source` alive, since a backend may hold its replica weakly."""
        iterator = EventIterator(self, source)
        self._iterators.add(iterator)
        return iterator

    def publish(self, event: Event) -> None:
        if self._iterators:
            # A patch's values become part of the state, where later events change them. So
            # the buffers hold bytes, which are also easy to count.
            encoded = msgspec.json.encode(event)
            for iterator in self._iterators:
                iterator._add(encoded)
            self.changed.notify()

    def publish_gap(self, reason: str) -> None:
        for iterator in self._iterators:
            iterator._add_gap(reason)
        self.changed.notify()

    def end(self, error: SessionwireError | None) -> None:
        self.ended, self.error = True, error
        self.changed.notify()


class EventIterator:
    """One consumer's buffer. Unlike a generator, it listens at once and goes on after raising."""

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
