"""What happens with no client asking: checkpoints, timers, retention and unloading."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

from sessionwire.protocol.clock import Cancellable, sleep
from sessionwire.records import StoreDamaged
from sessionwire.storage import StoreFailed

from .requests import AwaitableCaller, CheckpointRequest

if TYPE_CHECKING:
    from .runtime import Runtime

LONGEST_TICK_MS = 100
CLAIM_MS = 5000
CLAIM_LIMIT = 100
RETENTION_CHECK_SECONDS = 60

# A checkpoint costs as much as several ops, and saves little replay behind a short tail. So while
# many sessions wait for one, those with short tails sit out rounds, until they could be unloaded.
MANY_CHECKPOINTS = 100
SHORT_TAIL_LINES = 64  # An event takes two.


class Scheduler:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        settings = runtime.settings
        shortest = min(settings.stream_timeout, settings.idle_timeout)
        self._tick_seconds = min(LONGEST_TICK_MS, max(shortest // 5, 5)) / 1000
        self._interval_seconds = settings.checkpoint_interval / 1000
        self._rounds_to_sit_out = settings.unload_after // settings.checkpoint_interval - 1
        self._checkpoints: dict[str, Cancellable] = {}
        self._next_unloading = 0.0
        self._ticked = asyncio.Event()

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._fire_timers())]
        if retention := self._runtime.settings.retention:
            self._tasks.append(asyncio.create_task(self._enforce(retention)))
        self._tick()

    async def stop(self) -> None:
        self._next_tick.cancel()
        for task in (*self._checkpoints.values(), *self._tasks):
            task.cancel()
        await asyncio.wait(self._tasks)

    def checkpoint_soon(self, session: str) -> None:
        if session not in self._checkpoints:
            # Each session has its own moment in the interval, so that they don't all come at once.
            interval, clock = self._interval_seconds, self._runtime.clock
            phase = crc32(session.encode()) / 2**32 * interval
            wait = (phase - clock.monotonic()) % interval
            self._checkpoints[session] = clock.call_later(wait, partial(self._checkpoint, session))

    def _checkpoint(self, session: str, rounds_sat_out: int = 0) -> None:
        runtime = self._runtime
        loaded = runtime.loaded(session)
        if not (loaded and loaded.has_earned_checkpoint):
            del self._checkpoints[session]
        elif (
            len(self._checkpoints) > MANY_CHECKPOINTS
            and rounds_sat_out < self._rounds_to_sit_out
            and loaded.tail_lines < SHORT_TAIL_LINES
        ):
            again = partial(self._checkpoint, session, rounds_sat_out + 1)
            self._checkpoints[session] = runtime.clock.call_later(self._interval_seconds, again)
        else:
            del self._checkpoints[session]
            runtime.submit(CheckpointRequest(AwaitableCaller(), session, claimed=False))

    def _tick(self) -> None:
        runtime = self._runtime
        self._next_tick = runtime.clock.call_later(self._tick_seconds, self._tick)
        self._ticked.set()
        runtime.clock.latest()  # It has to have seen the time from before a step back.
        now = runtime.clock.monotonic()
        if now >= self._next_unloading:
            self._next_unloading = now + runtime.settings.unload_after / 1000 / 4
            runtime.unload_unused()

    async def _fire_timers(self) -> None:
        """The store knows every session's next deadline, whether it is in memory or not."""
        runtime = self._runtime
        while await self._ticked.wait():
            self._ticked.clear()
            if runtime.draining:  # Waiting jobs have to come to another node's notice.
                return
            now = runtime.clock.steady()
            try:
                if runtime.clock.is_behind():
                    await runtime.share_step_back()
                with runtime.clock.noting_stall():
                    due = await runtime.store.claim_due(now, now + CLAIM_MS, CLAIM_LIMIT)
            except (StoreFailed, StoreDamaged) as failure:
                runtime.committer.report(failure)
                continue
            callers = [AwaitableCaller() for _ in due]
            for session, caller in zip(due, callers, strict=True):
                runtime.submit(CheckpointRequest(caller, session, claimed=True))
            if len(due) == CLAIM_LIMIT:
                await asyncio.wait([caller.future for caller in callers], timeout=1)
                self._ticked.set()

    async def _enforce(self, retention: int) -> None:
        """Find the expired sessions whose stored deadline dates from another retention, or none."""
        runtime = self._runtime
        while True:
            pause = sleep(runtime.clock, RETENTION_CHECK_SECONDS)
            place = (runtime.clock.now() - retention + 1, "")
            try:
                while rows := await runtime.store.list_sessions("", place, CLAIM_LIMIT):
                    callers = {row.session: AwaitableCaller() for row in rows}
                    for session, caller in callers.items():
                        runtime.submit(CheckpointRequest(caller, session, claimed=False))
                    await asyncio.wait([caller.future for caller in callers.values()], timeout=10)
                    place = (rows[-1].active, rows[-1].session)
            except (StoreFailed, StoreDamaged) as failure:
                runtime.committer.report(failure)
            await pause
