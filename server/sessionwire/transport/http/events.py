"""A subscription as server-sent events."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

import msgspec
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sessionwire.kernel.access import Identity
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position
from sessionwire.runtime import Answer, Outbox, Request, SubscribeRequest

from ..accounts import SMALL_BYTES, STATE_WEIGHT, Client
from ..authentication import expired, revoked
from ..connections import Connections
from ..intake import error_message
from ..uvicorn_hooks import LINGER_SECONDS, abort_if_stalled
from .responses import HEADERS

_HEADERS = Headers(
    HEADERS
    | {
        "Content-Type": "text/event-stream; charset=utf-8",
        "X-Accel-Buffering": "no",  # For nginx.
        "Connection": "close",  # It may be aborted at its end, so nothing else may reuse it.
    }
)


class _Stamp(msgspec.Struct):
    type: str
    seq: int = 0
    at: int = 0


_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_read_stamp = msgspec.json.Decoder(_Stamp).decode


def _event(message: msgspec.Raw) -> bytes:
    stamp = _read_stamp(message)
    if stamp.type in ("event", "ready"):
        return b"id: %d:%d\ndata: %b\n\n" % (stamp.seq, stamp.at, message)
    return b"data: %b\n\n" % message


def _body(chunk: bytes) -> Message:
    return {"type": "http.response.body", "body": chunk, "more_body": True}


class EventStream(Client):
    """An ASGI response. It raises a refusal that comes before its first byte."""

    def __init__(
        self, connections: Connections, who: Identity, session: str, after: Position | None
    ) -> None:
        self._connections = connections
        self._runtime = runtime = connections.runtime
        self._who = who
        self._session = session
        self._after = after
        self.writable = False
        self.outbox = Outbox(
            self,
            runtime.flusher,
            runtime.settings.max_backlog_bytes,
            self._fell_behind,
            lambda: None,
        )
        self._account = self.outbox.payer = connections.accounts.of(who)
        self._subscribed: Collection[str] = ()
        self._has_progressed = True
        self._outgoing: list[bytes] = []
        self._has_work = asyncio.Event()
        self._linger = asyncio.timeout(None)
        self._timers: dict[str, Cancellable] = {}
        self._error: SessionwireError | None = None
        self._ended = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listener = asyncio.create_task(self._end_on_disconnect(receive))
        try:
            with suppress(TimeoutError, OSError):
                async with self._linger:
                    await self._subscribe()
                    if scope["method"] == "HEAD":
                        self._stop()
                    await self._write(send)
        finally:
            self._stop()
            listener.cancel()
            self._connections.remove_stream(self._who, self)
            if self._account:
                self._account.remove(self)
            abort_if_stalled(receive)

    # What the account calls

    def unsent_bytes(self) -> int:
        return self.outbox.unsent_bytes

    def backlog_bytes(self) -> int:
        return self.outbox.backlog_bytes

    def subscriptions(self) -> Collection[str]:
        return self._subscribed

    # What the engine calls

    def send(self, messages: bytes) -> None:
        self._put(b"".join(map(_event, _split(b"[%b]" % messages))))

    def answer(self, request: Request, answer: Answer) -> None:
        if self._account:
            self._account.settle(request)
        if isinstance(answer, SessionwireError):
            self._end(answer)
        else:
            self.outbox.put_answer([msgspec.json.encode(answer)])
            self._has_work.set()

    def evict(self, session: str, error: SessionwireError) -> None:
        self._end(error)

    # What the switchboard calls

    def revoke(self, sub: str) -> None:
        if sub == self._who.sub:
            self._end(revoked())

    def shut_down(self) -> None:
        self._end(SessionwireError("unavailable", "The server is shutting down.", 1000))

    # The rest

    async def _subscribe(self) -> None:
        clock = self._runtime.clock
        if self._who.expires_at is not None:
            seconds = (self._who.expires_at - clock.now()) / 1000
            self._timers["expiry"] = clock.call_later(seconds, lambda: self._end(expired()))
        self._connections.add_stream(self._who, self)
        join = SubscribeRequest(self, self._session, self._after)
        if account := self._account:
            account.add(self)
            account.check_room_for(self._session)
            self._subscribed, join.weight = [self._session], STATE_WEIGHT
            await account.until(
                lambda: self._ended or (account.may_submit(self._session) and account.may_read())
            )
        if not self._ended:
            (account or self._runtime).submit(join)
        await self._has_work.wait()
        if self._error:
            raise self._error
        self._keep_alive()

    async def _write(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS.raw)})
        while self._outgoing or not self._ended:
            if self._outgoing:
                is_large = sum(map(len, self._outgoing)) > SMALL_BYTES
                await send(_body(self._take_outgoing()))
                if is_large:  # This waits for the socket to drain. Until then it counts as unsent.
                    await send(_body(b""))
                self._has_progressed = True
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
        elif not self._has_progressed and self._account and not self._account.may_read():
            self._fell_behind()  # The subject's other reads are waiting for it.
            return
        self._has_progressed = False
        seconds = self._runtime.settings.heartbeat / 1000
        self._timers["keep-alive"] = self._runtime.clock.call_later(seconds, self._keep_alive)

    async def _end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._end()

    def _fell_behind(self) -> None:
        self._runtime.metrics.slow_readers.inc()
        self._end()

    def _end(self, error: SessionwireError | None = None) -> None:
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
