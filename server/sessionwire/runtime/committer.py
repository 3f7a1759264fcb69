"""Group commit: while one commit runs, the next one gathers."""

import asyncio
from collections.abc import Iterable
from typing import Protocol

from sessionwire.logs import logger
from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import StoreDamaged, Write
from sessionwire.storage import Sessions, StoreFailed

from .clock import NodeClock
from .failures import unavailable
from .metrics import Metrics

REPORT_EVERY_SECONDS = 10


class Writer(Protocol):
    """A live session, as the committer sees it."""

    def next_write(self, steady: int) -> Write | None: ...

    def on_commit(self, write: Write) -> None: ...

    def on_conflict(self) -> None: ...

    def on_damage(self, damage: StoreDamaged) -> None: ...

    def close(self, error: SessionwireError) -> None: ...

    def crash(self) -> None: ...


class Committer:
    def __init__(self, store: Sessions, node_id: str, clock: NodeClock, metrics: Metrics) -> None:
        self._store, self._node_id, self._clock, self._metrics = store, node_id, clock, metrics
        self._waiting: dict[Writer, None] = {}
        self._running: asyncio.Task[None] | None = None
        self._quiet_until = 0.0

    def add(self, writer: Writer) -> None:
        self._waiting[writer] = None
        if not self._running:
            self._running = asyncio.create_task(self._run())

    async def finished(self) -> None:
        if self._running:
            await self._running

    async def _run(self) -> None:
        try:
            while self._waiting:
                writers, self._waiting = self._waiting, {}
                await self.commit(writers, self._store)
        finally:
            self._running = None

    async def commit(self, writers: Iterable[Writer], store: Sessions) -> None:
        steady, writes = self._clock.steady(), {}
        for writer in writers:
            try:
                if write := writer.next_write(steady):
                    writes[writer] = write
            except Exception:  # One session's bug must not fail the others.
                writer.crash()
        if writes:
            await self._write(writes, store)

    async def _write(self, writes: dict[Writer, Write], store: Sessions) -> None:
        try:
            with self._metrics.timing_commit(), self._clock.noting_stall():
                conflicts = await store.commit(list(writes.values()), self._node_id)
        except StoreDamaged as damage:
            for writer, write in writes.items():  # Retry one by one, to fail only the damaged one.
                if len(writes) > 1:
                    await self._write({writer: write}, store)
                else:
                    writer.on_damage(damage)
        except Exception as failure:
            self.report(failure)
            for writer in writes:
                writer.close(unavailable())
        else:
            for writer, write in writes.items():
                try:
                    if write.session in conflicts:
                        writer.on_conflict()
                    else:
                        writer.on_commit(write)
                except Exception:
                    writer.crash()

    def report(self, failure: Exception) -> None:
        if not isinstance(failure, StoreDamaged):
            self._clock.note_outage()
        if not isinstance(failure, StoreFailed | StoreDamaged):
            logger.error("A commit failed", exc_info=failure)
        elif self._clock.monotonic() >= self._quiet_until:
            self._quiet_until = self._clock.monotonic() + REPORT_EVERY_SECONDS
            logger.error("The store failed, and clients are told to retry: %s", failure)
