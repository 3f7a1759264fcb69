"""`serve`, and what a test can do with the running app."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from starlette.routing import Mount

from sessionwire.client import blocking
from sessionwire.protocol.ops import Role
from sessionwire.server import Identity, Sessionwire
from sessionwire.session.threads import call

from ._hosting import hosted
from ._isolation import IssueToken, isolated


class Server:
    """From `serve`."""

    url: str
    """The app's address, without the prefix that sessionwire is mounted under."""

    def __init__(
        self,
        wire: Sessionwire,
        url: str,
        prefix: str,
        loop: asyncio.AbstractEventLoop,
        issue_token: IssueToken,
        clients: ExitStack,
    ) -> None:
        self.url = url
        self._wire, self._prefix, self._loop = wire, prefix, loop
        self._issue_token, self._clients = issue_token, clients

    def connect(
        self, sub: str = "tester", role: Role = "user", sessions: Sequence[str] = ("*",)
    ) -> blocking.Client:
        """A client with this identity, however the app signs people in. It closes with `serve`."""
        token = self._issue_token(Identity(sub, role, sessions))
        return self._clients.enter_context(blocking.connect(self.url + self._prefix, token=token))

    def wait_for_handlers(self, session: blocking.Session, *, timeout: float = 10) -> None:
        """Return once the session's handlers have finished, and its `state` shows their work."""

        async def idle() -> None:
            try:
                await asyncio.wait_for(self._wire.idle(session.id), timeout)
            except TimeoutError:
                message = f"The handlers of {session.id} are still busy after {timeout} s."
                raise TimeoutError(message) from None

        call(self._loop, idle)
        session.recent_context(0)  # A query's answer arrives after all earlier events.


@contextmanager
def serve(
    app: Callable[..., Any], *, wire: Sessionwire | None = None, prefix: str = ""
) -> Iterator[Server]:
    """Run a `Sessionwire`, or an ASGI app that mounts one, in a thread and on an empty store.

    `wire` and its `prefix` are for an app whose routes are hidden, as by middleware around it.
    """
    if wire is None:
        wire, prefix = _find_wire(app)
    with isolated(wire) as issue_token, hosted(app) as (url, loop), ExitStack() as clients:
        wire._parts()  # If the app left out the lifespan, this says so.
        yield Server(wire, url, prefix, loop, issue_token, clients)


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
