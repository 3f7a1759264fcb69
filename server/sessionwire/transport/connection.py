"""One client's conversation with the server. It does no I/O: a socket drives it."""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from msgspec.json import Encoder
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity, check_granted, is_granted
from sessionwire.protocol import frames
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import CLOSING, Close, ErrorCode, SessionwireError, quote
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.runtime import (
    Answer,
    Outbox,
    Request,
    Runtime,
    Socket,
    SubscribeRequest,
    UnsubscribeRequest,
)
from sessionwire.runtime.requests import SLICE_SECONDS

from .accounts import (
    IN_FLIGHT,
    OP_WEIGHT,
    QUERY_WEIGHT,
    SMALL_BYTES,
    STATE_WEIGHT,
    Account,
    Accounts,
    Client,
    survey_for,
)
from .attendance import Attendance
from .authentication import Authenticator, expired, revoked
from .intake import (
    FlatOp,
    check_room_for,
    decode,
    error_message,
    hello_in,
    messages_in,
    op_request,
    parsed,
    query_request,
)
from .watching import Watching

encode = Encoder().encode
_numbers = itertools.count(1)
_FREE = nullcontext()

MESSAGE_OVERHEAD_BYTES = 256  # The objects around a message that waits.
TOKEN_SECONDS_PER_BYTE = 50e-9  # What checking one can cost. It can't be timed, since it waits.
PATIENCE_SECONDS = 3  # Less than a client waits for its pong.


class WebSocket(Socket, Protocol):
    def set_reading(self, reading: bool) -> None: ...

    def excuse_silence(self) -> None:
        """The socket may not be read just now, so don't take the client for dead."""

    def abort(self) -> None: ...

    def close(self, code: int) -> None:
        """Close after what was sent, and within a bounded time even if nobody reads."""


class _Parked(NamedTuple):
    """Stands for a message that waits in its encoded form. Decoded, it can be forty times that."""

    type: str
    session: str


