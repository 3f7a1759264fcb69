"""Reading a whole store, and loading rows into an empty one.

The calls block. They are async only to match PostgreSQL's.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import ParamSpec, TypeVar

from sessionwire.records import StoreDamaged
from sessionwire.settings import ConfigurationError

from ..bulk import BATCH_BYTES, BATCH_ROWS, Insert, Rows
from .connection import Connection, command_errors, open_exclusive, open_read_only, open_stopped
from .reader import Reader
from .schema import MARK_EVERY
from .session_cache import SessionCache

_JOIN = "r CROSS JOIN sessions s ON s.key = r.session"
_SELECTS = {
    "sessions": "id, life, rev, seq, at, active, wake, CAST(summary AS BLOB) FROM sessions",
    "log": f"s.id, r.rev, r.seq, r.at, CAST(body AS BLOB) FROM log {_JOIN}",
    "checkpoints": f"s.id, r.rev, CAST(body AS BLOB) FROM checkpoints {_JOIN}",
    "archive": f"s.id, kind, CAST(r.key AS BLOB), rank, CAST(body AS BLOB) FROM archive {_JOIN}",
    "revocations": "at, CAST(sub AS BLOB) FROM revocations",
    "notes": "name, CAST(value AS BLOB) FROM notes",
}
_INSERTS = {
    "sessions": "sessions (id, life, rev, seq, at, active, wake, summary) VALUES (?,?,?,?,?,?,?,?)",
    "checkpoints": "checkpoints (session, pad, rev, body) VALUES (?,?,?,?)",
    "archive": "archive (session, pad, kind, key, rank, body) VALUES (?,?,?,CAST(? AS TEXT),?,?)",
    "revocations": "revocations (at, sub) VALUES (?,CAST(? AS TEXT))",
    "notes": "notes (name, value) VALUES (?,?)",
}

T = TypeVar("T")
P = ParamSpec("P")

IsSensitive = Callable[[str], Awaitable[bool]]
"""Whether a session's records may have to be purged one day."""


@contextmanager
def snapshot(path: Path) -> Iterator["Snapshot"]:
    with open_read_only(path) as db:
        yield Snapshot(db)


def _as_async(query: Callable[P, T]) -> Callable[P, Coroutine[None, None, T]]:
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with command_errors():
            return query(*args, **kwargs)

    return run


class Snapshot:
    """The store as of one moment, whatever is committed meanwhile."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        db.execute("BEGIN")
        reader = Reader(db)
        self.load = _as_async(reader.load)
        self.read_log = _as_async(reader.read_log)
        self.read_archive = _as_async(reader.read_archive)
        self.read_summaries = _as_async(reader.read_summaries)
        self.read_metadata = _as_async(db.read_metadata)

    async def faults(self) -> list[str]:
        try:
            with command_errors():
                found = self._db.execute("PRAGMA integrity_check(20)").fetchall()
        except StoreDamaged as damage:
            return [str(damage)]
        lines = [line for (text,) in found for line in text.splitlines()]
        return [line for line in lines if line != "ok" and not line.startswith("***")]

    async def session_ids(self) -> list[str]:
        with command_errors():
            return [id for (id,) in self._db.execute("SELECT CAST(id AS TEXT) FROM sessions")]


@contextmanager
def dumping(path: Path) -> Iterator["Dump"]:
    """All rows of a stopped store."""
    with open_stopped(path) as db:
        db.execute("BEGIN")  # Closing rolls the flush back, so the store stays as it was.
        SessionCache(db).flush_all()
        yield Dump(db)


class Dump:
    def __init__(self, db: Connection) -> None:
        self._db = db

    async def count(self, table: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    async def batches(self, table: str) -> AsyncIterator[Rows]:
        cursor = self._db.execute(f"SELECT {_SELECTS[table]}")
        while True:
            rows, room = [], BATCH_BYTES
            for row in islice(cursor, BATCH_ROWS):
                rows.append(row)
                if (room := room - len(row[-1] or b"")) < 0:
                    break
            if not rows:
                return
            yield rows


@contextmanager
def loading(path: Path, is_sensitive: IsSensitive) -> Iterator[Insert]:
    """The whole load is one transaction."""
    with command_errors(), open_exclusive(path.resolve()) as db, db.transaction():
        if db.execute("SELECT 1 FROM sessions UNION ALL SELECT 1 FROM revocations").fetchone():
            raise ConfigurationError(f"{path} is not empty. Name a new file.")
        db.execute("DELETE FROM notes")
        yield _Loader(db, is_sensitive).insert
        db.execute("UPDATE progress SET entry = (SELECT coalesce(max(id), 0) FROM log)")


class _Loader:
    """The sessions have to come first, and each session's log oldest first."""

    def __init__(self, db: Connection, is_sensitive: IsSensitive) -> None:
        self._db, self._is_sensitive = db, is_sensitive
        self._sensitive: set[str] = set()

    async def insert(self, table: str, rows: Rows) -> None:
        if table == "sessions":
            self._sensitive.update([id for id, *_ in rows if await self._is_sensitive(id)])
        if table not in ("log", "checkpoints", "archive"):
            self._db.executemany(f"INSERT INTO {_INSERTS[table]}", rows)
            return
        for session, group in groupby(rows, itemgetter(0)):
            found = self._db.execute("SELECT key FROM sessions WHERE id = ?", (session,)).fetchone()
            if not found:
                continue  # Nothing could read these rows.
            pad = self._db.padding if session in self._sensitive else 0
            if table == "log":
                self._append_to_log(found[0], pad, list(group))
            else:
                keyed = [(found[0], pad, *row[1:]) for row in group]
                self._db.executemany(f"INSERT INTO {_INSERTS[table]}", keyed)

    def _append_to_log(self, key: int, pad: bytes | int, entries: Rows) -> None:
        db = self._db
        session = db.execute("SELECT tail, active FROM sessions WHERE key = ?", (key,))
        tail, active = session.fetchone()
        for _, rev, seq, at, body in entries:
            tail = db.execute(
                "INSERT INTO log (session, rev, prev, seq, at, active, pad, summary, body)"
                " VALUES (?,?,?,?,?,?,?,x'',?)",
                (key, rev, tail, seq, at, active, pad, body),
            ).lastrowid
            if rev % MARK_EVERY == 0:
                db.execute("INSERT INTO marks VALUES (?,?,?,?,?)", (key, rev, seq, at, tail))
        db.execute("UPDATE sessions SET tail = ? WHERE key = ?", (tail, key))
