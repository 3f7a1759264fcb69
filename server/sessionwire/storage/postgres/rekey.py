"""Rewriting every record of a stopped PostgreSQL store under the first key."""

from typing import Any

from ..bulk import TABLES, Reencryptor, Report
from ..key_ids import KEY_IDS, add_first_key, encode_key_ids
from ..keys import Keys, Place
from . import index
from .bulk import snapshot
from .connection import connected
from .locking import exclusive, fence
from .schema import prepare
from .sessions import WRITE_METADATA

_PRIMARY_KEYS = {"sessions": 1, "log": 2, "checkpoints": 1, "archive": 3}
"""How many of each table's first columns are its primary key."""
_KINDS = {"sessions": "summary", "log": "log", "checkpoints": "checkpoint"}


async def rekey(url: str, keys: Keys, report: Report) -> int:
    """Returns how many records were rewritten. Afterwards only the first key is needed."""
    async with exclusive(url) as lock_holder, connected(url) as db:
        await db.execute("SET statement_timeout = 0")  # Not LOCAL: VACUUM allows no transaction.
        async with snapshot(url) as old:
            if ids := add_first_key(await old.read_metadata(KEY_IDS), keys):
                await db.execute(WRITE_METADATA, KEY_IDS, ids)
            await fence(url)
            total = sum([await old.count(table) for table in _PRIMARY_KEYS])
            reencryptor = Reencryptor(keys, total, report)
            for table, width in _PRIMARY_KEYS.items():
                async for rows in old.batches(table):
                    changes = reencryptor.changes(
                        (_place(table, row), row[-1], row[:width])
                        for row in rows
                        if row[-1] is not None
                    )
                    await db.executemany(_update(table), changes)
                    reencryptor.advance(len(rows))
        rewritten = reencryptor.finish()
        await prepare(db)
        await db.execute(index.CLEAR)  # The next start builds it under the first key.
        for table in _PRIMARY_KEYS:  # The old records are still on the disk, as dead rows.
            await db.execute(f"VACUUM FULL sessionwire_{table}")
        # On this connection, so that the old keys are retired only if the lock was never lost.
        await lock_holder.execute(WRITE_METADATA, KEY_IDS, encode_key_ids(keys.ids[:1]))
    return rewritten


def _place(table: str, row: tuple[Any, ...]) -> Place:
    return (row[0], row[1], row[2].decode()) if table == "archive" else (row[0], _KINDS[table], "")


def _update(table: str) -> str:
    columns = TABLES[table]
    names = [f"{name} = ${n}" for n, name in enumerate(columns[: _PRIMARY_KEYS[table]], 2)]
    return f"UPDATE sessionwire_{table} SET {columns[-1]} = $1 WHERE {' AND '.join(names)}"
