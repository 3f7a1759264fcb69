"""Keeps HTTP requests cheap when no account is charged for them."""

import asyncio
import random
from contextlib import suppress

from cachetools import TTLCache
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sessionwire.protocol.clock import SystemClock

from ..accounts import SMALL_BYTES
from ..rate_limits import TokenBucket
from ..uvicorn_internals import pipelined_bytes

AUTHENTICATED = "sessionwire.authenticated"  # A key of the ASGI scope.

# How many responses in one iteration of the event loop are a flood, and the longest delay then.
SUCCESSES, REFUSALS = (32, 0.8), (4, 4.0)
UNREAD_BODIES_RATE, UNREAD_BODIES_BURST = 10, 50


def content_length(request: Request) -> int:
    declared = request.headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


class FloodGuard:
    """Refusing a request costs as much as answering it, so in a flood both are delayed.

    Only a connection that was answered recently is delayed. A new connection never is.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._unread_bodies = TokenBucket(UNREAD_BODIES_RATE, UNREAD_BODIES_BURST, SystemClock())
        self._in_this_iteration = 0
        self._answered: TTLCache[str, bool] = TTLCache(10_000, ttl=5)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        has_unread = content_length(request) > SMALL_BYTES or "transfer-encoding" in request.headers

        async def tracked_receive() -> Message:
            nonlocal has_unread
            message = await receive()
            has_unread = has_unread and message.get("more_body", False)
            return message

        async def guarded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                status = message["status"]
                is_charged = AUTHENTICATED in scope and status != 429
                threshold, seconds = SUCCESSES if status < 400 else REFUSALS
                is_flood = not is_charged and self._is_flood(str(scope.get("client")), threshold)
                if is_flood and not has_unread:
                    await asyncio.sleep(random.uniform(0, seconds))
                # uvicorn buffers pipelined requests without limit, and reads an unwanted body to
                # its end. Closing stops both, though the client may then miss the response.
                is_pipelined = pipelined_bytes() > (0 if is_flood else SMALL_BYTES)
                if is_pipelined or (has_unread and self._unread_bodies.take()):
                    message["headers"] = list(message.get("headers", ()))
                    MutableHeaders(scope=message)["Connection"] = "close"
            elif has_unread and not message.get("more_body"):
                # uvicorn drops body bytes that come after the response, but keeps earlier ones.
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.01):
                        await receive()
            await send(message)

        # `abort_if_stalled` finds the socket through `receive`, so wrap that only if need be.
        await self._app(scope, tracked_receive if has_unread else receive, guarded_send)

    def _is_flood(self, peer: str, threshold: int) -> bool:
        is_repeat = peer in self._answered
        self._answered[peer] = True
        if not self._in_this_iteration:
            asyncio.get_running_loop().call_soon(self._reset_count)
        self._in_this_iteration += 1
        return is_repeat and self._in_this_iteration > threshold

    def _reset_count(self) -> None:
        self._in_this_iteration = 0
