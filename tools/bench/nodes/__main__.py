"""The command line: `python -m tools.bench.nodes`."""

import gc
import sys
from argparse import ArgumentParser
from itertools import product

import uvloop

from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.figures import markdown, p50_p99
from tools.bench.load import connected
from tools.bench.options import add_quick, add_seconds, positive
from tools.bench.postgres import Postgres
from tools.bench.process import running_on
from tools.bench.websocket import BenchError
from tools.bench.workloads import Workload, chat_message

from .contention import contend

_QUICK_SECONDS = 0.05
_IN_FLIGHT = 1, 16

Placements = dict[str, tuple[int, int]]
"""The ports of a session's two clients."""


async def _crossing(node: Sessionwire, where: Placements, work: Workload, seconds: float) -> str:
    rows = []
    for n, (name, ports) in enumerate(where.items()):
        async with connected(node, work, *ports, prefix=f"crossing{n}-") as load:
            await load.pace(seconds / 10)
            rows.append((name, f"{work.rate:,}", *p50_p99(await load.pace(seconds))))
    return markdown(("writer and reader on", "ops/s", "p50 ms", "p99 ms"), rows)


async def _contention(node: Sessionwire, where: Placements, seconds: float) -> str:
    rows = []
    for n, (in_flight, name) in enumerate(product(_IN_FLIGHT, where)):
        elapsed, by_writer = await contend(node, f"shared{n}", where[name], in_flight, seconds)
        latencies = [latency for own in by_writer for latency in own]
        shares = " / ".join(f"{len(own) / len(latencies):.0%}" for own in by_writer)
        rate = f"{len(latencies) / elapsed:,.0f}"
        rows.append((name, str(in_flight), rate, *p50_p99(latencies), shares))
    header = "two writers on", "in flight each", "ops/s", "p50 ms", "p99 ms", "shares of the ops"
    return markdown(header, rows)


async def report(workload: Workload, seconds: float) -> None:
    node = Sessionwire(analysis=False, database="postgres")
    with Postgres() as postgres:
        async with running_on(node, postgres.url()) as a, running_on(node, postgres.url()) as b:
            where = {"one node": (a.port, a.port), "two nodes": (a.port, b.port)}
            print(await _crossing(node, where, workload, seconds), end="\n\n", flush=True)
            print(await _contention(node, where, seconds / 2))


def main() -> None:
    parser = ArgumentParser(
        "python -m tools.bench.nodes", description="Time two nodes on PostgreSQL."
    )
    parser.add_argument("--rate", type=positive, default=100, help="ops/s that cross; default: 100")
    add_seconds(parser, 10)
    add_quick(parser)
    options = parser.parse_args()
    workload = Workload(chat_message, sessions=20, clients=2, rate=options.rate)
    gc.disable()  # A pause in the generator would show up as the server's latency.
    try:
        if options.quick:
            uvloop.run(report(workload.tiny(), _QUICK_SECONDS))
        else:
            uvloop.run(report(workload, options.seconds))
    except BenchError as error:
        sys.exit(f"The run failed: {error}")
    print("\nEvery event reached every client, once and in one order.")


if __name__ == "__main__":
    main()
