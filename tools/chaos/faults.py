"""The faults. Each breaks something, waits, and repairs it."""

import asyncio
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from tools.postgres import Postgres

from .node import Node
from .plan import HOUR_MS, JOB_LEASE, STREAM_TIMEOUT
from .proxy import Link, Proxy


@dataclass
class Cluster:
    """The parts that faults act on."""

    nodes: Sequence[Node]
    proxy: Proxy
    store: Path | Postgres
    database_busy: asyncio.Lock = field(default_factory=asyncio.Lock)
    furthest_offset_ms: int = 0
    journal: list[dict[str, Any]] = field(default_factory=list)
    """What was done to the nodes, their clocks and the store, and when."""

    @contextmanager
    def recording(self, kind: str, node: Node | None = None) -> Iterator[None]:
        entry = {"kind": kind, "node": node and node.name, "began": time.time()}
        yield
        self.journal.append(entry | {"ended": time.time()})

    async def random_links(self, random: Random) -> list[Link]:
        while not (links := self.proxy.links):
            await asyncio.sleep(0.02)
        return random.sample(links, max(1, round(random.uniform(0.2, 1) * len(links))))

    @asynccontextmanager
    async def random_node(self, random: Random) -> AsyncIterator[Node]:
        free = [node for node in self.nodes if not node.busy.locked()]
        node = random.choice(free or self.nodes)
        async with node.busy:
            yield node


async def cut(cluster: Cluster, random: Random) -> None:
    for link in await cluster.random_links(random):
        link.cut()


async def cut_answers(cluster: Cluster, random: Random) -> None:
    """Ops still arrive for a moment, but their answers never do."""
    links, seconds = await cluster.random_links(random), random.uniform(0.1, 0.3)
    for link in links:
        link.down.held_until = float("inf")
    await asyncio.sleep(seconds)
    for link in links:
        link.cut()


async def stall(cluster: Cluster, random: Random) -> None:
    """One direction or both. A long stall outlasts the heartbeat, so old ops can arrive late."""
    seconds = random.choice([0.2, 0.5, 1, 2.5])
    until = asyncio.get_running_loop().time() + seconds
    for link in await cluster.random_links(random):
        for direction in random.choice([[link.up], [link.down], [link.up, link.down]]):
            direction.held_until = max(direction.held_until, until)
    await asyncio.sleep(seconds)


async def delay(cluster: Cluster, random: Random) -> None:
    links = await cluster.random_links(random)
    for link in links:
        link.up.delay, link.down.delay = random.uniform(0.01, 0.1), random.uniform(0.01, 0.1)
    await asyncio.sleep(random.uniform(0.3, 1))
    for link in links:
        link.up.delay = link.down.delay = 0


async def kill(cluster: Cluster, random: Random) -> None:
    async with cluster.random_node(random) as node:
        await _stop(cluster, node, signal.SIGKILL)
        await _start(cluster, node)


async def terminate(cluster: Cluster, random: Random) -> None:
    async with cluster.random_node(random) as node:
        await _stop(cluster, node, signal.SIGTERM)
        await _start(cluster, node)


async def lose_handlers(cluster: Cluster, random: Random) -> None:
    """A release without the handlers finds the jobs that a crash left, and is rolled back."""
    async with cluster.random_node(random) as node:
        await _stop(cluster, node, signal.SIGKILL)
        leases_end = time.monotonic() + JOB_LEASE
        await _start(cluster, node, handlers=False)
        await asyncio.sleep(max(0, leases_end - time.monotonic()) + 0.3)
        await _stop(cluster, node, signal.SIGTERM)
        await _start(cluster, node)


async def _stop(cluster: Cluster, node: Node, how: signal.Signals) -> None:
    if node.has_handlers:
        await _during_an_answer(node)
    os.kill(node.pid, 0)  # Raises if the node has died by itself, which must fail the run.
    with cluster.recording(how.name, node):
        await node.stop(how)


async def _start(cluster: Cluster, node: Node, *, handlers: bool = True) -> None:
    is_ahead = any(node.offset_ms > other.offset_ms for other in cluster.nodes)
    with cluster.recording("start ahead", node) if is_ahead else nullcontext():
        await node.start(handlers=handlers)


async def _during_an_answer(node: Node) -> None:
    node.began_answer.clear()
    with suppress(TimeoutError):
        await asyncio.wait_for(node.began_answer.wait(), 1)


