"""Routes that an app or an adapter adds. They act as their caller, under the API's own guards."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import orjson
from msgspec import Raw
from starlette.responses import Response
from starlette.types import ASGIApp

from sessionwire.logs import logger
from sessionwire.protocol import SessionwireError, State
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Error
from sessionwire.protocol.ops import Object
from sessionwire.runtime.jobs.waiters import Waiters

from ..access import check_access
from ..messages import session_id
from .batch import Batch
from .exchange import Exchange
from .responses import HEADERS, json_response
from .translation import TranslatedStream, Translator, decoded_size


class AddedRoute(NamedTuple):
    method: str
    path: str
    handle: Callable[["Call"], Awaitable[object]]


class Call:
    """An authenticated request. All that it does is checked as its sender's.

    `request` is Starlette's request, `who` the sender's `Identity`, and `limits` the server's.
    """

    def __init__(self, exchange: Exchange, replies: Waiters) -> None:
        self.request = exchange.request
        self.who = exchange.who
        self.limits = exchange.runtime.settings.limits()
        self._exchange = exchange
        self._replies = replies
        self._is_first_op = True

    async def body(self, max_bytes: int = MAX_FRAME_BYTES) -> bytearray:
        """The request's body. One of more than `max_bytes` is refused as `too_large`."""
        return await self._exchange.body(max_bytes)

    def check(self, session: str, op: str | None = None) -> None:
        """Raise unless the sender may still use this session, and send an op of this name."""
        self._exchange.check_token()
        check_access(self.who, session_id(session, "request"))
        if op:
            check_access(self.who, None, self._exchange.runtime.features.ops[op].role, op)

    async def read(self, session: str) -> tuple[int, State]:
        """The session's `seq`, and a copy of its state."""
        self.check(session)
        stored = await self._decode(await self._exchange.read(session))
        return stored["seq"], stored["state"]

    async def query(self, session: str, name: str, args: Object) -> Any:
        """The result of a query, such as `history`."""
        self.check(session)
        return await self._decode(await self._exchange.query(session, name, args))

    async def apply(self, session: str, *ops: Object) -> None:
        """Apply ops, each `{id?, op, args, expect?}`, in order. Raise the first refusal."""
        self.check(session)
        for answer in await Batch(self._exchange, session, self._count_op).apply([*ops]):
            if isinstance(answer, Error):
                raise SessionwireError(answer.code, answer.message, answer.retry_after)  # type: ignore[arg-type]

    async def unanswered(self, session: str) -> list[str]:
        """The ids of the messages for which the reply handler is running or queued."""
        self.check(session)
        return await self._replies.unanswered(session)

    def follow(self, session: str, translator: Translator, headers: Mapping[str, str]) -> ASGIApp:
        """A response to return at once: the session's subscription, translated.

        `translator.translate(message)` gives the bytes to send for each `snapshot`, `ready`,
        `event` and `error` of the protocol. It also gets `{"type": "replied"}` when the reply
        handlers that were due at the start are over. The response ends once `translator.finished`
        is true.
        """
        self.check(session)
        return TranslatedStream(self._exchange, session, self._replies, translator, headers)

    def _count_op(self) -> None:
        if not self._is_first_op:  # The request itself was counted, and that covers one op.
            self._exchange.count_message()
        self._is_first_op = False

    async def _decode(self, value: Raw) -> Any:
        encoded = bytes(value)
        self._exchange.hold(decoded_size(encoded) - len(encoded))
        await self._exchange.until()
        return orjson.loads(encoded)


async def serve_call(route: AddedRoute, replies: Waiters, exchange: Exchange) -> ASGIApp:
    await exchange.admit()
    try:
        result = await route.handle(Call(exchange, replies))
        if isinstance(result, Response | TranslatedStream):
            return result
        return Response(None, 204, HEADERS) if result is None else json_response(result)
    except SessionwireError:
        raise
    except Exception:
        logger.exception("The handler of %s %s failed", route.method, route.path)
        raise SessionwireError("damaged", "This route failed. The server's log says why.") from None
