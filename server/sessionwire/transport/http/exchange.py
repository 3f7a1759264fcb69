"""One HTTP request and its response, within the limits of the sender's account."""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Send

from sessionwire.kernel.access import Identity
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import MAX_FRAME_BYTES, SendQuery
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.runtime import AwaitableCaller
from sessionwire.runtime import Request as RuntimeRequest

from ..access import query_request, read_request, run_cross_session
from ..accounts import SMALL_BYTES, Account, Client
from ..authentication import check_expiry
from ..connections import Connections
from .floods import AUTHENTICATED, content_length

CHUNK_BYTES = 2**16


class Stalled(Exception):
    """The client has stopped reading the response."""


class Exchange(Client):
    who: Identity
    """Set by `authenticate` or `begin`."""

    def __init__(self, connections: Connections, request: Request) -> None:
        self.connections, self.runtime, self.request = connections, connections.runtime, request
        self._stall_seconds = 2 * self.runtime.settings.heartbeat / 1000
        self._arriving = 0
        self._unsent = 0
        self._error: SessionwireError | None = None

    # The sender

    async def admit(self) -> Identity:
        """Authenticate the sender, and count the request toward their rate."""
        await self.authenticate()
        self.count_message()
        return self.who

    async def authenticate(self) -> None:
        who = await self.connections.authenticator.identify(self.request)
        # A cookie can change between two requests, and one person's ops must not go as another's.
        meant = unquote(self.request.headers.get("sessionwire-subject", ""))
        if meant not in ("", who.sub):
            raise SessionwireError(
                "unauthorized", f"This request is {quote(meant)}'s, but someone else is signed in."
            )
        self.begin(who)
        await self.until()

    def begin(self, who: Identity) -> None:
        self.move_to(self.connections.accounts.of(who))
        self.who = who
        self.connections.requests.add(self)
        self.request.scope[AUTHENTICATED] = True

    def end(self, error: SessionwireError) -> None:
        self._error = error

    def check_token(self) -> None:
        """A token can expire or be revoked while its request waits."""
        if self._error:
            raise self._error
        check_expiry(self.who, self.runtime.clock.now())

    # The account

    def count_message(self) -> None:
        if self.account:
            self.account.count_message()

    async def until(self, has_room: Callable[[Account], bool] = lambda _: True) -> None:
        if self.account:
            await self.account.until(partial(has_room, self.account))
        self.check_token()

    def arriving_bytes(self) -> int:
        return self._arriving

    def unsent_bytes(self) -> int:
        return self._unsent

    def hold(self, size: int) -> None:
        """Count a value that was read as unsent bytes, until the response replaces it."""
        self._unsent += size

    @types.coroutine
    def timed(self, work: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """Await `work`, and charge the account for each step that it runs on the event loop."""
        step: Callable[[], Any] = partial(work.send, None)
        while True:
            began = perf_counter()
            try:
                awaited = step()
            except StopIteration:
                return
            finally:
                if self.account:
                    self.account.charge(perf_counter() - began)
            try:
                step = partial(work.send, (yield awaited))
            except BaseException as error:
                step = partial(work.throw, error)

    # The request's body

    async def body(self, limit: int = MAX_FRAME_BYTES) -> bytearray:
        _check_size(content_length(self.request), limit)
        body, chunks = bytearray(), self.request.stream()
        while True:
            try:
                async with asyncio.timeout(self._stall_seconds):
                    chunk = await anext(chunks, b"")
            except (ClientDisconnect, TimeoutError):
                raise SessionwireError("invalid", "The body was cut off.") from None
            if not chunk:
                await self.until()
                return body
            body += chunk
            _check_size(len(body), limit)
            self._arriving = len(body)
            if self.account:
                self.account.note_arriving(self)
                await self.until(lambda account: account.may_receive(self))

    async def discard_body(self) -> None:
        """Keep none of the body, but still refuse it if it is too large."""
        _check_size(content_length(self.request), MAX_FRAME_BYTES)
        if "transfer-encoding" in self.request.headers:
            size = 0
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    while (message := await self.request.receive()).get("more_body"):
                        size += len(message.pop("body", b""))
                        _check_size(size, MAX_FRAME_BYTES)

    # Reads. Those of one session give encoded JSON.

    async def read(self, session: str) -> Any:
        caller = AwaitableCaller()
        return await self._submit(read_request(caller, self.who, session), caller)

    async def query(self, session: str | None, name: str, args: dict[str, Any]) -> Any:
        caller, message = AwaitableCaller(), SendQuery("", name, session, args)
        asked = query_request(self.runtime, caller, self.who, message)
        if not isinstance(asked, CrossSessionQuery):
            return await self._submit(asked, caller)
        value = await run_cross_session(self.runtime, self.who, self.account, asked)
        self.check_token()
        return value

    async def _submit(self, request: RuntimeRequest, caller: AwaitableCaller) -> Any:
        if not (account := self.account):
            self.runtime.submit(request)
            return await caller.value()
        await self.until(lambda _: account.may_submit(request.session) and account.may_read(self))
        with account:
            account.submit(request)
        try:
            value = await caller.value()
        finally:
            account.answered(request)
        self.hold(len(value))
        return value

    # The response

    async def send(self, send: Send, message: Message) -> None:
        """A large body goes in chunks. Sent whole, it would sit in a buffer that nobody counts."""
        body = message.get("body", b"")
        if not self.account or len(body) <= SMALL_BYTES:
            await send(message)
            return
        self._unsent = len(body)
        try:
            for start in range(0, len(body), CHUNK_BYTES):
                async with asyncio.timeout(self._stall_seconds):
                    chunk = body[start : start + CHUNK_BYTES]
                    await send({**message, "body": chunk, "more_body": True})
                await self.account.until()
            async with asyncio.timeout(self._stall_seconds):
                await send({**message, "body": b""})
        except TimeoutError:
            raise Stalled from None
        self._unsent = 0


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SessionwireError("too_large", f"A body can have at most {limit} bytes.")
