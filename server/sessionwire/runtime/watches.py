"""Tells watchers of sessions that change, a few times a second."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from sessionwire.kernel.access import Identity, granted_within, is_listed
from sessionwire.protocol.clock import Clock, sleep
from sessionwire.records import StoreDamaged
from sessionwire.storage import Store, StoreFailed

from .listing import summary_of
from .requests import SLICE_SECONDS

INTERVAL_SECONDS = 0.25

Tell = Callable[[dict[str, Any]], None]


class Watches:
    """Watchers are found by what they match, so a change costs nothing for the others."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        # By the length that a key covers (None for a whole id), then by the key.
        self._watchers: defaultdict[int | None, dict[str, dict[Tell, None]]] = defaultdict(dict)
        self._changed: set[str] = set()
        self._erased: set[str] = set()  # Those of the changed that may no longer be there.
        self._telling: asyncio.Task[None] | None = None

    def add(self, who: Identity, prefix: str, tell: Tell) -> Callable[[], None]:
        """Call `tell` with each new summary, until the returned function is called."""

        def tell_if_listed(summary: dict[str, Any]) -> None:
            if is_listed(who, prefix, summary["session"]):
                tell(summary)

        def remove() -> None:
            for length, key in keys:
                watchers = self._watchers[length]
                del watchers[key][tell_if_listed]
                if not watchers[key]:
                    del watchers[key]
                if not watchers:
                    del self._watchers[length]

        ids, prefixes = granted_within(who, prefix)
        keys = [(None, id) for id in ids] + [(len(start), start) for start in prefixes]
        for length, key in keys:
            self._watchers[length].setdefault(key, {})[tell_if_listed] = None
        return remove

    def changed(self, session: str) -> None:
        if self._watchers and session not in self._changed and any(self._watching(session)):
            self._changed.add(session)
            self._telling = self._telling or asyncio.create_task(self._tell())

    def erased(self, session: str) -> None:
        self.changed(session)
        if session in self._changed:
            self._erased.add(session)

    async def stop(self) -> None:
        if self._telling:
            self._telling.cancel()
            await asyncio.wait([self._telling])

    def _watching(self, session: str) -> Iterator[Tell]:
        for length, watchers in self._watchers.items():
            yield from watchers.get(session[:length], ())

    async def _tell_all(self, summaries: dict[str, dict[str, Any]]) -> None:
        now = self._clock.monotonic
        slice_ends = now() + SLICE_SECONDS
        for session, summary in summaries.items():
            for tell in set(self._watching(session)):
                tell(summary)
            if now() > slice_ends:
                await asyncio.sleep(0)
                slice_ends = now() + SLICE_SECONDS

    async def _tell(self) -> None:
        while self._changed:
            sessions, self._changed = self._changed, set()
            erased, self._erased = self._erased, set()
            pause = sleep(self._clock, INTERVAL_SECONDS)
            try:
                with suppress(StoreDamaged):
                    summaries = {id: {"session": id, "status": "gone"} for id in erased}
                    for row in await self._store.find_sessions(sessions):
                        summaries[row.session] = summary_of(row)
                    await self._tell_all(summaries)
            except StoreFailed:
                self._changed |= sessions
                self._erased |= erased
            await pause
        self._telling = None
