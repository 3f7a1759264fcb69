"""What keeps requests cheap when no account pays for them."""

import asyncio
import random
from contextlib import suppress

from cachetools import TTLCache
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sessionwire.protocol.clock import SystemClock

from ..accounts import SMALL_BYTES
from ..token_bucket import TokenBucket
from .usage import KEY

# How many such requests in one turn of the event loop are a flood, and the longest delay in it.
ANSWERS, REFUSALS = (32, 0.8), (4, 4.0)
UNREAD_BODIES_RATE, UNREAD_BODIES_BURST = 10, 50


class FloodGuard:
    """Refusing a request costs as much as answering it, so in a flood both are done slowly.

    Only a connection that has just been answered waits. A newcomer never does.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._unread_bodies = TokenBucket(UNREAD_BODIES_RATE, UNREAD_BODIES_BURST, SystemClock())
        self._in_this_turn = 0
        self._answered: TTLCache[str, bool] = TTLCache(10_000, ttl=5)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        length = headers.get("content-length", "")
        is_large = length.isdecimal() and int(length) > SMALL_BYTES
        has_unread = is_large or "transfer-encoding" in headers

        async def noting_receive() -> Message:
            nonlocal has_unread
            message = await receive()
            has_unread = has_unread and message.get("more_body", False)
            return message

        async def guarded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                status = message["status"]
                is_paid = KEY in scope and scope[KEY].who and status != 429
                flood, seconds = ANSWERS if status < 400 else REFUSALS
                is_flood = not is_paid and self._is_flood(str(scope.get("client")), flood)
                if is_flood and not has_unread:
                    await asyncio.sleep(random.uniform(0, seconds))
                # Closing can cost the client the response, but saves reading the rest.
                is_pipelined = _pipelined_bytes() > (0 if is_flood else SMALL_BYTES)
                if is_pipelined or (has_unread and self._unread_bodies.take()):
                    message["headers"] = list(message.get("headers", ()))
                    MutableHeaders(scope=message)["Connection"] = "close"
            elif has_unread and not message.get("more_body"):
                # uvicorn drops what comes after the response, but keeps what came before it.
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.01):
                        await receive()
            await send(message)

        # Unwrapped where it can be, since `abort_if_stalled` finds the socket through it.
        await self._app(scope, noting_receive if has_unread else receive, guarded_send)

    def _is_flood(self, peer: str, flood: int) -> bool:
        is_repeat = peer in self._answered
        self._answered[peer] = True
        if not self._in_this_turn:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._in_this_turn += 1
        return is_repeat and self._in_this_turn > flood

    def _end_turn(self) -> None:
        self._in_this_turn = 0


def _pipelined_bytes() -> int:
    """Of the requests that wait behind this one. uvicorn would buffer them without a limit."""
    task = asyncio.current_task()
    frame = getattr(task and task.get_coro(), "cr_frame", None)
    parser = getattr(frame and frame.f_locals.get("self"), "conn", None)
    return len(getattr(parser, "trailing_data", [b""])[0])
