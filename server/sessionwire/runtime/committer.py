"""Group commit: while one commit runs, the next gathers."""

import asyncio
import logging
from collections.abc import Iterable

from sessionwire.records import StoreDamaged, Write
from sessionwire.storage import Sessions, StoreFailed

from .clock import NodeClock
from .failures import unavailable
from .live_session import LiveSession
from .metrics import Metrics

logger = logging.getLogger("sessionwire")

REPORT_EVERY_SECONDS = 10


class Committer:
    def __init__(self, store: Sessions, node: str, clock: NodeClock, metrics: Metrics) -> None:
        self._metrics = metrics
        self._store = store
        self._node = node
        self._clock = clock
        self._waiting: dict[LiveSession, None] = {}
        self._running: asyncio.Task[None] | None = None
        self._quiet_until = 0.0

    def add(self, room: LiveSession) -> None:
        self._waiting[room] = None
        if not self._running:
            self._running = asyncio.create_task(self._run())

    async def finished(self) -> None:
        if self._running:
            await self._running

    async def _run(self) -> None:
        try:
            while self._waiting:
                rooms, self._waiting = self._waiting, {}
                await self.commit(rooms, self._store)
        finally:
            self._running = None

    async def commit(self, rooms: Iterable[LiveSession], store: Sessions) -> None:
        now = self._clock.steady()
        writes = {room: write for room in rooms if (write := room.next_write(now))}
        if writes:
            await self._store_all(writes, store)

    async def _store_all(self, writes: dict[LiveSession, Write], store: Sessions) -> None:
        try:
            with (
                self._metrics.commit_failures.count_exceptions(),
                self._metrics.commits.time(),
                self._clock.noting_stall(),
            ):
                conflicts = await store.commit(list(writes.values()), self._node)
        except StoreDamaged as damage:
            for room, write in writes.items():  # Only the damaged one has to fail.
                if len(writes) > 1:
                    await self._store_all({room: write}, store)
                else:
                    room.give_up(damage)
        except Exception as failure:
            self.report(failure)
            for room in writes:
                room.close(unavailable())
        else:
            for room, write in writes.items():
                try:
                    room.settle(write, write.session in conflicts)
                except Exception:  # The other rooms still need their answers.
                    room.crash(None)

    def report(self, failure: Exception) -> None:
        if not isinstance(failure, StoreDamaged):
            self._clock.note_outage()
        if not isinstance(failure, StoreFailed | StoreDamaged):
            logger.error("A commit failed", exc_info=failure)
        elif self._clock.monotonic() >= self._quiet_until:
            self._quiet_until = self._clock.monotonic() + REPORT_EVERY_SECONDS
            logger.error("The store failed, and clients are told to retry: %s", failure)
