"""Opening the file: its owner, its format and its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from io import FileIO
from pathlib import Path

from filelock import FileLock, Timeout

from sessionwire.settings import ConfigurationError

FORMAT_VERSION = 2  # It has the tables of 1, and records that a release of that can't read.
APPLICATION_ID = int.from_bytes(b"swir")
PAGE_BYTES = 4096
BUSY_TIMEOUT_MS = 2000
AUTOCHECKPOINT_PAGES = 300  # Commits wait while these are copied, so few at a time.

# The log has no index, which would cost each session of a commit a page of its own. A session's
# entries form a chain instead, from `sessions.tail` back through `log.prev`, and `marks` points
# into it now and then so that trimming needn't walk all of it.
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

_PRAGMAS = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -16000;
PRAGMA wal_autocheckpoint = {AUTOCHECKPOINT_PAGES};
PRAGMA journal_size_limit = {64 * 2**20};
"""


class File(sqlite3.Connection):
    raw: FileIO
    """It stays open until after the connection, since closing it would drop SQLite's locks."""
    wal: Path

    @cached_property
    def page_bytes(self) -> int:
        """A file that someone else made or vacuumed can have another size than `PAGE_BYTES`."""
        return int(self.execute("PRAGMA page_size").fetchone()[0])

    @cached_property
    def padding(self) -> bytes:
        """`secure_delete` misses the stale copies that SQLite leaves when it rebalances a page.

        This pushes a row's body out to overflow pages, which are zeroed when freed.
        """
        return bytes(self.page_bytes)


@contextmanager
def open_file(path: Path) -> Iterator[File]:
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}-lock", blocking=False))
            if not path.exists():
                path.touch(mode=0o600)
            raw = stack.enter_context(FileIO(path, "r+"))
            db = File(
                path, timeout=BUSY_TIMEOUT_MS / 1000, isolation_level=None, cached_statements=256
            )
            stack.enter_context(closing(db))
            db.raw, db.wal = raw, Path(f"{path}-wal")
            _prepare(db, path)
        except Timeout:
            raise ConfigurationError(
                f"{path} is in use by another sessionwire server. A SQLite store belongs to one "
                "process: several processes or workers need PostgreSQL."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(f"The store {path} can't be opened: {error}.") from None
        yield db


def check_format(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ConfigurationError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sessionwire."
        )


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (is_new,) = db.execute("SELECT count(*) = 0 FROM sqlite_master").fetchone()
    (application,) = db.execute("PRAGMA application_id").fetchone()
    if not is_new and application != APPLICATION_ID:
        raise ConfigurationError(f"{path} is another program's database. Name a new file.")
    check_format(db, path)
    db.executescript(_PRAGMAS)
    if is_new:
        db.executescript(_TABLES)
    elif db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
