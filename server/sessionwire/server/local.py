"""Sessions in the server's own process. Their backend calls the runtime directly."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary, finalize, ref

import orjson
from msgspec.json import Encoder

from sessionwire.kernel.access import Identity
from sessionwire.logs import Misuse
from sessionwire.protocol import Ack, SessionwireError, encoding
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.encoding import Args, Expect, decode_frame, encode_value
from sessionwire.protocol.frames import Event, Presence, Ready, Result, SendOp, Snapshot
from sessionwire.protocol.parsing import parse_op, parse_query
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.runtime import Answer, OpRequest, QueryRequest, Request, Runtime, SubscribeRequest
from sessionwire.session import threads
from sessionwire.session.replica import OutOfSync, Replica
from sessionwire.session.session import Session

encode = Encoder().encode

SERVER = Identity("server", "admin", ["*"])
RETRY_SECONDS = 1

Waiting = tuple[Callable[[], Request], asyncio.Future[Any], Replica | None]
"""A request's factory, its future, and its replica, which must stay alive until the answer."""


class LocalBackend:
    """Like the network client, it resends its requests while the store is failing.

    The backend holds its replica weakly, so the subscription ends when the app drops the session.
    """

    def __init__(self, runtime: Runtime, replica: Replica, run: str = "") -> None:
        encoding.check_session_id(replica.session)
        self.loop = asyncio.get_running_loop()
        self.clock: Clock = runtime.clock
        self.limits = runtime.settings.limits()
        self.outbox = self
        self.closed = False
        self.on_late_use: Callable[[], None] | None = None
        """Called at the first use after `close`."""
        self._runtime = runtime
        self._session = replica.session
        self._replica = ref(replica)
        self._run = run
        self._writer_id = secrets.token_urlsafe(9)
        self._numbers = count(1)
        self._waiting: dict[str | None, Waiting] = {}
        self._flushes: dict[Callable[[], None], None] = {}
        self._paused = False
        self._on_held: Callable[[], None] | None = None
        self._present = False
        self._close_reason = SessionwireError("unavailable", "The server has stopped.")
        finalize(replica, threads.call_soon, self.loop, self.close).atexit = False

    def join(self) -> asyncio.Future[Any]:
        self._check_usable()
        return self._send(None, lambda: SubscribeRequest(self, self._session, "staff"))

    def is_idle(self) -> bool:
        return not self._waiting

    def hold(self, on_held: Callable[[], None]) -> None:
        """Queue requests until `set_run`, and call `on_held` for each."""
        self._on_held = on_held

    def set_run(self, run: str) -> None:
        self._run = run
        if self._on_held:
            self._on_held = None
            self._resend()

    # Called by the Session

    def op(self, name: str, args: Args, expect: Expect | None) -> asyncio.Future[Ack]:
        self._check_usable()
        self._flush_streams()
        depth, ops = self.limits.depth, self._runtime.features.ops
        copies = {k: v if type(v) is str else _as_decoded(k, v, depth) for k, v in args.items()}
        message = SendOp(self._session, "", name, copies)
        if expect is not None:
            message.expect = orjson.loads(encode(encoding.encode_expect(expect, depth)))
        op = parse_op(name, message.args, depth, ops)
        message.id = f"#{self._writer_id}:{next(self._numbers)}"
        try:
            encoded = encode(message)
        except UnicodeEncodeError:
            for key, value in args.items():
                encode_value(key, value, depth)  # It raises the error that names the argument.
            raise
        encoding.check_size("This op", len(encoded), self.limits.op_bytes)
        unused = [op]

        def request() -> Request:
            if unused:
                fresh = unused.pop()
            else:  # A retry parses again: the first op's values became state, and may have changed.
                fresh = parse_op(name, orjson.loads(encoded).get("args", {}), depth, ops)
            return OpRequest(self, SERVER, message, fresh, encoded, True, self._run)

        return self._send(message.id, request)

    def query(self, name: str, args: Args) -> asyncio.Future[Any]:
        self._check_usable()
        self._flush_streams()
        values = {key: _as_decoded(key, value, 1) for key, value in args.items()}
        query = parse_query(name, values, self._runtime.features.queries)
        id = secrets.token_urlsafe(9)
        if isinstance(query, CrossSessionQuery):
            raise SessionwireError("invalid", f"This query has no session. Use wire.{name}().")
        return self._send(id, lambda: QueryRequest(self, SERVER, self._session, id, query))

    def set_presence(self, data: Any) -> None:
        self._check_usable()
        encoded = encoding.encode_presence(data, self.limits)
        self._present = True
        self._runtime.presences.set(self._session, self._writer_id, SERVER, encoded, self)

    def start_ticks(self, flush: Callable[[], None]) -> bool:
        self._flushes[flush] = None
        self._runtime.ticker.add(flush)
        return True

    def stop_ticks(self, flush: Callable[[], None]) -> None:
        self._flushes.pop(flush, None)
        self._runtime.ticker.remove(flush)

    def _flush_streams(self) -> None:
        """Otherwise a request would overtake earlier text that waits for a tick."""
        for flush in list(self._flushes):
            flush()

    def _check_usable(self) -> None:
        if self.closed:
            if report := self.on_late_use:
                self.on_late_use = None
                report()
            raise _copy_of(self._close_reason)
        check_not_in_hook(self._runtime, self._session)

    def _send(self, id: str | None, make: Callable[[], Request]) -> asyncio.Future[Any]:
        answer = self.loop.create_future()
        self._waiting[id] = make, answer, self._replica()
        if self._on_held:
            self._on_held()
        elif not self._paused:
            self._runtime.submit(make())
        return answer

    # Called by the runtime

    def answer(self, request: Request, answer: Answer) -> None:
        if type(answer) is Ready:
            self.put(encode(answer))
        if isinstance(answer, SessionwireError) and answer.code == "unavailable":
            self._pause()
        elif (waiting := self._waiting.pop(request.id, None)) and not (future := waiting[1]).done():
            if isinstance(answer, SessionwireError):
                future.set_exception(_copy_of(answer))
            else:
                value = orjson.loads(bytes(answer.value)) if type(answer) is Result else answer
                future.set_result(value)
        elif request.id is None and isinstance(answer, SessionwireError):
            self.close(answer)

    def evict(self, session: str, error: SessionwireError) -> None:
        if error.code == "unavailable":
            self._pause()
        else:
            self.close(error)

    def put(self, messages: bytes) -> None:
        if not self.closed and (replica := self._replica()):
            for message in decode_frame(b"[%b]" % messages):
                assert isinstance(message, (Event, Snapshot, Ready, Presence))
                try:
                    replica.receive(message)
                except OutOfSync:  # The app has written to its copy. A snapshot replaces it.
                    self._pause()

    def put_answer(
        self, messages: Sequence[bytes], more: AsyncIterator[list[bytes]] | None = None
    ) -> None:
        for message in messages:  # `more` is only for resuming, which this backend never does.
            self.put(message)

    # Failing and ending

    def _pause(self) -> None:
        if not self._paused and not self.closed:
            self._paused = True
            self.clock.call_later(RETRY_SECONDS, self._retry)

    def _retry(self) -> None:
        self._paused = False
        if not self.closed:
            self._runtime.submit(SubscribeRequest(self, self._session, "staff"))
            if self._on_held and self._waiting:
                self._on_held()
            self._resend()

    def _resend(self) -> None:
        for id, (make, *_) in list(self._waiting.items()):
            if id is not None and not (self._paused or self.closed or self._on_held):
                self._runtime.submit(make())

    def close(self, error: SessionwireError | None = None) -> None:
        """With no error, `events()` just ends."""
        if self.closed:
            return
        self.closed = True
        self._close_reason = error or self._close_reason
        self._runtime.unsubscribe(self._session, self)
        if self._present:
            self._runtime.presences.leave(self._session, self._writer_id)
        waiting, self._waiting = self._waiting, {}
        for _, answer, _ in waiting.values():
            if not answer.done():
                answer.set_exception(_copy_of(self._close_reason))
                answer.exception()  # Nobody has to be waiting for it.
        if replica := self._replica():
            replica.end(error)


