"""A tuned socket's upgrade request, as an ASGI app would have seen it."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from typing import Any

from starlette.requests import HTTPConnection
from uvicorn import Config
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware
from uvicorn.protocols.utils import get_local_addr, get_remote_addr, is_ssl
from websockets.http11 import Request


def handshake_of(request: Request, transport: asyncio.Transport, config: Config) -> HTTPConnection:
    path, _, query = request.path.partition("?")
    scope = {
        "type": "websocket",
        "scheme": "wss" if is_ssl(transport) else "ws",
        "root_path": config.root_path,
        "path": config.root_path + path,
        "query_string": _bytes(query),
        "headers": [(_bytes(k.lower()), _bytes(v)) for k, v in request.headers.raw_items()],
        "client": get_remote_addr(transport),
        "server": get_local_addr(transport),
    }
    if config.proxy_headers:
        with suppress(StopIteration):  # It only edits the scope, so it ends in one step.
            _proxy_headers(config)(scope, None, None).send(None)
    return HTTPConnection(scope)


@lru_cache(maxsize=1)
def _proxy_headers(config: Config) -> Any:
    return ProxyHeadersMiddleware(_no_app, config.forwarded_allow_ips)


def _bytes(text: str) -> bytes:
    return text.encode("latin-1", "surrogateescape")


async def _no_app(scope: object, receive: object, send: object) -> None:
    pass
