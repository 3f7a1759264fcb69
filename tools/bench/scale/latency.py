"""Latency from one tab to another, during checkpoints and compaction, with a stalled reader."""

from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tools.bench.contenders.interface import Contender
from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.contenders.ws import PythonFloor
from tools.bench.load import connected
from tools.bench.process import running
from tools.bench.tab import Tab, subscribe
from tools.bench.tables import Row, markdown, ms, percentile
from tools.bench.websocket import BenchError
from tools.bench.workloads import Workload, chat_message

# Each log is full from the start, so that every checkpoint also trims it.
_WORKLOAD = Workload(chat_message, sessions=100, clients=2, rate=1000, history=100)
_SECONDS = 25
"""The stalled reader falls far enough behind to be closed after 15 to 20 s."""
_HEADER = "server", "p50 ms", "p99 ms", "p99 of each round", "max ms", "server CPU", "generator CPU"


class _Round(NamedTuple):
    p50: float
    p99: float
    longest: float
    server_share: float
    generator_share: float


async def report(options: Namespace) -> str:
    """`python-floor` runs too, to show how much of the tail latency is the machine's."""
    workload, seconds, rounds = (
        (_WORKLOAD.tiny(), 0.05, 1) if options.quick else (_WORKLOAD, _SECONDS, 3)
    )
    kept = str(workload.history)
    contenders: dict[str, Contender] = {
        "sessionwire": Sessionwire(max_log_events=kept),
        "sessionwire+analysis": Sessionwire(analysis=True, max_log_events=kept),
        "python-floor": PythonFloor(),
    }
    results = defaultdict(list)
    for _, name in product(range(rounds), list(contenders)[: 1 if options.quick else None]):
        results[name].append(await _measure(contenders[name], workload, seconds, options.store_dir))
    return markdown(_HEADER, [_row(name, each) for name, each in results.items()])


def _row(name: str, rounds: list[_Round]) -> Row:
    middle = _Round(*map(median, zip(*rounds, strict=True)))
    return (
        name,
        ms(middle.p50),
        ms(middle.p99),
        ", ".join(ms(each.p99) for each in rounds),
        ms(max(each.longest for each in rounds)),
        f"{middle.server_share:.0%}",
        f"{middle.generator_share:.0%}",
    )


async def _measure(
    contender: Contender, workload: Workload, seconds: float, store_dir: Path
) -> _Round:
    async with (
        running(contender, store_dir) as server,
        connected(contender, workload, server.port) as load,
    ):
        await load.pace(seconds / 10)
        with ExitStack() as sockets:
            if isinstance(contender, Sessionwire):
                everything = [subscribe(session.name) for session in load.sessions]
                reader = Tab(contender.token("stalled", "viewer"), everything)
                await reader.open(server.port, sockets)
                reader.stall()
            with server.timed() as usage:
                latencies = await load.pace(seconds)
        if isinstance(contender, Sessionwire) and seconds == _SECONDS:
            _check_compacted(server.count_rows("log"), len(latencies))
    p50, p99 = percentile(latencies, 50), percentile(latencies, 99)
    shares = usage.server_cpu / usage.elapsed, usage.generator_cpu / usage.elapsed
    return _Round(p50, p99, max(latencies), *shares)


def _check_compacted(log_rows: int, ops: int) -> None:
    if log_rows >= ops:
        raise BenchError(f"the log wasn't compacted: it has {log_rows} rows after {ops} ops")
