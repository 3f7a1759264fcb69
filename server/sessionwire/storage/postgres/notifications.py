"""Notifications over LISTEN and NOTIFY. A payload is `NODE KIND WORD...`.

PostgreSQL loses none while a connection listens, but a connection can die silently. So each node
sends itself a heartbeat, and reconnects if the heartbeat doesn't arrive.
"""

import asyncio
import secrets
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sessionwire.logs import logger
from sessionwire.records import StoreDamaged

from ..interface import StoreFailed
from ..notifications import LocalNotifications
from . import locking
from .connection import Connection, connect, store_errors
from .pool import Pool
from .replication import IS_NEWER, NO_WAIT

HEARTBEAT_SECONDS = 2.0
TIMEOUT_SECONDS = 3.0
RETRY_SECONDS = 0.25
CHUNK_BYTES = 5700  # As base64, this fits the 8,000 bytes of a payload.
CATCH_UP_ROWS = 50_000

_NOW = "SELECT pg_current_snapshot()::text, now()"
# NOTIFY queues behind any commit that waits for a standby, hence the timeout. It would also wait
# for the standby itself whenever it happens to prune a page of the catalog.
_NO_LONG_WAIT = f"set_config('lock_timeout', '{TIMEOUT_SECONDS}s', true), {NO_WAIT}"
_HEARTBEAT = f"{_NOW}, pg_notify($1, $2), {_NO_LONG_WAIT}"
_PUBLISH = f"SELECT pg_notify($1, payload), {_NO_LONG_WAIT} FROM unnest($2::text[]) payload"
# A failover can reuse transaction ids, and a clock can step back, so either test counts.
_REVOKED = f"SELECT sub FROM sessionwire_revocations WHERE noted > $2 OR {IS_NEWER}"
_WRITTEN = f"""
SELECT max(id), array_agg(id) FILTER (WHERE is_newer AND NOT is_erased),
    array_agg(id) FILTER (WHERE is_newer AND is_erased)
FROM (
    SELECT id, {IS_NEWER} AS is_newer, summary IS NULL AS is_erased FROM sessionwire_sessions
    WHERE id > $2 ORDER BY id LIMIT $3
) page
"""


class _Position(NamedTuple):
    """A point in time as PostgreSQL reports it, so that no node's clock matters."""

    snapshot: str
    time: datetime


def payloads(node: str, kind: str, value: bytes) -> list[str]:
    """Chunks to send in one transaction, which keeps them together.

    The offset also makes each one distinct, since PostgreSQL merges equal payloads.
    """
    return [
        f"{node} {kind} {start} {len(value)} "
        + b64encode(value[start : start + CHUNK_BYTES]).decode()
        for start in range(0, len(value), CHUNK_BYTES)
    ]


