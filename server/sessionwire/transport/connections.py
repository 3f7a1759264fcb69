"""The clients of one running server, and the parts that they share."""

import itertools

from sessionwire.kernel.access import Identity
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.frames import PROTOCOL_VERSION, Welcome
from sessionwire.runtime import Runtime

from .accounts import Accounts, Client
from .authentication import Authenticator, expired, revoked

_numbers = itertools.count(1)


class Connections:
    def __init__(self, runtime: Runtime, authenticator: Authenticator) -> None:
        self.runtime = runtime
        self.authenticator = authenticator
        self.accounts = Accounts(runtime)
        self.open: set[Client] = set()
        """Sockets and event streams."""
        self.requests: set[Client] = set()
        """Authenticated HTTP requests that are being served."""
        runtime.revocations.listeners.append(self._revoke)
        runtime.metrics.count_connections = lambda: len(self.open)

    def new_id(self) -> str:
        return f"{self.runtime.node_id}.{next(_numbers):x}"

    def welcome(self, who: Identity, connection_id: str) -> Welcome:
        settings = self.runtime.settings
        return Welcome(
            protocol=PROTOCOL_VERSION,
            connection=connection_id,
            sub=who.sub,
            role=who.role,
            profile=who.profile,
            prefix=who.prefix,
            heartbeat=settings.heartbeat,
            limits=settings.limits(),
            expires_at=who.expires_at,
            now=self.runtime.clock.now(),
        )

    def remove(self, client: Client) -> None:
        self.open.discard(client)
        self.requests.discard(client)
        if client.account:
            client.account.remove(client)

    def end_at_expiry(self, client: Client, who: Identity) -> Cancellable | None:
        if who.expires_at is None:
            return None
        seconds = (who.expires_at - self.runtime.clock.now()) / 1000
        return self.runtime.clock.call_later(seconds, lambda: client.end(expired()))

    def shut_down(self) -> None:
        for client in list(self.open):
            client.shut_down()

    def _revoke(self, sub: str) -> None:
        for client in [*self.open, *self.requests]:
            if client.who and client.who.sub == sub:
                client.end(revoked())
