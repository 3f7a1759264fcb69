"""One HTTP request's part of its sender's account."""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Send

from sessionwire import runtime
from sessionwire.kernel.access import Identity
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ..accounts import SMALL_BYTES, Account, Client
from ..authentication import expired, revoked
from ..connections import Connections
from ..uvicorn_hooks import LINGER_SECONDS, abort_if_stalled
from .reading import check_declared_size, check_size

KEY = "sessionwire.usage"  # In the ASGI scope.
CHUNK_BYTES = 2**16


class Stalled(Exception):
    """The client has stopped reading the response."""


class Usage(Client):
    def __init__(self, connections: Connections) -> None:
        self._accounts, self._runtime = connections.accounts, connections.runtime
        self._patience = 2 * self._runtime.settings.heartbeat / 1000
        self.who: Identity | None = None
        self.account: Account | None = None
        self._arriving = 0
        self._unsent = 0
        self._is_revoked = False

    def begin(self, who: Identity) -> None:
        if account := self._accounts.of(who):
            account.add(self)
        self.who, self.account = who, account
        self._runtime.on_revoked.append(self._note_revoked)

    def end(self) -> None:
        if self.account:
            self.account.remove(self)
        with suppress(ValueError):
            self._runtime.on_revoked.remove(self._note_revoked)

    def check(self) -> None:
        """A request that waits can outlast its token."""
        assert self.who
        if self._is_revoked:
            raise revoked()
        if self.who.expires_at is not None and self.who.expires_at <= self._runtime.clock.now():
            raise expired()

    def take_turn(self) -> None:
        if self.account:
            self.account.require_turn()

    async def until(self, has_room: Callable[[Account], bool] = lambda _: True) -> None:
        if self.account:
            await self.account.until(partial(has_room, self.account))
        self.check()

    def arriving_bytes(self) -> int:
        return self._arriving

    def unsent_bytes(self) -> int:
        return self._unsent

    def hold(self, size: int) -> None:
        """Count something that was read as unsent, until the response is on its way."""
        self._unsent += size

    async def body(self, request: Request, limit: int = MAX_FRAME_BYTES) -> bytearray:
        check_declared_size(request, limit)
        body, chunks = bytearray(), request.stream()
        while True:
            try:
                async with asyncio.timeout(self._patience):
                    chunk = await anext(chunks, b"")
            except (ClientDisconnect, TimeoutError):
                raise SessionwireError("invalid", "The body was cut off.") from None
            if not chunk:
                await self.until()
                return body
            body += chunk
            check_size(len(body), limit)
            self._arriving = len(body)
            if self.account:
                self.account.note_arriving(self)
                await self.until(lambda account: account.may_receive(self))

    async def read(
        self, request: runtime.Request, caller: runtime.AwaitableCaller, weight: int
    ) -> Any:
        """The encoded value that the engine answers with."""
        if not (account := self.account):
            self._runtime.submit(request)
            return await caller.value()
        await self.until(lambda _: account.may_submit(request.session) and account.may_read(self))
        request.weight = weight
        with account:
            account.submit(request)
        try:
            value = await caller.value()
        finally:
            account.settle(request)
        self.hold(len(value))
        return value

    async def send(self, send: Send, message: Message) -> None:
        """A large body goes in pieces. Whole, it would wait in a buffer that nobody counts."""
        body = message.get("body", b"")
        if not self.account or len(body) <= SMALL_BYTES:
            await send(message)
            return
        self._unsent = len(body)
        try:
            for start in range(0, len(body), CHUNK_BYTES):
                async with asyncio.timeout(self._patience):
                    piece = body[start : start + CHUNK_BYTES]
                    await send({**message, "body": piece, "more_body": True})
                await self.account.until()
            async with asyncio.timeout(self._patience):
                await send({**message, "body": b""})
        except TimeoutError:
            raise Stalled from None
        self._unsent = 0

    @types.coroutine
    def timed(self, work: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """Await `work`, and charge the time for which it keeps the event loop."""
        step: Callable[[], Any] = partial(work.send, None)
        while True:
            began = perf_counter()
            try:
                awaited = step()
            except StopIteration:
                return
            finally:
                if self.account:
                    self.account.spend(perf_counter() - began)
            try:
                step = partial(work.send, (yield awaited))
            except BaseException as error:
                step = partial(work.throw, error)

    def _note_revoked(self, sub: str) -> None:
        self._is_revoked |= bool(self.who and sub == self.who.sub)


def usage_of(request: Request) -> Usage:
    usage: Usage = request.scope[KEY]
    return usage


async def hang_up(receive: Receive) -> None:
    """Waiting for the end spares the log a complaint about the unfinished response."""
    abort_if_stalled(receive)
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS + 1):
            while (await receive())["type"] != "http.disconnect":
                pass
