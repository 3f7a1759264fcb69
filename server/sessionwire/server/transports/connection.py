"""One client's conversation with the server. It does no I/O: a socket drives it."""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from msgspec.json import Encoder
from starlette.requests import HTTPConnection

from sessionwire.protocol import frames
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import CLOSING, Close, SessionwireError, quote
from sessionwire.protocol.queries import Survey

from ..access import Identity, check_granted, is_granted, is_trusted
from ..engine import Answer, Engine, Join, Leave, Outbox, Request, Socket, survey
from ..engine.requests import SLICE_SECONDS
from .attendance import Attendance
from .gate import Gate, expired, revoked
from .intake import (
    FlatOp,
    check_room_for,
    error_message,
    messages_in,
    op_request,
    parsed,
    query_request,
)
from .pace import Pace
from .watching import Watching

encode = Encoder().encode
_numbers = itertools.count(1)

# How much one connection may have in the engine at once; the rest waits for its turn. A read
# weighs a lot because its answer can be large.
IN_FLIGHT = 2**20
OP_WEIGHT = IN_FLIGHT // 512
READ_WEIGHT = IN_FLIGHT // 16


class WebSocket(Socket, Protocol):
    def set_reading(self, reading: bool) -> None: ...

    def close(self, code: int) -> None:
        """Close after what was sent, and within a bounded time even if nobody reads."""


