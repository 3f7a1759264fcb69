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

from .clock import TimeSlice
from .listing import SharedSummary, summary_of

INTERVAL_SECONDS = 0.25
MAX_REMEMBERED = 1000

Listener = Callable[[SharedSummary, SharedSummary | None], None]
"""Takes a summary, and the one before it if that is remembered."""


class Watches:
    """Watchers are indexed by id and prefix, so a change costs only those that match it."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        # By the prefix's length (None for a whole id), then by the prefix or the id.
        self._watchers: defaultdict[int | None, dict[str, dict[Listener, None]]] = defaultdict(dict)
        self._changed: set[str] = set()
        self._erased: set[str] = set()  # The changed sessions that may no longer be stored.
        self._sent: dict[str, SharedSummary] = {}  # The most recently sent comes last.
        self._notifying: asyncio.Task[None] | None = None

    def add(
        self, who: Identity, prefix: str, notify: Callable[[dict[str, Any]], None]
    ) -> Callable[[], None]:
        """Call `notify` with each new summary, until the returned function is called."""

        def notify_if_listed(summary: SharedSummary, before: SharedSummary | None) -> None:
            if is_listed(who, prefix, summary.common["session"]):
                shown = summary.shown_to(who)
                if not before or shown != before.shown_to(who):  # Another's mark is no news.
                    notify(shown)

        def remove() -> None:
            for length, key in keys:
                watchers = self._watchers[length]
                del watchers[key][notify_if_listed]
                if not watchers[key]:
                    del watchers[key]
                if not watchers:
                    del self._watchers[length]

        ids, prefixes = granted_within(who, prefix)
        keys = [(None, id) for id in ids] + [(len(start), start) for start in prefixes]
        for length, key in keys:
            self._watchers[length].setdefault(key, {})[notify_if_listed] = None
        return remove

    def changed(self, session: str) -> None:
        if session in self._changed:
            return
        if self._watchers and any(self._watching(session)):
            self._changed.add(session)
            self._notifying = self._notifying or asyncio.create_task(self._notify_until_quiet())
        else:
            self._sent.pop(session, None)

    def erased(self, session: str) -> None:
        self.changed(session)
        if session in self._changed:
            self._erased.add(session)

    async def stop(self) -> None:
        if self._notifying:
            self._notifying.cancel()
            await asyncio.wait([self._notifying])

    def _watching(self, session: str) -> Iterator[Listener]:
        for length, watchers in self._watchers.items():
            yield from watchers.get(session[:length], ())

    async def _notify_all(self, summaries: dict[str, SharedSummary]) -> None:
        time_slice = TimeSlice(self._clock)
        for session, summary in summaries.items():
            before = self._sent.pop(session, None)
            if summary.counts is not None:
                self._sent[session] = summary
            if len(self._sent) > MAX_REMEMBERED:
                del self._sent[next(iter(self._sent))]
            for notify in set(self._watching(session)):
                notify(summary, before)
            await time_slice.yield_if_over()

    async def _notify_until_quiet(self) -> None:
        while self._changed:
            sessions, self._changed = self._changed, set()
            erased, self._erased = self._erased, set()
            pause = sleep(self._clock, INTERVAL_SECONDS)
            try:
                with suppress(StoreDamaged):
                    summaries = {
                        id: SharedSummary({"session": id, "status": "gone"}) for id in erased
                    }
                    for row in await self._store.find_sessions(sessions):
                        summaries[row.session] = summary_of(row)
                    await self._notify_all(summaries)
            except StoreFailed:
                self._changed |= sessions
                self._erased |= erased
            await pause
        self._notifying = None
