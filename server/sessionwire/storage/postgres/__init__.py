"""The store for several nodes. It needs the `postgres` extra."""

from .store import PostgresStore

__all__ = ["PostgresStore"]
