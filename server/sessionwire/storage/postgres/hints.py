"""Hearing what other nodes did. A notification is `NODE KIND WORD...`.

PostgreSQL loses none while a connection listens, so the one thing to find out is whether it still
does. A node sends itself an echo now and then, and if that stays away it starts over.
"""

import asyncio
import logging
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sessionwire.records import StoreDamaged

from ..interface import Listener, StoreFailed
from . import in_use
from .pool import Connection, Pool, connect, store_errors

logger = logging.getLogger("sessionwire")

ECHO_SECONDS = 2.0
PATIENCE_SECONDS = 3.0
RETRY_SECONDS = 0.25
CHUNK_BYTES = 5700  # As base64 it fits a notification.
SESSIONS_AT_ONCE = 50_000

_NOW = "SELECT pg_current_snapshot()::text, now()"
# It queues behind a commit that waits for a standby, and must not outstay its sender.
_ECHO = f"{_NOW}, pg_notify($1, $2), set_config('lock_timeout', '{PATIENCE_SECONDS}s', true)"
# Whether the row was written after the snapshot `$1`. Its `xmin` is the low half of an xid8.
_NEXT_XID = "(SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint)"
_IS_NEWER = f"""NOT pg_visible_in_snapshot(
    ({_NEXT_XID} - (({_NEXT_XID} - xmin::text::bigint) & 4294967295))::text::xid8,
    (SELECT $1::text::pg_snapshot)
)"""
# A failover can hand out transaction ids again, and a clock can step back, so either counts.
_REVOKED = f"SELECT sub FROM sessionwire_revocations WHERE noted > $2 OR {_IS_NEWER}"
_WRITTEN = f"""
SELECT max(id), array_agg(id) FILTER (WHERE is_newer AND NOT is_erased),
    array_agg(id) FILTER (WHERE is_newer AND is_erased)
FROM (
    SELECT id, {_IS_NEWER} AS is_newer, summary IS NULL AS is_erased FROM sessionwire_sessions
    WHERE id > $2 ORDER BY id LIMIT $3
) page
"""


class _Moment(NamedTuple):
    """As PostgreSQL saw it, so that no node's clock matters."""

    snapshot: str
    time: datetime


async def channel_of(db: Connection) -> str:
    """Channels span a database, which can hold a store in each schema."""
    return str(await db.fetchval("SELECT 'sessionwire_' || md5(current_schema())"))


def notifications(node: str, kind: str, value: bytes) -> Iterator[str]:
    """Send them in one transaction, which keeps them together. It would merge equal ones."""
    for start in range(0, len(value), CHUNK_BYTES):
        chunk = b64encode(value[start : start + CHUNK_BYTES]).decode()
        yield f"{node} {kind} {start} {len(value)} {chunk}"


class Hints:
    """Its own statements go through the first of the node's `pools`."""

    def __init__(
        self, url: str, pools: Sequence[Pool], channel: str, node: str, listener: Listener
    ) -> None:
        self._url, self._pools, self._channel = url, pools, channel
        self._node, self._listener = node, listener
        self._chunks = bytearray()
        self._echo = ""
        self._lost_echoes = 0  # In a row.
        self._woken = asyncio.Event()

    async def start(self) -> None:
        self._db, self._heard_at = await self._listen()  # Nothing from before this was missed.
        self._task = asyncio.create_task(self._keep_listening())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        with suppress(StoreFailed), store_errors():  # This lets go of the lock before it returns.
            await self._db.close(timeout=1)

    async def _listen(self) -> tuple[Connection, _Moment]:
        db = await connect(self._url)
        try:
            with store_errors():
                async with asyncio.timeout(PATIENCE_SECONDS):
                    if not await db.fetchval(f"SELECT {in_use.WHILE_LISTENING}", self._channel):
                        raise StoreFailed(in_use.TAKEN)
                    await db.add_listener(self._channel, self._hear)
                    [row] = await db.fetch(_NOW)
        except BaseException:
            db.terminate()
            raise
        db.add_termination_listener(lambda _: self._woken.set())
        return db, _Moment(*row)

    async def _keep_listening(self) -> None:
        while True:
            with suppress(StoreFailed, StoreDamaged):
                while await self._hears_echo():
                    await self._wait(ECHO_SECONDS)
            for pool in self._pools:
                pool.drop_idle()  # They may have died as silently.
            await self._start_over()
            self._woken.clear()
            await self._wait(ECHO_SECONDS)  # An echo that is refused at once mustn't make it spin.

    async def _hears_echo(self) -> bool:
        if self._db.is_closed():
            return False
        self._echo = secrets.token_hex(4)
        self._woken.clear()
        with store_errors():
            async with asyncio.timeout(PATIENCE_SECONDS), self._pools[0].connection() as db:
                echo = f"{self._node} echo {self._echo}"
                [row] = await db.fetch(_ECHO, self._channel, echo)
        await self._wait(PATIENCE_SECONDS)
        if not self._echo:
            self._heard_at, self._lost_echoes = _Moment(*row[:2]), 0
        elif not self._db.is_closed():
            self._lost_echoes += 1
            if self._lost_echoes == 2:  # A node that was frozen loses one, too.
                logger.warning(
                    "PostgreSQL's notifications don't arrive, so other nodes' events are late. "
                    "Listening needs a direct connection: behind a pooler, that is listen_url."
                )
        return not self._echo

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._db.is_closed() else seconds):
                await self._woken.wait()
        self._woken.clear()

    async def _start_over(self) -> None:
        has_warned = False
        while True:
            self._db.terminate()
            try:
                self._db, listening_since = await self._listen()
                await self._catch_up()
                self._heard_at = listening_since
                return
            except (StoreFailed, StoreDamaged) as error:
                if not has_warned:
                    logger.warning("This node can't listen to the others, and retries: %s", error)
                has_warned = True
            await asyncio.sleep(RETRY_SECONDS)

    async def _catch_up(self) -> None:
        async with self._pools[0].connection() as db:
            revoked = await db.fetch(_REVOKED, *self._heard_at)
        self._listener.lost_touch()
        for (sub,) in revoked:
            self._listener.revoked(sub.decode())
        after = ""
        while after is not None:
            async with self._pools[0].connection() as db:
                [(after, changed, erased)] = await db.fetch(
                    _WRITTEN, self._heard_at.snapshot, after, SESSIONS_AT_ONCE
                )
            if changed:
                self._listener.changed(changed)
            if erased:
                self._listener.erased(erased)

    def _hear(self, _db: object, _pid: int, _channel: str, payload: object) -> None:
        node, kind, words = str(payload).split(" ", 2)
        listener = self._listener
        if node == self._node:
            if kind == "echo" and words == self._echo:
                self._echo = ""
                self._woken.set()
        elif kind == "changed":
            listener.changed(words.split())
        elif kind == "erased":
            listener.erased(words.split())
        elif kind == "revoked":
            self._gather(words, lambda sub: listener.revoked(sub.decode()))
        elif kind == "told":
            self._gather(words, lambda message: listener.told(node, message))

    def _gather(self, words: str, deliver: Callable[[bytes], None]) -> None:
        start, size, chunk = words.split()
        self._chunks[int(start) :] = b64decode(chunk)
        if len(self._chunks) == int(size):
            deliver(bytes(self._chunks))
