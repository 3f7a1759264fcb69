"""The sessions in which one connection shows its presence."""

from msgspec import Raw
from msgspec.json import encode

from sessionwire.kernel.access import Identity, check_granted
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import SendPresence
from sessionwire.protocol.values import check_value
from sessionwire.runtime import Outbox, Runtime

from .accounts import Account
from .intake import check_room_for

PLACES_PER_SUBSCRIPTION = 4  # A place is one connection in one session.


class Attendance:
    __slots__ = ("_connection", "_outbox", "_runtime", "sessions")

    def __init__(self, runtime: Runtime, connection: str, outbox: Outbox) -> None:
        self._runtime = runtime
        self._connection = connection
        self._outbox = outbox
        self.sessions: dict[str, None] = {}

    def set(self, who: Identity, message: SendPresence, account: Account | None) -> None:
        session, data, settings = message.session, message.data, self._runtime.settings
        check_granted(who, session)
        encoded = encode(data)
        size, limit = len(encoded), settings.max_presence_bytes
        if size > limit:
            raise SessionwireError(
                "too_large", f'The presence "data" is {size} bytes, and the limit is {limit}.'
            )
        check_value("data", data, settings.max_depth)
        check_room_for(session, self.sessions, settings)
        if account and session not in self.sessions:
            limit = PLACES_PER_SUBSCRIPTION * settings.max_subscriptions
            if sum(client.presences() for client in account.clients) >= limit:
                raise SessionwireError(
                    "too_large", f"A subject's presence can be in {limit} places. Leave one first."
                )
        self.sessions[session] = None
        self._runtime.presences.set(session, self._connection, who, Raw(encoded), self._outbox)

    def leave(self, session: str) -> None:
        if session in self.sessions:
            del self.sessions[session]
            self._runtime.presences.leave(session, self._connection)

    def close(self) -> None:
        for session in list(self.sessions):
            self.leave(session)
