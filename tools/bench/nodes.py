"""Two nodes on one PostgreSQL: `python -m tools.bench.nodes`."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from time import perf_counter

from tools.postgres import Postgres

from .cli import new_parser, run
from .contenders import Contender, Op, Sessionwire
from .errors import BenchError
from .load import connected
from .process import running_on
from .tab import WaitingClient
from .tables import markdown, p50_p99
from .workloads import Workload, chat_message

_QUICK_SECONDS = 0.05
_IN_FLIGHT = 1, 16

Placements = dict[str, tuple[int, int]]
"""The ports of a session's two clients."""


class Writer(WaitingClient):
    """Sends an op for each ack, and records every event of the session, whoever caused it."""

    def __init__(self, contender: Contender, session: str, name: str) -> None:
        super().__init__(contender.path, contender.join(session))
        self._contender, self._session, self.name = contender, session, name
        self.sent: dict[str, float] = {}
        self.events: list[str] = []
        self.event_times: list[float] = []
        self.acks = 0
        self.joined = False
        self.deadline = 0.0

    def write(self, count: int) -> None:
        numbers = range(len(self.sent), len(self.sent) + count)
        ops = [Op(self._session, f"#{self.name}:{n + 1}", *chat_message(n)) for n in numbers]
        self.sent |= dict.fromkeys((op.id for op in ops), perf_counter())
        self.send(self._contender.encode(ops))

    async def wait_for(self, events: int = 0) -> None:
        """Until the writer has joined, has all its acks, and has this many events."""
        await self.until(
            lambda: self.joined and self.acks >= len(self.sent) and len(self.events) >= events
        )

    def handle(self, payloads: list[bytes]) -> None:
        now = perf_counter()
        for frame in map(self._contender.decode, payloads):
            self.events += frame.events
            self.event_times += [now] * len(frame.events)
            self.acks += frame.acks
            self.joined |= frame.joined
            if frame.acks and now < self.deadline:
                self.write(frame.acks)


async def contend(
    contender: Contender, session: str, ports: Sequence[int], in_flight: int, seconds: float
) -> tuple[float, list[list[float]]]:
    """A writer on each port. Returns the seconds that it took, and each writer's latencies."""
    writers = [Writer(contender, session, f"w{n}") for n in range(len(ports))]
    with ExitStack() as sockets:
        for writer, port in zip(writers, ports, strict=True):
            await writer.connect(port, sockets)
            await writer.wait_for()
        start = perf_counter()
        for writer in writers:
            writer.deadline = start + seconds
            writer.write(in_flight)
        for writer in writers:
            await writer.wait_for()
        for writer in writers:
            await writer.wait_for(events=sum(len(each.sent) for each in writers))
        elapsed = perf_counter() - start
    check_one_order([list(w.sent) for w in writers], [w.events for w in writers])
    last_times = map(max, zip(*(writer.event_times for writer in writers), strict=True))
    delivered = dict(zip(writers[0].events, last_times, strict=True))
    return elapsed, [[delivered[id] - at for id, at in w.sent.items()] for w in writers]


def check_one_order(sent: Sequence[list[str]], seen: Sequence[list[str]]) -> None:
    order = seen[0]
    if any(events != order for events in seen):
        raise BenchError("two clients of one session saw different events")
    for ops in sent:
        own = set(ops)
        if [id for id in order if id in own] != ops:
            raise BenchError("a writer's ops were lost, doubled or reordered")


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
    parser = new_parser("tools.bench.nodes", "Time two nodes.", seconds=10, store_dir=False)
    options = parser.parse_args()
    workload = Workload(chat_message, sessions=20, clients=2, rate=100)
    if options.quick:
        workload, options.seconds = workload.tiny(), _QUICK_SECONDS
    run("The run", report(workload, options.seconds))
    print("\nEvery event reached every client, once and in one order.")


if __name__ == "__main__":
    main()
