"""Bounds the memory and the time that one subject's sessions take.

A loaded session counts toward the limited subject who last used it. Past the budget, that subject's
least recently used sessions are unloaded. They keep their subscribers, and load again when needed.
"""

import asyncio
from collections.abc import Iterable
from typing import Protocol
from weakref import WeakValueDictionary

from sessionwire.kernel import jobs
from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.errors import SessionwireError
from sessionwire.settings import KIB, MIB

SCHEDULER = "\0"
"""The subject that is charged for the sessions that only a timer has loaded."""
SMALL_MEMORY = MIB
SLOW_LOAD_SECONDS = 0.005
SLOW_REQUEST_SECONDS = 0.02

# The store's work can't be timed for one request, so it is charged by the byte.
READ_SECONDS_PER_BYTE = 3e-9
WRITE_SECONDS_PER_BYTE = 20e-9
FREE_WRITE_BYTES = 16 * KIB


class Loadable(Protocol):
    """A live session, as a budget sees it."""

    kernel: Kernel

    @property
    def is_unloading(self) -> bool: ...

    def unload(self) -> None: ...

    def start_worker(self) -> None: ...


class Budget:
    """One subject's. Its sessions load one at a time, since their size is known only afterwards."""

    def __init__(self, sub: str, limit: int) -> None:
        self.sub = sub
        self.paused_until = 0.0  # After a slow request, others get the event loop for as long.
        self._limit = limit
        self._loaded: dict[Loadable, int] = {}  # With their memory, least recently used first.
        self._total = 0
        self._is_loading = False
        self._waiting: dict[Loadable, None] = {}

    def charge(self, live: Loadable) -> None:
        memory = live.kernel.session.memory
        self._total += memory - self._loaded.pop(live, 0)
        self._loaded[live] = memory
        if self._total > self._limit:
            self._evict(sparing=live)

    def release(self, live: Loadable) -> None:
        self._total -= self._loaded.pop(live, 0)
        self._waiting.pop(live, None)
        self.wake_next()

    def limit_for(self, live: Loadable, tx: Transaction) -> int | None:
        """How much memory an op may grow a pinned session to. It refuses to pin one too many."""
        if _is_pinned(live):
            return self._left_for(live)
        if _memory(live) > SMALL_MEMORY and jobs.were_added(tx):
            self._check_may_pin(live)
        return None

    def start_load(self, live: Loadable) -> bool:
        """If the session has to wait, its worker is started again later."""
        if not self._may_load():
            self._waiting[live] = None
            return False
        self._waiting.pop(live, None)
        self._is_loading = True
        return True

    def end_load(self, seconds: float) -> None:
        """After a slow load, others get the event loop for as long."""
        pause = seconds if seconds >= SLOW_LOAD_SECONDS else 0
        if pause or self._waiting:
            asyncio.get_running_loop().call_later(pause, self._end_pause)
        else:
            self._is_loading = False

    def wake_next(self) -> None:
        if self._waiting and self._may_load():
            self._waiting.pop(live := next(iter(self._waiting)))
            live.start_worker()

    def _end_pause(self) -> None:
        self._is_loading = False
        self.wake_next()

    def _may_load(self) -> bool:
        is_full = self._total > self._limit and any(each.is_unloading for each in self._loaded)
        return not (self._is_loading or is_full)

    def _pinned_besides(self, live: Loadable) -> list[Loadable]:
        return [other for other in self._loaded if other is not live and _is_pinned(other)]

    def _left_for(self, live: Loadable) -> int:
        """A pinned session counts twice, since its handler holds a replica."""
        pinned = self._pinned_besides(live)
        if sum(map(_memory, pinned)) > self._limit // 4:
            self._measure(pinned)
        return self._limit // 2 - sum(map(_memory, pinned))

    def _check_may_pin(self, live: Loadable) -> None:
        """One large session may always wait for a handler, and so may any number of small ones."""
        live.kernel.session.measure()
        is_too_large = _memory(live) > max(SMALL_MEMORY, self._left_for(live))
        if is_too_large and any(
            _memory(each) > SMALL_MEMORY for each in self._pinned_besides(live)
        ):
            raise SessionwireError(
                "too_large",
                "Too many of your large sessions are waiting for their handlers. Try again later.",
            )

    def _measure(self, sessions: Iterable[Loadable]) -> None:
        for live in sessions:
            if live.kernel.session.measure():
                self._total += live.kernel.session.memory - self._loaded[live]
                self._loaded[live] = live.kernel.session.memory

    def _evict(self, sparing: Loadable) -> None:
        self._measure(self._loaded)
        excess = self._total - self._limit * 7 // 8  # Without slack, this would run for every op.
        for live, memory in list(self._loaded.items()):
            if excess > 0 and live is not sparing and not _is_pinned(live):
                excess -= memory
                live.unload()


class Budgets:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_subject: WeakValueDictionary[str, Budget] = WeakValueDictionary()

    def of(self, sub: str) -> Budget:
        if not (budget := self._by_subject.get(sub)):
            budget = self._by_subject[sub] = Budget(sub, self._limit)
        return budget


def _memory(live: Loadable) -> int:
    return live.kernel.session.users_memory


def _is_pinned(live: Loadable) -> bool:
    """A session can't be unloaded while a handler runs in it, or is due in it if it is large."""
    internal = live.kernel.session.internal
    runs, due = live.kernel.env.registry.runs, internal["jobs"] and not internal["failingSince"]
    is_running = internal["run"] in runs
    for queue in internal["queues"].values():
        is_running = is_running or queue["run"] in runs
    return is_running or (bool(due) and _memory(live) > SMALL_MEMORY)
