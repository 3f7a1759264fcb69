"""A node's time, on a wall clock that can step either way."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sessionwire.protocol.clock import Clock
from sessionwire.records import StoreDamaged
from sessionwire.storage import Store, StoreFailed

STEP_MS = 1000
"""A smaller difference between the wall clock and elapsed time is drift."""
STALL_SECONDS = 2
SLICE_SECONDS = 0.002
"""After this long on one client's or one session's backlog, others get the event loop."""


class NodeClock:
    """The wall clock, for timestamps, with two readings that don't go back when it does."""

    def __init__(self, clock: Clock) -> None:
        self.now, self.monotonic, self.call_later = clock.now, clock.monotonic, clock.call_later
        self.disturbed_at = 0
        """The steady time of the last jump or store outage, during which no lease was renewed."""
        self._origin = self.now() - self._elapsed()
        self._latest, self._latest_elapsed = self.now(), self._elapsed()

    def steady(self, wall: int = 0) -> int:
        """The time for timers. It follows the wall clock forward, and ignores its steps back."""
        wall = wall or self.now()
        lead = self._origin + int(self.monotonic() * 1000 + 0.5) - wall
        if lead >= STEP_MS:
            return wall + lead
        if lead < 0:
            self._origin -= lead
            if lead <= -STEP_MS:
                self.disturbed_at = wall
        return wall

    def follow(self, stored: int) -> None:
        """Catch up with a steady time that an earlier run or another node has stored.

        Even a few seconds matter, since a node that is ahead would take another node's leases.
        """
        if (lag := stored - self.steady()) > 0:
            self._origin = max(self._origin, stored - self._elapsed())
            if lag >= STEP_MS:
                self.disturbed_at = stored

    def note_outage(self) -> None:
        self.disturbed_at = self.steady()

    @contextmanager
    def noting_stall(self) -> Iterator[None]:
        """A store that hangs for a while counts as an outage too."""
        began = time.monotonic()
        yield
        if time.monotonic() - began > STALL_SECONDS:
            self.note_outage()

    def latest(self, seen: int = 0) -> int:
        """The time that orders tokens and revocations. It never falls below a `seen` wall time.

        After a step back it runs at half speed until the wall clock has caught up, because other
        issuers' tokens use the wall clock.
        """
        elapsed = self._elapsed()
        slowed = self._latest + (elapsed - self._latest_elapsed) // 2
        self._latest, self._latest_elapsed = max(self.now(), slowed, seen), elapsed
        return self._latest

    def is_behind(self) -> bool:
        """Whether the wall clock has yet to make up for a step back."""
        return self.latest() - self.now() >= STEP_MS

    def caught_up_at(self) -> int:
        """When the wall clock will have reached `latest`."""
        return 2 * self.latest() - self.now()

    def follow_latest(self, caught_up_at: int) -> None:
        """Catch up with the `latest` of an earlier run or another node."""
        self.latest((caught_up_at + self.now()) // 2)

    def _elapsed(self) -> int:
        return round(self.monotonic() * 1000)


class SharedTime:
    """Carries a step back of the wall clock to other nodes and later runs, through the store."""

    def __init__(self, store: Store, clock: NodeClock) -> None:
        self._store, self.clock = store, clock

    async def resume(self) -> None:
        with suppress(StoreFailed, StoreDamaged):  # Then the clock learns from each session loaded.
            for newest in await self._store.list_sessions("", None, 1):
                self.clock.follow(newest.active)
                self.clock.latest(newest.at)
            await self.synchronize()

    async def synchronize(self) -> None:
        stored = int(await self._store.read_metadata("clock") or 0)
        self.clock.follow_latest(stored)
        if self.clock.is_behind() and (own := self.clock.caught_up_at()) > stored + STEP_MS:
            await self._store.write_metadata("clock", b"%d" % own)


class TimeSlice:
    """Lets a long loop share the event loop."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.monotonic
        self._ends = self._now() + SLICE_SECONDS

    async def yield_if_over(self) -> None:
        if self._now() > self._ends:
            await asyncio.sleep(0)
            self._ends = self._now() + SLICE_SECONDS
