"""A write-back cache of the `sessions` table.

Most commits only append to the log, and leave their sessions' rows dirty here. A row is flushed
with its session's checkpoint, before a listing, and once the session has gone quiet. After a crash,
the dirty rows are rebuilt from the log entries past `progress.entry`.
"""

from collections.abc import Iterable

from msgspec import Struct

from .connection import Connection
from .rows import execute_values

MAX_CLEAN_ROWS = 50_000
MAX_ENTRIES_TO_RECOVER = 16_384
FLUSH_BATCH_ROWS = 512

_DIRTY = """
SELECT sessions.id, key, log.rev, log.id, log.active, life, summary_entry
FROM (
    SELECT max(id) AS newest, max(iif(summary = x'', 0, id)) AS summary_entry
    FROM log WHERE id > ? GROUP BY session
) JOIN log ON log.id = newest JOIN sessions ON key = session
WHERE log.rev > sessions.rev
"""
_FLUSH = """
UPDATE sessions SET rev = log.rev, tail = log.id, seq = log.seq, at = log.at, active = log.active,
    summary = coalesce((SELECT summary FROM log WHERE id = column3), sessions.summary)
FROM (VALUES {}) CROSS JOIN log ON log.id = column2 WHERE key = column1
"""


class SessionRow(Struct, gc=False):
    key: int
    rev: int
    tail: int
    """The id of the session's newest log entry."""
    active: int
    incarnation: int
    summary_entry: int = 0
    """The id of the newest entry with a summary, or 0 if the table has that summary."""


UNKNOWN = SessionRow(0, 0, 0, 0, 0)


class SessionCache:
    """No other process writes to the file, so the cache can't go stale."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._progress: int = db.execute("SELECT entry FROM progress").fetchone()[0]
        (newest,) = db.execute("SELECT coalesce(max(id), 0) FROM log").fetchone()
        self.last_entry: int = max(newest, self._progress)
        recovered = db.execute(_DIRTY, (self._progress,))
        self.dirty = {id: SessionRow(*row) for id, *row in recovered}
        self._clean: dict[str, SessionRow] = {}

    def get(self, session: str) -> SessionRow:
        if cached := self.dirty.get(session) or self._clean.get(session):
            return cached
        row = self._db.execute(
            "SELECT key, rev, tail, active, life FROM sessions WHERE id = ?", (session,)
        ).fetchone()
        if row is None:
            return UNKNOWN
        if len(self._clean) > MAX_CLEAN_ROWS:
            self._clean.clear()
        cached = self._clean[session] = SessionRow(*row)
        return cached

    def forget(self, session: str) -> None:
        self.dirty.pop(session, None)
        self._clean.pop(session, None)

    def flush(self, sessions: Iterable[str]) -> None:
        rows = {id: cached for id in sessions if (cached := self.dirty.pop(id, None))}
        if rows:
            values = [(row.key, row.tail, row.summary_entry) for row in rows.values()]
            execute_values(self._db, _FLUSH, values)
            for row in rows.values():
                row.summary_entry = 0  # A trim may delete that entry now.
            self._clean |= rows

    def flush_all(self) -> None:
        self._advance_to(self.last_entry)

    def keep_recovery_short(self) -> None:
        if self.last_entry - self._progress > MAX_ENTRIES_TO_RECOVER:
            self._advance_to(self.last_entry - MAX_ENTRIES_TO_RECOVER + FLUSH_BATCH_ROWS)

    def _advance_to(self, entry: int) -> None:
        """Start recovery after `entry`. A row that later entries can rebuild may stay dirty.

        They can't if the entry that has its unflushed summary is an earlier one.
        """
        if len(self._clean) > MAX_CLEAN_ROWS:
            self._clean.clear()
        self.flush(
            [id for id, row in self.dirty.items() if (row.summary_entry or row.tail) <= entry]
        )
        self._db.execute("UPDATE progress SET entry = ?", (entry,))
        self._progress = entry
