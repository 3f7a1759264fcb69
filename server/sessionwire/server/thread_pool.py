"""The threads that run the handlers and hooks that aren't async."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

from sessionwire.logs import logger

MAX_THREADS = 200
MAX_WAITING_THREADS = 1000


@dataclass(eq=False)
class _Thread:
    user: str | None
    held: list[CapacityLimiter] = field(default_factory=list)
    task: asyncio.Task[object] | None = None

    def release(self) -> None:
        while self.held:
            self.held.pop().release_on_behalf_of(self)


class ThreadPool:
    """Kept apart from the threads of the app's routes, and with a share for each user.

    A thread can't be cancelled, so it counts until it returns, even if nobody waits for it.
    """

    def __init__(self, per_user: int) -> None:
        self._per_user = per_user
        self._all = CapacityLimiter(MAX_THREADS)
        self._by_user: WeakValueDictionary[str, CapacityLimiter] = WeakValueDictionary()
        self._running: dict[asyncio.Task[Any], _Thread] = {}  # By the task that called `run`.
        self._waiting: dict[asyncio.Task[Any], _Thread] = {}

    async def run(self, user: str | None, function: Callable[..., object], *args: object) -> object:
        limiters = [self._all]
        if user:
            limiters.insert(0, self._by_user.setdefault(user, CapacityLimiter(self._per_user)))
        caller, thread = asyncio.current_task(), _Thread(user)
        assert caller

        def ended(_: object) -> None:
            self._running.pop(caller, None)
            self._waiting.pop(caller, None)
            thread.release()

        try:
            for limiter in limiters:
                await limiter.acquire_on_behalf_of(thread)
                thread.held.append(limiter)
        except asyncio.CancelledError:
            thread.release()
            raise
        self._running[caller] = thread
        thread.task = asyncio.create_task(_outcome(function, args))
        thread.task.add_done_callback(ended)
        if isinstance(outcome := await asyncio.shield(thread.task), _Raised):
            raise outcome.error
        return outcome

    def release_slot(self, caller: asyncio.Task[Any]) -> None:
        """The caller's thread waits for a person, maybe for days, so it stops counting."""
        if not (thread := self._running.get(caller)) or not thread.held:
            return
        thread.release()
        self._waiting[caller] = thread
        if len(self._waiting) > MAX_WAITING_THREADS:
            [(user, _)] = Counter(other.user for other in self._waiting.values()).most_common(1)
            oldest = next(task for task, other in self._waiting.items() if other.user == user)
            logger.warning("Too many threads wait for a person. The oldest of %r is cut off.", user)
            del self._waiting[oldest]
            oldest.cancel()


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


async def _outcome(function: Callable[..., object], args: tuple[object, ...]) -> object:
    try:
        unlimited = CapacityLimiter(math.inf)
        return await to_thread.run_sync(function, *args, abandon_on_cancel=True, limiter=unlimited)
    except (Exception, SystemExit) as error:  # Out of a task, SystemExit would end the event loop.
        return _Raised(error)
