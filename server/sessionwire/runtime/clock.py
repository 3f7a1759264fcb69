"""A node's time, on a wall clock that can step either way."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sessionwire.protocol.clock import Clock

STEP_MS = 1000
"""A smaller difference between the wall clock and elapsed time is drift."""
STALL_SECONDS = 2


class NodeClock:
    """The wall clock, for timestamps, with two readings that don't go back when it does."""

    def __init__(self, clock: Clock) -> None:
        self.now, self.monotonic, self.call_later = clock.now, clock.monotonic, clock.call_later
        self.disturbed_at = 0
        """The steady time of the last jump or store outage, which kept live work from renewing."""
        self._origin = self.now() - self._elapsed()
        self._latest, self._latest_elapsed = self.now(), self._elapsed()

    def steady(self) -> int:
        """The time that timers go by. It follows the wall clock forward, and runs on through a
        step back.
        """
        wall, elapsed = self.now(), self._elapsed()
        lead = self._origin + elapsed - wall
        if lead >= STEP_MS:
            return wall + lead
        if lead < 0:
            self._origin -= lead
            if lead <= -STEP_MS:
                self.disturbed_at = wall
        return wall

    def follow(self, stored: int) -> None:
        """Catch up with a steady time that an earlier run or another node has stored.

        Even a few seconds count: a node that is ahead takes the leases of one that lags.
        """
        if (lag := stored - self.steady()) > 0:
            self._origin = max(self._origin, stored - self._elapsed())
            if lag >= STEP_MS:
                self.disturbed_at = stored

    def note_outage(self) -> None:
        self.disturbed_at = self.steady()

    @contextmanager
    def noting_stall(self) -> Iterator[None]:
        """A store that hangs and then answers has been out too."""
        began = time.monotonic()
        yield
        if time.monotonic() - began > STALL_SECONDS:
            self.note_outage()

    def latest(self, seen: int = 0) -> int:
        """The time that orders tokens and revocations, no earlier than a wall time once `seen`.

        After a step back it runs at half speed until the wall clock has caught up, because other
        issuers' tokens go by that.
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
        """Take on the lead of an earlier run or another node."""
        self.latest((caught_up_at + self.now()) // 2)

    def _elapsed(self) -> int:
        return round(self.monotonic() * 1000)
