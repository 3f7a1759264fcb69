"""The async `Store`, which runs each of the database's blocking calls on its thread."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from copy import copy
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from sessionwire.records import Entry, IndexKeys, Lookup, Row, Selection, Stored, SummaryRow, Write

from ..interface import Sessions, StoreFailed
from ..notifications import LocalNotifications
from ..readiness import ReadinessCheck
from .connection import open_exclusive, store_error
from .database import Database
from .session_cache import FLUSH_BATCH_ROWS, MAX_ENTRIES_TO_RECOVER
from .thread import StoreThread

T = TypeVar("T")
Args = TypeVarTuple("Args")


class SqliteStore:
    """Nodes in one event loop can share an instance. The last to close it closes the file."""

    _thread: StoreThread
    _database: Database
    _writing: asyncio.Lock
    _readiness: ReadinessCheck

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path).resolve()
        self._file = ExitStack()
        self._times_opened = 0
        self.notifications = LocalNotifications()

    async def open(self) -> None:
        if not self._times_opened:
            self._thread = StoreThread()
            self._writing = asyncio.Lock()
            try:
                self._database = await self._run(
                    lambda: Database(self._file.enter_context(open_exclusive(self._path)))
                )
            except BaseException:
                await self._release()
                raise
            self._readiness = ReadinessCheck(
                lambda size: self._run(self._database.test_write, size)
            )
        self._times_opened += 1

    async def close(self) -> None:
        self._times_opened -= 1
        if not self._times_opened:
            await self._readiness.finished()
            await self._run(self._database.close)
            await self._release()

    async def load(self, session: str, known_rev: int = 0) -> Stored:
        return await self._run(self._database.load, session, known_rev)

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        return await self._run(self._database.read_log, session, seq, after_rev, max_bytes)

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        return await self._run(self._database.read_archive, session, lookup)

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        async with self._writing:
            try:
                conflicts = await self._run(self._database.commit, writes)
            except StoreFailed:
                self._readiness.record_failure(writes)
                raise
        for other in self.notifications.listeners(excluding=node):
            done = [write for write in writes if write.session not in conflicts]
            if changed := [write.session for write in done if write.entry]:
                other.on_change(changed)
            if erased := [write.session for write in done if write.erase]:
                other.on_erase(erased)
        return conflicts

    @asynccontextmanager
    async def lock(self, session: str) -> AsyncIterator[Sessions]:
        async with self._writing:
            holder = copy(self)
            holder._writing = asyncio.Lock()  # So that its commit skips the lock held here.
            yield holder

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        return await self._run(self._database.claim_due, now, until, limit)

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None = None
    ) -> list[SummaryRow]:
        # Commits run between the batches, and could dirty rows forever, so the loop is bounded.
        for _ in range(MAX_ENTRIES_TO_RECOVER // FLUSH_BATCH_ROWS):
            if not await self._run(self._database.flush_batch):
                break
        return await self._run(self._database.list_sessions, prefix, before, limit, only)

    async def list_unindexed(self, limit: int) -> list[SummaryRow]:
        return await self._run(self._database.list_unindexed, limit)

    async def write_index(self, sessions: Mapping[str, IndexKeys]) -> None:
        await self._run(self._database.write_index, sessions)

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        return await self._run(self._database.find_sessions, sessions)

    async def revoke(self, sub: str, at: int, node: str) -> None:
        await self._run(self._database.revoke, sub, at)
        for other in self.notifications.listeners(excluding=node):
            other.on_revocation(sub)

    async def revoked_at(self, sub: str) -> int | None:
        return await self._run(self._database.revoked_at, sub)

    async def scrub(self) -> None:
        scrubber = self._database.scrubber
        wanted = scrubber.requested
        while scrubber.completed < wanted and await self._run(scrubber.sweep_slice):
            pass

    async def read_metadata(self, name: str) -> bytes | None:
        return await self._run(self._database.db.read_metadata, name)

    async def write_metadata(self, name: str, value: bytes) -> None:
        await self._run(self._database.db.write_metadata, name, value)

    async def ping(self) -> None:
        await self._readiness.check()

    async def _release(self) -> None:
        await self._run(self._file.close)
        self._thread.stop()

    async def _run(self, work: Callable[[*Args], T], *args: *Args) -> T:
        try:
            return await self._thread.run(work, *args)
        except (sqlite3.Error, OSError) as error:
            raise store_error(error) from error
