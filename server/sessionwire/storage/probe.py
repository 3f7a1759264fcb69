"""Finding out whether a store takes writes, at a cost that no number of callers can raise."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic

from sessionwire.records import StoreDamaged, Write

from .interface import StoreFailed

TIMEOUT_SECONDS = 2
INTERVAL_SECONDS = 1
BURST = 3
MOST_BYTES = 2 * 2**20


class Probe:
    """Callers share the trial write that is under way, or past its rate the outcome of the last.

    `write` gets the size of a commit that has failed, if any. A full disk that had no room for it
    may still take a smaller one.
    """

    def __init__(self, write: Callable[[int], Awaitable[None]]) -> None:
        self._write = write
        self._trial: asyncio.Task[str | None] | None = None
        self._due = 0.0  # When the next trial would start, had there been no bursts.
        self._failed_bytes = 0

    def note_failure(self, writes: Sequence[Write]) -> None:
        size = sum(
            len(w.entry or b"")
            + len(w.checkpoint or b"")
            + sum(len(row.body) for row in w.put_rows)
            for w in writes
        )
        self._failed_bytes = min(max(size, self._failed_bytes), MOST_BYTES)

    async def check(self) -> None:
        now = monotonic()
        is_allowed = now >= self._due - (BURST - 1) * INTERVAL_SECONDS
        if not self._trial or (self._trial.done() and is_allowed):
            self._due = max(self._due, now) + INTERVAL_SECONDS
            self._trial = asyncio.create_task(self._try())
        await asyncio.wait([trial := self._trial])  # A caller that leaves doesn't cancel it.
        if (failure := trial.result()) is not None:
            raise StoreFailed(failure)

    async def finished(self) -> None:
        if self._trial:
            await asyncio.wait([self._trial])

    async def _try(self) -> str | None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._write(self._failed_bytes)
        except TimeoutError:
            return "a write didn't finish in time"
        except (StoreFailed, StoreDamaged) as failure:
            return str(failure)
        self._failed_bytes = 0
        return None
