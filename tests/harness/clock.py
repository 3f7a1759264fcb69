import asyncio
import time
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class _Call:
    due: float
    callback: Any
    calls: set

    def cancel(self):
        self.calls.discard(self)


class ManualClock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.wall = int(time.time()) * 1000
        self.elapsed = 0.0
        self.calls = set()

    def now(self):
        return self.wall

    def monotonic(self):
        return self.elapsed

    def call_later(self, seconds, callback):
        call = _Call(self.elapsed + seconds, callback, self.calls)
        self.calls.add(call)
        return call

    def skip(self, seconds):
        """Time passes, and no callback has run yet."""
        self.wall += round(seconds * 1000)
        self.elapsed += seconds

    async def advance(self, seconds=0.0, *, minutes=0, hours=0):
        self.skip(seconds + 60 * minutes + 3600 * hours)
        for call in sorted(self.calls, key=lambda call: call.due):
            if call.due <= self.elapsed + 1e-9 and call in self.calls:
                call.cancel()
                call.callback()
        await asyncio.sleep(0)
