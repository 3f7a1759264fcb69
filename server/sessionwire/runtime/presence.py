"""Who is in which session right now, on any node. None of it is stored."""

from msgspec import Raw
from msgspec.json import encode

from sessionwire.kernel.access import Identity
from sessionwire.kernel.registry import HandlerRegistry
from sessionwire.protocol.clock import Clock
from sessionwire.storage import Notifications

from .outbox import MAX_PAYLOAD_BYTES, Sink
from .peers import Member, Peers


class Presences:
    def __init__(
        self, notifications: Notifications, node: str, clock: Clock, registry: HandlerRegistry
    ) -> None:
        self._members: dict[str, dict[str, Member]] = {}
        self._sinks: dict[str, dict[str, Sink]] = {}  # Those of the members on this node.
        self.peers = Peers(notifications, node, clock, registry, self._update)

    def set(self, session: str, connection: str, who: Identity, data: Raw, outbox: Sink) -> None:
        member = Member(who.sub, who.role, data)
        self._update(session, connection, member)
        self.peers.announce(session, connection, member)
        sinks = self._sinks.setdefault(session, {})
        if connection not in sinks:
            sinks[connection] = outbox
            outbox.put_answer(_listing(session, list(self._members[session].items())))

    def leave(self, session: str, connection: str) -> None:
        del self._sinks[session][connection]
        if not self._sinks[session]:
            del self._sinks[session]
        self._update(session, connection, None)
        self.peers.announce(session, connection, None)

    def _update(self, session: str, connection: str, member: Member | None) -> None:
        members = self._members.setdefault(session, {})
        if member:
            members[connection] = member
            change = _presence(session, {connection: member}, [])
        else:
            del members[connection]
            change = _presence(session, {}, [connection])
        if not members:
            del self._members[session]
        if sinks := self._sinks.get(session):
            encoded = encode(change)
            for sink in sinks.values():
                sink.put(encoded)


def _presence(session: str, members: dict[str, Member], left: list[str]) -> object:
    return {"type": "presence", "session": session, "set": members, "left": left}


def _listing(session: str, members: list[tuple[str, Member]]) -> list[bytes]:
    whole = encode(_presence(session, dict(members), []))
    if len(whole) < MAX_PAYLOAD_BYTES or len(members) == 1:
        return [whole]
    half = len(members) // 2
    return _listing(session, members[:half]) + _listing(session, members[half:])
