"""One node's handle on a PostgreSQL database."""

import secrets
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext

from sessionwire.records import IndexKeys, Row, Selection, SummaryRow, Write
from sessionwire.settings import ConfigurationError

from ..interface import Sessions, StoreFailed
from ..readiness import ReadinessCheck
from . import index, locking
from .connection import Connection, store_errors
from .notifications import PostgresNotifications, payloads
from .pool import Pool
from .replication import NO_WAIT, Replication
from .schema import prepare
from .sessions import WRITE_METADATA, PostgresSessions
from .url import parse

FROZEN_AFTER_MS = 3000
TEST_WRITE_BYTES = 7000  # Most of a page, so that a table with no room left has to grow.

_REVOKE = """
WITH noted AS (
    INSERT INTO sessionwire_revocations AS r (sub, at) SELECT $3, $4 WHERE {}
    ON CONFLICT (sub) DO UPDATE SET at = greatest(r.at, excluded.at), noted = now() RETURNING sub
) SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload WHERE EXISTS (TABLE noted)
"""


class PostgresStore(PostgresSessions):
    """`listen_url` is for a direct connection, when `url` leads to a pooler."""

    def __init__(self, url: str, listen_url: str | None = None) -> None:
        self._url, self._listen_url = url, listen_url or url
        self.notifications = PostgresNotifications(self._listen_url)

    async def open(self) -> None:
        # Separate pools, so that neither slow reads nor waits for a lock hold up the commits.
        commits = Pool(self._url, 2, self._wait_for_standby)
        self._locks = Pool(self._url, 3, self._wait_for_standby)
        reads = Pool(self._url, 4)
        self._pools = reads, commits, self._locks
        self._readiness = ReadinessCheck(self._test_write)
        try:
            if parse(self._listen_url).is_pooled:
                raise StoreFailed(
                    "pgbouncer=true means a pooler through which a node can't listen to the "
                    "others. Set listen_url to a direct connection to the same database"
                )
            async with reads.connection() as db:
                await prepare(db)
                channel = await locking.channel_of(db)
                may_write = locking.write_condition(await db.fetchval(f"SELECT {locking.EPOCH}"))
            self._replication = Replication(reads, commits, channel, may_write)
            confirm = self._replication.confirm
            super().__init__(reads.connection, commits.connection, channel, may_write, confirm)
            await self.notifications.start(channel, reads, self._pools)
        except BaseException as error:
            reads.close()
            if isinstance(error, StoreFailed):
                raise ConfigurationError(
                    f"The PostgreSQL store can't be opened: {error}."
                ) from None
            raise

    async def close(self) -> None:
        await self._readiness.finished()
        await self._replication.stop()
        await self.notifications.stop()
        for pool in self._pools:
            pool.close()

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        try:
            return await super().commit(writes, node)
        except StoreFailed:
            self._readiness.record_failure(writes)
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
                    db.check_replicated()

        async with self._locks.connection() as db:
            await _begin(db)
            await db.execute("SELECT FROM sessionwire_sessions WHERE id = $1 FOR UPDATE", session)
            async with released_after():
                yield PostgresSessions(
                    held, released_after, self._channel, self._may_write, self._confirm
                )

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        # A lost claim is simply made again, so this commit needn't be durable.
        rows = await self._fetch(
            "UPDATE sessionwire_sessions SET wake = $2 WHERE id = ANY(ARRAY("
            " SELECT id FROM sessionwire_sessions WHERE wake <= $1"
            " ORDER BY wake LIMIT $3 FOR UPDATE SKIP LOCKED))"
            f" RETURNING id, {NO_WAIT}",
            now,
            until,
            limit,
        )
        return [id for id, _ in rows]

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None = None
    ) -> list[SummaryRow]:
        async with self._reading() as db:
            rows = await index.list_sessions(db, prefix, before, limit, only)
        await self._replication.confirm([row.session for row in rows])
        return rows

    async def list_unindexed(self, limit: int) -> list[SummaryRow]:
        async with self._reading() as db:
            return await index.list_unindexed(db, limit)

    async def write_index(self, sessions: Mapping[str, IndexKeys]) -> None:
        # It may wait for a lock, so it stays out of the commits' pool.
        async with self._reading() as db:
            await index.put_if_missing(db, sessions)

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        # These ids come from grants, which can hold any text.
        ids = [id for id in sessions if id.isascii() and id.isprintable()]
        rows = await self._fetch(f"{index.LISTED} WHERE id = ANY($1) AND active > 0", ids)
        await self._replication.confirm(set(ids))  # A missing one is shown too, as erased.
        return [SummaryRow(*row) for row in rows]

    async def revoke(self, sub: str, at: int, node: str) -> None:
        chunks = payloads(node, "revoked", sub.encode())
        async with self._writing() as db:
            sql = _REVOKE.format(self._may_write)
            if not await db.fetch(sql, self._channel, chunks, sub.encode(), at):
                raise StoreFailed(locking.FENCED)

    async def revoked_at(self, sub: str) -> int | None:
        sql = "SELECT at FROM sessionwire_revocations WHERE sub = $1"
        rows = await self._fetch(sql, sub.encode())
        return rows[0][0] if rows else None

    async def scrub(self) -> None:
        """Dead rows stay until PostgreSQL reuses their space, and no client can hurry that."""

    async def write_metadata(self, name: str, value: bytes) -> None:
        await self._fetch(WRITE_METADATA, name, value)

    async def ping(self) -> None:
        await self._readiness.check()

    async def _test_write(self, extra_bytes: int) -> None:
        """A rolled-back commit still needs privileges and disk space, and notifies no one."""
        id, page = f"probe-{secrets.token_hex(16)}", bytes(TEST_WRITE_BYTES)
        row = Row("message", "probe", 0, secrets.token_bytes(TEST_WRITE_BYTES))
        large = page + bytes(extra_bytes)
        write = Write(id, 0, entry=large, checkpoint=page, put_rows=[row])
        async with self._writing() as db:
            await _begin(db)
            uncommitted = PostgresSessions(
                self._reading, lambda: nullcontext(db), self._channel, self._may_write
            )
            await uncommitted.commit([write], id)
            await db.execute("ROLLBACK")
            await self._replication.wait(db)

    async def _wait_for_standby(self, db: Connection) -> None:
        """A new connection does this before it may write.

        A backend that waits for a standby outlives its client. While the standby is missing, this
        step fails at a lock, so that such backends don't pile up.
        """
        await self._replication.wait(db)


async def _begin(db: Connection) -> None:
    """If this node freezes, PostgreSQL ends the transaction, which frees its locks."""
    await db.execute(
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_AFTER_MS}"
    )
