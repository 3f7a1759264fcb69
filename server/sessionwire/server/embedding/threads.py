"""Threads for the app's plain functions."""

import asyncio
import math
from collections.abc import Callable
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

MAX_THREADS = 200


class Threads:
    """Apart from those of the app's routes, and with a share for each user.

    A thread can't be cancelled, so it counts until it returns, even if nobody waits for it.
    """

    def __init__(self, per_user: int) -> None:
        self._per_user = per_user
        self._all = CapacityLimiter(MAX_THREADS)
        self._by_user: WeakValueDictionary[str, CapacityLimiter] = WeakValueDictionary()
        self._running: set[asyncio.Task[object]] = set()

    async def run(self, user: str | None, function: Callable[..., object], *args: object) -> object:
        limiters = [self._all]
        if user:
            limiters.insert(0, self._by_user.setdefault(user, CapacityLimiter(self._per_user)))
        ticket, held = object(), list[CapacityLimiter]()

        def release() -> None:
            for limiter in held:
                limiter.release_on_behalf_of(ticket)

        def ended(task: asyncio.Task[object]) -> None:
            self._running.discard(task)
            release()

        try:
            for limiter in limiters:
                await limiter.acquire_on_behalf_of(ticket)
                held.append(limiter)
        except asyncio.CancelledError:
            release()
            raise
        task = asyncio.create_task(_outcome(function, args))
        self._running.add(task)
        task.add_done_callback(ended)
        if isinstance(outcome := await asyncio.shield(task), _Raised):
            raise outcome.error
        return outcome


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


async def _outcome(function: Callable[..., object], args: tuple[object, ...]) -> object:
    try:
        unlimited = CapacityLimiter(math.inf)
        return await to_thread.run_sync(function, *args, abandon_on_cancel=True, limiter=unlimited)
    except (Exception, SystemExit) as error:  # Out of a task, SystemExit would end the event loop.
        return _Raised(error)
