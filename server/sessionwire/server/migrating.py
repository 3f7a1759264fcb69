"""Copying a stopped store between SQLite and PostgreSQL. Its records pass as they are."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sessionwire.kernel.session import Session
from sessionwire.records import Entry, StoreDamaged
from sessionwire.runtime.tombstones import is_tombstone
from sessionwire.settings import Settings
from sessionwire.storage.keys import Keys, place
from sessionwire.storage.postgres import whole as postgres
from sessionwire.storage.postgres.reading import Snapshot, snapshot
from sessionwire.storage.sqlite import whole as sqlite
from sessionwire.storage.tables import TABLES

Report = Callable[[int, int], None]


async def to_postgres(path: Path, url: str, report: Report) -> int:
    """Returns the number of sessions."""
    with sqlite.stopped(path) as source:
        async with postgres.filling(url) as target:
            return await _copy(source, target, report)


async def to_sqlite(url: str, path: Path, keys: Keys | None, report: Report) -> int:
    """Returns the number of sessions. With `keys`, an encrypted store takes less room."""
    async with postgres.exclusive(url) as holder, snapshot(url) as source:
        with sqlite.filling(path, partial(_is_sensitive, source, keys, Settings())) as target:
            count = await _copy(source, target, report)
            await postgres.fence(url)
            await holder.execute("SELECT")  # Had the lock been lost, a server might have written.
            return count


async def _copy(
    source: sqlite.Stopped | Snapshot, target: sqlite.Filling | postgres.Filling, report: Report
) -> int:
    counts = {table: await source.count(table) for table in TABLES}
    done = sessions = 0
    for table in TABLES:
        async for rows in source.batches(table):
            await target.add(table, rows)
            report(done := done + len(rows), sum(counts.values()))
            if table == "sessions":
                sessions += sum(not is_tombstone(row[0]) for row in rows)
    return sessions


async def _is_sensitive(source: Snapshot, keys: Keys | None, settings: Settings, id: str) -> bool:
    """SQLite lays out such a session so that it can be scrubbed. An unreadable one might be one."""

    def opened(part: str, entry: Entry) -> Entry:
        return Entry(entry.rev, keys.decrypt(place(id, part), entry.body)) if keys else entry

    stored, session = await source.load(id), Session(id, settings)
    try:
        checkpoint = stored.checkpoint and opened("checkpoint", stored.checkpoint)
        tail = [opened("log", entry) for entry in stored.tail]
        session.restore(stored._replace(checkpoint=checkpoint, tail=tail))
        return bool(session.internal["sensitive"])
    except (StoreDamaged, LookupError, TypeError, ValueError):
        return True