class Connection:
    __slots__ = (
        "_attendance",
        "_closed",
        "_deadline",
        "_engine",
        "_gate",
        "_handshake",
        "_hold",
        "_id",
        "_in_flight",
        "_inbox",
        "_inbox_bytes",
        "_pace",
        "_reading",
        "_settings",
        "_socket",
        "_subscriptions",
        "_watching",
        "_who",
        "outbox",
    )

    def __init__(
        self, engine: Engine, gate: Gate, socket: WebSocket, handshake: HTTPConnection
    ) -> None:
        self._engine = engine
        self._settings = settings = engine.settings
        self._gate = gate
        self._socket = socket
        self._handshake = handshake
        self._id = f"{engine.node}.{next(_numbers):x}"
        self.outbox = Outbox(
            socket, engine.flusher, settings.max_backlog_bytes, self._fell_behind, self._wake
        )
        self._who: Identity | None = None
        self._pace: Pace | None = None
        self._inbox: deque[tuple[Any, bytes]] = deque()
        self._inbox_bytes = 0
        self._in_flight = 0
        self._reading = True
        self._hold: Cancellable | None = None  # The inbox rests until this has run.
        self._subscriptions: dict[str, Join] = {}
        self._attendance = Attendance(engine, self._id, self.outbox)
        self._watching = Watching(engine, self.outbox)
        self._closed = False
        self._deadline = self._end_after(settings.hello_timeout, _no_hello)

    # What the socket calls

    def receive(self, frame: bytes | bytearray | memoryview | str) -> None:
        if self._closed:
            return
        try:
            messages = messages_in(frame)
        except SessionwireError as error:
            self._refuse(error)
            return
        for message in messages:
            encoded = encode(message)
            self._inbox.append((message, encoded))
            self._inbox_bytes += len(encoded)
        self._pump()

    def receive_binary(self) -> None:
        self._refuse(SessionwireError("invalid", "Frames are JSON text, and this one is binary."))

    def close(self, code: int | None = None, error: frames.Error | None = None) -> None:
        """End the conversation. With no code, the socket is gone already."""
        if self._closed:
            return
        self._closed = True
        if code is not None:
            self.outbox.flush()
        self.outbox.close()
        self._inbox.clear()
        self._deadline.cancel()
        if self._hold:
            self._hold.cancel()
        for session in self._subscriptions:
            self._engine.unsubscribe(session, self)
        self._subscriptions.clear()
        self._attendance.close()
        self._watching.close()
        if code is not None:
            try:
                if error:
                    self._socket.send(encode(error))
            finally:
                self._socket.close(code)

    # What the switchboard calls

    def revoke(self, sub: str) -> None:
        if self._who and self._who.sub == sub:
            self._refuse(revoked())

    def shut_down(self) -> None:
        self.close(Close.SHUTDOWN)

    # What the engine calls

    def answer(self, request: Request, answer: Answer) -> None:
        self._in_flight -= request.weight
        if type(answer) is frames.Ack:
            self.outbox.put(encode(answer))
        elif isinstance(answer, SessionwireError):
            if self._subscriptions.get(request.session) is request:
                del self._subscriptions[request.session]
            self._refuse(answer, request.session, request.id)
        else:
            self.outbox.put_answer([encode(answer)])
        if self._inbox:
            self._wake()

    def evict(self, session: str, error: SessionwireError) -> None:
        self._subscriptions.pop(session, None)
        self._refuse(error, session)

    # The inbox

    def _wake(self) -> None:
        if self._inbox and not self._hold:
            self._hold = asyncio.get_running_loop().call_soon(self._resume)

    def _resume(self) -> None:
        self._hold = None
        self._pump()

    def _pump(self) -> None:
        inbox = self._inbox
        now = self._engine.clock.monotonic
        slice_ends = now() + SLICE_SECONDS
        while inbox and not self._hold and self._in_flight < IN_FLIGHT:
            message, encoded = inbox[0]
            is_op = type(message) is FlatOp or _field_of(message, "type") == "op"
            if not is_op and self.outbox.congested:
                break
            if self._pace and (wait := self._pace.take()):
                self._hold = self._engine.clock.call_later(wait, self._resume)
                break
            inbox.popleft()
            self._inbox_bytes -= len(encoded)
            try:
                self._handle(parsed(message), encoded)
            except SessionwireError as error:
                self._refuse(error, _field_of(message, "session"), _field_of(message, "id"))
            if inbox and now() > slice_ends:
                self._wake()
        if inbox or not self._reading:
            self._keep_to_window()

    def _keep_to_window(self) -> None:
        settings = self._settings
        over = len(self._inbox) > settings.window or self._inbox_bytes > settings.window_bytes
        if over and self._pace:
            self._refuse(
                SessionwireError(
                    "rate_limited",
                    f"More than {settings.window} messages or {settings.window_bytes} bytes are "
                    "waiting. Send more only as answers come.",
                    1000,
                )
            )
        elif over == self._reading and not self._closed:
            self._reading = not over
            self._socket.set_reading(self._reading)

    def _handle(self, message: frames.FromClient, encoded: bytes) -> None:
        who = self._who
        if who and isinstance(message, frames.SendOp):
            request = op_request(self, who, message, encoded, self._settings)
            self._submit(request, max(len(encoded), OP_WEIGHT))
        elif type(message) is frames.Hello:
            self._hold_for(partial(self._greet, message.token))
        elif not who:
            raise SessionwireError("unauthorized", 'The first message must be a "hello".')
        elif type(message) is frames.Subscribe:
            self._subscribe(who, message)
        elif type(message) is frames.Unsubscribe:
            self._unsubscribe(message.session)
        elif type(message) is frames.SendQuery:
            self._query(who, message)
        elif type(message) is frames.SendPresence:
            self._attendance.set(who, message)
        elif type(message) is frames.Watch:
            self._watching.watch(who, message.id, message.prefix)
        elif type(message) is frames.Unwatch:
            self._watching.unwatch(message.id)
        else:
            self.outbox.put(encode(frames.Pong()))

    def _submit(self, request: Request, weight: int) -> None:
        request.weight = weight
        self._in_flight += weight
        self._engine.submit(request)

    def _hold_for(self, work: Callable[[], Awaitable[None]], id: str | None = None) -> None:
        """Later messages wait for this work, so none of them can change who it is done for."""

        async def hold() -> None:
            try:
                await work()
            except SessionwireError as error:
                self._refuse(error, id=id)
            self._resume()

        self._hold = asyncio.create_task(hold())

    def _refuse(self, error: SessionwireError, session: Any = None, id: Any = None) -> None:
        message = error_message(error, session, id)
        if error.code in CLOSING:
            self.close(CLOSING[error.code], message)
        else:
            self.outbox.put(encode(message))

    def _fell_behind(self) -> None:
        self._engine.metrics.slow_readers.inc()
        self.close(Close.TOO_SLOW)

    # Hello

    async def _greet(self, token: str | None) -> None:
        if not self._who:
            self._deadline.cancel()  # The gate has a time limit of its own.
        try:
            who = await self._gate.identify(self._handshake, token)
        except SessionwireError as error:
            # Whatever the app's reason, no socket stays open without a welcome.
            self.close(CLOSING.get(error.code, Close.UNAUTHORIZED), error_message(error))
            return
        if self._who and who.sub != self._who.sub:
            raise SessionwireError(
                "unauthorized",
                f"This connection is {quote(self._who.sub)}'s. Open another for the new token.",
            )
        self._welcome(who)

    def _welcome(self, who: Identity) -> None:
        settings, clock = self._settings, self._engine.clock
        self._who = who
        self._pace = (
            None if is_trusted(who) else self._pace or Pace(settings.rate, settings.burst, clock)
        )
        self._deadline.cancel()
        if who.expires_at is not None:
            self._deadline = self._end_after(who.expires_at - clock.now(), expired)
        welcome = frames.Welcome(
            protocol=frames.PROTOCOL_VERSION,
            connection=self._id,
            sub=who.sub,
            role=who.role,
            profile=who.profile,
            heartbeat=settings.heartbeat,
            limits=settings.limits(),
            expires_at=who.expires_at,
        )
        self.outbox.put(encode(welcome))
        self._watching.regrant(who)
        for session in {*self._subscriptions, *self._attendance.sessions}:
            if not is_granted(who, session):
                self._unsubscribe(session)
                self._refuse(SessionwireError("forbidden", "The new token lacks it."), session)

    def _end_after(self, millis: int, error: Callable[[], SessionwireError]) -> Cancellable:
        return self._engine.clock.call_later(millis / 1000, lambda: self._refuse(error()))

    # Reading

    def _query(self, who: Identity, message: frames.SendQuery) -> None:
        asked = query_request(self, who, message)
        if isinstance(asked, Survey):
            self._hold_for(partial(self._survey, who, message.id, asked), message.id)
        else:
            self._submit(asked, READ_WEIGHT)

    async def _survey(self, who: Identity, id: str, query: Survey) -> None:
        value = await survey(self._engine, who, query)
        self.outbox.put_answer([encode(frames.Result(id, value))])

    def _subscribe(self, who: Identity, message: frames.Subscribe) -> None:
        session = message.session
        check_granted(who, session)
        check_room_for(session, self._subscriptions, self._settings)
        # Catching up a second time would repeat events that this connection has had live.
        after = None if session in self._subscriptions else message.after
        join = self._subscriptions[session] = Join(self, session, after)
        self._submit(join, READ_WEIGHT)

    def _unsubscribe(self, session: str) -> None:
        self._attendance.leave(session)
        if self._subscriptions.pop(session, None):
            self._submit(Leave(self, session), OP_WEIGHT)
        else:
            self.outbox.put(encode(frames.Unsubscribed(session)))


def _field_of(message: Any, name: str) -> Any:
    return message.get(name) if type(message) is dict else getattr(message, name, None)


def _no_hello() -> SessionwireError:
    return SessionwireError("unauthorized", "No hello came in time.")
