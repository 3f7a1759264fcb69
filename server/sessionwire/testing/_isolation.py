"""Keeps a test away from the app's real data, and lets it in without the app's real sign-in."""

import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.requests import HTTPConnection

from sessionwire.kernel.access import ANONYMOUS
from sessionwire.server import Identity, Sessionwire
from sessionwire.storage import SqliteStore

IssueToken = Callable[[Identity], str]
"""Makes a token that the server accepts as this identity."""


@contextmanager
def isolated(wire: Sessionwire) -> Iterator[IssueToken]:
    if wire._running:
        raise RuntimeError("This server is running already. Leave the other serve() block first.")
    store, auth, settings = wire._store, wire._auth, wire._settings
    with TemporaryDirectory(prefix="sessionwire-") as directory:
        try:
            wire._store = SqliteStore(str(Path(directory, "sessions.db")))
            wire._settings = replace(settings, shutdown_grace=0)  # The store is thrown away.
            yield _add_test_auth(wire)
        finally:
            wire._store, wire._auth, wire._settings = store, auth, settings


def _add_test_auth(wire: Sessionwire) -> IssueToken:
    """The app's own authentication keeps working, so that a test can use it too."""
    own_auth = wire._auth
    if wire._settings.secret and not own_auth:
        return lambda who: wire.token(who.sub, who.role, who.sessions, ttl="24h")
    issued: dict[str | None, Identity] = {}

    def auth(
        request: HTTPConnection, token: str | None
    ) -> Identity | Awaitable[Identity | None] | None:
        if token in issued:
            return issued[token]
        if own_auth:
            return own_auth(request, token)
        return ANONYMOUS if wire._is_open else None

    def issue_token(who: Identity) -> str:
        issued[token := secrets.token_urlsafe()] = who
        return token

    wire._auth = auth
    return issue_token
