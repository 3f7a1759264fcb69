"""Each node tells the others of its members and its handlers, and keeps a copy of theirs.

Updates are numbered, and a node that has missed one asks for a full one. A node with members or
handlers sends an update at least every heartbeat, so that a dead node's members can be dropped.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Raw, Struct, json

from sessionwire.kernel.registry import HandlerRegistry
from sessionwire.protocol.clock import Clock
from sessionwire.records import StoreDamaged
from sessionwire.storage import Notifications, StoreFailed

HEARTBEAT_SECONDS = 2
MAX_MISSED_HEARTBEATS = 4  # Counted, not timed: a node that was frozen must not drop the others.
_EVERYONE = "*"

MemberKey = tuple[str, str]
"""A session and a connection."""


class Member(Struct):
    sub: str
    role: str
    data: Raw
    """It stays encoded, since decoded it could take forty times the memory."""


class _Update(Struct, rename={"is_full": "is_whole", "wants_full_from": "asks"}):
    """Nodes of two releases exchange these during a rolling deploy, so the keys are fixed."""

    number: int
    is_full: bool
    changes: list[tuple[MemberKey, Member | None]]
    wants_full_from: set[str]
    handled: set[str]


@dataclass(slots=True)
class _Peer:
    number: int = 0
    missed_heartbeats: int = 0
    members: dict[MemberKey, Member] = field(default_factory=dict)
    handled: set[str] = field(default_factory=set)


class Peers:
    def __init__(
        self,
        notifications: Notifications,
        node_id: str,
        clock: Clock,
        registry: HandlerRegistry,
        on_member: Callable[[str, str, Member | None], None],
    ) -> None:
        self._notifications, self._node_id, self._clock = notifications, node_id, clock
        self._registry, self._on_member = registry, on_member
        self._own = _Peer()
        self._others: dict[str, _Peer] = {}
        self._changes: dict[MemberKey, Member | None] = {}
        self._wants_full_from: set[str] = set()
        self._owes_full = False
        self._due = asyncio.Event()

    def start(self) -> list[Callable[[], Awaitable[None]]]:
        """Returns the loops that the caller has to run."""
        self._heartbeat()
        self.resync()
        return [self._keep_publishing]

    async def stop(self) -> None:
        self._next_heartbeat.cancel()
        if self._changes:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._publish(), 1)

    def announce(self, session: str, connection: str, member: Member | None) -> None:
        if member:
            self._own.members[session, connection] = member
        else:
            del self._own.members[session, connection]
        self._changes[session, connection] = member
        self._due.set()

    def resync(self, node: str = _EVERYONE) -> None:
        self._wants_full_from.add(node)
        self._due.set()

    def receive(self, node: str, message: bytes) -> None:
        update = json.decode(message, type=_Update)
        peer = self._others.setdefault(node, _Peer())
        changes = dict(update.changes)
        if update.is_full:
            changes = dict.fromkeys(peer.members) | changes
        if update.is_full or update.number == peer.number + 1:
            peer.number = update.number
        else:
            self.resync(node)
        peer.missed_heartbeats = 0
        if peer.handled != update.handled:
            peer.handled = update.handled
            self._learn_handlers()
        self._apply(peer, changes)
        if not update.wants_full_from.isdisjoint((self._node_id, _EVERYONE)):
            self._owes_full = True
            self._due.set()

    def _apply(self, peer: _Peer, changes: dict[MemberKey, Member | None]) -> None:
        for key, member in changes.items():
            if member != peer.members.pop(key, None):
                self._on_member(*key, member)
            if member:
                peer.members[key] = member

    def _learn_handlers(self) -> None:
        self._registry.learn(other.handled for other in self._others.values())

    def _heartbeat(self) -> None:
        self._next_heartbeat = self._clock.call_later(HEARTBEAT_SECONDS, self._heartbeat)
        if self._own.members or self._registry.handled or self._wants_full_from:
            self._due.set()
        for node, peer in list(self._others.items()):
            peer.missed_heartbeats += 1
            if peer.missed_heartbeats >= MAX_MISSED_HEARTBEATS:
                self._apply(self._others.pop(node), dict.fromkeys(peer.members))
                self._learn_handlers()

    async def _keep_publishing(self) -> None:
        while await self._due.wait():
            self._due.clear()
            await self._publish()

    async def _publish(self) -> None:
        own, is_full, wanted = self._own, self._owes_full, self._wants_full_from
        own.number += 1
        changes = own.members if is_full else self._changes
        handled = self._registry.announcement()
        update = _Update(own.number, is_full, list(changes.items()), wanted, handled)
        self._changes, self._wants_full_from, self._owes_full = {}, set(), False
        try:
            await self._notifications.publish(json.encode(update), self._node_id)
        except (StoreFailed, StoreDamaged):  # The others notice the gap in the numbers, and resync.
            self._wants_full_from |= wanted
