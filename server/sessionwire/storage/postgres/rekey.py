"""Rewriting every record of a stopped store under the first key.

As on SQLite, the note names the old keys until the very end, and each batch is a transaction.
"""

from collections.abc import Callable
from typing import Any

from sessionwire.records import StoreDamaged
from sessionwire.settings import ConfigurationError

from ..key_note import NOTE, admit, note_of
from ..keys import Keys, place
from ..tables import TABLES
from .reading import connected, snapshot
from .sessions import WRITE_NOTE
from .whole import exclusive, fence

_PRIMARY_KEYS = {"sessions": 1, "log": 2, "checkpoints": 1, "archive": 3}
"""How many of each table's first columns name a row."""
_PARTS = {"sessions": "summary", "log": "log", "checkpoints": "checkpoint"}


async def rekey(url: str, keys: Keys, report: Callable[[int, int], None]) -> int:
    """Returns how many records it rewrote. Afterwards only the first key is needed."""
    done = rewritten = 0
    damaged: set[str] = set()
    async with exclusive(url) as holder, connected(url) as db:
        await db.execute("SET statement_timeout = 0")  # VACUUM can't be in a patient transaction.
        async with snapshot(url) as old:
            if widened := admit(await old.read_metadata(NOTE), keys):
                await db.execute(WRITE_NOTE, NOTE, widened)
            await fence(url)
            total = sum([await old.count(table) for table in _PRIMARY_KEYS])
            for table, width in _PRIMARY_KEYS.items():
                async for rows in old.batches(table):
                    encrypt, changes = keys.batch(), []
                    for *row, record in rows:
                        if record is None:
                            continue
                        where = _place(table, row)
                        try:
                            content = keys.decrypt(where, record)
                        except StoreDamaged:
                            damaged.add(row[0])
                            continue
                        if not keys.is_current(record):
                            changes.append((encrypt(where, content), *row[:width]))
                    await db.executemany(_update(table), changes)
                    rewritten += len(changes)
                    report(done := done + len(rows), total)
        if damaged:
            raise ConfigurationError(
                "The old keys are still needed, because these sessions are damaged: "
                f"{', '.join(sorted(damaged)[:10])}. Delete them, and run this again."
            )
        for table in _PRIMARY_KEYS:  # The old records are dead rows until then.
            await db.execute(f"VACUUM FULL sessionwire_{table}")
        await holder.execute(WRITE_NOTE, NOTE, note_of(keys.ids[:1]))  # Only if the lock has held.
    return rewritten


def _place(table: str, row: list[Any]) -> bytes:
    if table == "archive":
        return place(row[0], row[1], row[2].decode())
    return place(row[0], _PARTS[table])


def _update(table: str) -> str:
    columns = TABLES[table]
    names = [f"{name} = ${n}" for n, name in enumerate(columns[: _PRIMARY_KEYS[table]], 2)]
    return f"UPDATE sessionwire_{table} SET {columns[-1]} = $1 WHERE {' AND '.join(names)}"
