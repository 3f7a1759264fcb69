"""What can be asked of a live session.

A request is decided in order, and finished once all that was decided up to it is committed. If
another node commits first, the request is decided again, so `decide` must show nothing to anyone.
"""

import asyncio
from enum import Enum, auto
from typing import Any, ClassVar, Protocol
from zlib import crc32

import orjson
from msgspec import Raw
from msgspec.json import encode

from sessionwire.kernel.access import Identity
from sessionwire.kernel.feature import Features
from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.receipts import op_key, writer_and_number
from sessionwire.kernel.session import Session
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
from sessionwire.protocol.ops import Op
from sessionwire.protocol.parsing import parse_op
from sessionwire.protocol.queries import Query
from sessionwire.protocol.state import Audience
from sessionwire.records import RowKey
from sessionwire.storage import Sessions

from .catchup import CatchUp
from .hooks import Proposal
from .node import Node
from .outbox import LogGap
from .subscribers import Subscriber, Subscribers

Answer = Ack | Result | Ready | Unsubscribed | SessionwireError | None

MAX_RESULT_BYTES = MAX_FRAME_BYTES - 1024
MAX_MISSED_EVENTS = 1000


class Wait(Enum):
    """Why a request can't be decided yet. Either waits until all before it is committed."""

    PREPARATION = auto()
    """The request's `prepare` has to run."""
    EXPIRY = auto()
    """The session has expired, and has to leave the store."""


PREPARATION, EXPIRY = Wait


class Caller(Protocol):
    def answer(self, request: "Request", answer: Answer) -> None:
        """Is called exactly once for each request."""


class SubscribingCaller(Caller, Subscriber, Protocol):
    pass


class Request:
    __slots__ = ("answer", "caller", "cost", "id", "session", "sub", "weight")
    outlives_session: ClassVar[bool] = False
    """Whether it is decided even in a session that was erased."""

    def __init__(self, caller: Caller, session: str, id: str | None = None) -> None:
        self.caller, self.session, self.id = caller, session, id
        self.answer: Answer = None
        self.sub = ""  # The subject whose limits it counts toward, if any.
        self.cost = 0.0  # The seconds of the server's time that it has taken.
        self.weight = 0  # For the caller's flow control.

    def decide(self, kernel: Kernel, node: Node) -> Answer | Wait:
        raise NotImplementedError

    async def prepare(self, kernel: Kernel, node: Node, store: Sessions) -> None:
        raise NotImplementedError

    def new_row(self, kind: str, features: Features) -> RowKey | None:
        """The archived row of this kind that it will check for, and most likely not find."""
        return None

    def finish(self, subscribers: Subscribers, node: Node) -> None:
        self.caller.answer(self, self.answer)


class OpRequest(Request):
    """An op, as the kernel's `Submission`. `run` is set if a handler sent it.

    Once the op applies, its lists and objects belong to the state. So `encoded` is what a second
    try reads, and it can be empty only if the op has none.
    """

    __slots__ = (
        *("who", "run", "may_repeat", "_node"),
        *("_parsed", "_sent", "_current", "_skips_hooks", "_refusal"),
    )
    id: str

    def __init__(
        self,
        caller: Caller,
        who: Identity,
        message: SendOp,
        op: Op,
        encoded: bytes,
        skips_hooks: bool = False,
        run: str = "",
    ) -> None:
        self.caller, self.session, self.id = caller, message.session, message.id
        self.sub, self.cost = "", 0.0
        self.who, self.run, self.may_repeat = who, run, True
        self._refusal: SessionwireError | None = None  # From a hook.
        self._parsed: tuple[Op, Any] | None = op, message.expect
        self._sent = self._current = encoded or message  # The hooks can change the second.
        self._skips_hooks = skips_hooks

    def decide(self, kernel: Kernel, node: Node) -> Answer | Wait:
        self._node = node
        if ack := kernel.perform(self):
            self._parsed = None  # Its values now belong to the state, which later ops change.
            return ack
        return PREPARATION

    def resolve(self) -> tuple[Op, Any] | None:
        if self._refusal:
            raise self._refusal
        node, parsed = self._node, self._parsed
        if not parsed:
            sent, depth = _decoded(self._current), node.settings.max_depth
            op = parse_op(sent["op"], sent.get("args", {}), depth, node.features.ops)
            parsed = op, sent.get("expect")
        is_hooked = node.hooks.registered and node.hooks.of(parsed[0].name)
        return None if is_hooked and not self._skips_hooks else parsed

    def digest(self) -> str:
        sent = _decoded(self._sent)
        content = sent["op"], sent.get("args", {}), sent.get("expect")
        return f"{crc32(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)):x}"

    async def prepare(self, kernel: Kernel, node: Node, store: Sessions) -> None:
        sent = _decoded(self._current)
        args = sent.get("args", {})
        proposal = Proposal(self.session, sent["op"], args, self.who, kernel.session.state)
        try:
            args = await node.hooks.run(proposal, node.clock, node.settings.hook_timeout)
        except SessionwireError as refusal:
            self._refusal = refusal
        else:
            self._current, self._parsed = encode(sent | {"args": Raw(args)}), None
        self._skips_hooks = True

    def new_row(self, kind: str, features: Features) -> RowKey | None:
        if kind == "op" and self.may_repeat and not writer_and_number(self.id)[1]:
            return RowKey(kind, op_key(self.who.sub, self.id))
        keys = [feature.new_row(self._parsed[0]) for feature in features.all if self._parsed]
        return next((key for key in keys if key and key.kind == kind), None)

    def finish(self, subscribers: Subscribers, node: Node) -> None:
        answer = self.answer
        if type(answer) is Ack:
            node.metrics.ops["duplicate" if answer.duplicate else "applied"] += 1
        else:
            node.metrics.ops["refused"] += 1
        self.caller.answer(self, answer)


