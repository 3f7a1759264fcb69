"""A clock for the tests and the fuzzer, which stands still until it is moved."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class _Call:
    due: float
    callback: Callable[[], object]
    calls: dict["_Call", None]

    def cancel(self) -> None:
        self.calls.pop(self, None)


class ManualClock:
    def __init__(self, wall: int | None = None) -> None:
        self.wall = wall or int(time.time()) * 1000
        self.elapsed = 0.0
        self.calls: dict[_Call, None] = {}  # Ordered, so that equal deadlines fire repeatably.

    def now(self) -> int:
        return self.wall

    def monotonic(self) -> float:
        return self.elapsed

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Call:
        call = _Call(self.elapsed + seconds, callback, self.calls)
        self.calls[call] = None
        return call

    def skip(self, seconds: float) -> None:
        """Move the time, and run no callback."""
        self.wall += round(seconds * 1000)
        self.elapsed += seconds

    def jump(self, seconds: float) -> None:
        """Move the time, and run the callbacks that are due."""
        self.skip(seconds)
        for call in sorted(self.calls, key=lambda call: call.due):
            if call.due <= self.elapsed + 1e-9 and call in self.calls:
                call.cancel()
                call.callback()

    async def advance(self, seconds: float = 0, *, minutes: float = 0, hours: float = 0) -> None:
        """Jump, and let the tasks that the callbacks woke take a step."""
        self.jump(seconds + 60 * minutes + 3600 * hours)
        await asyncio.sleep(0)
