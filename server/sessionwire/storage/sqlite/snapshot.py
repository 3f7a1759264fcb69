"""Reading a store from outside its server, which may be running."""

from collections.abc import Callable, Coroutine
from typing import ParamSpec, TypeVar

from sessionwire.records import StoreDamaged

from .connection import Connection, command_errors
from .reader import Reader

T = TypeVar("T")
P = ParamSpec("P")


def _as_async(query: Callable[P, T]) -> Callable[P, Coroutine[None, None, T]]:
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with command_errors():
            return query(*args, **kwargs)

    return run


class Snapshot:
    """The store as of one moment. Its calls block, and are async only to match PostgreSQL's."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        db.execute("BEGIN")
        reader = Reader(db)
        self.load = _as_async(reader.load)
        self.read_log = _as_async(reader.read_log)
        self.read_archive = _as_async(reader.read_archive)
        self.read_summaries = _as_async(reader.read_summaries)
        self.read_metadata = _as_async(db.read_metadata)

    async def faults(self) -> list[str]:
        try:
            with command_errors():
                found = self._db.execute("PRAGMA integrity_check(20)").fetchall()
        except StoreDamaged as damage:
            return [str(damage)]
        lines = [line for (text,) in found for line in text.splitlines()]
        return [line for line in lines if line != "ok" and not line.startswith("***")]

    async def session_ids(self) -> list[str]:
        with command_errors():
            return [id for (id,) in self._db.execute("SELECT CAST(id AS TEXT) FROM sessions")]
