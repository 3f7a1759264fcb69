"""One client's connection: what each of its messages does. It has no I/O of its own."""

import asyncio
from functools import partial
from typing import Any, Protocol

from msgspec.json import Encoder
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity
from sessionwire.protocol import frames
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import CLOSING, Close, ErrorCode, SessionwireError, quote
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.protocol.state import audience_of
from sessionwire.runtime import Answer, Outbox, Request, Socket, UnsubscribeRequest

from ..access import erase, op_request, query_request, run_cross_session
from ..accounts import OP_WEIGHT, Client
from ..connections import Connections
from ..messages import error_message
from .inbox import Inbox, Source
from .subscriptions import Subscriptions

encode = Encoder().encode

TOKEN_SECONDS_PER_BYTE = 50e-9  # An estimate. Checking a token awaits, so it can't be timed.


class WebSocket(Socket, Source, Protocol):
    """It passes each text frame to `Connection.inbox`, and at its end calls `disconnected`."""

    def abort(self) -> None: ...

    def close(self, code: int) -> None:
        """Close after what was sent, and within a bounded time even if nobody reads."""


class Connection(Client):
    outbox: Outbox

    def __init__(
        self, connections: Connections, socket: WebSocket, handshake: HTTPConnection
    ) -> None:
        self._connections = connections
        self._runtime = runtime = connections.runtime
        self._socket = socket
        self._id = connections.new_id()
        self._closed = False
        self._all_answered: asyncio.Event | None = None
        limit = runtime.settings.max_backlog_bytes
        self.outbox = Outbox(socket, runtime.flusher, limit, self._fell_behind, self._drained)
        self.inbox = Inbox(runtime, self, socket, self.outbox, self._dispatch, self._refuse)
        self._subscriptions = Subscriptions(runtime, self, self, self._id)
        self._credentials = connections.authenticator.credentials_of(handshake)
        self._deadline: Cancellable | None = runtime.clock.call_later(
            runtime.settings.hello_timeout / 1000,
            lambda: self.end(SessionwireError("unauthorized", "No hello came in time.")),
        )
        self.move_to(connections.accounts.unauthenticated)
        connections.open.add(self)

    # From the inbox to the runtime

    def _dispatch(self, message: frames.FromClient, encoded: bytes) -> None:
        if type(message) is frames.Hello:
            self._hello(message.token)
            return
        who = self.who
        assert who  # Until the welcome, the inbox dispatches only the hello.
        if isinstance(message, frames.SendOp):
            self._submit(op_request(self._runtime, self, who, message, encoded))
        elif type(message) is frames.Subscribe:
            self._submit(self._subscriptions.subscribe(who, message))
        elif type(message) is frames.Unsubscribe:
            self._unsubscribe(message.session)
        elif type(message) is frames.SendQuery:
            asked = query_request(self._runtime, self, who, message)
            if isinstance(asked, CrossSessionQuery):
                self.inbox.pause_for(partial(self._query_across_sessions, who, message.id, asked))
            else:
                self._submit(asked)
        elif type(message) is frames.Erase:
            self.inbox.pause_for(partial(self._erase, who, message))
        elif type(message) is frames.SendPresence:
            self._subscriptions.set_presence(who, message)
        elif type(message) is frames.Watch:
            self._subscriptions.watch(who, message)
            self.outbox.put(encode(frames.Result(message.id, True)))
        elif type(message) is frames.Unwatch:
            self._subscriptions.unwatch(message.id)
        else:
            self.outbox.put(encode(frames.Pong()))

    def _submit(self, request: Request) -> None:
        self.inbox.in_flight += request.weight
        if self.account:
            self.account.submit(request)  # `runtime.submit`, counted toward the subject's limits.
        else:
            self._runtime.submit(request)

    def _unsubscribe(self, session: str) -> None:
        if self._subscriptions.leave(session):
            request = UnsubscribeRequest(self, session)
            request.weight = OP_WEIGHT
            self._submit(request)
        else:
            self.outbox.put(encode(frames.Unsubscribed(session)))

    async def _query_across_sessions(
        self, who: Identity, id: str, query: CrossSessionQuery
    ) -> None:
        try:
            value = await run_cross_session(self._runtime, who, self.account, query)
        except SessionwireError as error:
            self._refuse(error, id=id)
        else:
            self.outbox.put_answer([encode(frames.Result(id, value))])

    async def _erase(self, who: Identity, message: frames.Erase) -> None:
        if who.role == "user":  # The op that makes them the session's starter may be under way.
            await self._until_all_answered()
        try:
            await erase(self._runtime, who, message.session)
        except SessionwireError as error:
            self._refuse(error, message.session, message.id)
        else:
            self.outbox.put(encode(frames.Result(message.id, True)))

    async def _until_all_answered(self) -> None:
        if self.inbox.in_flight:
            self._all_answered = asyncio.Event()
            await self._all_answered.wait()
            self._all_answered = None

    # The hello, and the later ones that renew the token

    def _hello(self, token: str | None) -> None:
        if self.account and token:
            self.account.charge(len(token) * TOKEN_SECONDS_PER_BYTE)
        self.inbox.pause_for(partial(self._authenticate, token))

    async def _authenticate(self, token: str | None) -> None:
        if not self.who:
            self._cancel_deadline()  # The authenticator has a time limit of its own.
        try:
            who = await self._connections.authenticator.identify(self._credentials, token)
            if self._changes_audience(who):
                # All that follows a welcome is for its audience, so the old one's answers go first.
                await self._until_all_answered()
            self._welcome(who)
        except SessionwireError as error:
            self.end(error)

    def _changes_audience(self, who: Identity) -> bool:
        return self.who is not None and audience_of(self.who.role) != audience_of(who.role)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def _welcome(self, who: Identity) -> None:
        if self.who and who.sub != self.who.sub:
            raise SessionwireError(
                "unauthorized",
                f"This connection is {quote(self.who.sub)}'s. Open another for the new token.",
            )
        changes_audience = self._changes_audience(who)
        self.move_to(self._connections.accounts.of(who))
        self.who = who
        self._cancel_deadline()
        self._deadline = self._connections.end_at_expiry(self, who)
        self.outbox.put(encode(self._connections.welcome(who, self._id)))
        self._subscriptions.restart_watches(who)
        for session in self._subscriptions.not_granted(who):
            self._runtime.unsubscribe(session, self)  # No event may follow the welcome.
            self._unsubscribe(session)
            self._refuse(SessionwireError("forbidden", "The new token lacks it."), session)
        if changes_audience:
            for session in self._subscriptions.change_audience(audience_of(who.role)):
                self.inbox.put_first(frames.Subscribe(session))

    # From the runtime to the outbox

    def answer(self, request: Request, answer: Answer) -> None:
        if request.sub:  # A new token may have brought a role that has no account.
            (self.account or self._connections.accounts.of_subject(request.sub)).answered(request)
        if type(answer) is frames.Ack:
            self.outbox.put(encode(answer))
        elif isinstance(answer, SessionwireError):
            if self._subscriptions.sessions.get(request.session) is request:
                del self._subscriptions.sessions[request.session]
            self._refuse(answer, request.session, request.id)
        else:
            self.outbox.put_answer([encode(answer)])
        self.inbox.in_flight -= request.weight
        if self._all_answered and not self.inbox.in_flight:
            self._all_answered.set()
        self.inbox.wake()

    def evict(self, session: str, error: SessionwireError) -> None:
        self._subscriptions.sessions.pop(session, None)
        self._refuse(error, session)

    def _refuse(self, error: SessionwireError, session: Any = None, id: Any = None) -> None:
        message = error_message(error, session, id)
        if error.code in CLOSING:
            self.close(CLOSING[error.code], message)
        else:
            self.outbox.put(encode(message))

    def _drained(self) -> None:
        self.inbox.wake()

    def refuse_binary_frame(self) -> None:
        code: ErrorCode = "invalid" if self.who else "unauthorized"
        self._refuse(SessionwireError(code, "Frames are JSON text, and this one is binary."))

    # Closing

    def close(self, code: int | None = None, error: frames.Error | None = None) -> None:
        """With no code, the socket is closed already."""
        if self._closed:
            return
        self._closed = True
        if code is not None:
            self.outbox.flush()
        self.outbox.close()
        self.inbox.close()
        self._cancel_deadline()
        self._subscriptions.close()
        if code is not None:
            try:
                if error:
                    self._socket.send(encode(error))
            finally:
                self._socket.close(code)

    def disconnected(self) -> None:
        """A closed connection counts toward its account until now, as its buffers may be full."""
        self.close()
        self._connections.remove(self)

    def end(self, error: SessionwireError) -> None:
        self.close(CLOSING.get(error.code, Close.UNAUTHORIZED), error_message(error))

    def shut_down(self) -> None:
        self.close(Close.SHUTDOWN)

    def abort(self) -> None:
        self._socket.abort()
        self.close()

    def _fell_behind(self) -> None:
        self._runtime.metrics.slow_readers += 1
        self.close(Close.TOO_SLOW)

    # What the account adds up

    def arriving_bytes(self) -> int:
        return self.inbox.arriving_bytes()

    def queued_bytes(self) -> int:
        return self.inbox.queued_bytes()
