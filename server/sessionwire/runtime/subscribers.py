"""Fan-out to one session's subscribers on this node."""

from collections.abc import Callable
from typing import Protocol

from msgspec.json import encode

from sessionwire.kernel.staff import TAB, event_for
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position, Ready
from sessionwire.protocol.state import Audience

from .outbox import MAX_PAYLOAD_BYTES, Sink, pack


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
        self._audiences: dict[Subscriber, Audience] = {}
        self._copies_differ = False  # By audience, since staff content has gone out.

    def add(self, subscriber: Subscriber, audience: Audience, had_staff: bool) -> None:
        self.sinks[subscriber], self._audiences[subscriber] = subscriber.outbox, audience
        self._copies_differ |= had_staff

    def change_audience(self, subscriber: Subscriber, audience: Audience) -> bool:
        """Returns False if its copy is no good for the new one. It is then removed."""
        if self._copies_differ or subscriber not in self.sinks:
            self.remove(subscriber)
            return False
        self._audiences[subscriber] = audience
        return True

    def remove(self, subscriber: Subscriber) -> None:
        self.sinks.pop(subscriber, None)
        self._audiences.pop(subscriber, None)

    def broadcast(self, lines: list[bytes]) -> None:
        """The events are joined once, and every outbox of an audience gets the same bytes."""
        if self.sinks and lines:
            frames = lines if len(lines) == 1 else pack(lines)
            for joined in frames:
                if TAB in joined:
                    self._broadcast_by_audience(lines)
                    return
            for joined in frames:
                for sink in self.sinks.values():
                    sink.put(joined)

    def _broadcast_by_audience(self, lines: list[bytes]) -> None:
        self._copies_differ = True
        for audience, subscribers in self._by_audience().items():
            events = [event_for(audience, line) for line in lines]
            # No user's op is refused for the staff content that it moves, which can be any size.
            if audience == "staff" and max(map(len, events)) > MAX_PAYLOAD_BYTES:
                error = SessionwireError("unavailable", "This change needs a snapshot.", 0)
                for subscriber in subscribers:
                    self.remove(subscriber)
                    subscriber.evict(self._session, error)
                continue
            for joined in pack(events):
                for subscriber in subscribers:
                    subscriber.outbox.put(joined)

    def _by_audience(self) -> dict[Audience, list[Subscriber]]:
        groups: dict[Audience, list[Subscriber]] = {}
        for subscriber, audience in self._audiences.items():
            groups.setdefault(audience, []).append(subscriber)
        return groups

    def send_snapshot(
        self, snapshot_for: Callable[[Audience], list[bytes]], position: Position, had_staff: bool
    ) -> None:
        self._copies_differ |= had_staff
        ready = encode(Ready(self._session, position.seq, position.at, resumed=False))
        for audience, subscribers in self._by_audience().items():
            messages = [*snapshot_for(audience), ready]
            for subscriber in subscribers:
                subscriber.outbox.put_answer(messages)

    def evict(self, error: SessionwireError) -> None:
        for subscriber in list(self.sinks):
            subscriber.evict(self._session, error)
        self.sinks.clear()
        self._audiences.clear()
