"""The tables, and the version of their format."""

import sqlite3
from pathlib import Path

from sessionwire.settings import ConfigurationError

# The tables are still those of version 1. Version 2 brought a new format of the records, and
# version 3 the empty `log.summary`, which leaves the session's summary as it was.
FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"swir")
MARK_EVERY = 128

# The log has no index, since that would make a commit write one more page for each session. Instead
# a session's entries form a linked list, from `sessions.tail` back through `log.prev`. `marks`
# points at every 128th entry, so that trimming needn't walk the whole list. `life` is a session's
# incarnation, `notes` holds the metadata, and `Connection.padding` explains `pad`.
_TABLES = f"""
BEGIN;
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    rev INTEGER NOT NULL DEFAULT 0,
    tail INTEGER NOT NULL DEFAULT 0,
    seq INTEGER NOT NULL DEFAULT 0,
    at INTEGER NOT NULL DEFAULT 0,
    active INTEGER NOT NULL DEFAULT 0,
    wake INTEGER,
    summary BLOB,
    life INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX sessions_by_wake ON sessions (wake);
CREATE INDEX sessions_by_activity ON sessions (active, id);
CREATE TABLE log (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    rev INTEGER NOT NULL,
    prev INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    active INTEGER NOT NULL,
    pad BLOB,
    summary BLOB NOT NULL,
    body BLOB NOT NULL
);
CREATE TABLE progress (entry INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
CREATE TABLE marks (
    session INTEGER NOT NULL,
    rev INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    PRIMARY KEY (session, rev)
) WITHOUT ROWID;
CREATE TABLE checkpoints (
    session INTEGER PRIMARY KEY,
    rev INTEGER NOT NULL,
    pad BLOB,
    body BLOB NOT NULL
);
CREATE TABLE archive (
    session INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    rank INTEGER NOT NULL,
    pad BLOB,
    body BLOB NOT NULL,
    UNIQUE (session, kind, key)
);
CREATE INDEX archive_by_rank ON archive (session, kind, rank);
CREATE TABLE revocations (sub TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def check_format(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ConfigurationError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sessionwire."
        )


def is_ours(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def prepare(db: sqlite3.Connection, path: Path, pragmas: str) -> None:
    """Create or upgrade the tables. A file that is refused is left unchanged."""
    (is_new,) = db.execute("SELECT count(*) = 0 FROM sqlite_master").fetchone()
    if not (is_new or is_ours(db)):
        raise ConfigurationError(f"{path} is another program's database. Name a new file.")
    check_format(db, path)
    db.executescript(pragmas)
    if is_new:
        db.executescript(_TABLES)
    elif db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
