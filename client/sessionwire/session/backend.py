"""What a `Session` needs from whatever carries its requests, and how it calls that."""

import secrets
from asyncio import AbstractEventLoop, Future
from collections.abc import Awaitable, Callable, Coroutine
from copy import deepcopy
from functools import cache
from typing import Any, Protocol, TypeVar

from msgspec.structs import fields

from sessionwire.protocol import Ack, SessionwireError
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.encoding import Args, Expect
from sessionwire.protocol.frames import Limits
from sessionwire.protocol.ops import Op
from sessionwire.protocol.queries import Query

from .threads import is_current, submit, wait

T = TypeVar("T")

Pending = Coroutine[Any, Any, T]
"""The answer to a request that is already under way."""

_fields = cache(fields)


class Backend(Protocol):
    """One session's way to the server.

    Requests apply in the order of the calls. A call copies its arguments before it returns, and
    raises `SessionwireError` for a request that it can't start. Every call is made on `loop`.
    """

    loop: AbstractEventLoop
    clock: Clock
    limits: Limits

    def op(self, name: str, args: Args, expect: Expect | None) -> Future[Ack]:
        """The future ends once the op is durable and the session's replica shows it."""

    def query(self, name: str, args: Args) -> Future[Any]: ...

    def set_presence(self, data: Any) -> None: ...


def start(loop: AbstractEventLoop, request: Callable[..., Awaitable[T]], *args: Any) -> Pending[T]:
    """Make a request now, so that it keeps its place however late its answer is awaited.

    A request that can't start raises when awaited, like any other refusal, so it doesn't take
    the other members of a `gather` down with it.
    """
    try:
        if is_current(loop):
            return _answer(request(*args))
        copies = _copy(args)
        return wait(loop, submit(loop, lambda: request(*copies)))
    except SessionwireError as refusal:
        return _refuse(refusal)


def _copy(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The caller's thread goes on, and may change these before the loop has read them."""
    try:
        return deepcopy(args)
    except (TypeError, RecursionError) as error:
        raise SessionwireError("invalid", f"An argument is not JSON: {error}.") from None


async def _answer(answer: Awaitable[T]) -> T:
    return await answer


async def _refuse(refusal: SessionwireError) -> Any:
    raise refusal


def write(backend: Backend, op: Op, expect: Expect | None) -> Pending[Ack]:
    return start(backend.loop, backend.op, op.name, arguments(op), listed(expect))


def new_id() -> str:
    return secrets.token_urlsafe(12)


def listed(expect: Expect | None) -> Expect | None:
    """A generator couldn't be copied for another thread."""
    return None if expect is None else list(expect)


def read(backend: Backend, query: Query) -> Pending[Any]:
    return start(backend.loop, backend.query, query.name, arguments(query))


def arguments(request: Op | Query) -> Args:
    # Defaults stay home: a server refuses arguments that are newer than it is.
    return {
        field.encode_name: value
        for field in _fields(type(request))
        if (value := getattr(request, field.name)) is not field.default
    }
