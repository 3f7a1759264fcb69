"""Serving another ASGI app beside the server, as if nothing stood in front of that app."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from starlette.routing import Match, Mount, Router
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send
from uvicorn import Config
from uvicorn.lifespan.on import LifespanOn

# uvicorn has reported the start already, so this reports only the wrapped app's failures.
_logger = logging.getLogger("uvicorn.error.wrapped")
_logger.setLevel(logging.WARNING)


class WrappedApp:
    """A `Router` would put itself in the scope, where the app's `url_for` would take it."""

    def __init__(self, mount: Mount, app: ASGIApp, lifespan: Lifespan[Any]) -> None:
        self.routes = [mount]
        self._app = app
        self._run_lifespan = Router(lifespan=lifespan).lifespan

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(scope, receive, send)
            return
        match, inner = self.routes[0].matches(scope)
        if match is Match.FULL:
            await self.routes[0].handle({**scope, **inner}, receive, send)
        else:
            await self._app(scope, receive, send)


@asynccontextmanager
async def lifespan_of(app: Callable[..., Any]) -> AsyncIterator[dict[str, Any]]:
    """Gives the state that the app's lifespan yields. An app may have none, as Django's has."""
    # Left to guess, uvicorn takes a plain function for ASGI 2, and then skips its lifespan.
    config = Config(app, interface="asgi3", ws="none", log_config=None, proxy_headers=False)
    lifespan = LifespanOn(config)
    lifespan.logger = _logger
    await lifespan.startup()
    if lifespan.should_exit:
        raise RuntimeError("The wrapped app failed to start.")
    try:
        yield lifespan.state
    finally:
        await lifespan.shutdown()
