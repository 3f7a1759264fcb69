"""For an app's own tests: run the real app on a free port, and talk to it as anyone."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from anyio.from_thread import start_blocking_portal
from starlette.requests import HTTPConnection
from starlette.routing import Mount

from sessionwire.client import blocking
from sessionwire.kernel.access import ANONYMOUS
from sessionwire.protocol.ops import Role
from sessionwire.server import Identity, Sessionwire
from sessionwire.session.threads import call
from sessionwire.storage import SqliteStore

__all__ = ["Server", "serve"]

_SHUTDOWN_TIMEOUT = 3

_App = Callable[..., Any]
_IssueToken = Callable[[Identity], str]
"""Makes a token that the server accepts as this identity."""


@dataclass(eq=False, repr=False)
class Server:
    """From `serve`."""

    url: str
    """The app's address, without the prefix that sessionwire is mounted under."""
    _wire: Sessionwire
    _prefix: str
    _loop: asyncio.AbstractEventLoop
    _issue_token: _IssueToken
    _clients: ExitStack

    def connect(
        self, sub: str = "tester", role: Role = "user", sessions: Sequence[str] = ("*",)
    ) -> blocking.Client:
        """A client with this identity, however the app signs people in. It closes with `serve`."""
        token = self._issue_token(Identity(sub, role, sessions))
        return self._clients.enter_context(blocking.connect(self.url + self._prefix, token=token))

    def wait_for_handlers(self, session: blocking.Session, *, timeout: float = 10) -> None:
        """Return once the session's handlers have finished, and its `state` shows their work.

        Raises `TimeoutError` after `timeout` seconds. A handler that waits in `response()` counts
        as running until a later job has passed it, so follow `session.events()` to see its
        question.
        """

        async def idle() -> None:
            try:
                await asyncio.wait_for(self._wire.idle(session.id), timeout)
            except TimeoutError:
                message = f"The handlers of {session.id} are still busy after {timeout} s."
                raise TimeoutError(message) from None

        call(self._loop, idle)
        session.recent_context(0)  # A query's answer arrives after all earlier events.


@contextmanager
def serve(app: _App, *, wire: Sessionwire | None = None, prefix: str = "") -> Iterator[Server]:
    """Run a `Sessionwire`, or an ASGI app that mounts one, in a thread and on an empty store.

    `wire` and its `prefix` are for an app whose routes are hidden, as by middleware around it.

    The configured store is never opened, but `wire.cache` is not emptied between blocks. A server
    that has only a `jwks_url` refuses its provider's tokens meanwhile, so use `Server.connect`.
    """
    if wire is None:
        wire, prefix = _find_wire(app)
    with _isolated(wire) as issue_token, _hosted(app) as (url, loop), ExitStack() as clients:
        wire._running_node()  # If the app left out the lifespan, this says so.
        yield Server(url, wire, prefix, loop, issue_token, clients)


def _find_wire(app: object) -> tuple[Sessionwire, str]:
    """The one `Sessionwire` in the app's routes, and its prefix."""
    found = list(_mounted(app, ""))
    if len(found) != 1:
        raise ValueError(
            f"This app's routes show {len(found)} sessionwire servers. Say which to test, and "
            'where it is: serve(app, wire=wire, prefix="/sync").'
        )
    return found[0]


def _mounted(app: object, prefix: str) -> Iterator[tuple[Sessionwire, str]]:
    if isinstance(app, Sessionwire):
        yield app, prefix
    for route in getattr(app, "routes", ()):
        if isinstance(route, Mount):
            yield from _mounted(route.app, prefix + route.path)


@contextmanager
def _isolated(wire: Sessionwire) -> Iterator[_IssueToken]:
    """Keeps a test away from the app's real data, and lets it in without the real sign-in."""
    if wire._node:
        raise RuntimeError("This server is running already. Leave the other serve() block first.")
    store, auth, settings = wire._store, wire._auth, wire._settings
    with TemporaryDirectory(prefix="sessionwire-") as directory:
        try:
            wire._store = SqliteStore(str(Path(directory, "sessions.db")))
            wire._settings = replace(settings, shutdown_grace=0)  # The store is thrown away.
            yield _add_test_auth(wire)
        finally:
            wire._store, wire._auth, wire._settings = store, auth, settings


def _add_test_auth(wire: Sessionwire) -> _IssueToken:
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


@contextmanager
def _hosted(app: _App) -> Iterator[tuple[str, asyncio.AbstractEventLoop]]:
    """Runs the app, with its lifespan, in a thread. Gives its URL and its event loop."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_serving(app, listener)) as loop,
    ):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", loop


@asynccontextmanager
async def _serving(app: _App, listener: socket.socket) -> AsyncIterator[asyncio.AbstractEventLoop]:
    config = uvicorn.Config(
        app, lifespan="on", log_config=None, timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT
    )
    config.load()
    # Server.serve() doesn't say when it has started, and polls for the end.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    try:
        await server.startup([listener])
    except SystemExit:
        server.started = False
    if not server.started:
        raise RuntimeError("The app's lifespan failed. The log of uvicorn.error says why.")
    try:
        yield asyncio.get_running_loop()
    finally:
        await server.shutdown()
