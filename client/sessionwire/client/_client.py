"""The way in: `connect`, and the client that it gives."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from random import Random
from ssl import SSLContext

from sessionwire.protocol import SessionwireError, Summary
from sessionwire.protocol.clock import Clock, SystemClock
from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import SessionsQuery, WorkflowsQuery
from sessionwire.session.backend import Pending, start
from sessionwire.session.session import Session
from sessionwire.session.threads import require_current

from ._address import Address
from ._driver import Driver
from ._link import Link, Status
from ._tokens import Token
from ._watch import SessionPage, Summaries


class Client:
    """One subject's connection to a server, from `connect`. It mends itself when it breaks."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __repr__(self) -> str:
        return f"<Client {self.sub!r}, {self.status}>"

    @property
    def sub(self) -> str:
        """Who the server takes this client for."""
        return self._link.welcomed().sub

    @property
    def role(self) -> str:
        return self._link.welcomed().role

    @property
    def connection_id(self) -> str:
        """This client's key in `Session.presence`. Reconnecting changes it."""
        return self._link.welcomed().connection

    @property
    def status(self) -> Status:
        return self._link.status.value

    def status_updates(self) -> AsyncIterator[Status]:
        """`status` now and after changes, up to `closed`. A slow consumer skips to the newest."""
        require_current(self._link.loop, "status_updates()")
        return self._link.status.updates()

    async def session(self, session_id: str) -> Session:
        """Follow a session, and wait for its state. Until `leave`, an id gives the same object."""
        return await start(self._link.loop, lambda: self._link.join(session_id).joined())

    async def profile(self) -> Session:
        """The subject's own session, for preferences that hold in every conversation."""
        return await self.session(self._link.welcomed().profile)

    def leave(self, session_id: str) -> None:
        """Stop following a session. Writes that were already called still go through."""
        require_current(self._link.loop, "leave()")
        self._link.leave(session_id)

    def sessions(
        self, prefix: str = "", label: str | None = None, cursor: str | None = None, limit: int = 50
    ) -> Pending[SessionPage]:
        """A page of the summaries of the granted sessions, the most recently active first."""
        query = SessionsQuery(prefix, label, cursor, limit)
        return start(self._link.loop, self._link.query_across_sessions, query)

    def workflows(self, prefix: str = "") -> Pending[Object]:
        """The commonest command sequences and hand-overs, and each command's success rate."""
        return start(self._link.loop, self._link.query_across_sessions, WorkflowsQuery(prefix))

    def watch(self, prefix: str = "") -> AsyncIterator[Summary]:
        """Summaries as they change, from this call on. A slow consumer gets each one's newest."""
        link = self._link
        require_current(link.loop, "watch()")
        watch = link.watch(prefix)
        return Summaries(watch, link.loop, lambda: link.unwatch(watch.id))


@asynccontextmanager
async def connect(
    url: str,
    *,
    token: Token | None = None,
    headers: Mapping[str, str] | None = None,
    ssl: SSLContext | None = None,
    clock: Clock | None = None,
    random: Random | None = None,
) -> AsyncIterator[Client]:
    """Stay connected to the server at `url` for the length of an `async with` block.

    `token` is a token, or a plain or async function that returns a fresh one. `headers` go with
    every handshake, and `ssl` replaces the default TLS settings. `clock` and `random` are for
    tests, which can then step through heartbeats and backoff without waiting.

    Raises `SessionwireError` if the first attempt fails. Later failures are retried.
    """
    clock = clock or SystemClock()
    link = Link(clock)
    driver = Driver(link, Address(url, headers, ssl), token, clock, random or Random())
    welcomed = asyncio.get_running_loop().create_future()
    driving = asyncio.create_task(driver.run(welcomed), name="sessionwire client")
    try:
        await welcomed
        yield Client(link)
    finally:
        reason = "The client is closed. A write that was under way may or may not be stored."
        link.close(SessionwireError("unavailable", reason), wanted=True)
        driving.cancel()
        await asyncio.wait([driving])
