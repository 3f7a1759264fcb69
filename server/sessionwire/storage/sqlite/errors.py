"""SQLite's errors, as the two that any store raises."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sessionwire.records import StoreDamaged

from ..interface import StoreFailed


def translated(error: sqlite3.Error | OSError) -> StoreDamaged | StoreFailed:
    damaged = getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")
    return (StoreDamaged if damaged else StoreFailed)(str(error))


@contextmanager
def store_errors() -> Iterator[None]:
    """For the commands. They can't try again later as a server does, so more counts as damage."""
    try:
        yield
    except sqlite3.Error as error:
        # Only text that isn't UTF-8 comes without a name, and its message would quote the text.
        if not (name := getattr(error, "sqlite_errorname", None)):
            raise StoreDamaged("a row holds unreadable text") from None
        if name == "SQLITE_NOTADB":
            raise StoreDamaged(str(error)) from error
        raise translated(error) from error
    except OSError as error:
        raise StoreFailed(error.strerror) from error
