"""The clients of one running server, and the parts that they share."""

from sessionwire.runtime import Runtime

from .accounts import Accounts, Client
from .authentication import Authenticator, revoked


class Connections:
    def __init__(self, runtime: Runtime, authenticator: Authenticator) -> None:
        self.runtime = runtime
        self.authenticator = authenticator
        self.accounts = Accounts(runtime)
        self.open: set[Client] = set()
        """Sockets and event streams."""
        self.requests: set[Client] = set()
        """Authenticated HTTP requests that are being served."""
        runtime.on_revoked.append(self._revoke)
        runtime.metrics.connections.set_function(lambda: len(self.open))

    def shut_down(self) -> None:
        for client in list(self.open):
            client.shut_down()

    def _revoke(self, sub: str) -> None:
        for client in [*self.open, *self.requests]:
            if client.who and client.who.sub == sub:
                client.end(revoked())
