"""Reading a whole store, whose servers may be running, and loading rows into an empty one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sessionwire.settings import ConfigurationError

from ..bulk import BATCH_BYTES, BATCH_ROWS, TABLES, Insert, Rows
from .connection import NO_TIMEOUTS, Connection, connected, store_errors
from .locking import NEW_EPOCH, exclusive
from .schema import prepare, stored_version
from .sessions import PostgresSessions

_ORDER = {"log": "ORDER BY session, rev"}


@asynccontextmanager
async def snapshot(url: str) -> AsyncIterator["Snapshot"]:
    async with connected(url) as db, db.transaction(isolation="repeatable_read", readonly=True):
        await db.execute(NO_TIMEOUTS)
        if not await stored_version(db):
            raise ConfigurationError("There is no store in that PostgreSQL database and schema.")
        yield Snapshot(db)


class Snapshot(PostgresSessions):
    """The store as of one moment, whatever is committed meanwhile."""

    def __init__(self, db: Connection) -> None:
        @asynccontextmanager
        async def connection() -> AsyncIterator[Connection]:
            with store_errors():
                async with db.transaction():  # A savepoint, so that a bad row doesn't end it.
                    yield db

        super().__init__(connection, connection)
        self._db = db

    async def faults(self) -> list[str]:
        found = []
        for table in ("log", "checkpoints", "archive"):
            [(count,)] = await self._fetch(
                f"SELECT count(*) FROM sessionwire_{table}"
                " WHERE NOT EXISTS (SELECT FROM sessionwire_sessions WHERE id = session)"
            )
            if count:
                found.append(f"sessionwire_{table} has rows of no session: {count}")
        return found

    async def session_ids(self) -> list[str]:
        return [id for (id,) in await self._fetch("SELECT id FROM sessionwire_sessions")]

    async def read_summaries(self, session: str) -> list[bytes]:
        sql = "SELECT summary FROM sessionwire_sessions WHERE id = $1 AND summary IS NOT NULL"
        return [summary for (summary,) in await self._fetch(sql, session)]

    async def count(self, table: str) -> int:
        return int(await self._db.fetchval(f"SELECT count(*) FROM sessionwire_{table}"))

    async def batches(self, table: str) -> AsyncIterator[Rows]:
        """The log comes a session at a time, oldest first."""
        columns, source = TABLES[table], f"FROM sessionwire_{table}"
        largest = await self._db.fetchval(f"SELECT max(octet_length({columns[-1]})) {source}")
        size = max(1, min(BATCH_ROWS, BATCH_BYTES // (largest or 1)))
        select = f"SELECT {', '.join(columns)} {source} {_ORDER.get(table, '')}"
        cursor = await self._db.cursor(select)
        while rows := await cursor.fetch(size):
            yield [tuple(row) for row in rows]


@asynccontextmanager
async def loading(url: str) -> AsyncIterator[Insert]:
    """The whole load is one transaction, including the creation of the tables."""

    async def insert(table: str, rows: Rows) -> None:
        await db.copy_records_to_table(f"sessionwire_{table}", records=rows, columns=TABLES[table])

    async with exclusive(url) as db:
        await prepare(db)
        if await db.fetchval(
            "SELECT EXISTS (TABLE sessionwire_sessions) OR EXISTS (TABLE sessionwire_revocations)"
        ):
            raise ConfigurationError(
                "The PostgreSQL store is not empty. Name a new database or schema."
            )
        await db.execute("DELETE FROM sessionwire_notes")
        yield insert
        await db.execute(NEW_EPOCH)
        await db.execute(f"ANALYZE {', '.join(f'sessionwire_{table}' for table in TABLES)}")
