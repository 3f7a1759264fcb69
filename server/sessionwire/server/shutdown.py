"""Stopping a server in order: first its jobs, then its clients."""

import asyncio

from starlette.types import Scope
from uvicorn import Server

from sessionwire.runtime.jobs.runner import Runner
from sessionwire.transport import uvicorn_hooks
from sessionwire.transport.connections import Connections

from .exiting import exit_if_held_up


class Shutdown:
    """uvicorn closes its sockets and waits for open responses before it ends the lifespan.

    So under uvicorn `run` comes ahead of its shutdown, and elsewhere at the lifespan's end.
    """

    def __init__(self, runner: Runner, connections: Connections, grace: float) -> None:
        self._runner = runner
        self._connections = connections
        self._grace = grace
        self._draining: asyncio.Task[None] | None = None
        self._stopping_jobs: asyncio.Task[None] | None = None
        self._may_find_server = True
        if server := uvicorn_hooks.server_of_lifespan():
            self.precede(server)

    def precede(self, server: Server) -> None:
        self._may_find_server = False
        uvicorn_hooks.around_shutdown(server, self._grace, self.run, self.skip_grace, self._ended)

    def note_request(self, scope: Scope) -> None:
        uvicorn_hooks.mark_as_ours(scope)
        if self._may_find_server:  # The app may have entered the lifespan before uvicorn started.
            self._may_find_server = False
            if server := uvicorn_hooks.server_of_request(scope):
                self.precede(server)

    def skip_grace(self) -> None:
        self._grace = 0
        if self._draining:
            self._draining.cancel()

    async def run(self) -> None:
        """The jobs get their grace once, however often this is called."""
        self._stopping_jobs = self._stopping_jobs or asyncio.create_task(self._stop_jobs())
        await asyncio.shield(self._stopping_jobs)
        self._connections.shut_down()

    async def _stop_jobs(self) -> None:
        self._draining = asyncio.create_task(self._runner.drain())
        await asyncio.wait([self._draining], timeout=self._grace)
        self._draining.cancel()
        await self._runner.stop()

    def _ended(self) -> None:
        if self._draining and self._draining.cancelled():
            exit_if_held_up()
