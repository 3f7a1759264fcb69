"""Brings a kernel and its subscribers up to date with the store."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from time import perf_counter

from sessionwire.kernel import queues
from sessionwire.kernel.kernel import Kernel
from sessionwire.records import Stored
from sessionwire.storage import Sessions

from . import erasure
from .budgets import READ_SECONDS_PER_BYTE
from .catchup import CatchUp
from .failures import gone
from .node import Node
from .outbox import LogGap
from .subscribers import Subscribers


class Freshness(IntEnum):
    CURRENT = 0
    BEHIND = 1
    """The store may have entries that the kernel lacks."""
    INVALID = 2
    """The store may have been restored from a backup, so the kernel's history may be wrong too."""


class Loader:
    def __init__(self, node: Node, kernel: Kernel, subscribers: Subscribers) -> None:
        self._node, self._kernel, self._subscribers = node, kernel, subscribers
        self.freshness = Freshness.BEHIND
        self.incarnation = 0

    def mark(self, freshness: Freshness) -> None:
        self.freshness = max(self.freshness, freshness)

    async def load(self, store: Sessions, on_loaded: Callable[[float], None]) -> float:
        """Call this only when all that the kernel has decided is committed.

        Returns the cost in seconds, which `on_loaded` gets before the subscribers are updated.
        """
        was_invalid, self.freshness = self.freshness is Freshness.INVALID, Freshness.CURRENT
        stored, is_same_incarnation = await self._read(store, was_invalid)
        session, subscribers = self._kernel.session, self._subscribers
        shown = subscribers.position
        continues = session.position == shown and not stored.checkpoint
        began = perf_counter()
        events = session.restore(stored)
        size = sum(len(entry.body) for entry in (stored.checkpoint, *stored.tail) if entry)
        del stored  # It can be large, and there are more awaits below.
        self._kernel.rows, subscribers.position = {}, session.position
        leased = (queue.state["leasedAt"] for queue in queues.every(session.internal))
        self._node.clock.follow(max(session.internal["activeAt"], *leased))
        on_loaded(cost := perf_counter() - began + size * READ_SECONDS_PER_BYTE)
        if session.gone_until or (shown.seq and not is_same_incarnation and not was_invalid):
            subscribers.evict(gone())
        elif continues:
            subscribers.broadcast(events)
        elif subscribers.sinks and shown != session.position:
            missed = CatchUp(session.id, shown, session.seq, trusted=not was_invalid)
            await self._send_missed(store, missed)
        return cost

    async def _read(self, store: Sessions, was_invalid: bool) -> tuple[Stored, bool]:
        """What the kernel lacks, and whether the session is still the one that it knew."""
        kernel = self._kernel
        id, known = kernel.session.id, kernel.session.log.rev
        stored = await store.load(id, 0 if was_invalid else known)
        is_same = bool(stored.rev) and stored.incarnation == self.incarnation
        if was_invalid:
            kernel.reset()
        elif known and (stored.rev < known or not is_same):
            kernel.reset()
            stored = await store.load(id)
        self.incarnation = stored.incarnation if stored.rev else secrets.randbits(63)
        if not stored.rev:
            receipts = await erasure.inherited_receipts(self._node, store, id)
            kernel.session.inherit(receipts)
        return stored, is_same

    async def _send_missed(self, store: Sessions, missed: CatchUp) -> None:
        """If the store fails meanwhile, the clients reconnect and so miss nothing."""
        if missed.is_ahead:
            with suppress(LogGap):
                while not missed.done:
                    self._subscribers.broadcast(await missed.page(store))
                return
        session = self._kernel.session
        self._subscribers.send_snapshot(
            session.snapshot, session.position, session.internal["hadStaff"]
        )
