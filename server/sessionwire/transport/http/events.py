"""A subscription as server-sent events."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from sessionwire.kernel.access import Identity
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position
from sessionwire.protocol.state import Audience
from sessionwire.runtime import Answer, Outbox, Request
from sessionwire.runtime.failures import shutting_down

from ..access import subscribe_request
from ..accounts import SMALL_BYTES, Client
from ..messages import error_message
from ..uvicorn_internals import LINGER_SECONDS, abort_if_stalled
from .exchange import Exchange
from .responses import HEADERS

_HEADERS = HEADERS | {
    "Content-Type": "text/event-stream; charset=utf-8",
    "X-Accel-Buffering": "no",  # For nginx.
}


class _Head(msgspec.Struct):
    type: str
    seq: int = 0
    at: int = 0


_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_head = msgspec.json.Decoder(_Head).decode


def _event(message: msgspec.Raw) -> bytes:
    head = _decode_head(message)
    if head.type in ("event", "ready"):
        return b"id: %d:%d\ndata: %b\n\n" % (head.seq, head.at, message)
    return b"data: %b\n\n" % message


def _body(chunk: bytes) -> Message:
    return {"type": "http.response.body", "body": chunk, "more_body": True}


class EventStream(Client):
    """An ASGI response. A refusal that comes before the first byte is raised, not streamed.

    Unless it `follows`, it ends once it has caught up.
    """

    who: Identity
    outbox: Outbox

    def __init__(
        self,
        exchange: Exchange,
        session: str,
        after: Position | None,
        held: Audience | None = None,
        *,
        follows: bool = True,
    ) -> None:
        self._connections = exchange.connections
        self._runtime = runtime = exchange.runtime
        self._session = session
        self.who = exchange.who
        self.headers = MutableHeaders(_HEADERS)
        if follows:  # The socket may be aborted at the end, so it can't be reused.
            self.headers["Connection"] = "close"
        self._follows = follows
        self._has_caught_up = False
        self.writable = False
        limit = runtime.settings.max_backlog_bytes
        self.outbox = Outbox(self, runtime.flusher, limit, self._fell_behind, lambda: None)
        self._request = subscribe_request(self, self.who, session, after, held)
        self._has_progressed = True
        self._outgoing: list[bytes] = []
        self._has_work = asyncio.Event()
        self._linger = asyncio.timeout(None)
        self._timers: dict[str, Cancellable] = {}
        self._error: SessionwireError | None = None
        self._ended = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listener = asyncio.create_task(self._end_on_disconnect(receive))
        is_reusable = False
        try:
            with suppress(TimeoutError, OSError):
                async with self._linger:
                    await self._subscribe()
                    if scope["method"] == "HEAD":
                        self._stop()
                    await self._write(send)
                    is_reusable = not self._follows
        finally:
            self._stop()
            listener.cancel()
            self._connections.remove(self)
            if not is_reusable:
                abort_if_stalled(receive)

    # What the runtime calls

    def send(self, messages: bytes) -> None:
        each = _split(b"[%b]" % messages)
        self._put(b"".join(map(_event, each)))
        if not self._follows:
            self._has_caught_up |= any(_decode_head(one).type == "ready" for one in each)

    def answer(self, request: Request, answer: Answer) -> None:
        if self.account:
            self.account.answered(request)
        if isinstance(answer, SessionwireError):
            self.end(answer)
        else:
            self.outbox.put_answer([msgspec.json.encode(answer)])
            self._has_work.set()

    def evict(self, session: str, error: SessionwireError) -> None:
        self.end(error)

    # The response

    async def _subscribe(self) -> None:
        if timer := self._connections.end_at_expiry(self, self.who):
            self._timers["expiry"] = timer
        self._connections.open.add(self)
        if account := self._connections.accounts.of(self.who):
            limit = self._runtime.settings.max_subscriptions
            if sum(isinstance(client, EventStream) for client in account.clients) >= limit:
                raise SessionwireError(
                    "too_large", f"A subject can have {limit} event streams. Close one first."
                )
            self.move_to(account)
            account.check_subscription(self._session)
            self.subscriptions = [self._session]
            await account.until(
                lambda: self._ended or (account.may_submit(self._session) and account.may_read())
            )
        if not self._ended:
            (account or self._runtime).submit(self._request)
        await self._has_work.wait()
        if self._error:
            raise self._error
        self._keep_alive()

    async def _write(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.headers.raw})
        while self._outgoing or not self._ended:
            if self._outgoing:
                is_large = sum(map(len, self._outgoing)) > SMALL_BYTES
                await send(_body(self._take_outgoing()))
                if is_large:  # An empty send waits for the drain. Until then the bytes are unsent.
                    await send(_body(b""))
                self._has_progressed = True
                if self._has_caught_up:
                    self.end()
                continue
            self._has_work.clear()
            self.writable = True
            self.outbox.flush()
            await self._has_work.wait()
        await send({"type": "http.response.body"})

    def _take_outgoing(self) -> bytes:
        chunks, self._outgoing = self._outgoing, []
        return b"".join(chunks)

    def _put(self, chunk: bytes) -> None:
        self.writable = False
        self._outgoing.append(chunk)
        self._has_work.set()

    def _keep_alive(self) -> None:
        if self.writable:
            self._put(b": keep-alive\n\n")
        elif not self._has_progressed and self.account and not self.account.may_read():
            self._fell_behind()  # This stream's unsent bytes block the subject's other reads.
            return
        self._has_progressed = False
        seconds = self._runtime.settings.heartbeat / 1000
        self._timers["keep-alive"] = self._runtime.clock.call_later(seconds, self._keep_alive)

    async def _end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()

    # Ending

    def shut_down(self) -> None:
        self.end(shutting_down())

    def _fell_behind(self) -> None:
        self._runtime.metrics.slow_readers += 1
        self.end()

    def end(self, error: SessionwireError | None = None) -> None:
        if self._ended:
            return
        self.outbox.flush()
        self._stop()
        if error:
            self._error = error
            self.send(msgspec.json.encode(error_message(error, self._session)))
        self._has_work.set()
        # Sending waits for ever on a client that has stopped reading.
        self._linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)

    def _stop(self) -> None:
        self._ended = True
        self.outbox.close()
        self._runtime.unsubscribe(self._session, self)
        for timer in self._timers.values():
            timer.cancel()
