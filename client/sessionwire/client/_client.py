"""`connect`, and the `Client` that it gives."""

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

from ._connection import Address, Connection
from ._protocol import ClientProtocol, Status
from ._tokens import Token
from ._watch import SessionPage, SummaryIterator


class Client:
    """One subject's connection to a server, from `connect`. It reconnects by itself."""

    def __init__(self, protocol: ClientProtocol) -> None:
        self._protocol = protocol

    def __repr__(self) -> str:
        return f"<Client {self.sub!r}, {self.status}>"

    @property
    def sub(self) -> str:
        """The subject that the server authenticated."""
        return self._protocol.welcomed().sub

    @property
    def role(self) -> str:
        return self._protocol.welcomed().role

    @property
    def prefix(self) -> str:
        """How the ids of the subject's own sessions start, such as `ada:`."""
        return self._protocol.welcomed().prefix

    @property
    def connection_id(self) -> str:
        """This client's key in `Session.presence`. Reconnecting changes it."""
        return self._protocol.welcomed().connection

    @property
    def status(self) -> Status:
        """`connected`, `connecting` after a loss, or `closed`."""
        return self._protocol.status.value

    def status_updates(self) -> AsyncIterator[Status]:
        """`status` now and after changes, up to `closed`. A slow consumer skips to the newest."""
        require_current(self._protocol.loop, "status_updates()")
        return self._protocol.status.updates()

    async def session(self, session_id: str) -> Session:
        """Follow a session, and wait for its state. Until `leave`, an id gives the same object."""
        return await start(self._protocol.loop, lambda: self._protocol.join(session_id).joined())

    async def profile(self) -> Session:
        """The subject's own session, for preferences that hold in every conversation."""
        return await self.session(self._protocol.welcomed().profile)

    def leave(self, session_id: str) -> None:
        """Stop following a session. Writes that were already called still go through."""
        require_current(self._protocol.loop, "leave()")
        self._protocol.leave(session_id)

    def sessions(
        self,
        prefix: str = "",
        label: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
        *,
        unread: bool = False,
        assignee: str | None = None,
        unassigned: bool = False,
        waiting: bool = False,
    ) -> Pending[SessionPage]:
        """A page of the summaries of the granted sessions, the most recently active first."""
        query = SessionsQuery(prefix, label, cursor, limit, unread, assignee, unassigned, waiting)
        return start(self._protocol.loop, self._protocol.query_across_sessions, query)

    def workflows(self, prefix: str = "") -> Pending[Object]:
        """The commonest command sequences and hand-overs, and each command's success rate."""
        query = WorkflowsQuery(prefix)
        return start(self._protocol.loop, self._protocol.query_across_sessions, query)

    async def erase(self, session_id: str) -> None:
        """Remove a session for good, as an admin, or as its starter under `users_may_erase`."""
        await start(self._protocol.loop, self._protocol.erase, session_id)

    def watch(self, prefix: str = "") -> AsyncIterator[Summary]:
        """Summaries as they change, from this call on. A slow consumer gets each one's newest."""
        protocol = self._protocol
        require_current(protocol.loop, "watch()")
        watch = protocol.watch(prefix)
        return SummaryIterator(watch, protocol.loop, lambda: protocol.unwatch(watch.id))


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

    `url` is `http`, `https`, `ws` or `wss`, with any prefix that the server is mounted under.
    `headers` go with every handshake, and `ssl` replaces the default TLS settings. `clock` and
    `random` are for tests, which can then step through heartbeats and backoff without waiting.

    `token` is a token, or a function that returns a fresh one. A plain function runs on the event
    loop, so it must not block. It is called again a minute before the token expires (halfway, for a
    short one), and when the token is refused. A token for another subject closes the client with
    `unauthorized`, before any queued write is sent.

    If the first attempt fails or takes 20 s, this raises `SessionwireError`, or what the token
    function raised. Later failures, and two heartbeat intervals of silence, are logged to
    `sessionwire.client` and retried after a random wait of up to 1 s, then 2 s and so on to 30 s.
    """
    protocol = ClientProtocol(clock or SystemClock())
    connection = Connection(protocol, Address(url, headers, ssl), token, random or Random())
    welcomed = asyncio.get_running_loop().create_future()
    running = asyncio.create_task(connection.run(welcomed), name="sessionwire client")
    try:
        await welcomed
        yield Client(protocol)
    finally:
        reason = "The client is closed. A write that was under way may or may not be stored."
        protocol.close(SessionwireError("unavailable", reason), requested=True)
        running.cancel()
        await asyncio.wait([running])
