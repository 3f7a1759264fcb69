"""Ending a subject's connections on every node, and the tokens that it has been given so far."""

from collections.abc import Callable

from cachetools import LRUCache

from sessionwire.kernel.access import Identity
from sessionwire.storage import Store

from .clock import SharedTime
from .failures import store_errors


class Revocations:
    def __init__(self, store: Store, node_id: str, time: SharedTime) -> None:
        self._store, self._node_id, self._time = store, node_id, time
        self._last_issued_at: LRUCache[str, int] = LRUCache(50_000)  # By subject.
        self.listeners: list[Callable[[str], None]] = []

    async def revoke(self, sub: str) -> None:
        with store_errors():
            await self._time.synchronize()
            # An issuer's clock may be ahead of ours.
            at = max(self._time.clock.latest(), self._last_issued_at.get(sub, 0))
            await self._store.revoke(sub, at, self._node_id)
        self.announce(sub)

    def announce(self, sub: str) -> None:
        for listener in self.listeners:
            listener(sub)

    async def is_revoked(self, who: Identity) -> bool:
        if who.issued_at is None:  # The app's `auth` function has just accepted it.
            return False
        with store_errors():
            revoked_at = await self._store.revoked_at(who.sub)
        if revoked_at is not None and who.issued_at // 1000 <= revoked_at // 1000:
            return True
        self._last_issued_at[who.sub] = max(who.issued_at, self._last_issued_at.get(who.sub, 0))
        return False
