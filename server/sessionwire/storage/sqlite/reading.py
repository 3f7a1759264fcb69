"""Reading a store from outside its server, which may be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sessionwire.records import Entry, Lookup, Row, Stored, StoreDamaged
from sessionwire.settings import ConfigurationError

from .database import _CHAIN, Database
from .errors import store_errors
from .file import APPLICATION_ID, BUSY_TIMEOUT_MS, File, check_format
from .heads import Heads


@contextmanager
def read_only(path: Path) -> Iterator[File]:
    """A connection to a store that exists. It doesn't take the server's lock."""
    with store_errors():
        if not path.is_file():
            raise ConfigurationError(f"There is no store at {path}.")
        uri, timeout = f"{path.resolve().as_uri()}?mode=ro", BUSY_TIMEOUT_MS / 1000
        with closing(File(uri, uri=True, timeout=timeout, isolation_level=None)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise ConfigurationError(f"{path} is not a sessionwire store.")
            check_format(db, path)
            yield db


class _Reader(Database):
    """The server's own queries, without the tidying that it does at the start."""

    def __init__(self, db: File) -> None:
        self._db, self._known_heads = db, Heads(db)

    def summaries(self, session: str) -> list[bytes]:
        head = self._heads.get(session)
        rows = self._db.execute(
            f"{_CHAIN} SELECT CAST(summary AS BLOB) FROM log WHERE id IN (SELECT id FROM chain)"
            " UNION ALL SELECT CAST(summary AS BLOB) FROM sessions"
            " WHERE key = :key AND summary IS NOT NULL",
            {"start": head.tail, "key": head.key, "after_rev": 0, "from_seq": 0},
        )
        return [summary for (summary,) in rows]


class Snapshot:
    """The store as of one moment, whatever is committed meanwhile. Its calls block."""

    def __init__(self, db: File) -> None:
        self._db = db
        db.execute("BEGIN")
        self._reader = _Reader(db)

    async def faults(self) -> list[str]:
        try:
            with store_errors():
                found = self._db.execute("PRAGMA integrity_check(20)").fetchall()
        except StoreDamaged as damage:
            return [str(damage)]
        lines = [line for (text,) in found for line in text.splitlines()]
        return [line for line in lines if line != "ok" and not line.startswith("***")]

    async def session_ids(self) -> list[str]:
        with store_errors():
            return [id for (id,) in self._db.execute("SELECT CAST(id AS TEXT) FROM sessions")]

    async def read_summaries(self, session: str) -> list[bytes]:
        with store_errors():
            return self._reader.summaries(session)

    async def load(self, session: str, known_rev: int = 0) -> Stored:
        with store_errors():
            return self._reader.load(session, known_rev)

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        with store_errors():
            return self._reader.read_log(session, seq, after_rev, max_bytes)

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        with store_errors():
            return self._reader.read_archive(session, lookup)

    async def read_metadata(self, name: str) -> bytes | None:
        with store_errors():
            return self._reader.read_metadata(name)
