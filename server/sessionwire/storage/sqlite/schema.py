"""The tables, and the version of their format."""

import sqlite3
from pathlib import Path

from sessionwire.settings import ConfigurationError

# Version 2 brought a new format of the records, version 3 the empty `log.summary`, which leaves the
# session's summary as it was, and version 4 the index.
FORMAT_VERSION = 4
APPLICATION_ID = int.from_bytes(b"swir")
MARK_EVERY = 128

# The log has no index, since that would make a commit write one more page for each session. Instead
# a session's entries form a linked list, from `sessions.tail` back through `log.prev`. `marks`
# points at every 128th entry, so that trimming needn't walk the whole list. `life` is a session's
# incarnation, `notes` holds the metadata, and `Connection.padding` explains `pad`.
_TABLES = f"""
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
"""
# `sessions.grp` is the group in the main partition, and empty until the session is indexed.
# `shelves` holds the other partitions, and `shelf` names one.
_INDEX = """
ALTER TABLE sessions ADD grp BLOB NOT NULL DEFAULT x'';
CREATE INDEX sessions_by_group ON sessions (grp, active, id);
CREATE TABLE shelves (
    id TEXT NOT NULL,
    shelf BLOB NOT NULL,
    grp BLOB NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (id, shelf)
) WITHOUT ROWID;
CREATE INDEX shelves_by_group ON shelves (shelf, grp, active, id);
CREATE TRIGGER keep_shelves_in_order AFTER UPDATE OF active ON sessions
WHEN new.active <> old.active
BEGIN UPDATE shelves SET active = new.active WHERE id = new.id; END;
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
    if is_new or db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
        changes = _TABLES + _INDEX if is_new else _INDEX
        db.executescript(f"BEGIN; {changes} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