def _as_decoded(name: str, value: Any, depth: int) -> Any:
    """A copy, as it would arrive over a socket."""
    return orjson.loads(bytes(encode_value(name, value, depth)))


def _copy_of(error: SessionwireError) -> SessionwireError:
    """Raising one exception in several callers would join their tracebacks."""
    return SessionwireError(error.code, error.message)


def check_not_in_hook(runtime: Runtime, session: str) -> None:
    if (deciding := runtime.hooks.deciding) and deciding.get(asyncio.current_task()) == session:
        raise Misuse(
            "A hook can't use its own session, which is waiting for that hook. Read op.state, "
            "and write from a handler."
        )


class LocalSessions:
    """The sessions that the app has open. Callers share one for as long as any of them holds it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._backends: WeakKeyDictionary[Replica, LocalBackend] = WeakKeyDictionary()

    async def open(self, session_id: str) -> Session:
        check_not_in_hook(self._runtime, session_id)
        session = self._open.get(session_id)
        if session is None or session._replica.events.ended:
            replica = Replica(session_id)
            backend = self._backends[replica] = LocalBackend(self._runtime, replica)
            await backend.join()
            session = self._open[session_id] = Session(replica, backend)
        else:
            # Another node may have written since this replica's last event.
            await session.recent_context(0)
        return session

    def close(self) -> None:
        for backend in list(self._backends.values()):
            backend.close()
