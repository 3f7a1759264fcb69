"""Bugs to patch into a node, so as to see the checker catch them."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any
from unittest.mock import AsyncMock, patch

from sessionwire.kernel.receipts import Receipts
from sessionwire.records import Write
from sessionwire.runtime import erasure
from sessionwire.runtime.committer import Committer
from sessionwire.runtime.jobs.runner import Runner
from sessionwire.runtime.subscribers import Subscribers
from sessionwire.storage import Sessions

WRITE_BEHIND_SECONDS = 1


class _WriteBehind:
    """Says that a commit is done, and does it a little later."""

    def __init__(self, store: Sessions) -> None:
        self._store = store
        self._queue: asyncio.Queue[tuple[float, Sequence[Write], str]] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.create_task(self._catch_up())

    async def commit(self, writes: Sequence[Write], node: str) -> set[str]:
        self._queue.put_nowait((self._loop.time() + WRITE_BEHIND_SECONDS, writes, node))
        return set()

    async def _catch_up(self) -> None:
        while True:
            due, writes, node = await self._queue.get()
            await asyncio.sleep(due - self._loop.time())
            await self._store.commit(writes, node)


def ack_before_commit() -> None:
    real: Callable[..., None] = Committer.__init__

    def init(self: Committer, store: Sessions, *more: Any, **named: Any) -> None:
        real(self, _WriteBehind(store), *more, **named)

    patch.object(Committer, "__init__", init).start()


def dedupe_off() -> None:
    patch.object(Receipts, "find", lambda self, d, key: None).start()


def event_dropped() -> None:
    """One change to a form in 50 is stored and acknowledged, but not sent to the subscribers."""
    real, changes = Subscribers.broadcast, count(1)

    def broadcast(self: Subscribers, messages: list[bytes]) -> None:
        real(self, [m for m in messages if b'"form-progress"' not in m or next(changes) % 50])

    patch.object(Subscribers, "broadcast", broadcast).start()


PLANTS: dict[str, Callable[[], object]] = {
    "ack-before-commit": ack_before_commit,
    "dedupe-off": dedupe_off,
    "event-dropped": event_dropped,
    "no-drain": patch.object(Runner, "drain", AsyncMock()).start,
    "no-tombstones": patch.object(erasure, "tombstone_writes", AsyncMock(return_value=[])).start,
}
