"""The ops of one request, applied in order."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from sessionwire.protocol.errors import CLOSING, SessionwireError
from sessionwire.protocol.frames import Ack, Error, SendOp
from sessionwire.protocol.parsing import convert
from sessionwire.runtime import Answer, Request, Runtime
from sessionwire.runtime.requests import SLICE_SECONDS

from ..accounts import OP_WEIGHT, SMALL_BYTES
from ..intake import decode, error_message, op_request
from .bodies import PostedOp
from .usage import Usage

OPS_PER_TURN = 512


def posted_ops(body: bytearray, limit: int) -> Any:
    """An op or a list of them. Large ones wait encoded: decoded, they can be forty times that."""
    ops = decode(body)
    if type(ops) is list and len(ops) > limit:
        raise SessionwireError("too_large", f"These are {len(ops)} ops, and the limit is {limit}.")
    if len(body) <= SMALL_BYTES:
        return ops
    return [Raw(encode(op)) for op in ops] if type(ops) is list else Raw(body)


class Batch:
    """After a failure that is worth retrying, no later op may apply: it would overtake that one."""

    def __init__(
        self, runtime: Runtime, usage: Usage, session: str, take_turn: Callable[[], None]
    ) -> None:
        self._runtime = runtime
        assert usage.who
        self._usage, self._who, self._account = usage, usage.who, usage.account
        self._session = session
        self._take_turn = take_turn
        self._answers: dict[int, Ack | Error] = {}
        self._waiting: dict[Request, int] = {}
        self._answered = asyncio.Event()
        self.failure: SessionwireError | None = None

    async def apply(self, ops: list[Any]) -> list[Ack | Error]:
        now = self._runtime.clock.monotonic
        for start in range(0, len(ops), OPS_PER_TURN):
            slice_ends = now() + SLICE_SECONDS
            for index, op in enumerate(ops[start : start + OPS_PER_TURN], start):
                if now() > slice_ends:
                    await asyncio.sleep(0)
                    slice_ends = now() + SLICE_SECONDS
                await self._submit(index, op)
            while self._waiting:
                self._answered.clear()
                await self._answered.wait()
        return [self._answers[index] for index in range(len(ops))]

    def answer(self, request: Request, answer: Answer) -> None:
        index = self._waiting.pop(request)
        if self._account:
            self._account.settle(request)
        if isinstance(answer, SessionwireError):
            self._refuse(index, answer, request.id)
        else:
            assert isinstance(answer, Ack)
            self._answers[index] = answer
        self._answered.set()

    async def _submit(self, index: int, op: Any) -> None:
        if account := self._account:
            await account.until(lambda: account.may_submit(self._session))
        try:
            op = decode(bytes(op)) if type(op) is Raw else op
            request = self._request(op)
        except SessionwireError as error:
            self._refuse(index, error, op.get("id") if type(op) is dict else None)
        else:
            self._waiting[request] = index
            (account or self._runtime).submit(request)

    def _request(self, op: Any) -> Request:
        if self.failure:
            raise self.failure.with_traceback(None)
        self._usage.check()
        self._take_turn()
        posted = convert(op, PostedOp, "op")
        id = posted.id or secrets.token_urlsafe(12)
        message = SendOp(self._session, id, posted.op, posted.args, posted.expect)
        encoded = encode(message)
        request = op_request(self, self._who, message, encoded, self._runtime.settings)
        request.weight = max(len(encoded), OP_WEIGHT)
        request.may_repeat = posted.id is not None
        return request

    def _refuse(self, index: int, error: SessionwireError, id: Any) -> None:
        if error.code in CLOSING:
            self.failure = self.failure or error
        self._answers[index] = error_message(error, self._session, id)
