"""Reading and committing sessions, for a pool, a locked connection or a snapshot."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from sessionwire.records import Entry, Lookup, Row, RowKey, Stored, Write

from ..interface import StoreFailed
from . import locking
from .connection import Connection
from .replication import HAS_STANDBY

_LOAD = f"""
SELECT s.rev, s.life, s.wake, c.rev, c.body, ARRAY(
    SELECT (rev, body) FROM sessionwire_log
    WHERE session = $1 AND rev > coalesce(c.rev, $2) ORDER BY rev
), {HAS_STANDBY}
FROM sessionwire_sessions s LEFT JOIN sessionwire_checkpoints c ON c.session = id AND c.rev > $2
WHERE id = $1
"""
# The start is searched from the newest entry back, so the cost grows only with what was missed.
_READ_LOG = f"""
SELECT rev, body, {HAS_STANDBY} FROM (
    SELECT rev, body, sum(length(body)) OVER (ORDER BY rev) - length(body) AS bytes_before
    FROM sessionwire_log WHERE session = $1 AND rev > coalesce((
        SELECT rev FROM sessionwire_log WHERE session = $1 AND rev > $3 AND seq < $2
        ORDER BY rev DESC LIMIT 1
    ), $3)
) entries WHERE bytes_before <= $4 ORDER BY rev
"""
_READ_ROW = f"""
SELECT key, rank, body, {HAS_STANDBY}
FROM sessionwire_archive WHERE session = $1 AND kind = $2 AND key = $3
"""
_READ_RANGE = f"""
SELECT key, rank, body, {HAS_STANDBY} FROM (
    SELECT key, rank, body,
        sum(length(body)) OVER (ORDER BY rank DESC) - length(body) AS bytes_before
    FROM sessionwire_archive WHERE session = $1 AND kind = $2 AND rank > $3 AND rank < $4
    ORDER BY rank DESC LIMIT $5
) rows WHERE bytes_before <= $6 ORDER BY rank DESC
"""
WRITE_METADATA = """
INSERT INTO sessionwire_notes VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET value = excluded.value
"""

Acquire = Callable[[], AbstractAsyncContextManager[Connection]]


class PostgresSessions:
    def __init__(
        self,
        reading: Acquire,
        writing: Acquire,
        channel: str = "",
        may_write: str = "false",
        confirm: Callable[[Collection[str]], Awaitable[None]] | None = None,
    ) -> None:
        """`may_write` is an SQL condition from `locking.write_condition`.

        `confirm` is `Replication.confirm`, for reads that reach clients.
        """
        self._reading, self._writing = reading, writing
        self._channel, self._may_write, self._confirm = channel, may_write, confirm

    async def load(self, session: str, known_rev: int = 0) -> Stored:
        rows = await self._read(_LOAD, session, known_rev)
        if not rows:
            if known_rev and self._confirm:
                await self._confirm([session])  # It was erased, and the standby may not know yet.
            return Stored(0, None, None, [])
        rev, incarnation, wake, checkpoint_rev, body, tail = rows[0]
        checkpoint = Entry(checkpoint_rev, body) if checkpoint_rev else None
        return Stored(rev, wake, checkpoint, [Entry(*entry) for entry in tail], incarnation)

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        rows = await self._read(_READ_LOG, session, seq, after_rev, max_bytes)
        return [Entry(*row) for row in rows]

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        if isinstance(lookup, RowKey):
            rows = await self._read(_READ_ROW, session, lookup.kind, lookup.key.encode())
        else:
            rows = await self._read(_READ_RANGE, session, *lookup)
        return [Row(lookup.kind, key.decode(), rank, body) for key, rank, body in rows]

    async def read_metadata(self, name: str) -> bytes | None:
        rows = await self._fetch("SELECT value FROM sessionwire_notes WHERE name = $1", name)
        return rows[0][0] if rows else None

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        rows: list[tuple[Any, ...]] = []
        for write in writes:
            if write.checkpoint:
                id = write.session
                rows += [(id, r.kind, r.key.encode(), r.rank, r.body) for r in write.put_rows]
                rows += [(id, kind, key.encode(), None, None) for kind, key in write.delete_rows]
        async with self._writing() as db:
            conflicts = await db.fetchval(
                f"SELECT sessionwire_commit($2, $3, $1, $4) WHERE {self._may_write}",
                self._channel,
                [_fields(write) for write in writes],
                rows,
                node,
            )
        if conflicts is None:
            raise StoreFailed(locking.FENCED)
        return set(conflicts)

    async def _read(self, sql: str, session: str, *arguments: object) -> list[Any]:
        """The last column is `HAS_STANDBY`, so that a store without one needs no second query."""
        rows = await self._fetch(sql, session, *arguments)
        if rows and rows[0][-1] and self._confirm:
            await self._confirm([session])
        return [row[:-1] for row in rows]

    async def _fetch(self, sql: str, *arguments: object) -> list[Any]:
        async with self._reading() as db:
            return await db.fetch(sql, *arguments)


def _fields(w: Write) -> tuple[Any, ...]:
    """As in the type `sessionwire_write`."""
    changes = bool(w.entry or w.checkpoint or w.erase or w.wake is not None)
    entry = (w.entry, w.seq, w.at, w.summary, w.active, w.wake)
    checkpoint = (w.checkpoint, *(w.trim or (None, None, None)), w.wipe_archive)
    index: tuple[Any, ...] = (None, None, None)
    if w.index:
        partitions = dict(w.index.partitions)
        index = (w.index.group, list(partitions), list(partitions.values()))
    return (w.session, w.rev, w.incarnation, changes, w.erase, *entry, *checkpoint, *index)
