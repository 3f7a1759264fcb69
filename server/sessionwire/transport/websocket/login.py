"""A socket's hello, the later hellos that renew its token, and the token's expiry."""

from collections.abc import Callable
from functools import partial

from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError, quote

from ..accounts import Client
from ..connections import Connections
from .inbox import Inbox

TOKEN_SECONDS_PER_BYTE = 50e-9  # An estimate. Checking a token awaits, so it can't be timed.


class Login:
    """Sets the client's `who` and `account`, and ends a client that has no valid token."""

    def __init__(
        self,
        connections: Connections,
        client: Client,
        inbox: Inbox,
        handshake: HTTPConnection,
        on_accepted: Callable[[Identity], None],
    ) -> None:
        self._connections = connections
        self._client = client
        self._inbox = inbox
        self._handshake = handshake
        self._on_accepted = on_accepted
        runtime = connections.runtime
        self._deadline: Cancellable | None = runtime.clock.call_later(
            runtime.settings.hello_timeout / 1000,
            lambda: client.end(SessionwireError("unauthorized", "No hello came in time.")),
        )
        client.move_to(connections.accounts.unauthenticated)

    def hello(self, token: str | None) -> None:
        if self._client.account and token:
            self._client.account.charge(len(token) * TOKEN_SECONDS_PER_BYTE)
        self._inbox.pause_for(partial(self._authenticate, token))

    def cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    async def _authenticate(self, token: str | None) -> None:
        if not self._client.who:
            self.cancel_deadline()  # The authenticator has a time limit of its own.
        try:
            self._accept(await self._connections.authenticator.identify(self._handshake, token))
        except SessionwireError as error:
            self._client.end(error)

    def _accept(self, who: Identity) -> None:
        if (previous := self._client.who) and who.sub != previous.sub:
            raise SessionwireError(
                "unauthorized",
                f"This connection is {quote(previous.sub)}'s. Open another for the new token.",
            )
        self._client.move_to(self._connections.accounts.of(who))
        self._client.who = who
        self.cancel_deadline()
        self._deadline = self._connections.end_at_expiry(self._client, who)
        self._on_accepted(who)
