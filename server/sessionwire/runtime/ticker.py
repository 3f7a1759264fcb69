"""The shared tick on which all of a node's streams send their buffered text.

Streams that flush together share one commit, and each tab gets several tokens in one frame.
"""

import asyncio
from collections.abc import Callable
from itertools import islice
from math import ceil

# The interval grows with the number of streams, so that a busy node spends less on each token.
MIN_SECONDS = 0.05
SECONDS_PER_STREAM = 0.0007
MAX_SECONDS = 0.2
BATCH = 100
"""More streams than this take turns, since the last of a batch waits for all before it."""

Flush = Callable[[], None]


class Ticker:
    """It uses real time. A test's clock stands still, and text would never be sent."""

    def __init__(self) -> None:
        self._flushes: dict[Flush, None] = {}  # The one that is due first comes first.
        self._timer: asyncio.TimerHandle | None = None

    def add(self, flush: Flush) -> None:
        self._flushes[flush] = None
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(MIN_SECONDS, self._tick)

    def remove(self, flush: Flush) -> None:
        self._flushes.pop(flush, None)

    def _tick(self) -> None:
        flushes, self._timer = self._flushes, None
        if not (count := len(flushes)):
            return
        batches = ceil(count / BATCH)
        interval = min(MIN_SECONDS + count * SECONDS_PER_STREAM, MAX_SECONDS)
        self._timer = asyncio.get_running_loop().call_later(interval / batches, self._tick)
        for flush in list(islice(flushes, ceil(count / batches))):
            if flush in flushes:
                flushes[flush] = flushes.pop(flush)
                flush()
