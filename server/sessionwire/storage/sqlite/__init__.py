"""The default store: one SQLite file that belongs to one process."""

from .store import SqliteStore

__all__ = ["SqliteStore"]
