"""Loading another store's rows into an empty PostgreSQL store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sessionwire.settings import ConfigurationError

from ..bulk import TABLES, Insert, Rows
from .locking import NEW_EPOCH, exclusive
from .schema import prepare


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
