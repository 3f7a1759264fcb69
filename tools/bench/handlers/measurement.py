"""One run against a fresh server, and the figures that come of it."""

import asyncio
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles
from time import monotonic, process_time

from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.load import PATIENCE
from tools.bench.process import running
from tools.bench.websocket import HOST, BenchError

from .schedule import TOKENS_PER_SECOND, Schedule
from .tab import Tab

TABS = 2
_LEAD_PER_SESSION = 0.004
"""Seconds between the questions and the first token, in which the handlers open their streams."""


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds, and shares are of one core."""

    tokens_per_second: float
    tokens_per_event: float
    p50: float
    p99: float
    server_share: float
    generator_share: float


class _Replying(Sessionwire):
    def command(self, store: str) -> list[str]:
        serve = ["-m", "sessionwire.cli", "serve", "tools.bench.handlers.app:wire", "--port", "0"]
        return ["env", f"BENCH_STORE={store}", sys.executable, *serve]


async def measure(sessions: int, seconds: int, store_dir: Path, cores: set[int]) -> Measurement:
    """Pins the server to the first of the cores, and this process to the last."""
    contender = _Replying(analysis=False)
    os.sched_setaffinity(0, {min(cores)})  # The server and all its threads inherit this.
    async with running(contender, store_dir) as server:
        os.sched_setaffinity(0, {max(cores)})
        with ExitStack() as sockets:
            groups = [[Tab(contender, f"s{n}") for _ in range(TABS)] for n in range(sessions)]
            tabs = [tab for group in groups for tab in group]
            for tab in tabs:
                await _connect(tab, server.port, sockets)
            await _all((tab.joined for tab in tabs), PATIENCE)

            start = monotonic() + sessions * _LEAD_PER_SESSION
            schedules = _staggered(start, sessions, seconds)
            for group, schedule in zip(groups, schedules, strict=True):
                group[0].ask(schedule)
            await asyncio.sleep(start - monotonic())

            clocks = (monotonic, server.cpu_seconds, process_time)
            before = [clock() for clock in clocks]
            await _all((tab.finished for tab in tabs), seconds + PATIENCE)
            elapsed, server_cpu, generator_cpu = (
                clock() - began for clock, began in zip(clocks, before, strict=True)
            )
    delays = [
        delay
        for group, schedule in zip(groups, schedules, strict=True)
        for delay in latencies(group, schedule)
    ]
    percentiles = quantiles(delays, n=100, method="inclusive")
    return Measurement(
        tokens_per_second=len(delays) / elapsed,
        tokens_per_event=len(delays) / sum(group[0].events for group in groups),
        p50=percentiles[49],
        p99=percentiles[98],
        server_share=server_cpu / elapsed,
        generator_share=generator_cpu / elapsed,
    )


def latencies(tabs: list[Tab], schedule: Schedule) -> list[float]:
    """For each token, the seconds from when it was due until the last tab had it."""
    arrivals = zip(*(tab.arrivals(schedule) for tab in tabs), strict=True)
    return [max(times) - schedule.due(number) for number, times in enumerate(arrivals)]


def _staggered(start: float, sessions: int, seconds: int) -> list[Schedule]:
    """Spread over one token's interval, since real replies are not in step."""
    step = 1 / TOKENS_PER_SECOND / sessions
    return [Schedule(start + n * step, seconds * TOKENS_PER_SECOND) for n in range(sessions)]


async def _connect(tab: Tab, port: int, cleanup: ExitStack) -> None:
    connecting = asyncio.get_running_loop().create_connection(lambda: tab, HOST, port)
    transport, _ = await asyncio.wait_for(connecting, PATIENCE)
    cleanup.callback(transport.abort)


async def _all(futures: Iterable[asyncio.Future[None]], seconds: float) -> None:
    try:
        await asyncio.wait_for(asyncio.gather(*futures), seconds)
    except TimeoutError:
        raise BenchError(f"some tabs were still waiting after {seconds} s") from None
