"""Running a server on uvicorn, tuned for many sockets."""

import asyncio
import gc
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from sessionwire.settings import ConfigurationError
from sessionwire.transport.origins import is_loopback
from sessionwire.transport.websocket.native import NativeSocket

from .app import Sessionwire

BACKLOG = 4096


def uvicorn_config(wire: Sessionwire, app: ASGIApp | None = None, **options: Any) -> uvicorn.Config:
    """`app`, if given, has `wire` at its root and adds HTTP routes of its own."""
    protocol = partial(NativeSocket, lambda: wire._running_node().connections)
    return uvicorn.Config(
        app or wire,
        ws=cast(type[asyncio.Protocol], protocol),
        access_log=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_graceful_shutdown=3,
        **options,
    )


def serve(
    wire: Sessionwire,
    app: ASGIApp | None,
    host: str,
    port: int | socket.socket,
    started: Callable[[int], None],
) -> None:
    """Serve until a signal comes. `started` is told the port once requests are taken.

    `port` can be a socket that listens on `host` already, and that other processes share.
    """
    if wire._is_open and not is_loopback(host):
        raise ConfigurationError(
            f"In open mode everyone is an admin, so the server won't listen on {host}. "
            "Leave out --host, or use a secret such as SESSIONWIRE_SECRET in place of open mode."
        )
    config = uvicorn_config(wire, app, lifespan="off", log_config=None)
    _allow_many_sockets()
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_Server(config, wire, (host, port), started).serve())


def check_shareable(wire: Sessionwire) -> None:
    if not wire._is_shareable:
        raise ConfigurationError(
            "A SQLite store belongs to one process, so several workers need PostgreSQL. "
            "Make the store a postgresql:// URL, or leave out --workers."
        )


class _Server(uvicorn.Server):
    """Runs the lifespan itself, so that a failed start is one clear error and no traceback."""

    def __init__(
        self,
        config: uvicorn.Config,
        wire: Sessionwire,
        address: tuple[str, int | socket.socket],
        started: Callable[[int], None],
    ) -> None:
        super().__init__(config)
        self._wire = wire
        self._lifespan = wire.lifespan()
        self._address = address
        self._started = started

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._lifespan.__aenter__()
        host, port = self._address
        try:
            listener = listen(host, port) if isinstance(port, int) else port
        except ConfigurationError:
            await self._lifespan.__aexit__(None, None, None)
            raise
        self._wire._running_node().shutdown.precede(self)
        await super().startup([listener])
        # Collect rarely: start-up's objects are permanent, and requests make almost no cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        self._started(listener.getsockname()[1])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self._lifespan.__aexit__(None, None, None)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        reason = str(error).rstrip(".")
        raise ConfigurationError(f"Can't listen on {host}, port {port}: {reason}.") from None


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
