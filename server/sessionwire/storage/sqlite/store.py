"""The database behind the async interface: its thread, its errors and its listeners."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from copy import copy
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from sessionwire.records import Entry, Lookup, Row, Stored, SummaryRow, Write

from ..interface import Sessions, StoreFailed
from ..notifications import LocalNotifications
from ..probe import Probe
from .database import Database
from .errors import translated
from .file import open_file
from .heads import HEADS_AT_ONCE, MOST_ENTRIES_TO_RECOVER
from .thread import StoreThread

T = TypeVar("T")
Args = TypeVarTuple("Args")


class SqliteStore:
    """Several engines in one event loop can share one of these, as nodes share PostgreSQL."""

    _thread: StoreThread
    _database: Database
    _writing: asyncio.Lock
    _probe: Probe

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path).expanduser().resolve()
        self._file = ExitStack()
        self._times_opened = 0
        self.notifications = LocalNotifications()

    async def open(self) -> None:
        if not self._times_opened:
            self._thread = StoreThread()
            self._writing = asyncio.Lock()
            try:
                self._database = await self._run(
                    lambda: Database(self._file.enter_context(open_file(self._path)))
                )
            except BaseException:
                await self._let_go()
                raise
            self._probe = Probe(lambda size: self._run(self._database.probe, size))
        self._times_opened += 1

    async def close(self) -> None:
        self._times_opened -= 1
        if not self._times_opened:
            await self._probe.finished()
            await self._run(self._database.close)
            await self._let_go()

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
                self._probe.note_failure(writes)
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
            holder._writing = asyncio.Lock()  # Its commit doesn't wait for the one held here.
            yield holder

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        return await self._run(self._database.claim_due, now, until, limit)

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[SummaryRow]:
        # Commits go between the slices. They can add heads as fast, hence the bound.
        for _ in range(MOST_ENTRIES_TO_RECOVER // HEADS_AT_ONCE):
            if not await self._run(self._database.save_a_slice_of_heads):
                break
        return await self._run(self._database.list_sessions, prefix, before, limit)

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        return await self._run(self._database.find_sessions, sessions)

    async def revoke(self, sub: str, at: int, node: str) -> None:
        await self._run(self._database.revoke, sub, at)
        for other in self.notifications.listeners(excluding=node):
            other.on_revocation(sub)

    async def revoked_at(self, sub: str) -> int | None:
        return await self._run(self._database.revoked_at, sub)

    async def scrub(self) -> None:
        traces = self._database.traces
        wanted = traces.erasures
        while traces.swept < wanted and await self._run(traces.sweep_slice):
            pass

    async def read_metadata(self, name: str) -> bytes | None:
        return await self._run(self._database.read_metadata, name)

    async def write_metadata(self, name: str, value: bytes) -> None:
        await self._run(self._database.write_metadata, name, value)

    async def ping(self) -> None:
        await self._probe.check()

    async def _let_go(self) -> None:
        await self._run(self._file.close)
        self._thread.stop()

    async def _run(self, work: Callable[[*Args], T], *args: *Args) -> T:
        try:
            return await self._thread.run(work, *args)
        except (sqlite3.Error, OSError) as error:
            raise translated(error) from error
