"""What ASGI leaves out, reached through uvicorn's objects. Another server gives nothing here."""

import asyncio
import inspect
import traceback
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from starlette.types import Receive, Scope
from uvicorn import Server

LINGER_SECONDS = 3  # How long a client that is being closed gets to read the last bytes.
_MARK = "_sessionwire"
_FRAMEWORKS = "uvicorn", "starlette", "fastapi", "sessionwire"


def task_owner() -> Any:
    """The object whose method the current task runs.

    Under uvicorn that is a socket's protocol, a request's cycle or the lifespan. They can't be
    reached through `receive` or `send`, which middleware may have wrapped.
    """
    task = asyncio.current_task()
    frame = getattr(task and task.get_coro(), "cr_frame", None)
    return frame.f_locals.get("self") if frame else None


def has_app_code_on_stack() -> bool:
    """Whether the current ASGI call has passed through any code but the frameworks' and ours."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    callers = takewhile(lambda frame: frame.f_code.co_name != "run_asgi", frames)
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in callers}
    return not packages.issubset(_FRAMEWORKS)


def pipelined_bytes() -> int:
    """The size of the HTTP requests that wait behind the current one, on its connection."""
    parser = getattr(task_owner(), "conn", None)
    return len(getattr(parser, "trailing_data", [b""])[0])


def abort_if_stalled(receive: Receive) -> None:
    """ASGI can't drop a socket, and uvicorn keeps one open for as long as it has unsent bytes."""
    transport = getattr(getattr(receive, "__self__", None), "transport", None)
    if transport and transport.get_write_buffer_size():
        asyncio.get_running_loop().call_later(LINGER_SECONDS, transport.abort)


def mark_connection(scope: Scope) -> None:
    """The mark goes in `state`, which stays shared even if middleware copies the scope."""
    scope.get("state", {})[_MARK] = True


def abort_marked_connections(server: Server) -> None:
    for connection in list(server.server_state.connections):
        if _MARK in _state(connection):
            connection.transport.abort()


def server_of_lifespan() -> Server | None:
    """The server whose lifespan the current task runs."""
    lifespan = task_owner()
    return next((s for s in _servers() if getattr(s, "lifespan", False) is lifespan), None)


def server_of_request(scope: Scope) -> Server | None:
    for server in _servers():
        if any(_state(each) is scope.get("state") for each in server.server_state.connections):
            return server
    return None


def _state(connection: object) -> Any:
    return (getattr(connection, "scope", None) or {}).get("state", {})


def _servers() -> Iterator[Server]:
    """The servers on this event loop. uvicorn gives an app no reference to its server."""
    for task in asyncio.all_tasks():
        awaited: Any = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            if frame.f_code is Server.serve.__code__:
                yield frame.f_locals["self"]
            awaited = awaited.cr_await
