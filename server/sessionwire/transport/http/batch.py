"""The ops of one request, applied in order."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import encode

from sessionwire.protocol.errors import CLOSING, SessionwireError
from sessionwire.protocol.frames import Ack, Error, SendOp
from sessionwire.protocol.ops import Id, Object
from sessionwire.protocol.parsing import convert
from sessionwire.runtime import Answer, Request
from sessionwire.runtime.clock import TimeSlice

from ..access import op_request
from ..accounts import SMALL_BYTES
from ..messages import decode_json, error_message
from .exchange import Exchange

MAX_OPS_IN_FLIGHT = 512


class PostedOp(Struct, forbid_unknown_fields=True):
    """With an `id`, the op is safe to send again."""

    op: str
    id: Id | None = None
    args: Object = field(default_factory=dict)
    expect: list[tuple[list[str | int], Any]] | None = None


def posted_ops(body: bytearray, limit: int) -> Any:
    """An op or a list. A large body's ops stay encoded, as decoding can take 40 times more."""
    ops = decode_json(body)
    if type(ops) is list and len(ops) > limit:
        raise SessionwireError("too_large", f"These are {len(ops)} ops, and the limit is {limit}.")
    if len(body) <= SMALL_BYTES:
        return ops
    return [Raw(encode(op)) for op in ops] if type(ops) is list else Raw(body)


class Batch:
    """After a failure that the client will retry, later ops fail too, so that none overtakes."""

    def __init__(self, exchange: Exchange, session: str, count_op: Callable[[], None]) -> None:
        self._exchange, self._runtime, self._account = exchange, exchange.runtime, exchange.account
        self._session = session
        self._count_op = count_op
        self._answers: dict[int, Ack | Error] = {}
        self._waiting: dict[Request, int] = {}
        self._has_answer = asyncio.Event()
        self.failure: SessionwireError | None = None

    async def apply(self, ops: list[Any]) -> list[Ack | Error]:
        for start in range(0, len(ops), MAX_OPS_IN_FLIGHT):
            time_slice = TimeSlice(self._runtime.clock)
            for index, op in enumerate(ops[start : start + MAX_OPS_IN_FLIGHT], start):
                await time_slice.yield_if_over()
                await self._submit(index, op)
            while self._waiting:
                self._has_answer.clear()
                await self._has_answer.wait()
        return [self._answers[index] for index in range(len(ops))]

    def answer(self, request: Request, answer: Answer) -> None:
        index = self._waiting.pop(request)
        if self._account:
            self._account.answered(request)
        if isinstance(answer, SessionwireError):
            self._refuse(index, answer, request.id)
        else:
            assert isinstance(answer, Ack)
            self._answers[index] = answer
        self._has_answer.set()

    async def _submit(self, index: int, op: Any) -> None:
        if account := self._account:
            await account.until(lambda: account.may_submit(self._session))
        try:
            op = decode_json(bytes(op)) if type(op) is Raw else op
            request = self._request(op)
        except SessionwireError as error:
            self._refuse(index, error, op.get("id") if type(op) is dict else None)
        else:
            self._waiting[request] = index
            (account or self._runtime).submit(request)

    def _request(self, op: Any) -> Request:
        if self.failure:
            raise self.failure.with_traceback(None)
        self._exchange.check_token()
        self._count_op()
        posted = convert(op, PostedOp, "op")
        id = posted.id or secrets.token_urlsafe(12)
        message = SendOp(self._session, id, posted.op, posted.args, posted.expect)
        request = op_request(self._runtime, self, self._exchange.who, message, encode(message))
        request.may_repeat = posted.id is not None
        return request

    def _refuse(self, index: int, error: SessionwireError, id: Any) -> None:
        if error.code in CLOSING:
            self.failure = self.failure or error
        self._answers[index] = error_message(error, self._session, id)
