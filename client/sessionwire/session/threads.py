"""Reaching an event loop from another thread, without ever waiting for one that has stopped."""

import asyncio
import concurrent.futures
from asyncio import AbstractEventLoop
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from inspect import isawaitable
from typing import TypeVar, overload

T = TypeVar("T")

# A loop doesn't report that it has stopped, so a waiting caller polls for that.
POLL_SECONDS = 0.1


class LoopStopped(RuntimeError):
    def __init__(self) -> None:
        super().__init__("The client or server that this belongs to is no longer running.")


def is_current(loop: AbstractEventLoop) -> bool:
    return asyncio._get_running_loop() is loop


def require_current(loop: AbstractEventLoop, what: str) -> None:
    if not is_current(loop):
        raise RuntimeError(
            f"{what} works only on the event loop that opened the session or client. "
            "In another thread, use sessionwire.client.blocking."
        )


def refuse_current(loop: AbstractEventLoop) -> None:
    if is_current(loop):
        raise RuntimeError(
            "A blocking call on the session's own event loop would wait for itself. "
            "Use the async session here, or move the call to a thread with asyncio.to_thread."
        )


def call_soon(loop: AbstractEventLoop, callback: Callable[[], None]) -> None:
    """For finalizers, which run on any thread, and even after the loop is closed."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)


def submit(loop: AbstractEventLoop, function: Callable[[], Awaitable[T] | T]) -> Future[T]:
    """Call `function` on the loop, and await what it returns if that can be awaited.

    The calls of one thread begin in their order.
    """

    async def run() -> T:
        result = function()
        return await result if isawaitable(result) else result

    if not loop.is_running():
        raise LoopStopped
    return asyncio.run_coroutine_threadsafe(run(), loop)


async def wait(loop: AbstractEventLoop, future: Future[T]) -> T:
    """Await the outcome of `submit` on some other loop."""
    outcome = asyncio.wrap_future(future)
    try:
        while not outcome.done() and (future.done() or loop.is_running()):
            await asyncio.wait([outcome], timeout=POLL_SECONDS)
    finally:
        outcome.cancel()
    return _outcome(future)


@overload
def call(loop: AbstractEventLoop, function: Callable[[], Awaitable[T]]) -> T: ...
@overload
def call(loop: AbstractEventLoop, function: Callable[[], T]) -> T: ...
def call(loop: AbstractEventLoop, function: Callable[[], Awaitable[T] | T]) -> T:
    """`submit`, and block this thread until the outcome is there."""
    refuse_current(loop)
    future: Future[T] = submit(loop, function)
    try:
        while not future.done() and loop.is_running():
            concurrent.futures.wait([future], POLL_SECONDS)
    except BaseException:  # Ctrl-C
        future.cancel()
        raise
    return _outcome(future)


def _outcome(future: Future[T]) -> T:
    # A loop that shuts down cancels its tasks.
    if not future.done() or future.cancelled():
        raise LoopStopped
    return future.result()
