"""The command line: `python -m tools.bench.nodes`."""

from argparse import ArgumentParser
from itertools import product

from tools.bench.cli import add_quick, add_seconds, positive, run
from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.load import connected
from tools.bench.process import running_on
from tools.bench.tables import markdown, p50_p99
from tools.bench.workloads import Workload, chat_message
from tools.postgres import Postgres

from .contention import contend

_QUICK_SECONDS = 0.05
_IN_FLIGHT = 1, 16

Placements = dict[str, tuple[int, int]]
"""The ports of a session's two clients."""


async def _latency(node: Sessionwire, where: Placements, work: Workload, seconds: float) -> str:
    rows = []
    for n, (name, ports) in enumerate(where.items()):
        async with connected(node, work, *ports, prefix=f"latency{n}-") as load:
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
    node = Sessionwire(database="postgres")
    with Postgres() as postgres:
        async with running_on(node, postgres.url()) as a, running_on(node, postgres.url()) as b:
            where = {"one node": (a.port, a.port), "two nodes": (a.port, b.port)}
            print(await _latency(node, where, workload, seconds), end="\n\n", flush=True)
            print(await _contention(node, where, seconds / 2))


def main() -> None:
    parser = ArgumentParser(
        "python -m tools.bench.nodes", description="Time two nodes on PostgreSQL."
    )
    parser.add_argument("--rate", type=positive, default=100, help="ops a second; default: 100")
    add_seconds(parser, 10)
    add_quick(parser)
    options = parser.parse_args()
    workload = Workload(chat_message, sessions=20, clients=2, rate=options.rate)
    if options.quick:
        workload, options.seconds = workload.tiny(), _QUICK_SECONDS
    run("The run", report(workload, options.seconds))
    print("\nEvery event reached every client, once and in one order.")


if __name__ == "__main__":
    main()
