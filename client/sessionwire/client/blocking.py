"""The client for code that doesn't await: scripts, task queues and synchronous views.

Each class has the verbs of its async namesake, and any number of threads may share one.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from random import Random
from ssl import SSLContext

from anyio.from_thread import start_blocking_portal

from sessionwire.protocol.clock import Clock
from sessionwire.session.blocking import ComponentHandle, FormHandle, Session, Stream
from sessionwire.session.proxy import Proxy, awaited, called, forwarded, iterated
from sessionwire.session.threads import call

from . import _client
from ._protocol import Status

__all__ = ["Client", "ComponentHandle", "FormHandle", "Session", "Stream", "connect"]


class Client(Proxy[_client.Client]):
    """From `connect`."""

    sub: str = forwarded("sub")
    role: str = forwarded("role")
    prefix: str = forwarded("prefix")
    connection_id: str = forwarded("connection_id")
    status: Status = forwarded("status")

    def session(self, session_id: str) -> Session:
        """Follow a session, and wait for its state."""
        return Session(call(self._loop, lambda: self._target.session(session_id)))

    def profile(self) -> Session:
        """The subject's own session, for preferences that hold in every conversation."""
        return Session(call(self._loop, self._target.profile))

    erase = awaited(_client.Client.erase)
    status_updates = iterated(_client.Client.status_updates)
    leave = called(_client.Client.leave)
    sessions = awaited(_client.Client.sessions)
    workflows = awaited(_client.Client.workflows)
    watch = iterated(_client.Client.watch)


@contextmanager
def connect(
    url: str,
    *,
    token: str | Callable[[], str] | None = None,
    headers: Mapping[str, str] | None = None,
    ssl: SSLContext | None = None,
    clock: Clock | None = None,
    random: Random | None = None,
) -> Iterator[Client]:
    """Stay connected for the length of a `with` block, on an event loop in a thread of its own.

    A `token` function may block: it runs in a separate thread.
    """
    source = (lambda: asyncio.to_thread(token)) if callable(token) else token
    connecting = _client.connect(
        url, token=source, headers=headers, ssl=ssl, clock=clock, random=random
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connecting) as client:
        yield Client(client, client._protocol.loop)
