"""What happens with no client asking: checkpoints, timers, retention and unloading."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

from sessionwire.protocol.clock import Cancellable, sleep

from ..stores import StoreDamaged, StoreFailed
from .requests import Awaited, Tidy

if TYPE_CHECKING:
    from .engine import Engine

LONGEST_TICK_MS = 100
CLAIM_MS = 5000
CLAIM_LIMIT = 100
RETENTION_CHECK_SECONDS = 60

# A checkpoint costs as much as several ops, and saves little replay behind a short tail. So while
# many sessions wait for one, those with short tails sit out rounds, until they could be unloaded.
MANY_CHECKPOINTS = 100
SHORT_TAIL_LINES = 64  # An event takes two.


class Housekeeper:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        settings = engine.settings
        shortest = min(settings.stream_timeout, settings.idle_timeout)
        self._tick_seconds = min(LONGEST_TICK_MS, max(shortest // 5, 5)) / 1000
        self._interval_seconds = settings.checkpoint_interval / 1000
        self._rounds_to_sit_out = settings.unload_after // settings.checkpoint_interval - 1
        self._checkpoints: dict[str, Cancellable] = {}
        self._next_unloading = 0.0
        self._ticked = asyncio.Event()

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._fire_timers())]
        if retention := self._engine.settings.retention:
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
            interval, clock = self._interval_seconds, self._engine.clock
            phase = crc32(session.encode()) / 2**32 * interval
            wait = (phase - clock.monotonic()) % interval
            self._checkpoints[session] = clock.call_later(wait, partial(self._checkpoint, session))

    def _checkpoint(self, session: str, rounds_sat_out: int = 0) -> None:
        engine = self._engine
        loaded = engine.loaded(session)
        if not (loaded and loaded.has_earned_checkpoint):
            del self._checkpoints[session]
        elif (
            len(self._checkpoints) > MANY_CHECKPOINTS
            and rounds_sat_out < self._rounds_to_sit_out
            and loaded.tail_lines < SHORT_TAIL_LINES
        ):
            again = partial(self._checkpoint, session, rounds_sat_out + 1)
            self._checkpoints[session] = engine.clock.call_later(self._interval_seconds, again)
        else:
            del self._checkpoints[session]
            engine.submit(Tidy(Awaited(), session, claimed=False))

    def _tick(self) -> None:
        engine = self._engine
        self._next_tick = engine.clock.call_later(self._tick_seconds, self._tick)
        self._ticked.set()
        engine.clock.latest()  # It has to have seen the time from before a step back.
        now = engine.clock.monotonic()
        if now >= self._next_unloading:
            self._next_unloading = now + engine.settings.unload_after / 1000 / 4
            engine.unload_unused()

    async def _fire_timers(self) -> None:
        """The store knows every session's next deadline, whether it is in memory or not."""
        engine = self._engine
        while await self._ticked.wait():
            self._ticked.clear()
            if engine.draining:  # Waiting jobs have to come to another node's notice.
                return
            now = engine.clock.steady()
            try:
                if engine.clock.is_behind():
                    await engine.share_step_back()
                with engine.clock.noting_stall():
                    due = await engine.store.claim_due(now, now + CLAIM_MS, CLAIM_LIMIT)
            except (StoreFailed, StoreDamaged) as failure:
                engine.committer.report(failure)
                continue
            callers = [Awaited() for _ in due]
            for session, caller in zip(due, callers, strict=True):
                engine.submit(Tidy(caller, session, claimed=True))
            if len(due) == CLAIM_LIMIT:
                await asyncio.wait([caller.future for caller in callers], timeout=1)
                self._ticked.set()

    async def _enforce(self, retention: int) -> None:
        """Find the expired sessions whose stored deadline dates from another retention, or none."""
        engine = self._engine
        while True:
            pause = sleep(engine.clock, RETENTION_CHECK_SECONDS)
            place = (engine.clock.now() - retention + 1, "")
            try:
                while rows := await engine.store.list_sessions("", place, CLAIM_LIMIT):
                    callers = {row.session: Awaited() for row in rows}
                    for session, caller in callers.items():
                        engine.submit(Tidy(caller, session, claimed=False))
                    await asyncio.wait([caller.future for caller in callers.values()], timeout=10)
                    place = (rows[-1].active, rows[-1].session)
            except (StoreFailed, StoreDamaged) as failure:
                engine.committer.report(failure)
            await pause
