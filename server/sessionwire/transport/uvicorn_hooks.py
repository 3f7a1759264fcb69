"""What ASGI leaves out, reached through uvicorn. Under another server these do nothing."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from starlette.types import Receive, Scope
from uvicorn import Server

LINGER_SECONDS = 3
_TICK_SECONDS = 0.1
_OURS = "_sessionwire"


def abort_if_stalled(receive: Receive) -> None:
    """ASGI has no way to drop a socket, and uvicorn won't stop until this one has drained."""
    transport = getattr(getattr(receive, "__self__", None), "transport", None)
    if transport and transport.get_write_buffer_size():
        asyncio.get_running_loop().call_later(LINGER_SECONDS, transport.abort)


def mark_as_ours(scope: Scope) -> None:
    """The mark is in `state`, which uvicorn still shares after middleware has copied the scope."""
    scope.get("state", {})[_OURS] = True


def server_of_lifespan() -> Server | None:
    """The server whose lifespan the current task runs."""
    task = asyncio.current_task()
    frame = getattr(task and task.get_coro(), "cr_frame", None)
    lifespan = frame.f_locals.get("self") if frame else None
    return next((s for s in _servers() if getattr(s, "lifespan", False) is lifespan), None)


def server_of_request(scope: Scope) -> Server | None:
    for server in _servers():
        if any(_state(each) is scope.get("state") for each in server.server_state.connections):
            return server
    return None


def around_shutdown(
    server: Server,
    grace: float,
    prepare: Callable[[], Coroutine[Any, Any, None]],
    hurry: Callable[[], None],
    ended: Callable[[], None],
) -> None:
    """Await `prepare` while the sockets are still open. A second Ctrl-C calls `hurry`."""
    own_shutdown = server.shutdown

    async def shutdown(sockets: list[socket.socket] | None = None) -> None:
        server.should_exit = True  # Or each tick would log that the request limit is reached.
        preparing, deadline = asyncio.create_task(prepare()), time.monotonic() + grace
        while not preparing.done():
            if server.force_exit:
                hurry()
            await server.on_tick(0)  # Keeps up the Date header, and the heartbeat for gunicorn.
            await asyncio.wait([preparing], timeout=_TICK_SECONDS)
        if server.config.timeout_graceful_shutdown is None:
            # One of the app's own requests may be waiting for a job that won't run here any more.
            left = max(0, round(deadline - time.monotonic()))
            server.config.timeout_graceful_shutdown = left + LINGER_SECONDS + 1
        aborting = asyncio.create_task(_abort_lingering(server))
        try:
            await own_shutdown(sockets)
        finally:
            aborting.cancel()
            ended()

    server.shutdown = shutdown  # type: ignore[method-assign]


async def _abort_lingering(server: Server) -> None:
    """uvicorn would wait for ever on a client that has stopped reading or sending."""
    while True:
        await asyncio.sleep(LINGER_SECONDS)
        for connection in list(server.server_state.connections):
            if _OURS in _state(connection):
                connection.transport.abort()


def _state(connection: object) -> Any:
    return (getattr(connection, "scope", None) or {}).get("state", {})


def _servers() -> Iterator[Server]:
    """Those that serve on this event loop. uvicorn gives an app no reference to its server."""
    for task in asyncio.all_tasks():
        awaited: Any = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            if frame.f_code is Server.serve.__code__:
                yield frame.f_locals["self"]
            awaited = awaited.cr_await
