"""Each node tells the others of its members and its handlers, and keeps a copy of theirs.

Calls are numbered, and a node that has missed one asks for the whole roll. A node that has either
calls at least once a beat, so that those of a dead node leave by themselves.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Raw, Struct, json

from sessionwire.kernel import Registry
from sessionwire.protocol.clock import Cancellable, Clock
from sessionwire.records import StoreDamaged
from sessionwire.storage import Notifications, StoreFailed

BEAT_SECONDS = 2
SILENT_BEATS = 4  # Counted, not timed: a node that was frozen itself must not drop the others.
EVERYONE = "*"

Seat = tuple[str, str]
"""A session and a connection."""


class Member(Struct):
    sub: str
    role: str
    data: Raw
    """It stays encoded, since decoded it could take forty times the memory."""


class _Call(Struct):
    number: int
    is_whole: bool
    changes: list[tuple[Seat, Member | None]]
    asks: set[str]
    """The nodes whose whole roll is wanted."""
    handled: set[str]


@dataclass(slots=True)
class _Roll:
    number: int = 0
    silent_beats: int = 0
    members: dict[Seat, Member] = field(default_factory=dict)
    handled: set[str] = field(default_factory=set)


class Peers:
    def __init__(
        self,
        notifications: Notifications,
        node: str,
        clock: Clock,
        registry: Registry,
        show: Callable[[str, str, Member | None], None],
    ) -> None:
        self._notifications, self._node, self._clock = notifications, node, clock
        self._registry, self._show = registry, show
        self._own = _Roll()
        self._others: dict[str, _Roll] = {}
        self._changes: dict[Seat, Member | None] = {}
        self._asks: set[str] = set()
        self._owes_whole = False
        self._due = asyncio.Event()
        self._next_beat: Cancellable

    def start(self) -> None:
        self._calling = asyncio.create_task(self._keep_calling())
        self._beat()
        self.ask(EVERYONE)

    async def stop(self) -> None:
        self._next_beat.cancel()
        self._calling.cancel()
        await asyncio.wait([self._calling])
        if self._changes:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._call(), 1)

    def announce(self, session: str, connection: str, member: Member | None) -> None:
        if member:
            self._own.members[session, connection] = member
        else:
            del self._own.members[session, connection]
        self._changes[session, connection] = member
        self._due.set()

    def ask(self, node: str) -> None:
        self._asks.add(node)
        self._due.set()

    def hear(self, node: str, message: bytes) -> None:
        call = json.decode(message, type=_Call)
        roll = self._others.setdefault(node, _Roll())
        changes = dict(call.changes)
        if call.is_whole:
            changes = dict.fromkeys(roll.members) | changes
        elif call.number != roll.number + 1:
            self.ask(node)
        if call.is_whole or call.number == roll.number + 1:
            roll.number = call.number
        roll.silent_beats, roll.handled = 0, call.handled
        self._apply(roll, changes)
        if not call.asks.isdisjoint((self._node, EVERYONE)):
            self._owes_whole = True
            self._due.set()

    def _apply(self, roll: _Roll, changes: dict[Seat, Member | None]) -> None:
        for seat, member in changes.items():
            known = roll.members.pop(seat, None)
            if member != known:
                self._show(*seat, member)
            if member:
                roll.members[seat] = member
        elsewhere = (other.handled for other in self._others.values())
        self._registry.handled_anywhere = self._registry.handled.union(*elsewhere)

    def _beat(self) -> None:
        self._next_beat = self._clock.call_later(BEAT_SECONDS, self._beat)
        if self._own.members or self._registry.handled or self._asks:
            self._due.set()
        for node, roll in list(self._others.items()):
            roll.silent_beats += 1
            if roll.silent_beats >= SILENT_BEATS:
                self._apply(self._others.pop(node), dict.fromkeys(roll.members))

    async def _keep_calling(self) -> None:
        while await self._due.wait():
            self._due.clear()
            await self._call()

    async def _call(self) -> None:
        self._own.number += 1
        changes = self._own.members if self._owes_whole else self._changes
        call = _Call(
            self._own.number,
            self._owes_whole,
            list(changes.items()),
            self._asks,
            self._registry.handled,
        )
        self._changes, self._asks, self._owes_whole = {}, set(), False
        try:
            await self._notifications.publish(json.encode(call), self._node)
        except (StoreFailed, StoreDamaged):  # The gap in the numbers makes the others ask.
            self._asks |= call.asks
