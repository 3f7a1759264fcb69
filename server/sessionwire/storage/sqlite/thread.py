"""The one thread that uses the connection."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from ..interface import StoreFailed

T = TypeVar("T")
Args = TypeVarTuple("Args")
_Call = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]


class StoreThread:
    """`ThreadPoolExecutor`'s locks and second future would add 15% to a lone op's CPU time."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._outcomes: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()
        self._has_woken_loop = self._is_stopped = False
        threading.Thread(target=self._work, name="sessionwire-sqlite", daemon=True).start()

    def run(self, work: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        """Calls run in the order in which they were made."""
        if self._is_stopped:
            raise StoreFailed("the store is closed")
        future = self._loop.create_future()
        self._calls.put((future, work, args))
        return future

    def stop(self) -> None:
        self._is_stopped = True
        self._calls.put(None)

    def _work(self) -> None:
        for future, work, args in iter(self._calls.get, None):
            try:
                self._outcomes.append((future, work(*args), None))
            except Exception as error:
                self._outcomes.append((future, None, error))
            if not self._has_woken_loop:
                self._has_woken_loop = True
                with suppress(RuntimeError):  # The loop is closed, so nobody waits.
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._has_woken_loop = False  # Reset first, or an outcome added meanwhile would wait.
        while self._outcomes:
            future, result, error = self._outcomes.popleft()
            if future.cancelled():
                continue
            if error:
                future.set_exception(error)
            else:
                future.set_result(result)
