"""The ops of one request, applied in order."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any

from msgspec.json import encode

from sessionwire.protocol.errors import CLOSING, SessionwireError
from sessionwire.protocol.frames import Ack, Error, SendOp
from sessionwire.protocol.parsing import convert

from ...access import Identity
from ...engine import Answer, Engine, Request
from ...engine.requests import SLICE_SECONDS
from ..intake import error_message, op_request
from .bodies import PostedOp

OPS_PER_TURN = 512


class Batch:
    """After a failure that is worth retrying, no later op may apply: it would overtake that one."""

    def __init__(
        self, engine: Engine, who: Identity, session: str, take_turn: Callable[[], None]
    ) -> None:
        self._engine = engine
        self._who = who
        self._session = session
        self._take_turn = take_turn
        self._answers: dict[int, Ack | Error] = {}
        self._waiting: dict[Request, int] = {}
        self._answered = asyncio.Event()
        self.failure: SessionwireError | None = None

    async def apply(self, ops: list[Any]) -> list[Ack | Error]:
        now = self._engine.clock.monotonic
        for start in range(0, len(ops), OPS_PER_TURN):
            slice_ends = now() + SLICE_SECONDS
            for index, op in enumerate(ops[start : start + OPS_PER_TURN], start):
                if now() > slice_ends:
                    await asyncio.sleep(0)
                    slice_ends = now() + SLICE_SECONDS
                try:
                    request = self._request(op)
                except SessionwireError as error:
                    self._refuse(index, error, op.get("id") if type(op) is dict else None)
                else:
                    self._waiting[request] = index
                    self._engine.submit(request)
            while self._waiting:
                self._answered.clear()
                await self._answered.wait()
        return [self._answers[index] for index in range(len(ops))]

    def answer(self, request: Request, answer: Answer) -> None:
        index = self._waiting.pop(request)
        if isinstance(answer, SessionwireError):
            self._refuse(index, answer, request.id)
        else:
            assert isinstance(answer, Ack)
            self._answers[index] = answer
        self._answered.set()

    def _request(self, op: Any) -> Request:
        if self.failure:
            raise self.failure.with_traceback(None)
        self._take_turn()
        posted = convert(op, PostedOp, "op")
        id = posted.id or secrets.token_urlsafe(12)
        message = SendOp(self._session, id, posted.op, posted.args, posted.expect)
        request = op_request(self, self._who, message, encode(message), self._engine.settings)
        request.may_repeat = posted.id is not None
        return request

    def _refuse(self, index: int, error: SessionwireError, id: Any) -> None:
        if error.code in CLOSING:
            self.failure = self.failure or error
        self._answers[index] = error_message(error, self._session, id)
