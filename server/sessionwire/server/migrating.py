"""Copying a stopped store between SQLite and PostgreSQL. Records are copied unchanged."""

from functools import partial
from pathlib import Path

from sessionwire.kernel.session import Session
from sessionwire.kernel.transaction import Environment
from sessionwire.records import StoreDamaged
from sessionwire.runtime.erasure import is_tombstone
from sessionwire.storage.bulk import TABLES, Insert, Report
from sessionwire.storage.encryption import DecryptingReader
from sessionwire.storage.interface import SessionReader
from sessionwire.storage.keys import Keys
from sessionwire.storage.postgres import bulk as postgres
from sessionwire.storage.postgres.locking import exclusive, fence
from sessionwire.storage.sqlite import bulk as sqlite

from .features import default_environment


async def to_postgres(path: Path, url: str, report: Report) -> int:
    """Returns the number of sessions."""
    with sqlite.dumping(path) as source:
        async with postgres.loading(url) as insert:
            return await _copy(source, insert, report)


async def to_sqlite(url: str, path: Path, keys: Keys | None, report: Report) -> int:
    """Returns the number of sessions. With `keys`, an encrypted store takes less room."""
    async with exclusive(url) as lock_holder, postgres.snapshot(url) as source:
        sessions = DecryptingReader(source, keys) if keys else source
        is_sensitive = partial(_is_sensitive, sessions, default_environment())
        with sqlite.loading(path, is_sensitive) as insert:
            count = await _copy(source, insert, report)
            await fence(url)
            # This raises if the lock was lost, in which case a server may have written meanwhile.
            await lock_holder.execute("SELECT")
            return count


async def _copy(source: sqlite.Dump | postgres.Snapshot, insert: Insert, report: Report) -> int:
    total = sum([await source.count(table) for table in TABLES])
    done = sessions = 0
    for table in TABLES:
        async for rows in source.batches(table):
            await insert(table, rows)
            report(done := done + len(rows), total)
            if table == "sessions":
                sessions += sum(not is_tombstone(row[0]) for row in rows)
    return sessions


async def _is_sensitive(sessions: SessionReader, env: Environment, id: str) -> bool:
    """SQLite pads the rows of such a session. An unreadable session is padded too, to be safe."""
    session = Session(id, env)
    try:
        session.restore(await sessions.load(id))
        return bool(session.internal["sensitive"])
    except (StoreDamaged, LookupError, TypeError, ValueError):
        return True