class PostgresNotifications(LocalNotifications):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._chunks = bytearray()
        self._awaited_heartbeat = ""

    async def start(self, channel: str, pool: Pool, all_pools: Sequence[Pool]) -> None:
        """Statements go through `pool`. A reconnect renews the connections of `all_pools`."""
        self._channel, self._pool, self._all_pools = channel, pool, all_pools
        self._lost_in_a_row = 0
        self._woken = asyncio.Event()
        self._db, self._complete_until = await self._listen()
        self._task = asyncio.create_task(self._keep_listening())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        with suppress(StoreFailed), store_errors():
            await self._db.close(timeout=1)  # Unlike terminate, it waits for the lock's release.

    async def publish(self, message: bytes, node: str) -> None:
        async with self._pool.connection() as db:
            await db.fetch(_PUBLISH, self._channel, payloads(node, "told", message))

    async def _listen(self) -> tuple[Connection, _Position]:
        db = await connect(self._url)
        try:
            with store_errors():
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    if not await db.fetchval(f"SELECT {locking.TAKE_SHARED}", self._channel):
                        raise StoreFailed(locking.TAKEN)
                    await db.add_listener(self._channel, self._receive)
                    [row] = await db.fetch(_NOW)
        except BaseException:
            db.terminate()
            raise
        db.add_termination_listener(lambda _: self._woken.set())
        return db, _Position(*row)

    async def _keep_listening(self) -> None:
        while True:
            with suppress(StoreFailed, StoreDamaged):
                while await self._heartbeat_arrives():
                    await self._wait(HEARTBEAT_SECONDS)
            for pool in self._all_pools:
                pool.drop_idle()  # These connections may have died silently too.
            await self._reconnect()
            self._woken.clear()
            await self._wait(HEARTBEAT_SECONDS)  # Or a refused heartbeat would be a busy loop.

    async def _heartbeat_arrives(self) -> bool:
        if self._db.is_closed():
            return False
        self._awaited_heartbeat = heartbeat = f"- echo {secrets.token_hex(8)}"
        self._woken.clear()
        with store_errors():
            async with asyncio.timeout(TIMEOUT_SECONDS), self._pool.connection() as db:
                [row] = await db.fetch(_HEARTBEAT, self._channel, heartbeat)
        await self._wait(TIMEOUT_SECONDS)
        if not self._awaited_heartbeat:
            self._complete_until, self._lost_in_a_row = _Position(*row[:2]), 0
        elif not self._db.is_closed():
            self._lost_in_a_row += 1
            if self._lost_in_a_row == 2:  # Losing one is normal for a node that was paused.
                logger.warning(
                    "PostgreSQL's notifications don't arrive, so other nodes' events are late. "
                    "Listening needs a direct connection: behind a pooler, that is listen_url."
                )
        return not self._awaited_heartbeat

    async def _wait(self, seconds: float) -> None:
        """Ends early when the heartbeat arrives or the connection closes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._db.is_closed() else seconds):
                await self._woken.wait()
        self._woken.clear()

    async def _reconnect(self) -> None:
        has_warned = False
        while True:
            self._db.terminate()
            try:
                self._db, listening_since = await self._listen()
                await self._catch_up()
                self._complete_until = listening_since
                return
            except (StoreFailed, StoreDamaged) as error:
                if not has_warned:
                    logger.warning("This node can't listen to the others, and retries: %s", error)
                has_warned = True
            await asyncio.sleep(RETRY_SECONDS)

    async def _catch_up(self) -> None:
        """Read from the tables what the lost notifications would have said."""
        async with self._pool.connection() as db:
            revoked = await db.fetch(_REVOKED, *self._complete_until)
        for listener in self.listeners():
            listener.on_reconnect()
            for (sub,) in revoked:
                listener.on_revocation(sub.decode())
        after = ""
        while after is not None:
            async with self._pool.connection() as db:
                [(after, changed, erased)] = await db.fetch(
                    _WRITTEN, self._complete_until.snapshot, after, CATCH_UP_ROWS
                )
            for listener in self.listeners():
                if changed:
                    listener.on_change(changed)
                if erased:
                    listener.on_erase(erased)

    def _receive(self, _db: object, _pid: int, _channel: str, payload: object) -> None:
        if payload == self._awaited_heartbeat:
            self._awaited_heartbeat = ""
            self._woken.set()
        node, kind, words = str(payload).split(" ", 2)
        for listener in self.listeners(excluding=node):
            if kind == "changed":
                listener.on_change(words.split())
            elif kind == "erased":
                listener.on_erase(words.split())
            elif kind == "revoked" and (sub := self._reassemble(words)):
                listener.on_revocation(sub.decode())
            elif kind == "told" and (message := self._reassemble(words)):
                listener.on_message(node, message)

    def _reassemble(self, words: str) -> bytes | None:
        """Take one chunk, and return the value if that was its last."""
        start, size, chunk = words.split()
        self._chunks[int(start) :] = b64decode(chunk)
        return bytes(self._chunks) if len(self._chunks) == int(size) else None
