"""Builds the index for the sessions that lack it: after an upgrade, a `rekey` or a `migrate`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic
from typing import Any

import orjson

from sessionwire.kernel.envelope import decode_record
from sessionwire.kernel.index import index_keys
from sessionwire.kernel.session import Session
from sessionwire.protocol.clock import sleep
from sessionwire.records import IndexKeys, StoreDamaged, SummaryRow
from sessionwire.storage import StoreFailed

from .node import Node

BATCH_SESSIONS = 500
SECONDS_AT_START = 2
RETRY_SECONDS = 5


class Indexer:
    def __init__(self, node: Node, on_change: Callable[[Collection[str]], None]) -> None:
        self._node, self._on_change = node, on_change

    async def start(self) -> None:
        """A small store is done before the first request, and a large one holds up no start."""
        self._node.is_indexed, deadline = False, monotonic() + SECONDS_AT_START
        with suppress(StoreFailed, StoreDamaged):
            while not self._node.is_indexed and monotonic() < deadline:
                await self._index_batch()

    async def finish(self) -> None:
        while not self._node.is_indexed:
            try:
                await self._index_batch()
            except (StoreFailed, StoreDamaged) as failure:
                self._node.committer.report(failure)
                await sleep(self._node.clock, RETRY_SECONDS)

    async def _index_batch(self) -> None:
        store = self._node.store
        if rows := await store.list_unindexed(BATCH_SESSIONS):
            await store.write_index({row.session: await self._keys_of(row) for row in rows})
        self._node.is_indexed = len(rows) < BATCH_SESSIONS

    async def _keys_of(self, row: SummaryRow) -> IndexKeys:
        summary: dict[str, Any] = {}
        with suppress(StoreDamaged):  # Whoever opens the session is told.
            summary = orjson.loads(decode_record(row.summary))
            if "waiting" not in summary:
                await self._update_if_waiting(row.session)
        return index_keys(summary)

    async def _update_if_waiting(self, id: str) -> None:
        """An earlier release's summary lacks `waiting`. The commit also indexes the session."""
        node = self._node
        session = Session(id, node.env)
        while True:
            session.restore(stored := await node.store.load(id, session.log.rev))
            if not node.features.summarize(session.state, session.internal).get("waiting"):
                return None
            session.add_empty_entry()
            write = session.next_write(node.clock.now(), node.clock.steady(), stored.incarnation)
            if not await node.store.commit([write], node.node_id):
                return self._on_change([id])
            session = Session(id, node.env)
