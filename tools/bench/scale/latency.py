"""From a send to another tab, while checkpoints, compaction and a stalled reader go on."""

from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import NamedTuple

from tools.bench.contender import Contender
from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.contenders.ws import PythonFloor
from tools.bench.figures import Row, markdown, ms, percentile
from tools.bench.load import connected
from tools.bench.process import running
from tools.bench.websocket import BenchError
from tools.bench.workloads import Workload, chat_message

from . import store_file
from .tab import Tab, subscribe

# Each log is full from the start, so that every checkpoint also trims it.
_WORKLOAD = Workload(chat_message, sessions=100, clients=2, rate=1000, history=100)
_SECONDS = 25
"""The stalled reader falls far enough behind to be closed after 15 to 20."""
_HEADER = "server", "p50 ms", "p99 ms", "p99 of each round", "max ms", "server CPU", "generator CPU"


class _Round(NamedTuple):
    p50: float
    p99: float
    longest: float
    server_share: float
    generator_share: float


async def report(options: Namespace) -> str:
    """The floor takes its turns too. It shows how much of the tail is the machine's own."""
    workload, seconds, rounds = (
        (_WORKLOAD.tiny(), 0.05, 1) if options.quick else (_WORKLOAD, _SECONDS, 3)
    )
    kept = str(workload.history)
    contenders: dict[str, Contender] = {
        "sessionwire": Sessionwire(analysis=False, max_log_events=kept),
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
            clocks = (perf_counter, server.cpu_seconds, process_time)
            before = [clock() for clock in clocks]
            latencies = await load.pace(seconds)
            elapsed, *cpu = (clock() - start for clock, start in zip(clocks, before, strict=True))
        if isinstance(contender, Sessionwire) and seconds == _SECONDS:
            _check_compacted(store_file.rows(server.store, "log"), len(latencies))
    p50, p99 = percentile(latencies, 50), percentile(latencies, 99)
    return _Round(p50, p99, max(latencies), *(spent / elapsed for spent in cpu))


def _check_compacted(log_rows: int, ops: int) -> None:
    if log_rows >= ops:
        raise BenchError(f"the log wasn't compacted: it has {log_rows} rows after {ops} ops")
