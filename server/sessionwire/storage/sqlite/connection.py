"""Opening the file, and turning SQLite's errors into a store's."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from io import FileIO
from pathlib import Path

from filelock import FileLock, Timeout

from sessionwire.records import StoreDamaged
from sessionwire.settings import ConfigurationError

from ..interface import StoreFailed
from .schema import check_format, is_ours, prepare

MIN_VERSION = (3, 33)  # For UPDATE FROM.
PAGE_BYTES = 4096
BUSY_TIMEOUT_MS = 2000
AUTOCHECKPOINT_PAGES = 300  # Commits wait while these are copied, so few at a time.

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


class Connection(sqlite3.Connection):
    raw: FileIO
    """The file itself. It must outlive the connection, since closing it drops SQLite's locks."""
    wal: Path

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        except BaseException:
            self.rollback()
            raise

    def read_metadata(self, name: str) -> bytes | None:
        row = self.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def write_metadata(self, name: str, value: bytes) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def delete_metadata(self, name: str) -> None:
        self.execute("DELETE FROM notes WHERE name = ?", (name,))

    @cached_property
    def page_bytes(self) -> int:
        """A file that someone else made or vacuumed can have another size than `PAGE_BYTES`."""
        return int(self.execute("PRAGMA page_size").fetchone()[0])

    @cached_property
    def padding(self) -> bytes:
        """`secure_delete` misses the stale copies that SQLite leaves when it rebalances a page.

        The padding pushes a row's body out to overflow pages, which are zeroed when freed.
        """
        return bytes(self.page_bytes)


@contextmanager
def open_exclusive(path: Path) -> Iterator[Connection]:
    """Create the store if need be, and lock out other servers and commands that write."""
    _check_library()
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}-lock", blocking=False))
            if not path.exists():
                path.touch(mode=0o600)
            raw = stack.enter_context(FileIO(str(path), "r+"))
            db = Connection(
                path, timeout=BUSY_TIMEOUT_MS / 1000, isolation_level=None, cached_statements=256
            )
            stack.enter_context(closing(db))
            db.raw, db.wal = raw, Path(f"{path}-wal")
            prepare(db, path, _PRAGMAS)
        except Timeout:
            raise ConfigurationError(
                f"{path} is in use by another sessionwire server. A SQLite store belongs to one "
                "process: several processes or workers need PostgreSQL."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(f"The store {path} can't be opened: {error}.") from None
        yield db


@contextmanager
def open_stopped(path: Path) -> Iterator[Connection]:
    """For a command that needs an existing store to itself."""
    with open_read_only(path):  # It refuses a missing file, which `open_exclusive` would create.
        pass
    with command_errors(), open_exclusive(path.resolve()) as db:
        yield db


@contextmanager
def open_read_only(path: Path) -> Iterator[Connection]:
    """For a command that reads an existing store, whose server may be running."""
    _check_library()
    with command_errors():
        if not path.is_file():
            raise ConfigurationError(f"There is no store at {path}.")
        uri, timeout = f"{path.resolve().as_uri()}?mode=ro", BUSY_TIMEOUT_MS / 1000
        with closing(Connection(uri, uri=True, timeout=timeout, isolation_level=None)) as db:
            if not is_ours(db):
                raise ConfigurationError(f"{path} is not a sessionwire store.")
            check_format(db, path)
            yield db


def _check_library() -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT value FROM json_each('[]')")  # A build can leave this out.
            lacking = ""
        except sqlite3.OperationalError:
            lacking = " without them"
    if lacking or sqlite3.sqlite_version_info < MIN_VERSION:
        raise ConfigurationError(
            f"A SQLite store needs SQLite {'.'.join(map(str, MIN_VERSION))} or later with its JSON "
            f"functions, and this Python has {sqlite3.sqlite_version}{lacking}. Use a newer build "
            "of Python or of its SQLite library, or PostgreSQL."
        )


def store_error(error: sqlite3.Error | OSError) -> StoreDamaged | StoreFailed:
    damaged = getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")
    return (StoreDamaged if damaged else StoreFailed)(str(error))


@contextmanager
def command_errors() -> Iterator[None]:
    """A command can't retry later as a server does, so more errors count as damage here."""
    try:
        yield
    except sqlite3.Error as error:
        # The one error without a name is about invalid UTF-8, and its message quotes the text.
        if not (name := getattr(error, "sqlite_errorname", None)):
            raise StoreDamaged("a row holds unreadable text") from None
        if name == "SQLITE_NOTADB":
            raise StoreDamaged(str(error)) from error
        raise store_error(error) from error
    except OSError as error:
        raise StoreFailed(error.strerror) from error