def _decoded(message: bytes | SendOp) -> Any:
    return orjson.loads(message if type(message) is bytes else encode(message))


class QueryRequest(Request):
    id: str

    def __init__(self, caller: Caller, who: Identity, session: str, id: str, query: Query) -> None:
        super().__init__(caller, session, id)
        self._who, self._query = who, query

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        value = encode(kernel.answer(self._query, self._who))
        if len(value) > MAX_RESULT_BYTES:
            raise SessionwireError(
                "too_large",
                f"The result of {self._query.name} is {len(value)} bytes, and a frame holds "
                f"{MAX_RESULT_BYTES}. Ask for less, or read it from the subscribed state.",
            )
        return Result(self.id, Raw(value))


class ReadRequest(Request):
    """The whole state. It is encoded at once, since later ops change it before the commit."""

    def __init__(self, caller: Caller, session: str, audience: Audience) -> None:
        super().__init__(caller, session)
        self._audience = audience

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        session = kernel.session
        position = {"session": session.id, "seq": session.seq, "at": session.at}
        return Result("", Raw(encode(position | {"state": session.state_for(self._audience)})))


class SubscribeRequest(Request):
    """Sends the events that the client missed, or else a snapshot, then `ready` and live events."""

    caller: SubscribingCaller

    def __init__(
        self,
        caller: SubscribingCaller,
        session: str,
        audience: Audience,
        after: Position | None = None,
        held: Audience | None = None,
    ) -> None:
        """`held` is the audience of the client's copy, which is at `after`."""
        super().__init__(caller, session)
        self._audience, self._after, self._held = audience, after, held
        self._had_staff = False
        self._prepared_at: Position | None = None
        self._catch_up: CatchUp | None = None
        self._messages: list[bytes] = []

    def decide(self, kernel: Kernel, node: Node) -> Answer | Wait:
        head, after = kernel.session.position, self._after
        self._had_staff = kernel.session.internal["hadStaff"]
        if self._had_staff and self._held != self._audience:
            after = self._catch_up = None
        is_prepared, resumed = self._prepared_at == head, True
        if after == head:
            self._messages, self._catch_up = [], None
        elif after and not is_prepared and _may_resume(kernel.session, after):
            return PREPARATION
        elif not (is_prepared and self._catch_up):
            self._messages = kernel.session.snapshot(self._audience)
            self._catch_up, resumed = None, False
        return Ready(self.session, head.seq, head.at, resumed)

    async def prepare(self, kernel: Kernel, node: Node, store: Sessions) -> None:
        assert self._after
        self._prepared_at = head = kernel.session.position
        self._catch_up = CatchUp(self.session, self._after, head.seq)
        try:
            self._messages = await self._catch_up.events(store, self._audience)
        except LogGap:
            self._catch_up = None

    def finish(self, subscribers: Subscribers, node: Node) -> None:
        outbox, catch_up = self.caller.outbox, self._catch_up
        if isinstance(self.answer, Ready) and not outbox.closed:
            rest = None
            if catch_up and not catch_up.done:
                rest = catch_up.pages(node.store, self._audience)
            outbox.put_answer(self._messages, rest)
            subscribers.add(self.caller, self._audience, self._had_staff)
            node.metrics.subscriptions["resume" if self.answer.resumed else "snapshot"] += 1
        self._messages = []
        super().finish(subscribers, node)


def _may_resume(session: Session, after: Position) -> bool:
    return (
        0 < session.seq - after.seq <= MAX_MISSED_EVENTS
        and (after.seq > 0 or after.at == 0)
        and after.seq + 1 >= session.internal["retractedAt"]
    )


class UnsubscribeRequest(Request):
    outlives_session = True
    caller: SubscribingCaller

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        return Unsubscribed(self.session)

    def finish(self, subscribers: Subscribers, node: Node) -> None:
        subscribers.remove(self.caller)
        super().finish(subscribers, node)


class CheckpointRequest(Request):
    """Like any request it fires the due timers. Then it asks for a checkpoint."""

    outlives_session = True

    def __init__(self, caller: Caller, session: str, is_claimed: bool = False) -> None:
        super().__init__(caller, session)
        self._is_claimed = is_claimed

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        kernel.session.log.is_checkpoint_requested = True
        if self._is_claimed:  # The claim has moved the wake time in the store.
            kernel.session.stored_wake = None
        return None


class AwaitableCaller:
    """A caller for one request, whose answer can be awaited."""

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
