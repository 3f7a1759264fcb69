"""Stopping a server in order: first its jobs, then its clients, and if need be the process."""

import asyncio
import os
import socket
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from traceback import walk_stack
from types import FrameType

from starlette.types import Scope
from uvicorn import Server

from sessionwire.logs import logger
from sessionwire.runtime.jobs.runner import Runner
from sessionwire.transport import uvicorn_internals
from sessionwire.transport.connections import Connections

TICK_SECONDS = 0.1
EXIT_TIMEOUT_SECONDS = 2


class Shutdown:
    """uvicorn closes its sockets and waits for open responses before it ends the lifespan.

    So under uvicorn `run` is hooked in ahead of that. Elsewhere it runs as the lifespan ends.
    """

    def __init__(self, runner: Runner, connections: Connections, grace: float) -> None:
        self._runner = runner
        self._connections = connections
        self._grace = grace
        self._draining: asyncio.Task[None] | None = None
        self._stopping_jobs: asyncio.Task[None] | None = None
        self._may_find_server = True
        if server := uvicorn_internals.server_of_lifespan():
            self.precede(server)

    def precede(self, server: Server) -> None:
        """Run ahead of this server's own shutdown."""
        self._may_find_server = False
        server.shutdown = partial(self._stop_uvicorn, server, server.shutdown)  # type: ignore[method-assign]

    def note_request(self, scope: Scope) -> None:
        uvicorn_internals.mark_connection(scope)
        if self._may_find_server:  # The app may have entered the lifespan before uvicorn started.
            self._may_find_server = False
            if server := uvicorn_internals.server_of_request(scope):
                self.precede(server)

    def skip_grace(self) -> None:
        self._grace = 0
        if self._draining:
            self._draining.cancel()

    async def run(self) -> None:
        """The jobs get their grace period once, however often this is called."""
        self._stopping_jobs = self._stopping_jobs or asyncio.create_task(self._stop_jobs())
        await asyncio.shield(self._stopping_jobs)
        self._connections.shut_down()

    async def _stop_jobs(self) -> None:
        self._draining = asyncio.create_task(self._runner.drain())
        await asyncio.wait([self._draining], timeout=self._grace)
        self._draining.cancel()
        await self._runner.stop()

    async def _stop_uvicorn(
        self,
        server: Server,
        own_shutdown: Callable[[list[socket.socket] | None], Awaitable[None]],
        sockets: list[socket.socket] | None = None,
    ) -> None:
        server.should_exit = True  # Or each tick would log that the request limit is reached.
        running, deadline = asyncio.create_task(self.run()), time.monotonic() + self._grace
        while not running.done():
            if server.force_exit:  # A second Ctrl-C.
                self.skip_grace()
            await server.on_tick(0)  # Keeps up the Date header, and the heartbeat for gunicorn.
            await asyncio.wait([running], timeout=TICK_SECONDS)
        if server.config.timeout_graceful_shutdown is None:
            # One of the app's own requests may be waiting for a job that won't run here any more.
            left = max(0, round(deadline - time.monotonic()))
            server.config.timeout_graceful_shutdown = left + uvicorn_internals.LINGER_SECONDS + 1
        aborting = asyncio.create_task(_abort_stalled_clients(server))
        try:
            await own_shutdown(sockets)
        finally:
            aborting.cancel()
            if self._draining and self._draining.cancelled():
                _force_exit_if_stuck()


async def _abort_stalled_clients(server: Server) -> None:
    """uvicorn would wait for ever on a client that has stopped reading or sending."""
    while True:
        await asyncio.sleep(uvicorn_internals.LINGER_SECONDS)
        uvicorn_internals.abort_marked_connections(server)


def _force_exit_if_stuck() -> None:
    """A handler that ignores its cancellation would keep the process alive for ever.

    Python waits for every task as it closes a loop, and for every thread as it exits. The process
    is ended only if its main thread is in one of those waits, so a program that goes on is spared.
    """
    loop = asyncio.get_running_loop()

    def is_final_wait(frame: FrameType) -> bool:
        if frame.f_code is asyncio.Runner.close.__code__:
            return frame.f_locals.get("loop") is loop
        return frame.f_globals is vars(threading) and frame.f_code.co_name == "_shutdown"

    def check() -> None:
        innermost = sys._current_frames()[main_thread]
        if any(is_final_wait(frame) for frame, _ in walk_stack(innermost)):
            logger.error("A handler that was cancelled won't end. Exiting without it.")
            os._exit(0)

    if (main_thread := threading.get_ident()) == threading.main_thread().ident:
        timer = threading.Timer(EXIT_TIMEOUT_SECONDS, check)
        timer.daemon = True
        timer.start()
