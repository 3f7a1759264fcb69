"""Having a store to oneself, and filling an empty one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sessionwire.settings import ConfigurationError

from ..tables import TABLES, Rows
from . import in_use
from .pool import Connection
from .reading import PATIENT, connected
from .schema import prepare


@asynccontextmanager
async def exclusive(url: str) -> AsyncIterator[Connection]:
    """A transaction during which no server can start. A pooler would outlast a session's lock."""
    async with connected(url) as db, db.transaction(isolation="read_committed"):
        if await db.fetchval(f"SELECT {in_use.ALONE}", await in_use.channel_of(db)) is False:
            raise ConfigurationError(
                "The PostgreSQL store is in use by a sessionwire server or command. "
                "Stop all of them first."
            )
        await db.execute(f"{PATIENT}; SET LOCAL synchronous_commit = on")
        yield db


async def fence(url: str) -> None:
    """Call it inside `exclusive`. No server that is running can write afterwards."""
    async with connected(url) as db:
        if await db.fetchval("SHOW transaction_read_only") == "off":  # Or else none can anyway.
            await db.execute(f"SET synchronous_commit = on; {in_use.NEW_EPOCH}")


@asynccontextmanager
async def filling(url: str) -> AsyncIterator["Filling"]:
    """All of it is one transaction, down to making the tables."""
    async with exclusive(url) as db:
        await prepare(db)
        if await db.fetchval(
            "SELECT EXISTS (TABLE sessionwire_sessions) OR EXISTS (TABLE sessionwire_revocations)"
        ):
            raise ConfigurationError(
                "The PostgreSQL store is not empty. Name a new database or schema."
            )
        await db.execute("DELETE FROM sessionwire_notes")
        yield Filling(db)
        await db.execute(in_use.NEW_EPOCH)
        await db.execute(f"ANALYZE {', '.join(f'sessionwire_{table}' for table in TABLES)}")


class Filling:
    def __init__(self, db: Connection) -> None:
        self._db = db

    async def add(self, table: str, rows: Rows) -> None:
        await self._db.copy_records_to_table(
            f"sessionwire_{table}", records=rows, columns=TABLES[table]
        )
