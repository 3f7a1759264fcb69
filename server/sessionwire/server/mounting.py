"""Putting the server beside an ASGI app that has no router or lifespan of its own."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from starlette.routing import Mount, Router
from starlette.types import ASGIApp


def beside(
    app: ASGIApp,
    wire: ASGIApp,
    prefix: str,
    lifespan: Callable[[object], AbstractAsyncContextManager[None]],
) -> ASGIApp:
    if not prefix.strip("/"):
        raise ValueError('The prefix must name a path, such as "/sync".')
    mount = Mount("/" + prefix.strip("/"), wire)
    return Router([mount], redirect_slashes=False, default=app, lifespan=lifespan)
