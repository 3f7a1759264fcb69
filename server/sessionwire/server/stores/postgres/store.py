"""One node's handle on a PostgreSQL database."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from ...settings import ConfigurationError
from ..interface import FEW_ENOUGH_TO_SORT, Listed, Listener, Sessions, StoreFailed
from . import in_use
from .hints import Hints, channel_of, notifications
from .pool import Connection, Pool, store_errors
from .schema import prepare
from .sessions import WRITE_NOTE, PostgresSessions

PING_SECONDS = 2
FROZEN_AFTER_MS = 3000

_LISTED = "SELECT id, seq, at, active, summary FROM sessionwire_sessions"
_NOTIFY = "SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload"
_REVOKE = f"""
WITH noted AS (
    INSERT INTO sessionwire_revocations AS r (sub, at) SELECT $3, $4 WHERE {in_use.WHILE_WRITING}
    ON CONFLICT (sub) DO UPDATE SET at = greatest(r.at, excluded.at), noted = now() RETURNING sub
) {_NOTIFY} WHERE EXISTS (TABLE noted)
"""


class PostgresStore(PostgresSessions):
    """`listen_url` is for a direct connection, when `url` leads to a pooler."""

    def __init__(self, url: str, listen_url: str | None = None) -> None:
        self._url, self._listen_url = url, listen_url or url

    async def open(self, node: str, listener: Listener) -> None:
        # Each has its own, so that neither slow reads nor waits for a lock hold up the commits.
        self._pools = commits, reads, _ = Pool(self._url, 2), Pool(self._url, 4), Pool(self._url, 3)
        try:
            async with reads.connection() as db:
                await prepare(db)
                super().__init__(reads.connection, commits.connection, await channel_of(db))
            self._hints = Hints(self._listen_url, self._pools, self._channel, node, listener)
            await self._hints.start()
        except BaseException as error:
            reads.close()
            if isinstance(error, StoreFailed):
                raise ConfigurationError(
                    f"The PostgreSQL store can't be opened: {error}."
                ) from None
            raise

    async def close(self, node: str) -> None:
        await self._hints.stop()
        for pool in self._pools:
            pool.close()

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
            # If this node freezes, PostgreSQL ends its transaction and the others go on.
            await db.execute(
                "BEGIN ISOLATION LEVEL READ COMMITTED;"
                f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_AFTER_MS}"
            )
            await db.execute("SELECT FROM sessionwire_sessions WHERE id = $1 FOR UPDATE", session)
            async with released_after():
                yield PostgresSessions(held, released_after, self._channel)

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        rows = await self._fetch(
            "UPDATE sessionwire_sessions SET wake = $2 WHERE id = ANY(ARRAY("
            " SELECT id FROM sessionwire_sessions WHERE wake <= $1"
            " ORDER BY wake LIMIT $3 FOR UPDATE SKIP LOCKED)) RETURNING id",
            *(now, until, limit),
        )
        return [id for (id,) in rows]

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[Listed]:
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
        return [Listed(*row) for row in rows]

    async def find_sessions(self, sessions: Collection[str]) -> list[Listed]:
        # A grant can be any text.
        ids = [id for id in sessions if id.isascii() and id.isprintable()]
        rows = await self._fetch(f"{_LISTED} WHERE id = ANY($1) AND active > 0", ids)
        return [Listed(*row) for row in rows]

    async def revoke(self, sub: str, at: int, node: str) -> None:
        announcement = [*notifications(node, "revoked", sub.encode())]
        if not await self._fetch(_REVOKE, self._channel, announcement, sub.encode(), at):
            raise StoreFailed(in_use.TAKEN)

    async def revoked_at(self, sub: str) -> int | None:
        sql = "SELECT at FROM sessionwire_revocations WHERE sub = $1"
        rows = await self._fetch(sql, sub.encode())
        return rows[0][0] if rows else None

    async def tell(self, message: bytes, node: str) -> None:
        await self._fetch(_NOTIFY, self._channel, [*notifications(node, "told", message)])

    async def clear_traces(self) -> None:
        """Dead rows stay until PostgreSQL reuses their space, and no client can hurry that."""

    async def write_note(self, name: str, value: bytes) -> None:
        await self._fetch(WRITE_NOTE, name, value)

    async def ping(self) -> None:
        with store_errors():
            async with asyncio.timeout(PING_SECONDS):
                [(read_only,)] = await self._fetch("SHOW transaction_read_only")
        if read_only == "on":
            raise StoreFailed("the database is read-only")