class Connection(Client):
    __slots__ = (
        "_accounts",
        "_arriving",
        "_attendance",
        "_authenticator",
        "_closed",
        "_deadline",
        "_frames",
        "_handshake",
        "_hold",
        "_id",
        "_in_flight",
        "_inbox",
        "_inbox_bytes",
        "_is_hello_next",
        "_reading",
        "_reassured_at",
        "_runtime",
        "_settings",
        "_socket",
        "_subscriptions",
        "_watching",
        "_who",
        "account",
        "outbox",
    )

    def __init__(
        self,
        runtime: Runtime,
        authenticator: Authenticator,
        accounts: Accounts,
        socket: WebSocket,
        handshake: HTTPConnection,
    ) -> None:
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._authenticator = authenticator
        self._socket = socket
        self._handshake = handshake
        self._id = f"{runtime.node}.{next(_numbers):x}"
        self.outbox = Outbox(
            socket, runtime.flusher, settings.max_backlog_bytes, self._fell_behind, self._wake
        )
        self._who: Identity | None = None
        self._accounts = accounts
        self.account: Account | None = accounts.strangers
        self._arriving = 0
        self._frames: list[bytes] = []  # They wait for the welcome, or for time to decode them.
        self._is_hello_next = True  # The first frame is decoded after its hello was handled.
        self._reassured_at = 0.0
        self._inbox: deque[tuple[Any, bytes]] = deque()
        self._inbox_bytes = 0
        self._in_flight = 0
        self._reading = True
        self._hold: Cancellable | None = None  # The inbox rests until this has run.
        self._subscriptions: dict[str, SubscribeRequest] = {}
        self._attendance = Attendance(runtime, self._id, self.outbox)
        self._watching = Watching(runtime, self.outbox)
        self._closed = False
        self._deadline = self._end_after(settings.hello_timeout, _no_hello)
        accounts.strangers.add(self)

    # What the socket calls

    @property
    def is_welcome(self) -> bool:
        return self._who is not None

    def receive(self, frame: bytes | bytearray | memoryview) -> None:
        if self._closed:
            return
        if not (self.account or self._frames):
            self._unpack(frame)
            self._pump()
            return
        self._frames.append(bytes(frame))
        self._inbox_bytes += len(frame)
        if self._who:
            self._advance()
        else:
            self._await_welcome()

    def receive_binary(self) -> None:
        code: ErrorCode = "invalid" if self._who else "unauthorized"
        self._refuse(SessionwireError(code, "Frames are JSON text, and this one is binary."))

    def note_arriving(self, size: int) -> bool:
        """The socket holds so many bytes of frames to come. Return whether it may read more."""
        if not (self.account and (size or self._arriving)):
            return True
        self._arriving = size
        self.account.note_arriving(self)
        return self.account.may_receive(self)

    def wait(self, retry: Callable[[], None]) -> None:
        """Until the account may have room. Meanwhile no side should take the other for dead."""
        if not self.account:
            return
        self.account.wait(retry)
        self._socket.excuse_silence()
        now = perf_counter()
        self._reassured_at = self._reassured_at or now
        if now - self._reassured_at > PATIENCE_SECONDS and self._who and not self.unsent_bytes():
            self._reassured_at = now
            self.outbox.put(encode(frames.Pong()))

    def release(self) -> None:
        """The socket is gone. Until now it counted, since its buffers could still be full."""
        self.close()
        if self.account:
            self.account.remove(self)

    def close(self, code: int | None = None, error: frames.Error | None = None) -> None:
        """End the conversation. With no code, the socket is gone already."""
        if self._closed:
            return
        self._closed = True
        if code is not None:
            self.outbox.flush()
        self.outbox.close()
        self._inbox.clear()
        self._frames.clear()
        self._inbox_bytes = 0
        self._deadline.cancel()
        if self._hold:
            self._hold.cancel()
        for session in self._subscriptions:
            self._runtime.unsubscribe(session, self)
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

    # What the account calls

    def arriving_bytes(self) -> int:
        return self._arriving + (0 if self._who else self._inbox_bytes)

    def waiting_bytes(self) -> int:
        return self._inbox_bytes + MESSAGE_OVERHEAD_BYTES * (len(self._inbox) + len(self._frames))

    def unsent_bytes(self) -> int:
        return self.outbox.unsent_bytes

    def backlog_bytes(self) -> int:
        return self.outbox.backlog_bytes

    def subscriptions(self) -> Collection[str]:
        return self._subscriptions

    def presences(self) -> int:
        return len(self._attendance.sessions)

    def watches(self) -> int:
        return self._watching.count()

    def abort(self) -> None:
        self._socket.abort()
        self.close()

    # What the engine calls

    def answer(self, request: Request, answer: Answer) -> None:
        self._in_flight -= request.weight
        if request.sub:
            (self.account or self._accounts.named(request.sub)).settle(request)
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
        self._advance()

    def _advance(self) -> None:
        if self._closed or not self._who:
            return
        account, undecoded = self.account, self._frames
        while True:
            has_time = not account or account.has_time()
            with account or _FREE:
                if has_time and undecoded:
                    self._inbox_bytes -= len(undecoded[0])
                    self._unpack(undecoded.pop(0))
                self._pump(has_time)
                if account and self._inbox:
                    self._park()
            if not (has_time and undecoded):
                return

    def _unpack(self, frame: bytes | bytearray | memoryview) -> None:
        skipped, self._is_hello_next = self._is_hello_next, False
        try:
            messages = messages_in(frame)
            if self.account and len(messages) > self._settings.window + 2 * self._settings.burst:
                raise self._past_the_window()
        except SessionwireError as error:
            self._refuse(error)
            return
        for message in messages[1:] if skipped else messages:
            encoded = encode(message)
            self._inbox.append((message, encoded))
            self._inbox_bytes += len(encoded)

    def _park(self) -> None:
        inbox, parked = self._inbox, []
        while inbox and type(inbox[-1][0]) is not _Parked:
            message, encoded = inbox.pop()
            parked.append((_Parked(*_address_of(message)), encoded))
        inbox.extend(reversed(parked))

    def _pump(self, has_time: bool = True) -> None:
        inbox, account = self._inbox, self.account
        now = self._runtime.clock.monotonic
        slice_ends = now() + SLICE_SECONDS
        while inbox and not self._hold and self._in_flight < IN_FLIGHT:
            message, encoded = inbox[0]
            is_op = type(message) is FlatOp or _field_of(message, "type") == "op"
            if not is_op and self.outbox.congested:
                break
            if account and not (has_time and _admits(account, *_address_of(message))):
                self.wait(self._advance)
                break
            inbox.popleft()
            self._inbox_bytes -= len(encoded)
            self._reassured_at = 0.0
            try:
                if type(message) is _Parked:
                    message = decode(encoded)
                self._handle(parsed(message), encoded)
            except SessionwireError as error:
                self._refuse(error, _field_of(message, "session"), _field_of(message, "id"))
            if inbox and now() > slice_ends:
                self._wake()
        if inbox or self._frames or not self._reading:
            self._keep_to_window()

    def _keep_to_window(self) -> None:
        settings, account = self._settings, self.account
        over = len(self._inbox) > settings.window or self._inbox_bytes > settings.window_bytes
        if over and account:
            self._refuse(self._past_the_window())
            return
        if account and (
            self._frames or (self.waiting_bytes() > SMALL_BYTES and not account.may_queue())
        ):
            over = True
            self.wait(self._advance)
        self._set_reading(not over)

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading and not self._closed:
            self._reading = reading
            self._socket.set_reading(reading)

    def _past_the_window(self) -> SessionwireError:
        return SessionwireError(
            "rate_limited",
            f"More than {self._settings.window} messages or {self._settings.window_bytes} bytes "
            "are waiting. Send more only as answers come.",
            1000,
        )

    def _handle(self, message: frames.FromClient, encoded: bytes) -> None:
        who = self._who
        assert who
        if isinstance(message, frames.SendOp):
            request = op_request(self, who, message, encoded, self._settings)
            self._submit(request, max(len(encoded), OP_WEIGHT))
        elif type(message) is frames.Hello:
            self._check_token(message.token)
        elif type(message) is frames.Subscribe:
            self._subscribe(who, message)
        elif type(message) is frames.Unsubscribe:
            self._unsubscribe(message.session)
        elif type(message) is frames.SendQuery:
            self._query(who, message)
        elif type(message) is frames.SendPresence:
            self._attendance.set(who, message, self.account)
        elif type(message) is frames.Watch:
            self._watching.watch(who, message.id, message.prefix, self.account)
        elif type(message) is frames.Unwatch:
            self._watching.unwatch(message.id)
        else:
            self.outbox.put(encode(frames.Pong()))

    def _submit(self, request: Request, weight: int) -> None:
        request.weight = weight
        self._in_flight += weight
        (self.account or self._runtime).submit(request)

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
        self._runtime.metrics.slow_readers.inc()
        self.close(Close.TOO_SLOW)

    # Hello

    def _await_welcome(self) -> None:
        strangers = self._accounts.strangers
        if self._who or self._closed:
            return
        if len(self._frames[0]) > SMALL_BYTES and not strangers.has_time():
            strangers.wait(self._await_welcome)
        elif not self._hold:
            try:
                with strangers:
                    self._check_token(hello_in(self._frames[0]).token)
            except SessionwireError as error:
                self._refuse(error)
        self._set_reading(False)
        strangers.note_arriving(self)

    def _check_token(self, token: str | None) -> None:
        if self.account and token:
            self.account.spend(len(token) * TOKEN_SECONDS_PER_BYTE)
        self._hold_for(partial(self._greet, token))

    async def _greet(self, token: str | None) -> None:
        if not self._who:
            self._deadline.cancel()  # The gate has a time limit of its own.
        try:
            who = await self._authenticator.identify(self._handshake, token)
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
        settings, clock = self._settings, self._runtime.clock
        self._move_to(self._accounts.of(who))
        self._who = who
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
            now=clock.now(),
        )
        self.outbox.put(encode(welcome))
        self._watching.regrant(who)
        for session in {*self._subscriptions, *self._attendance.sessions}:
            if not is_granted(who, session):
                self._unsubscribe(session)
                self._refuse(SessionwireError("forbidden", "The new token lacks it."), session)

    def _move_to(self, account: Account | None) -> None:
        if account is not self.account:
            if account:
                account.add(self)
            if self.account:
                self.account.remove(self)
            self.account = self.outbox.payer = account

    def _end_after(self, millis: int, error: Callable[[], SessionwireError]) -> Cancellable:
        return self._runtime.clock.call_later(millis / 1000, lambda: self._refuse(error()))

    # Reading

    def _query(self, who: Identity, message: frames.SendQuery) -> None:
        asked = query_request(self, who, message)
        if isinstance(asked, CrossSessionQuery):
            self._hold_for(partial(self._survey, who, message.id, asked), message.id)
        else:
            self._submit(asked, QUERY_WEIGHT)

    async def _survey(self, who: Identity, id: str, query: CrossSessionQuery) -> None:
        value = await survey_for(self.account, self._runtime, who, query)
        self.outbox.put_answer([encode(frames.Result(id, value))])

    def _subscribe(self, who: Identity, message: frames.Subscribe) -> None:
        session = message.session
        check_granted(who, session)
        check_room_for(session, self._subscriptions, self._settings)
        if self.account:
            self.account.check_room_for(session)
        # Catching up a second time would repeat events that this connection has had live.
        after = None if session in self._subscriptions else message.after
        join = self._subscriptions[session] = SubscribeRequest(self, session, after)
        self._submit(join, STATE_WEIGHT if self.account else QUERY_WEIGHT)

    def _unsubscribe(self, session: str) -> None:
        self._attendance.leave(session)
        if self._subscriptions.pop(session, None):
            self._submit(UnsubscribeRequest(self, session), OP_WEIGHT)
        else:
            self.outbox.put(encode(frames.Unsubscribed(session)))


def _field_of(message: Any, name: str) -> Any:
    return message.get(name) if type(message) is dict else getattr(message, name, None)


def _address_of(message: Any) -> tuple[str, str]:
    """A message's type and session, as far as it has sensible ones."""
    if type(message) is FlatOp:
        return "op", message.session
    if isinstance(message, frames.ClientMessage):
        return str(message.__struct_config__.tag), getattr(message, "session", "")
    kind, session = (_field_of(message, name) for name in ("type", "session"))
    return kind[:16] if type(kind) is str else "", session[:128] if type(session) is str else ""


def _admits(account: Account, kind: str, session: str) -> bool:
    if session and kind != "presence" and not account.may_submit(session):
        return False
    return (kind not in ("subscribe", "query") or account.may_read()) and account.take_turn()


def _no_hello() -> SessionwireError:
    return SessionwireError("unauthorized", "No hello came in time.")
