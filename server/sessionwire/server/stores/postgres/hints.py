"""Hearing what other nodes did. A notification is `NODE KIND WORD...`.

PostgreSQL loses none while a connection listens, so the one thing to find out is whether it still
does. A node sends itself an echo now and then, and if that stays away it starts over.
"""

import asyncio
import logging
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ..interface import Listener, StoreDamaged, StoreFailed
from . import in_use
from .pool import Connection, Pool, connect, store_errors

logger = logging.getLogger("sessionwire")

ECHO_SECONDS = 2.0
PATIENCE_SECONDS = 3.0
RETRY_SECONDS = 0.25
CHUNK_BYTES = 5700  # As base64 it fits a notification.
CLOCK_SKEW_SECONDS = 5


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
        self._heard_at = time.time()  # Nothing from before this was missed.

    async def start(self) -> None:
        self._db = await self._listen()
        self._task = asyncio.create_task(self._keep_listening())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        with suppress(StoreFailed), store_errors():  # This lets go of the lock before it returns.
            await self._db.close(timeout=1)

    async def _listen(self) -> Connection:
        db = await connect(self._url)
        try:
            with store_errors():
                async with asyncio.timeout(PATIENCE_SECONDS):
                    if not await db.fetchval(f"SELECT {in_use.WHILE_LISTENING}", self._channel):
                        raise StoreFailed(in_use.TAKEN)
                    await db.add_listener(self._channel, self._hear)
        except BaseException:
            db.terminate()
            raise
        db.add_termination_listener(lambda _: self._woken.set())
        return db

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
        sent_at, self._echo = time.time(), secrets.token_hex(4)
        self._woken.clear()
        with store_errors():
            async with asyncio.timeout(PATIENCE_SECONDS), self._pools[0].connection() as db:
                echo = f"{self._node} echo {self._echo}"
                await db.execute("SELECT pg_notify($1, $2)", self._channel, echo)
        await self._wait(PATIENCE_SECONDS)
        if not self._echo:
            self._heard_at, self._lost_echoes = sent_at, 0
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
                self._db = await self._listen()
                return await self._catch_up()
            except (StoreFailed, StoreDamaged) as error:
                if not has_warned:
                    logger.warning("This node can't listen to the others, and retries: %s", error)
                has_warned = True
            await asyncio.sleep(RETRY_SECONDS)

    async def _catch_up(self) -> None:
        async with self._pools[0].connection() as db:
            now = time.time()  # Only here, since connecting can take seconds.
            revoked = await db.fetch(
                "SELECT sub FROM sessionwire_revocations"
                " WHERE noted > now() - make_interval(secs => $1)",
                now - self._heard_at + 1,
            )
            active = await db.fetch(
                "SELECT id FROM sessionwire_sessions WHERE active > $1",
                int((self._heard_at - CLOCK_SKEW_SECONDS) * 1000),
            )
        self._heard_at = now
        self._listener.lost_touch()
        self._listener.changed([id for (id,) in active])
        for (sub,) in revoked:
            self._listener.revoked(sub.decode())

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
