"""Makes blocking objects out of async ones, without writing their signatures twice."""

from asyncio import AbstractEventLoop
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from operator import attrgetter
from threading import Lock
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .threads import call, refuse_current

A = TypeVar("A")
P = ParamSpec("P")
T = TypeVar("T")


class Proxy(Generic[A]):
    """Wraps an async object, and calls it only on that object's loop."""

    def __init__(self, target: A, loop: AbstractEventLoop) -> None:
        self._target, self._loop = target, loop

    def __repr__(self) -> str:
        return f"<blocking {repr(self._target).removeprefix('<')}"

    def _call(self, function: Callable[[], Any]) -> Any:
        return call(self._loop, function)


def forwarded(name: str) -> Any:
    """An attribute that any thread may read, since a change replaces its value whole."""
    return property(attrgetter(f"_target.{name}"))


def awaited(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Proxy[Any], P], T]:
    """The blocking version of a method whose result is awaited."""
    return _blocking(method, lambda _, result: result)


def called(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Proxy[Any], P], T]:
    """The blocking version of a plain method."""
    return _blocking(method, lambda _, result: result)


def iterated(
    method: Callable[Concatenate[Any, P], AsyncIterator[T]],
) -> Callable[Concatenate[Proxy[Any], P], Iterator[T]]:
    """The blocking version of a method that gives an async iterator."""
    return _blocking(method, lambda proxy, result: _Iterator(result, proxy._loop))


def _blocking(
    method: Callable[..., Any], convert: Callable[[Proxy[Any], Any], Any]
) -> Callable[..., Any]:
    @wraps(method, assigned=("__name__", "__qualname__", "__doc__"))
    def blocking(self: Proxy[Any], /, *args: Any, **kwargs: Any) -> Any:
        # Looked up by name, so that a subclass's override is called.
        bound = getattr(self._target, method.__name__)
        return convert(self, self._call(lambda: bound(*args, **kwargs)))

    return blocking


class _Iterator(Iterator[T]):
    def __init__(self, target: AsyncIterator[T], loop: AbstractEventLoop) -> None:
        self._target, self._loop = target, loop
        self._lock = Lock()  # An async generator takes one consumer at a time.

    def __next__(self) -> T:
        refuse_current(self._loop)
        try:
            with self._lock:
                return call(self._loop, self._target.__anext__)
        except StopAsyncIteration:
            raise StopIteration from None
