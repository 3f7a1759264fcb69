"""Whether a store accepts writes. Anyone can ask, so the test writes are rate limited."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic

from sessionwire.records import StoreDamaged, Write

from .interface import StoreFailed

TIMEOUT_SECONDS = 2
INTERVAL_SECONDS = 1
BURST = 3
MAX_EXTRA_BYTES = 2 * 2**20


class ReadinessCheck:
    """Callers share a test write that is under way. Past the rate limit they get the last result.

    `write` is given the size of the largest commit that has failed, and writes that much more. A
    full disk that refused that commit could still accept a small test write.
    """

    def __init__(self, write: Callable[[int], Awaitable[None]]) -> None:
        self._write = write
        self._attempt: asyncio.Task[str | None] | None = None
        self._due = 0.0  # When the next attempt could start if no burst were allowed.
        self._failed_bytes = 0

    def record_failure(self, writes: Sequence[Write]) -> None:
        size = sum(len(write.entry or b"") + len(write.checkpoint or b"") for write in writes)
        size += sum(len(row.body) for write in writes for row in write.put_rows)
        self._failed_bytes = min(max(size, self._failed_bytes), MAX_EXTRA_BYTES)

    async def check(self) -> None:
        now = monotonic()
        is_allowed = now >= self._due - (BURST - 1) * INTERVAL_SECONDS
        if not self._attempt or (self._attempt.done() and is_allowed):
            self._due = max(self._due, now) + INTERVAL_SECONDS
            self._attempt = asyncio.create_task(self._failure())
        await asyncio.wait([attempt := self._attempt])  # A cancelled caller doesn't cancel it.
        if (failure := attempt.result()) is not None:
            raise StoreFailed(failure)

    async def finished(self) -> None:
        if self._attempt:
            await asyncio.wait([self._attempt])

    async def _failure(self) -> str | None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._write(self._failed_bytes)
        except TimeoutError:
            return "a write didn't finish in time"
        except (StoreFailed, StoreDamaged) as failure:
            return str(failure)
        self._failed_bytes = 0
        return None
