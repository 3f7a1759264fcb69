"""Rewriting every record of a stopped store under the first key.

The note names the old keys and the new one until the very end, and each batch is a transaction.
So wherever this is cut off, the store opens with the same setting, and a second run finishes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sessionwire.records import StoreDamaged
from sessionwire.settings import ConfigurationError

from ..key_note import NOTE, admit, note_of
from ..keys import Keys, place
from .errors import store_errors
from .file import File, open_file
from .reading import read_only
from .rows import up_to

BATCH_ROWS = 2000
BATCH_BYTES = 8 * 2**20


class _Column(NamedTuple):
    table: str
    name: str
    part: str
    key: str = "''"
    """`part` and `key` are SQL for the record's place."""
    owner: str = "session"


_COLUMNS = [
    _Column("log", "body", "'log'"),
    _Column("log", "summary", "'summary'"),
    _Column("sessions", "summary", "'summary'", owner="key"),
    _Column("checkpoints", "body", "'checkpoint'"),
    _Column("archive", "body", "r.kind", "r.key"),
]


def rekey(store: Path, keys: Keys, report: Callable[[int, int], None]) -> int:
    """Returns how many records it rewrote. Afterwards only the first key is needed."""
    with read_only(store):
        pass  # `open_file` would make a store where there is none.
    with store_errors(), open_file(store.resolve()) as db:
        note = db.execute("SELECT value FROM notes WHERE name = ?", (NOTE,)).fetchone()
        if widened := admit(note and note[0], keys):
            _write_note(db, widened)
        rewriter = _Rewriter(db, keys)
        total = sum(
            db.execute(f"SELECT count(*) FROM {column.table}").fetchone()[0] for column in _COLUMNS
        )
        done = 0
        for column in _COLUMNS:
            for rows in rewriter.rewrite(column):
                report(done := done + rows, total)
        if rewriter.damaged:
            raise ConfigurationError(
                f"The old keys are still needed, because these sessions are damaged: "
                f"{', '.join(sorted(rewriter.damaged)[:10])}. Delete them, and run this again."
            )
        _drop_old_bytes(db)
        _write_note(db, note_of(keys.ids[:1]))
        return rewriter.rewritten


class _Rewriter:
    def __init__(self, db: File, keys: Keys) -> None:
        self._db, self._keys = db, keys
        self.rewritten = 0
        self.damaged: set[str] = set()

    def rewrite(self, column: _Column) -> Iterator[int]:
        """Yields the number of rows in each batch, once it is committed."""
        table, name, part, key, owner = column
        select = (
            f"SELECT r.rowid, s.id, {part}, {key}, CAST(r.{name} AS BLOB) FROM {table} r"
            f" CROSS JOIN sessions s ON s.key = r.{owner}"
            f" WHERE r.rowid > ? AND r.{name} IS NOT NULL ORDER BY r.rowid LIMIT {BATCH_ROWS}"
        )
        after = 0
        while rows := list(up_to(BATCH_BYTES, self._db.execute(select, (after,)))):
            encrypt, changes = self._keys.batch(), []
            for rowid, session, *rest, record in rows:
                where = place(session, *rest)
                try:
                    content = self._keys.decrypt(where, record)
                except StoreDamaged:
                    self.damaged.add(session)
                    continue
                if not self._keys.is_current(record):
                    changes.append((encrypt(where, content), rowid))
            with _transaction(self._db):
                self._db.executemany(f"UPDATE {table} SET {name} = ? WHERE rowid = ?", changes)
            self.rewritten += len(changes)
            after = rows[-1][0]
            yield len(rows)


def _drop_old_bytes(db: File) -> None:
    """Old records linger in the gaps of pages, and in the write-ahead log."""
    db.execute("PRAGMA temp_store = FILE")  # The copy can outgrow memory, and is all encrypted.
    db.execute("VACUUM")
    db.execute("PRAGMA busy_timeout = 0")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise ConfigurationError(
            "Another program is reading the store, so its old bytes can't be removed. "
            "Run this again when that has finished."
        )


def _write_note(db: File, note: bytes) -> None:
    db.execute("REPLACE INTO notes VALUES (?, ?)", (NOTE, note))


@contextmanager
def _transaction(db: File) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield
