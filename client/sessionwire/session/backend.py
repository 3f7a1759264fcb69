"""The interface that carries a `Session`'s requests, and the functions that start them."""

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
    """Carries one session's requests: over a socket, or directly in the server's process.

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

    def start_ticks(self, flush: Callable[[], None]) -> bool:
        """Call `flush` on every tick and before any other request, if this backend has ticks."""

    def stop_ticks(self, flush: Callable[[], None]) -> None: ...


def start(loop: AbstractEventLoop, request: Callable[..., Awaitable[T]], *args: Any) -> Pending[T]:
    """Make a request now, so that requests keep their order however late they are awaited.

    A request that can't start raises when awaited, like any other refusal, so that it doesn't
    abort the building of a `gather`'s other members.
    """
    try:
        if is_current(loop):
            return _answer(request(*args))
        copies = _copy(args)
        return wait(loop, submit(loop, lambda: request(*copies)))
    except SessionwireError as refusal:
        return refuse(refusal)


def _copy(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The calling thread may change the arguments before the loop has read them."""
    try:
        return deepcopy(args)
    except (TypeError, RecursionError) as error:
        raise SessionwireError("invalid", f"An argument is not JSON: {error}.") from None


async def _answer(answer: Awaitable[T]) -> T:
    return await answer


async def refuse(refusal: SessionwireError) -> Any:
    raise refusal


def write(backend: Backend, op: Op, expect: Expect | None) -> Pending[Ack]:
    return start(backend.loop, backend.op, op.name, arguments(op), listed(expect))


def new_id() -> str:
    return secrets.token_urlsafe(12)


def listed(expect: Expect | None) -> Expect | None:
    """`expect` may be a generator, which can't be copied for another thread."""
    return None if expect is None else list(expect)


def read(backend: Backend, query: Query) -> Pending[Any]:
    return start(backend.loop, backend.query, query.name, arguments(query))


def arguments(request: Op | Query) -> Args:
    """Those that differ from their defaults, under their names in the protocol."""
    return {
        field.encode_name: value
        for field in _fields(type(request))
        if (value := getattr(request, field.name)) is not field.default
    }
