"""One session, written through several connections at once."""

from collections.abc import Sequence
from contextlib import ExitStack
from time import perf_counter

from tools.bench.contenders.interface import Contender, Op
from tools.bench.tab import WaitingClient
from tools.bench.websocket import BenchError
from tools.bench.workloads import chat_message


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
