"""Time, as the server and the client see it. Tests put a clock of their own in its place."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Clock(Protocol):
    def now(self) -> int:
        """Milliseconds since 1970. This can step back."""

    def monotonic(self) -> float:
        """Seconds since some fixed moment."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Cancellable: ...


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1_000_000

    monotonic = staticmethod(time.monotonic)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Cancellable:
        return asyncio.get_running_loop().call_later(seconds, callback)


def sleep(clock: Clock, seconds: float) -> asyncio.Future[None]:
    """The time counts from this call, however late the result is awaited."""
    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    timer = clock.call_later(seconds, lambda: None if done.done() else done.set_result(None))
    done.add_done_callback(lambda _: timer.cancel())
    return done
