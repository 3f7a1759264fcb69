"""Each session's newest revision.

The usual commit only appends to the log. The `sessions` table trails behind it, and a row is
brought up to date with its checkpoint, before a list, and once its session has gone quiet. After a
crash, the entries past `progress.entry` say what the table lacks.
"""

import sqlite3
from collections.abc import Iterable

from msgspec import Struct, json

CACHED_HEADS = 50_000
MOST_ENTRIES_TO_RECOVER = 16_384
HEADS_AT_ONCE = 512

_UNSAVED = """
SELECT sessions.id, key, log.rev, log.id, log.active, life
FROM log JOIN sessions ON key = session
WHERE log.id IN (SELECT max(id) FROM log WHERE id > ? GROUP BY session) AND log.rev > sessions.rev
"""
_SAVE = """
UPDATE sessions SET rev = log.rev, tail = log.id, seq = log.seq, at = log.at, active = log.active,
    summary = log.summary
FROM log WHERE log.id IN (SELECT value FROM json_each(?)) AND key = log.session
"""


class Head(Struct, gc=False):
    key: int
    rev: int
    tail: int
    active: int
    incarnation: int


UNKNOWN = Head(0, 0, 0, 0, 0)


class Heads:
    """Nobody else writes to the file, so what is kept here can't go stale."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._progress: int = db.execute("SELECT entry FROM progress").fetchone()[0]
        (newest,) = db.execute("SELECT coalesce(max(id), 0) FROM log").fetchone()
        self.last_entry: int = max(newest, self._progress)
        self.unsaved = {id: Head(*head) for id, *head in db.execute(_UNSAVED, (self._progress,))}
        self._saved: dict[str, Head] = {}

    def get(self, session: str) -> Head:
        if head := self.unsaved.get(session) or self._saved.get(session):
            return head
        row = self._db.execute(
            "SELECT key, rev, tail, active, life FROM sessions WHERE id = ?", (session,)
        ).fetchone()
        if row is None:
            return UNKNOWN
        if len(self._saved) > CACHED_HEADS:
            self._saved.clear()
        head = self._saved[session] = Head(*row)
        return head

    def forget(self, session: str) -> None:
        self.unsaved.pop(session, None)
        self._saved.pop(session, None)

    def save(self, sessions: Iterable[str]) -> None:
        heads = {id: head for id in sessions if (head := self.unsaved.pop(id, None))}
        if heads:
            self._db.execute(_SAVE, (json.encode([head.tail for head in heads.values()]).decode(),))
            self._saved |= heads

    def save_all(self) -> None:
        self._advance_to(self.last_entry)

    def keep_recovery_short(self) -> None:
        if self.last_entry - self._progress > MOST_ENTRIES_TO_RECOVER:
            self._advance_to(self.last_entry - MOST_ENTRIES_TO_RECOVER + HEADS_AT_ONCE)

    def _advance_to(self, entry: int) -> None:
        """A busy session costs nothing here, since recovery will still see its newest entry."""
        if len(self._saved) > CACHED_HEADS:
            self._saved.clear()
        self.save([id for id, head in self.unsaved.items() if head.tail <= entry])
        self._db.execute("UPDATE progress SET entry = ?", (entry,))
        self._progress = entry