async def step_clocks_forward(cluster: Cluster, random: Random) -> None:
    """To an hour past any time so far, since timers ignore a step that only catches up."""
    cluster.furthest_offset_ms += HOUR_MS
    await _step(cluster, random, lambda node: cluster.furthest_offset_ms)


async def step_clocks_back(cluster: Cluster, random: Random) -> None:
    await _step(cluster, random, lambda node: node.offset_ms - HOUR_MS)


async def _step(cluster: Cluster, random: Random, offset_ms: Callable[[Node], int]) -> None:
    nodes = random.choice([cluster.nodes, [random.choice(cluster.nodes)]])
    await _during_an_answer(nodes[0])
    with cluster.recording("step"):
        for node in nodes:
            node.set_clock(offset_ms(node))


async def freeze(cluster: Cluster, random: Random) -> None:
    await _freeze(cluster, random, random.uniform(0.1, 0.8))


async def freeze_past_lease(cluster: Cluster, random: Random) -> None:
    await _freeze(cluster, random, JOB_LEASE + random.uniform(0.5, 1.5))


async def _freeze(cluster: Cluster, random: Random, seconds: float) -> None:
    async with cluster.random_node(random) as node:
        with cluster.recording("SIGSTOP", node):
            os.kill(node.pid, signal.SIGSTOP)
            await asyncio.sleep(seconds)
            os.kill(node.pid, signal.SIGCONT)


async def fill_disk(cluster: Cluster, random: Random) -> None:
    await _fill_disk(cluster, random, random.uniform(0.1, 0.4))


async def long_outage(cluster: Cluster, random: Random) -> None:
    seconds = STREAM_TIMEOUT + random.uniform(0.2, 1)
    await _during_an_answer(cluster.nodes[0])
    if isinstance(cluster.store, Postgres):
        await _restart_database(cluster, seconds, crash=True)
    else:
        await _fill_disk(cluster, random, seconds)


async def _fill_disk(cluster: Cluster, random: Random, seconds: float) -> None:
    """Writes past a limit fail: first from somewhere in the write-ahead log on, and then all."""
    async with cluster.random_node(random) as node:
        before = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
        somewhere = random.randint(0, Path(f"{cluster.store}-wal").stat().st_size)
        with cluster.recording("outage"):
            for limit, lasts in (somewhere, random.uniform(0, 0.3)), (0, seconds):
                resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (limit, before[1]))
                await asyncio.sleep(lasts)
            resource.prlimit(node.pid, resource.RLIMIT_FSIZE, before)


async def restart_postgres(cluster: Cluster, random: Random) -> None:
    await _restart_database(cluster, random.uniform(0, 0.3), crash=False)


async def crash_postgres(cluster: Cluster, random: Random) -> None:
    await _restart_database(cluster, random.uniform(0, 0.3), crash=True)


async def _restart_database(cluster: Cluster, seconds: float, *, crash: bool) -> None:
    assert isinstance(cluster.store, Postgres)
    async with cluster.database_busy:
        with cluster.recording("outage"):
            await asyncio.to_thread(cluster.store.stop, crash=crash)
            await asyncio.sleep(seconds)
            await asyncio.to_thread(cluster.store.start)


Fault = Callable[[Cluster, Random], Coroutine[Any, Any, None]]

_ANYWHERE: dict[Fault, int] = {
    cut: 4,
    cut_answers: 4,
    stall: 2,
    delay: 3,
    kill: 3,
    terminate: 3,
    lose_handlers: 1,
    freeze: 2,
    freeze_past_lease: 1,
    step_clocks_forward: 2,
    step_clocks_back: 2,
    long_outage: 1,
}
WEIGHTS: dict[str, dict[Fault, int]] = {
    "sqlite": _ANYWHERE | {fill_disk: 3},
    "postgres": _ANYWHERE | {restart_postgres: 1, crash_postgres: 2},
}


def schedule(store: str, kinds: Sequence[str], random: Random) -> Iterator[Fault]:
    """Every kind once, so that a short run has them all, and from then on by weight."""
    weights = {f: n for f, n in WEIGHTS[store].items() if not kinds or f.__name__ in kinds}
    yield from random.sample(list(weights), len(weights))
    while True:
        yield from random.choices(list(weights), list(weights.values()))
