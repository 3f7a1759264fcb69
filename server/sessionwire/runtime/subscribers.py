"""Fan-out to one session's subscribers on this node."""

from typing import Protocol

from msgspec.json import encode

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position, Ready

from .outbox import Sink, pack


class Subscriber(Protocol):
    @property
    def outbox(self) -> Sink: ...

    def evict(self, session: str, error: SessionwireError) -> None:
        """The subscription has ended."""


class Subscribers:
    def __init__(self, session: str) -> None:
        self._session = session
        self.sinks: dict[Subscriber, Sink] = {}
        self.position = Position(0, 0)  # Of the newest committed event, which they all have.

    def add(self, subscriber: Subscriber) -> None:
        self.sinks[subscriber] = subscriber.outbox

    def remove(self, subscriber: Subscriber) -> None:
        self.sinks.pop(subscriber, None)

    def broadcast(self, events: list[bytes]) -> None:
        """The events are joined once, and every outbox gets the same bytes."""
        if self.sinks and events:
            for joined in events if len(events) == 1 else pack(events):
                for sink in self.sinks.values():
                    sink.put(joined)

    def send_snapshot(self, snapshot: list[bytes], position: Position) -> None:
        ready = encode(Ready(self._session, position.seq, position.at, resumed=False))
        for sink in self.sinks.values():
            sink.put_answer([*snapshot, ready])

    def evict(self, error: SessionwireError) -> None:
        for subscriber in list(self.sinks):
            subscriber.evict(self._session, error)
        self.sinks.clear()
