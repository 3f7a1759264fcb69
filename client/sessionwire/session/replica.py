"""A session's local copy, kept exact by the server's messages, and its events. It does no I/O."""

from asyncio import get_running_loop
from collections import deque
from collections.abc import Callable, Mapping
from heapq import heappop, heappush
from itertools import count
from typing import Any, Self
from weakref import WeakSet

import msgspec

from sessionwire.protocol import Event, SessionwireError, State, apply
from sessionwire.protocol.frames import Member, Position, Presence, Ready, Snapshot
from sessionwire.protocol.state import empty_state

from .signals import Latest, Signal
from .threads import require_current

MAX_UNREAD_BYTES = 16 * 2**20

_decode = msgspec.json.Decoder(Event).decode


class OutOfSync(Exception):
    """A message didn't fit the copy. Subscribing again brings a snapshot."""


class Replica:
    def __init__(self, session: str) -> None:
        self.session = session
        self.state: State = empty_state(session)
        self.seq = 0
        self.events = EventFeed()
        self.presence: Latest[Mapping[str, Member]] = Latest({})
        self.observers: list[Callable[[], None]] = []
        """Called when the state has changed by more than a token, and when the messages end."""
        self._at: int | None = None  # None until there is a state that is safe to resume from.
        self._live = False
        self._snapshot: Any = None
        self._callbacks: list[tuple[int, int, Callable[[], None]]] = []  # A heap: seq, arrival.
        self._arrivals = count()

    @property
    def position(self) -> Position | None:
        return None if self._at is None else Position(self.seq, self._at)

    def receive(self, message: Event | Snapshot | Ready | Presence) -> None:
        match message:
            case Event():
                self._apply(message)
                if message.name != "message-appended":
                    self._notify_observers()
            case Snapshot():
                self._live = False
                self._snapshot = self._patched(self._snapshot, message.patch)
            case Ready():
                self._go_live(message)
                self._notify_observers()
            case Presence():
                members = {**self.presence.value, **message.set}
                for connection in message.left:
                    members.pop(connection, None)
                self.presence.set(members)
        self._run_callbacks()

    def when_applied(self, seq: int, callback: Callable[[], None]) -> None:
        """Call back when the state includes the event `seq`, or never will."""
        heappush(self._callbacks, (seq, next(self._arrivals), callback))
        self._run_callbacks()

    def interrupt(self) -> None:
        """The connection is lost. The old state stays readable until the next `ready`."""
        self._live = False
        self._snapshot = None
        self.presence.set({})
        # The next `ready` covers all that was acknowledged. Its seq may even be lower, if the
        # server went back to a backup.
        self._callbacks = sorted((0, *entry[1:]) for entry in self._callbacks)

    def end(self, error: SessionwireError | None = None) -> None:
        """No more messages will come. With no error, the app has asked for that."""
        if error and error.code == "gone":
            self.state, self.seq = empty_state(self.session), 0
        self._live = False
        self._snapshot = None
        self.presence.set({}, final=True)
        self.events.end(error)
        self._notify_observers()
        self._run_callbacks()

    def _notify_observers(self) -> None:
        for observer in self.observers:
            observer()

    def _apply(self, event: Event) -> None:
        if self._at is None or event.seq != self.seq + 1:
            self._at = None
            raise OutOfSync(f"event {event.seq} of {self.session} came after {self.seq}")
        # Publish first, since applying may change the patch. No consumer runs in between.
        self.events.publish(event)
        self.state = self._patched(self.state, event.patch)
        self.seq, self._at = event.seq, event.at

    def _patched(self, state: Any, patch: list[Any]) -> Any:
        try:
            return apply(state, patch)
        except (LookupError, TypeError, ValueError) as error:
            self._at = None
            raise OutOfSync(f"a patch doesn't fit the state of {self.session}") from error

    def _go_live(self, ready: Ready) -> None:
        if self._snapshot is not None:
            self.state, self._snapshot = self._snapshot, None
            if (ready.seq, ready.at) != (self.seq, self._at):
                self.events.publish_gap(
                    f"A snapshot took the session from seq {self.seq} to {ready.seq}."
                )
        self.seq, self._at = ready.seq, ready.at
        self._live = True

    def _run_callbacks(self) -> None:
        while self._callbacks and (
            self.events.ended or (self._live and self._callbacks[0][0] <= self.seq)
        ):
            heappop(self._callbacks)[-1]()


class EventsMissed(Exception):
    """`Session.events()` has a gap here. The state is right, and the iterator can go on."""


class EventFeed:
    """Hands a session's events to any number of consumers, each at its own pace."""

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
