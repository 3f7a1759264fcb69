"""Routes that an app or an adapter adds. They act as their caller, under the API's own guards."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import orjson
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Send

from sessionwire.kernel.access import Identity, check_granted, check_op
from sessionwire.protocol import SessionwireError, State
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Error, SendQuery, Subscribe
from sessionwire.protocol.ops import OPS, Object
from sessionwire.protocol.parsing import convert
from sessionwire.runtime import AwaitableCaller, QueryRequest

from ..accounts import QUERY_WEIGHT, SMALL_BYTES, STATE_WEIGHT
from ..connections import Connections
from ..intake import query_request
from .api import Api, Read
from .batch import Batch
from .events import EventStream
from .responses import HEADERS, json_response
from .usage import usage_of

logger = logging.getLogger("sessionwire")


class Replies(Protocol):
    async def unanswered(self, session: str) -> list[str]: ...

    async def replied(self, session: str) -> None: ...


class Translator(Protocol):
    """Turns a subscription into another protocol's server-sent events."""

    finished: bool
    """Once this is true, the response ends."""

    def translate(self, message: Object) -> bytes:
        """What to send for a `snapshot`, `ready`, `event`, `error` or `replied`."""


class AddedRoute(NamedTuple):
    method: str
    path: str
    handle: Callable[["Call"], Awaitable[object]]


class Call:
    """A request whose sender was let in. All that it does is checked as that sender's."""

    def __init__(
        self, connections: Connections, replies: Replies, request: Request, who: Identity
    ) -> None:
        self.request = request
        self.who = who
        self.limits = connections.runtime.settings.limits()
        self._connections, self._replies = connections, replies
        self._runtime = connections.runtime
        self._usage = usage_of(request)
        self._has_turn = True  # The request's own turn covers its first op.

    async def body(self, max_bytes: int = MAX_FRAME_BYTES) -> bytearray:
        return await self._usage.body(self.request, max_bytes)

    def check(self, session: str, op: str | None = None) -> None:
        """Raise unless the sender may still use this session, and send an op of this name."""
        self._usage.check()
        convert({"session": session}, Subscribe, "request")
        check_granted(self.who, session)
        if op:
            check_op(self.who, OPS[op])

    async def read(self, session: str) -> tuple[int, State]:
        """The session's `seq`, and a copy of its state."""
        self.check(session)
        caller = AwaitableCaller()
        stored = await self._decoded(Read(caller, session), caller, STATE_WEIGHT)
        return stored["seq"], stored["state"]

    async def query(self, session: str, name: str, args: Object) -> Any:
        self.check(session)
        caller = AwaitableCaller()
        asked = query_request(caller, self.who, SendQuery("", name, session, args))
        assert isinstance(asked, QueryRequest)
        return await self._decoded(asked, caller, QUERY_WEIGHT)

    async def apply(self, session: str, *ops: Object) -> None:
        """Apply ops, each `{id?, op, args, expect?}`, in order. Raise the first refusal."""
        self.check(session)
        for answer in await Batch(self._runtime, self._usage, session, self._take_turn).apply(
            [*ops]
        ):
            if isinstance(answer, Error):
                raise SessionwireError(answer.code, answer.message, answer.retry_after)  # type: ignore[arg-type]

    async def unanswered(self, session: str) -> list[str]:
        """The ids of the messages for which the reply handler is running or queued."""
        self.check(session)
        return await self._replies.unanswered(session)

    def follow(self, session: str, translator: Translator, headers: Mapping[str, str]) -> ASGIApp:
        """A response to return at once: the session's subscription, translated.

        It gets `{"type": "replied"}` when the reply handlers that were due at its start are over.
        """
        self.check(session)
        return _Translated(self._connections, self.who, session, self._replies, translator, headers)

    def _take_turn(self) -> None:
        if not self._has_turn:
            self._usage.take_turn()
        self._has_turn = False

    async def _decoded(
        self, request: QueryRequest | Read, caller: AwaitableCaller, weight: int
    ) -> Any:
        encoded = bytes(await self._usage.read(request, caller, weight))
        self._usage.hold(_decoded_size(encoded) - len(encoded))
        await self._usage.until()
        return orjson.loads(encoded)


def _decoded_size(encoded: bytes) -> int:
    """About the memory that this JSON takes as Python objects."""
    containers = encoded.count(b"[") + encoded.count(b"{")
    return len(encoded) + 64 * containers + 16 * encoded.count(b",")


async def serve_call(
    api: Api, connections: Connections, replies: Replies, route: AddedRoute, request: Request
) -> ASGIApp:
    call = Call(connections, replies, request, await api.admit(request))
    try:
        return _response(await route.handle(call))
    except SessionwireError:
        raise
    except Exception:
        logger.exception("The handler of %s %s failed", route.method, route.path)
        raise SessionwireError("damaged", "This route failed. The server's log says why.") from None


def _response(result: object) -> ASGIApp:
    if isinstance(result, Response | _Translated):
        return result
    return Response(None, 204, HEADERS) if result is None else json_response(result)


class _Translated(EventStream):
    def __init__(
        self,
        connections: Connections,
        who: Identity,
        session: str,
        replies: Replies,
        translator: Translator,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__(connections, who, session, None)
        self._replies, self._translator, self._headers = replies, translator, headers
        # A translator may keep a replica, which then counts as if it were still unsent.
        self._snapshot_size = self._growth = 0
        self._has_gap = False

    def unsent_bytes(self) -> int:
        return super().unsent_bytes() + self._snapshot_size + self._growth

    def backlog_bytes(self) -> int:
        return super().backlog_bytes() + self._growth

    def send(self, messages: bytes) -> None:
        translator, account = self._translator, self._account
        is_large = self._growth + len(messages) > SMALL_BYTES
        self._has_gap |= bool(is_large and account and account.is_behind())
        if self._has_gap and not self._ended:
            asyncio.get_running_loop().call_soon(self._end)
            return
        decoded: Sequence[Object] = orjson.loads(b"[%b]" % messages)
        if decoded[0]["type"] == "snapshot":
            self._snapshot_size += _decoded_size(messages)
        elif any(message.get("name") != "message-appended" for message in decoded):
            self._growth += _decoded_size(messages)
        if chunks := b"".join(
            [translator.translate(m) for m in decoded if not translator.finished]
        ):
            self._put(chunks)
        if translator.finished:  # Not now: the outbox is in the middle of a flush.
            asyncio.get_running_loop().call_soon(self._end)

    async def _write(self, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        waiting = asyncio.create_task(self._tell_when_replied())
        try:
            await super()._write(send_with_headers)
        finally:
            waiting.cancel()

    async def _tell_when_replied(self) -> None:
        try:
            await self._replies.replied(self._session)
        except SessionwireError as error:
            self._end(error)
        else:
            self.outbox.put(b'{"type":"replied"}')  # Behind the events that the handlers caused.

    def _end(self, error: SessionwireError | None = None) -> None:
        # The other protocol's client would take a quiet end for a whole answer.
        if not (error or self._translator.finished):
            error = SessionwireError("unavailable", "This stream fell too far behind. Resume it.")
        super()._end(error)
