"""The load generator, which checks every delivery."""

import asyncio
import math
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import lru_cache
from itertools import cycle, islice
from time import perf_counter, sleep

from .contenders import Contender, Op
from .errors import BenchError
from .websocket import WebSocket
from .workloads import Workload

TIMEOUT_SECONDS = 120
"""How long a server gets to deliver the outstanding answers."""

_HISTORY_IN_FLIGHT = 50


@asynccontextmanager
async def connected(
    contender: Contender, workload: Workload, *ports: int, prefix: str = "s"
) -> AsyncIterator["Load"]:
    """A session's clients take the ports in turn. A server with a store first gets the history."""
    load = Load(contender, workload, prefix)
    with ExitStack() as sockets:
        await load.connect(ports, sockets)
        if contender.database:
            await load.write_history()
        yield load


class Load:
    """Every client of one run. A phase ends when no answer is outstanding.

    A phase returns, for each op, the seconds until the last client of that session had it.
    """

    def __init__(self, contender: Contender, workload: Workload, prefix: str) -> None:
        self.contender, self.workload = contender, workload
        self.decode = lru_cache(maxsize=256)(contender.decode)
        self.last_op = sys.maxsize
        self.refill_until = 0.0
        """Until then, each ack is answered with another op."""
        self.sessions = [Session(f"{prefix}{n}", self) for n in range(workload.sessions)]
        self._turns = cycle(self.sessions)
        self._outstanding = 0
        self._error: Exception | None = None
        self._finished = asyncio.Event()

    async def connect(self, ports: Sequence[int], cleanup: ExitStack) -> None:
        self.expect(self.workload.sessions * self.workload.clients)
        for session in self.sessions:
            for port in islice(cycle(ports), self.workload.clients):
                client = Client(session, self)
                await client.connect(port, cleanup)
                session.clients.append(client)
        await self._finish(TIMEOUT_SECONDS)

    async def write_history(self) -> None:
        self.last_op, self.refill_until = self.workload.history, math.inf
        for session in self.sessions:
            session.write(_HISTORY_IN_FLIGHT, perf_counter())
        await self._finish(TIMEOUT_SECONDS)

    async def saturate(self, seconds: float) -> list[float]:
        """A closed loop, for throughput. Its latencies show only its own queueing."""
        self.refill_until = perf_counter() + seconds
        for session in self.sessions:
            session.write(self.workload.in_flight, perf_counter())
        return await self._finish(seconds + TIMEOUT_SECONDS)

    async def pace(self, seconds: float, burst: int = 1) -> list[float]:
        """An open loop. Each op is timed from when it was due, so a stall can't hide."""
        start, rate = perf_counter(), self.workload.rate
        for number in range(0, math.ceil(seconds * rate), burst):
            due = start + number / rate
            if (early := due - perf_counter()) > 0:
                await asyncio.to_thread(sleep, early)  # The loop's timers round to milliseconds.
            if self._error:
                break
            for session in islice(self._turns, burst):
                session.write(1, due)
        return await self._finish(TIMEOUT_SECONDS)

    def expect(self, answers: int) -> None:
        self._outstanding += answers

    def receive(self, answers: int) -> None:
        self._outstanding -= answers
        if not self._outstanding:
            self._finished.set()

    def fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._finished.set()

    async def _finish(self, seconds: float) -> list[float]:
        self._finished.clear()
        if self._outstanding and not self._error:
            try:
                await asyncio.wait_for(self._finished.wait(), seconds)
            except TimeoutError:
                self.fail(BenchError(f"{self._outstanding} joins, events or acks never arrived"))
        if self._error:
            raise self._error
        self.last_op, self.refill_until = sys.maxsize, 0
        return [latency for session in self.sessions for latency in session.end_phase()]


class Session:
    """What was sent in one session during this phase, and when."""

    def __init__(self, name: str, load: Load) -> None:
        self.name = name
        self.clients: list[Client] = []
        self.op_ids: list[str] = []
        self.delivered_at: list[float] = []
        self._due_at: list[float] = []
        self._written = 0
        self._load = load

    def write(self, count: int, due: float) -> None:
        """Send the next ops, as far as the phase allows."""
        load, first = self._load, self._written
        ops = [
            Op(self.name, f"#{self.name}:{number + 1}", *load.workload.action(number))
            for number in range(first, min(first + count, load.last_op))
        ]
        if not ops:
            return
        self._written += len(ops)
        self.op_ids += [op.id for op in ops]
        self._due_at += [due] * len(ops)
        self.delivered_at += [math.inf] * len(ops)
        load.expect(len(ops) * (len(self.clients) + 1))  # An event for each client, and one ack.
        self.clients[0].send(load.contender.encode(ops))

    def end_phase(self) -> list[float]:
        latencies = [end - due for due, end in zip(self._due_at, self.delivered_at, strict=True)]
        for client in self.clients:
            if client.seen != len(self.op_ids):
                raise BenchError(f"a client got {client.seen} events, {len(self.op_ids)} were due")
            client.seen = 0
        self.op_ids, self._due_at, self.delivered_at = [], [], []
        return latencies


class Client(WebSocket):
    def __init__(self, session: Session, load: Load) -> None:
        super().__init__(load.contender.path)
        self._session, self._load = session, load
        self.seen = 0

    def opened(self) -> None:
        self.send([self._load.contender.join(self._session.name)])

    def received(self, payloads: list[bytes]) -> None:
        now = perf_counter()
        events: list[str] = []
        acks = joins = 0
        for frame in map(self._load.decode, payloads):
            events += frame.events
            acks += frame.acks
            joins += frame.joined
            if frame.reply:
                self.send([frame.reply])
        self._check(events, now)
        if acks and now < self._load.refill_until:
            self._session.write(acks, now)
        if answers := len(events) + acks + joins:
            self._load.receive(answers)

    def failed(self, error: Exception) -> None:
        self._load.fail(error)

    def _check(self, events: list[str], now: float) -> None:
        span = slice(self.seen, self.seen + len(events))
        if events != (due := self._session.op_ids[span]):
            raise BenchError(f"a client got the events {events} when {due} were due")
        # Each client overwrites these times, so those of the last one remain.
        self._session.delivered_at[span] = [now] * len(events)
        self.seen = span.stop
