"""The things that take a turn in a session.

A request is decided in its turn, and finished once everything decided so far is committed. If
another node got to the store first it is decided again, so deciding shows nothing to anyone.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from zlib import crc32

import orjson
from msgspec import Raw
from msgspec.json import encode

from sessionwire import kernel
from sessionwire.kernel.access import Identity
from sessionwire.kernel.receipts import Receipt, op_key, writer_and_number
from sessionwire.protocol import ops
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import (
    MAX_FRAME_BYTES,
    Ack,
    Position,
    Ready,
    Result,
    SendOp,
    Unsubscribed,
)
from sessionwire.protocol.parsing import parse_op
from sessionwire.protocol.queries import Query
from sessionwire.records import Kind, RowKey
from sessionwire.storage import Sessions

from .catchup import CatchUp
from .hooks import Proposal
from .outbox import Feed, LogGap

if TYPE_CHECKING:
    from .live_session import LiveSession

Answer = Ack | Result | Ready | Unsubscribed | SessionwireError | None

MAX_RESULT_BYTES = MAX_FRAME_BYTES - 1024
MAX_MISSED_EVENTS = 1000
SLICE_SECONDS = 0.002
"""After this long on one client's or one session's backlog, the others get the loop."""
ENDINGS = frozenset({ops.MessageEnd, ops.MessageCancel, ops.FormComplete, ops.FormFail})


class Caller(Protocol):
    def answer(self, request: "Request", answer: Answer) -> None:
        """Called exactly once for each request."""


class Subscriber(Caller, Protocol):
    @property
    def outbox(self) -> Feed: ...

    def evict(self, session: str, error: SessionwireError) -> None:
        """The subscription has ended."""


class NotYet(Exception):
    """The request has to `prepare` first, from a store that has all that was decided so far."""


class Request:
    __slots__ = ("answer", "caller", "cost", "id", "session", "sub", "weight")
    outlives_session: ClassVar[bool] = False
    """It takes its turn also in a session that is gone."""

    def __init__(self, caller: Caller, session: str, id: str | None = None) -> None:
        self.caller = caller
        self.session = session
        self.id = id
        self.answer: Answer = None
        self.weight = 0  # The caller's to use.
        self.sub = ""  # The user or viewer whose limits it counts toward, if any.
        self.cost = 0.0  # The seconds of the server's time that it has taken.

    def decide(self, room: "LiveSession", now: int) -> Answer:
        raise NotImplementedError

    async def prepare(self, room: "LiveSession", store: Sessions) -> None:
        raise NotImplementedError

    def new_row(self, kind: Kind) -> RowKey | None:
        """The archived row of this kind that it will look for, and most likely not find."""
        return None

    def finish(self, room: "LiveSession") -> None:
        self.caller.answer(self, self.answer)


class OpRequest(Request):
    """An op. The app's own are `vetted` from the start, and a handler's name their `run`."""

    __slots__ = (
        "_encoded",
        "_parsed",
        "_refusal",
        "_run",
        "_sent",
        "_vetted",
        "_who",
        "may_repeat",
    )
    id: str

    def __init__(
        self,
        caller: Caller,
        who: Identity,
        message: SendOp,
        op: ops.Op,
        encoded: bytes,
        vetted: bool = False,
        run: str = "",
    ) -> None:
        self.caller, self.session, self.id = caller, message.session, message.id
        self.sub, self.cost = "", 0.0
        self._who = who
        self._parsed: tuple[ops.Op, Any] | None = op, message.expect
        self._encoded = self._sent = encoded  # A hook can change the first.
        self._vetted = vetted
        self._run = run
        self._refusal: SessionwireError | None = None
        self.may_repeat = True  # Not if the server made its id up.

    def decide(self, room: "LiveSession", now: int) -> Answer:
        session, who = room.session, self._who
        tx = room.decision(now, who.sub, who.role == "user", self._run)
        receipt = Receipt(session.receipts, tx, self.id, self._digest) if self.may_repeat else None
        if receipt and receipt.is_duplicate:
            return Ack(self.session, self.id, session.seq, duplicate=True)
        try:
            if self._refusal:
                raise self._refusal
            op, expect = self._parsed or self._parse_again(tx.settings.max_depth)
            if not self._vetted and op.name in room.runtime.hooks.by_op:
                raise NotYet
            new_event = kernel.decide(tx, op, expect)
            applied = receipt.applied if receipt else None
            room.record(tx, new_event, self.id, type(op) in ENDINGS, applied)
        except SessionwireError as refusal:
            if receipt and (refused := receipt.refused(refusal, self._digest)):
                room.record(room.decision(now), None, receipts=refused)
            raise
        self._parsed = None  # Its values now belong to a state that later ops change.
        return Ack(self.session, self.id, session.seq)

    async def prepare(self, room: "LiveSession", store: Sessions) -> None:
        runtime, message = room.runtime, orjson.loads(self._encoded)
        args = message.get("args", {})
        proposal = Proposal(self.session, message["op"], args, self._who, room.session.state)
        try:
            args = await runtime.hooks.run(proposal, runtime.clock, runtime.settings.hook_timeout)
        except SessionwireError as refusal:
            self._refusal = refusal
        else:
            self._encoded, self._parsed = encode(message | {"args": Raw(args)}), None
        self._vetted = True

    def finish(self, room: "LiveSession") -> None:
        answer = self.answer
        if type(answer) is Ack:
            room.runtime.metrics.ops["duplicate" if answer.duplicate else "applied"] += 1
        else:
            room.runtime.metrics.ops["refused"] += 1
        self.caller.answer(self, answer)

    def new_row(self, kind: Kind) -> RowKey | None:
        if kind == "op" and self.may_repeat and not writer_and_number(self.id)[1]:
            return RowKey(kind, op_key(self._who.sub, self.id))
        op = self._parsed and self._parsed[0]
        if kind == "message" and type(op) is ops.MessageAdd and op.message_id:
            return RowKey(kind, op.message_id)
        return None

    def _digest(self) -> str:
        """It tells a copy of a refused op from a corrected one."""
        sent = orjson.loads(self._sent)
        content = sent["op"], sent.get("args", {}), sent.get("expect")
        return f"{crc32(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)):x}"

    def _parse_again(self, max_depth: int) -> tuple[ops.Op, Any]:
        message = orjson.loads(self._encoded)
        return parse_op(message["op"], message.get("args", {}), max_depth), message.get("expect")


class QueryRequest(Request):
    """A query."""

    __slots__ = ("_query",)
    id: str

    def __init__(self, caller: Caller, session: str, id: str, query: Query) -> None:
        super().__init__(caller, session, id)
        self._query = query

    def decide(self, room: "LiveSession", now: int) -> Answer:
        value = encode(kernel.answer(room.decision(now, is_user=bool(self.sub)), self._query))
        if len(value) > MAX_RESULT_BYTES:
            raise SessionwireError(
                "too_large",
                f"The result of {self._query.name} is {len(value)} bytes, and a frame holds "
                f"{MAX_RESULT_BYTES}. Ask for less, or read it from the subscribed state.",
            )
        return Result(self.id, Raw(value))


class ReadRequest(Request):
    """The whole state. It is encoded when decided, since later ops change it before the commit."""

    __slots__ = ()

    def decide(self, room: "LiveSession", now: int) -> Answer:
        session = room.session
        position = {"session": session.id, "seq": session.seq, "at": session.at}
        return Result("", Raw(encode(position | {"state": session.state})))


class SubscribeRequest(Request):
    """A subscription: what the client lacks, then `ready`, then live events."""

    __slots__ = ("_after", "_catch_up", "_messages", "_prepared_at")
    caller: Subscriber

    def __init__(self, caller: Subscriber, session: str, after: Position | None) -> None:
        super().__init__(caller, session)
        self._after = after
        self._prepared_at: Position | None = None
        self._catch_up: CatchUp | None = None
        self._messages: list[bytes] = []

    def decide(self, room: "LiveSession", now: int) -> Answer:
        head, after = room.session.position, self._after
        resumed = True
        if after == head:
            self._messages, self._catch_up = [], None
        elif self._prepared_at != head or not self._catch_up:
            if after and self._prepared_at != head and self._may_resume(after, room):
                raise NotYet
            self._messages, self._catch_up, resumed = room.snapshot(), None, False
        return Ready(self.session, head.seq, head.at, resumed)

    @staticmethod
    def _may_resume(after: Position, room: "LiveSession") -> bool:
        return (
            0 < room.session.seq - after.seq <= MAX_MISSED_EVENTS
            and (after.seq > 0 or after.at == 0)
            and after.seq + 1 >= room.session.internal["retractedAt"]
        )

    async def prepare(self, room: "LiveSession", store: Sessions) -> None:
        assert self._after
        self._prepared_at = head = room.session.position
        self._catch_up = CatchUp(self.session, self._after, head.seq)
        try:
            self._messages = await self._catch_up.page(store)
        except LogGap:
            self._catch_up = None

    def finish(self, room: "LiveSession") -> None:
        outbox = self.caller.outbox
        if isinstance(self.answer, Ready) and not outbox.closed:
            rest = self._catch_up if self._catch_up and not self._catch_up.done else None
            outbox.put_answer(self._messages, rest.pages(room.store) if rest else None)
            room.subscribers[self.caller] = outbox
            room.runtime.metrics.subscriptions["resume" if self.answer.resumed else "snapshot"] += 1
        self._messages = []
        super().finish(room)


class UnsubscribeRequest(Request):
    __slots__ = ()
    outlives_session = True
    caller: Subscriber

    def decide(self, room: "LiveSession", now: int) -> Answer:
        return Unsubscribed(self.session)

    def finish(self, room: "LiveSession") -> None:
        room.subscribers.pop(self.caller, None)
        super().finish(room)


class CheckpointRequest(Request):
    """Housekeeping: like any turn it fires the due timers, and then it asks for a checkpoint."""

    __slots__ = ("_claimed",)
    outlives_session = True

    def __init__(self, caller: Caller, session: str, claimed: bool) -> None:
        super().__init__(caller, session)
        self._claimed = claimed

    def decide(self, room: "LiveSession", now: int) -> Answer:
        room.tidy = True
        if self._claimed:
            room.session.forget_stored_wake()
        return None


class JobRequest(Request):
    """A step in a job's life, answered with what `read` finds after it. It may be taken twice."""

    __slots__ = ("_change", "_read", "_run")
    outlives_session = True

    def __init__(
        self,
        caller: Caller,
        session: str,
        run: str,
        change: Callable[[kernel.Transaction], kernel.NewEvent | None],
        read: Callable[[kernel.Transaction], Any],
    ) -> None:
        super().__init__(caller, session)
        self._run = run
        self._change = change
        self._read = read

    def decide(self, room: "LiveSession", now: int) -> Answer:
        tx = room.decision(now, run=self._run)
        new_event = self._change(tx)
        if tx.internal_patch:
            room.record(tx, new_event)
        return Result("", self._read(room.decision(now, run=self._run)))


class AwaitableCaller:
    """A caller for one request, whose answer can be awaited."""

    __slots__ = ("future",)

    def __init__(self) -> None:
        self.future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

    def answer(self, request: Request, answer: Answer) -> None:
        if not self.future.done():
            self.future.set_result(answer)

    async def value(self) -> Any:
        answer = await self.future
        if isinstance(answer, SessionwireError):
            raise answer
        assert isinstance(answer, Result)
        return answer.value
