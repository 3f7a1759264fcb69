"""What happens with no client asking: checkpoints, timers, retention and unloading."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from zlib import crc32

from sessionwire.protocol.clock import Cancellable, sleep
from sessionwire.records import StoreDamaged
from sessionwire.storage import StoreFailed

from .clock import SharedTime
from .failures import unavailable
from .live_session import LiveSession
from .node import Node
from .requests import Answer, AwaitableCaller, CheckpointRequest, Request

LONGEST_TICK_MS = 100
CLAIM_MS = 5000
CLAIM_LIMIT = 100
RETENTION_CHECK_SECONDS = 60

# A checkpoint costs as much as several ops, and saves little replay after a short tail. So while
# many sessions wait for one, those with short tails skip intervals, until they could be unloaded.
MANY_CHECKPOINTS = 100
SHORT_TAIL_LINES = 64  # An event takes two lines.


class Scheduler:
    def __init__(
        self,
        node: Node,
        time: SharedTime,
        live: Mapping[str, LiveSession],
        submit: Callable[[Request], None],
    ) -> None:
        self._node, self._time, self._live, self._submit = node, time, live, submit
        self._clock, settings = node.clock, node.settings
        shortest = min(settings.stream_timeout, settings.idle_timeout)
        self._tick_seconds = min(LONGEST_TICK_MS, max(shortest // 5, 5)) / 1000
        self._interval_seconds = settings.checkpoint_interval / 1000
        self._max_skips = settings.unload_after // settings.checkpoint_interval - 1
        self._checkpoints: dict[str, Cancellable] = {}
        self._next_unloading = 0.0
        self._ticked = asyncio.Event()

    def start(self) -> list[Callable[[], Awaitable[None]]]:
        """Returns the loops that the caller has to run."""
        self._tick()
        return [self._fire_timers, self._enforce_retention]

    def stop(self) -> None:
        for timer in (self._next_tick, *self._checkpoints.values()):
            timer.cancel()

    def checkpoint_soon(self, session: str) -> None:
        if session not in self._checkpoints:
            # Each session has its own moment in the interval, so that they don't all come at once.
            phase = crc32(session.encode()) / 2**32 * self._interval_seconds
            self._schedule(session, (phase - self._clock.monotonic()) % self._interval_seconds, 0)

    def _schedule(self, session: str, seconds: float, skips: int) -> None:
        checkpoint = partial(self._checkpoint, session, skips)
        self._checkpoints[session] = self._clock.call_later(seconds, checkpoint)

    def _checkpoint(self, session: str, skips: int) -> None:
        is_busy = len(self._checkpoints) > MANY_CHECKPOINTS
        del self._checkpoints[session]
        live = self._live.get(session)
        if not (live and (log := live.kernel.session.log).is_checkpoint_worthwhile):
            return
        if is_busy and skips < self._max_skips and log.tail_lines < SHORT_TAIL_LINES:
            self._schedule(session, self._interval_seconds, skips + 1)
        else:
            self._wake([session])

    def _tick(self) -> None:
        clock, unload_after = self._clock, self._node.settings.unload_after
        self._next_tick = clock.call_later(self._tick_seconds, self._tick)
        self._ticked.set()
        clock.latest()  # It has to see the time before a step back, to notice the step.
        if clock.monotonic() >= self._next_unloading:
            self._next_unloading = clock.monotonic() + unload_after / 1000 / 4
            unused_since = clock.steady() - unload_after
            for live in [live for live in self._live.values() if not live.subscribers.sinks]:
                if live.is_idle and live.used_at <= unused_since:
                    live.close(unavailable())

    def _wake(self, sessions: Iterable[str], claimed: bool = False) -> list[asyncio.Future[Answer]]:
        answers = []
        for session in sessions:
            self._submit(CheckpointRequest(caller := AwaitableCaller(), session, claimed))
            answers.append(caller.future)
        return answers

    async def _fire_timers(self) -> None:
        """The store knows every session's next deadline, whether it is in memory or not."""
        node, clock = self._node, self._clock
        while await self._ticked.wait() and not node.draining:  # Leave waiting jobs to other nodes.
            self._ticked.clear()
            now = clock.steady()
            try:
                if clock.is_behind():
                    await self._time.synchronize()
                with clock.noting_stall():
                    due = await node.store.claim_due(now, now + CLAIM_MS, CLAIM_LIMIT)
            except (StoreFailed, StoreDamaged) as failure:
                node.committer.report(failure)
                continue
            answers = self._wake(due, claimed=True)
            if len(due) == CLAIM_LIMIT:
                await asyncio.wait(answers, timeout=1)
                self._ticked.set()

    async def _enforce_retention(self) -> None:
        """Finds the expired sessions whose deadline was stored under another `retention`."""
        node = self._node
        while retention := node.settings.retention:
            pause = sleep(self._clock, RETENTION_CHECK_SECONDS)
            cursor = (self._clock.now() - retention + 1, "")
            try:
                while rows := await node.store.list_sessions("", cursor, CLAIM_LIMIT):
                    await asyncio.wait(self._wake(row.session for row in rows), timeout=10)
                    cursor = (rows[-1].active, rows[-1].session)
            except (StoreFailed, StoreDamaged) as failure:
                node.committer.report(failure)
            await pause
