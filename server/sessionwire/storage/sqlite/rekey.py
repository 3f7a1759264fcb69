"""Rewriting every record of a stopped SQLite store under the first key."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sessionwire.settings import ConfigurationError

from ..bulk import BATCH_BYTES, BATCH_ROWS, Reencryptor, Report, Rows
from ..key_ids import KEY_IDS, add_first_key, encode_key_ids
from ..keys import Keys
from . import index
from .connection import Connection, open_stopped
from .rows import up_to


class _Column(NamedTuple):
    table: str
    name: str
    kind: str
    key: str = "''"
    """`kind` and `key` are SQL for the record's `Place`."""
    owner: str = "session"


_COLUMNS = [
    _Column("log", "body", "'log'"),
    _Column("log", "summary", "'summary'"),
    _Column("sessions", "summary", "'summary'", owner="key"),
    _Column("checkpoints", "body", "'checkpoint'"),
    _Column("archive", "body", "r.kind", "r.key"),
]


def rekey(store: Path, keys: Keys, report: Report) -> int:
    """Returns how many records were rewritten. Afterwards only the first key is needed."""
    with open_stopped(store) as db:
        if ids := add_first_key(db.read_metadata(KEY_IDS), keys):
            db.write_metadata(KEY_IDS, ids)
        counts = [f"SELECT count(*) FROM {c.table} WHERE {c.name} <> x''" for c in _COLUMNS]
        total = sum(db.execute(count).fetchone()[0] for count in counts)
        reencryptor = Reencryptor(keys, total, report)
        for column in _COLUMNS:
            update = f"UPDATE {column.table} SET {column.name} = ? WHERE rowid = ?"
            for rows in _batches(db, column):
                changes = reencryptor.changes((row[1:4], row[4], row[:1]) for row in rows)
                with db.transaction():
                    db.executemany(update, changes)
                reencryptor.advance(len(rows))
        rewritten = reencryptor.finish()
        index.clear(db)  # The next start builds it under the first key.
        _drop_old_bytes(db)
        db.write_metadata(KEY_IDS, encode_key_ids(keys.ids[:1]))
        return rewritten


def _batches(db: Connection, column: _Column) -> Iterator[Rows]:
    """A row is `(rowid, *place, record)`."""
    table, name, kind, key, owner = column
    select = (
        f"SELECT r.rowid, s.id, {kind}, {key}, CAST(r.{name} AS BLOB) FROM {table} r"
        f" CROSS JOIN sessions s ON s.key = r.{owner}"
        f" WHERE r.rowid > ? AND r.{name} <> x'' ORDER BY r.rowid LIMIT {BATCH_ROWS}"
    )
    after = 0
    while rows := list(up_to(BATCH_BYTES, db.execute(select, (after,)))):
        yield rows
        after = rows[-1][0]


def _drop_old_bytes(db: Connection) -> None:
    """Old records linger in the gaps of pages, and in the write-ahead log."""
    db.execute("PRAGMA temp_store = FILE")  # The copy can outgrow memory, and is all encrypted.
    db.execute("VACUUM")
    db.execute("PRAGMA busy_timeout = 0")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise ConfigurationError(
            "Another program is reading the store, so its old bytes can't be removed. "
            "Run this again when that has finished."
        )
