"""The router: it checks the origin, finds the route, and sends every refusal as JSON."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router, WebSocketRoute, compile_path
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import Error
from sessionwire.runtime.jobs.waiters import Waiters
from sessionwire.settings import ConfigurationError

from ..authentication import Authenticator
from ..connections import Connections
from ..messages import error_message
from ..uvicorn_internals import LINGER_SECONDS, abort_if_stalled
from ..websocket.asgi import serve_socket
from .api import ENDPOINTS, Handler
from .calls import AddedRoute, serve_call
from .client_files import ClientFiles, dashboard_routes
from .events import EventStream
from .exchange import Exchange, Stalled
from .floods import FloodGuard
from .openapi import openapi
from .responses import error_response, json_response

_OPENAPI, _CLIENT = "/v1/openapi.json", "/v1/client"


def check_reachable(new: AddedRoute, added: Sequence[AddedRoute]) -> None:
    """Refuse a route whose requests would go to one that comes before it."""
    if not new.path.startswith("/"):
        raise ConfigurationError(f'The path {quote(new.path)} must start with "/".')

    def is_hidden_by(path: str) -> bool:
        return bool(compile_path(path)[0].match(new.path))

    files = [_CLIENT + "/{file:path}", "/admin", "/admin/{file:path}"]
    own = [_OPENAPI, *files, *(endpoint.path for endpoint in ENDPOINTS)]
    if any(map(is_hidden_by, own)):
        raise ConfigurationError(f"The path {new.path} belongs to the HTTP API.")
    for old in added:
        if old.method == new.method if old.path == new.path else is_hidden_by(old.path):
            raise ConfigurationError(f"{new.path} is taken already, by {old.method} {old.path}.")


def router(connections: Connections, added: Sequence[AddedRoute], replies: Waiters) -> Router:
    paths: defaultdict[str, dict[str, Handler]] = defaultdict(dict)
    for endpoint in ENDPOINTS:
        paths[endpoint.path][endpoint.method] = endpoint.handle
    paths[_OPENAPI]["GET"] = _get_openapi
    for route in added:  # Last, so that a wide pattern hides nothing.
        paths[route.path][route.method] = partial(serve_call, route, replies)
    return Router(
        [
            WebSocketRoute("/v1/ws", partial(serve_socket, connections)),
            Mount(_CLIENT, ClientFiles()),
            *dashboard_routes(),
            *(Route(path, _Resource(connections, handlers)) for path, handlers in paths.items()),
        ],
        redirect_slashes=False,
        default=_not_found,
        middleware=[
            Middleware(FloodGuard),
            Middleware(_OriginGuard, connections.authenticator),
            # Only the origins that `_OriginGuard` allows get this far.
            Middleware(
                CORSMiddleware,
                allow_origin_regex=".*",  # To `*`, older Starlette may answer with `*`.
                allow_methods=["*"],
                allow_headers=["*"],
                allow_credentials=True,
                expose_headers=["Retry-After"],
            ),
        ],
    )


class _OriginGuard:
    """CORS is not enough: it hides the response from another site, but the request still runs."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            self._authenticator.check_origin(HTTPConnection(scope))
        except SessionwireError as error:
            # Closing a socket before its handshake also gives a 403.
            is_http = scope["type"] == "http"
            app = error_response(error_message(error)) if is_http else WebSocketClose()
        await app(scope, receive, send)


class _Resource:
    """One path, with a handler for each of its methods."""

    def __init__(self, connections: Connections, handlers: dict[str, Handler]) -> None:
        self._connections = connections
        self._handlers = handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._connections, Request(scope, receive))
        try:
            with suppress(Stalled):
                return await exchange.timed(self._respond(exchange, scope, receive, send))
            await _hang_up(receive)
        finally:
            self._connections.remove(exchange)

    async def _respond(
        self, exchange: Exchange, scope: Scope, receive: Receive, send: Send
    ) -> None:
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        try:
            response = await self._handlers.get(method, self._wrong_method)(exchange)
            if isinstance(response, EventStream):
                self._connections.remove(exchange)  # The stream takes its place in the account.
                await response(scope, receive, send)
            else:
                await response(scope, receive, partial(exchange.send, send))
        except SessionwireError as error:
            # `FloodGuard` may delay a refusal, which meanwhile must not count as a connection.
            self._connections.remove(exchange)
            message = error_message(error, exchange.request.path_params.get("session"))
            await error_response(message)(scope, receive, send)

    async def _wrong_method(self, exchange: Exchange) -> Response:
        allowed, method = ", ".join(self._handlers), quote(exchange.request.method)
        error = Error("invalid", f"This route takes {allowed}, not {method}.")
        response = error_response(error, 405)
        response.headers["Allow"] = allowed
        return response


async def _hang_up(receive: Receive) -> None:
    """Drop the socket and wait for its end, or uvicorn would log the unfinished response."""
    abort_if_stalled(receive)
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS + 1):
            while (await receive())["type"] != "http.disconnect":
                pass


async def _get_openapi(exchange: Exchange) -> Response:
    root_path = exchange.request.scope.get("root_path", "")
    return json_response(openapi(root_path, exchange.runtime.features))


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    path = quote(scope["path"])
    error = Error("not_found", f"No route matches {path}. See /v1/openapi.json for them.")
    app = error_response(error) if scope["type"] == "http" else WebSocketClose()
    await app(scope, receive, send)
