"""The connections of one running server."""

from itertools import chain
from typing import Protocol

from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity, is_trusted
from sessionwire.protocol.errors import SessionwireError
from sessionwire.runtime import Runtime

from .accounts import Accounts
from .authentication import Authenticator
from .connection import Connection, WebSocket


class Stream(Protocol):
    """An HTTP response that stays open."""

    def revoke(self, sub: str) -> None: ...

    def shut_down(self) -> None: ...


class Connections:
    def __init__(self, runtime: Runtime, authenticator: Authenticator) -> None:
        self.runtime = runtime
        self.authenticator = authenticator
        self.accounts = Accounts(runtime)
        self._connections: set[Connection] = set()
        self._streams: dict[str, set[Stream]] = {}  # By subject.
        runtime.on_revoked.append(self._revoke)
        runtime.metrics.connections.set_function(lambda: len(self._clients()))

    def connect(self, socket: WebSocket, handshake: HTTPConnection) -> Connection:
        connection = Connection(self.runtime, self.authenticator, self.accounts, socket, handshake)
        self._connections.add(connection)
        return connection

    def disconnect(self, connection: Connection) -> None:
        connection.release()
        self._connections.discard(connection)

    def add_stream(self, who: Identity, stream: Stream) -> None:
        own, limit = (
            self._streams.setdefault(who.sub, set()),
            self.runtime.settings.max_subscriptions,
        )
        if len(own) >= limit and not is_trusted(who):
            raise SessionwireError(
                "too_large", f"A subject can have {limit} event streams. Close one first."
            )
        own.add(stream)

    def remove_stream(self, who: Identity, stream: Stream) -> None:
        if own := self._streams.get(who.sub):
            own.discard(stream)
            if not own:
                del self._streams[who.sub]

    def shut_down(self) -> None:
        for client in self._clients():
            client.shut_down()

    def _revoke(self, sub: str) -> None:
        for client in self._clients():
            client.revoke(sub)

    def _clients(self) -> list[Connection | Stream]:
        return [*self._connections, *chain(*self._streams.values())]
