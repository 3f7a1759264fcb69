"""One node's handle on a PostgreSQL database."""

import secrets
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, nullcontext

from sessionwire.records import Row, SummaryRow, Write
from sessionwire.settings import ConfigurationError

from ..interface import FEW_ENOUGH_TO_SORT, Sessions, StoreFailed
from ..probe import Probe
from . import in_use
from .notifications import NOTIFY, PostgresNotifications, payloads
from .pool import Connection, Pool, store_errors
from .schema import prepare
from .sessions import WRITE_NOTE, PostgresSessions

FROZEN_AFTER_MS = 3000
PROBE_BYTES = 7000  # Most of a page, so that a table with no room left has to grow.

_LISTED = "SELECT id, seq, at, active, summary FROM sessionwire_sessions"
_REVOKE = f"""
WITH noted AS (
    INSERT INTO sessionwire_revocations AS r (sub, at) SELECT $3, $4 WHERE {{}}
    ON CONFLICT (sub) DO UPDATE SET at = greatest(r.at, excluded.at), noted = now() RETURNING sub
) {NOTIFY} WHERE EXISTS (TABLE noted)
"""
# All nodes write one row. While a standby is missing, one of them waits and the others give up.
_CONFIRM = """
INSERT INTO sessionwire_notes SELECT 'probe', ''
WHERE {} AND set_config('lock_timeout', '1500', true) <> ''
ON CONFLICT (name) DO UPDATE SET value = excluded.value RETURNING true
"""


class PostgresStore(PostgresSessions):
    """`listen_url` is for a direct connection, when `url` leads to a pooler."""

    def __init__(self, url: str, listen_url: str | None = None) -> None:
        self._url = url
        self.notifications = PostgresNotifications(listen_url or url)

    async def open(self) -> None:
        # Each has its own, so that neither slow reads nor waits for a lock hold up the commits.
        commits, locks = Pool(self._url, 2, self._confirm), Pool(self._url, 3, self._confirm)
        self._pools = commits, (reads := Pool(self._url, 4)), locks
        self._probe = Probe(self._try_writing)
        try:
            async with reads.connection() as db:
                await prepare(db)
                channel, epoch = (
                    await in_use.channel_of(db),
                    await db.fetchval(f"SELECT {in_use.EPOCH}"),
                )
            super().__init__(
                reads.connection, commits.connection, channel, in_use.while_writing(epoch)
            )
            await self.notifications.start(channel, reads, commits, locks)
        except BaseException as error:
            reads.close()
            if isinstance(error, StoreFailed):
                raise ConfigurationError(
                    f"The PostgreSQL store can't be opened: {error}."
                ) from None
            raise

    async def close(self) -> None:
        await self._probe.finished()
        await self.notifications.stop()
        for pool in self._pools:
            pool.close()

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        try:
            return await super().commit(writes, node)
        except StoreFailed:
            self._probe.note_failure(writes)
            raise

    @asynccontextmanager
    async def lock(self, session: str) -> AsyncIterator[Sessions]:
        @asynccontextmanager
        async def held() -> AsyncIterator[Connection]:
            with store_errors():
                yield db

        @asynccontextmanager
        async def released_after() -> AsyncIterator[Connection]:
            async with held():
                yield db
                if db.is_in_transaction():
                    await db.execute("COMMIT")

        async with self._pools[2].connection() as db:
            await _begin(db)
            await db.execute("SELECT FROM sessionwire_sessions WHERE id = $1 FOR UPDATE", session)
            async with released_after():
                yield PostgresSessions(held, released_after, self._channel, self._may_write)

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        rows = await self._fetch(  # A claim that is lost is made again, so it waits for no standby.
            "UPDATE sessionwire_sessions SET wake = $2 WHERE id = ANY(ARRAY("
            " SELECT id FROM sessionwire_sessions WHERE wake <= $1"
            " ORDER BY wake LIMIT $3 FOR UPDATE SKIP LOCKED))"
            " RETURNING id, set_config('synchronous_commit', 'off', true)",
            *(now, until, limit),
        )
        return [id for id, _ in rows]

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[SummaryRow]:
        if not (prefix.isascii() and prefix.isprintable()):
            return []
        ids, within = (prefix, prefix + "\x7f"), "id >= $1 AND id < $2"
        [(count,)] = await self._fetch(
            f"SELECT count(*) FROM (SELECT FROM sessionwire_sessions WHERE {within} LIMIT $3) few",
            *(*ids, FEW_ENOUGH_TO_SORT),
        )
        if count < FEW_ENOUGH_TO_SORT:
            source = f"SELECT * FROM ({_LISTED} WHERE {within} OFFSET 0) few WHERE"
        else:
            source = f"{_LISTED} WHERE id || '' BETWEEN $1 AND $2 AND"
        rows = await self._fetch(
            f"{source} active > 0 AND (active, id) < ($3, $4)"
            " ORDER BY active DESC, id DESC LIMIT $5",
            *(*ids, *(before or (2**62, "")), limit),
        )
        return [SummaryRow(*row) for row in rows]

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        # A grant can be any text.
        ids = [id for id in sessions if id.isascii() and id.isprintable()]
        rows = await self._fetch(f"{_LISTED} WHERE id = ANY($1) AND active > 0", ids)
        return [SummaryRow(*row) for row in rows]

    async def revoke(self, sub: str, at: int, node: str) -> None:
        announcement = payloads(node, "revoked", sub.encode())
        async with self._writing() as db:
            sql = _REVOKE.format(self._may_write)
            if not await db.fetch(sql, self._channel, announcement, sub.encode(), at):
                raise StoreFailed(in_use.FENCED)

    async def revoked_at(self, sub: str) -> int | None:
        sql = "SELECT at FROM sessionwire_revocations WHERE sub = $1"
        rows = await self._fetch(sql, sub.encode())
        return rows[0][0] if rows else None

    async def scrub(self) -> None:
        """Dead rows stay until PostgreSQL reuses their space, and no client can hurry that."""

    async def write_metadata(self, name: str, value: bytes) -> None:
        await self._fetch(WRITE_NOTE, name, value)

    async def ping(self) -> None:
        await self._probe.check()

    async def _try_writing(self, more_bytes: int) -> None:
        """A commit that is rolled back needs the privileges and the room, and tells nobody."""
        id, page = f"probe-{secrets.token_hex(16)}", bytes(PROBE_BYTES)
        row = Row("message", "probe", 0, secrets.token_bytes(PROBE_BYTES))
        large = page + bytes(more_bytes)
        write = Write(id, 0, entry=large, checkpoint=page, put_rows=[row])
        async with self._writing() as db:
            await _begin(db)
            trial = PostgresSessions(
                self._reading, lambda: nullcontext(db), self._channel, self._may_write
            )
            await trial.commit([write], id)
            await db.execute("ROLLBACK")
            await self._confirm(db)

    async def _confirm(self, db: Connection) -> None:
        """Commit a write, which waits until the standby has all earlier ones too.

        A restart of PostgreSQL makes visible the commits that were still waiting. So a new
        connection does this first, or it could acknowledge a resent op that a failover loses.
        """
        if not await db.fetchval(_CONFIRM.format(self._may_write), self._channel):
            raise StoreFailed(in_use.FENCED)


async def _begin(db: Connection) -> None:
    """If this node freezes, PostgreSQL ends its transaction and the others go on."""
    await db.execute(
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_AFTER_MS}"
    )
