"""One run: start the nodes, write through the faults, and read the store back."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random

from sessionwire.client import Client, EventsMissed, SessionwireError, connect
from tools.postgres import Postgres

from .bare_socket import Json, read_back
from .faults import Cluster, schedule
from .node import Node, token
from .plan import HOUR_MS, STREAM_TIMEOUT, TIMEOUT_SECONDS, Plan
from .proxy import Proxy
from .scenarios import erase_profile, set_timers, sign_up
from .workload import ROLES, Progress, write_session

MAX_FAULTS_AT_ONCE = 3
OVERLAP_SHARE = 0.25
"""The share of faults that start right after the one before."""


class _ShortBackoff(Random):
    """The client's own backoff grows to 30 s, so it would be offline during most faults."""

    def uniform(self, a: float, b: float) -> float:
        return super().uniform(0.02, 0.2)


async def run(plan: Plan, folder: Path, postgres: Postgres | None = None) -> Counter[str]:
    """Leaves the histories and the nodes' logs in `folder`, and counts the faults by kind.

    The store is SQLite unless `postgres` is given, which is then restarted and crashed.
    """
    file = folder.resolve() / "sessions.db"
    store, size = (postgres.new_store(), plan.nodes) if postgres else (str(file), 1)
    nodes = [Node(n + 1, store, plan.plant, folder) for n in range(size)]
    try:
        async with asyncio.TaskGroup() as starting:
            for node in nodes:
                starting.create_task(node.start())
        async with Proxy(nodes) as proxy:
            faults = await _write(plan, cluster := Cluster(nodes, proxy, postgres or file), folder)
        await asyncio.gather(*(node.stop() for node in nodes))
        nodes.append(reader := Node(0, store, "", folder))  # With no planted bug.
        # Its clock is ahead of all others, which tells its events from theirs.
        stopped = time.time_ns() // 1_000_000 + cluster.furthest_offset_ms
        reader.set_clock(cluster.furthest_offset_ms + HOUR_MS)
        await reader.start(handlers=False)
        await read_back(reader, folder, stopped)
    finally:
        await asyncio.gather(*(node.stop() for node in nodes))
    return faults


async def _write(plan: Plan, cluster: Cluster, folder: Path) -> Counter[str]:
    progress, random = Progress(), Random(plan.seed)
    scenarios: dict[str, list[Json]] = {"signups": [], "erases": [], "timers": []}

    async def keep_running(kind: str, scenario: Callable[[Json], Awaitable[None]]) -> None:
        while not progress.finishing:
            record: Json = {"session": f"{kind}-{len(scenarios[kind])}", "finished": False}
            scenarios[kind].append(record)
            with suppress(TimeoutError, SessionwireError, EventsMissed):
                await asyncio.wait_for(scenario(record), plan.timeout)
                record["finished"] = True

    async def keep_writing(team: int, clients: dict[str, Client]) -> None:
        for number in count(1):
            await write_session(f"t{team}-{number}", clients, plan, progress, folder)
            if progress.finishing:
                return

    async with AsyncExitStack() as stack:

        async def client(name: str, role: str) -> Client:
            random = _ShortBackoff(plan.seed + cluster.proxy.connections)
            connecting = connect(cluster.proxy.url, token=token(name, role), random=random)
            return await stack.enter_async_context(connecting)

        teams = [
            {name: await client(name, role) for name, role in ROLES.items()}
            for _ in range(plan.teams)
        ]
        async with asyncio.TaskGroup() as writing:
            for team, clients in enumerate(teams, 1):
                writing.create_task(keep_writing(team, clients))
                if team % 2:
                    erase = partial(erase_profile, cluster.proxy.url, random)
                    writing.create_task(keep_running("erases", erase))
                    writing.create_task(keep_running("signups", partial(sign_up, clients["ada"])))
                    timers = partial(set_timers, clients["bot"], random)
                    writing.create_task(keep_running("timers", timers))
            faults = await _inject_faults(plan, cluster, progress)
            await _wait_for_ops(progress, plan.ops)
            progress.finishing = True
    (folder / "run.json").write_text(json.dumps(scenarios | {"faults": cluster.journal}))
    if plan.abandon_streams:
        await asyncio.sleep(STREAM_TIMEOUT + 3)
    return faults


async def _inject_faults(plan: Plan, cluster: Cluster, progress: Progress) -> Counter[str]:
    """Faults are paced by acknowledged ops, so that they meet work on a machine of any speed."""
    random, step = Random(plan.seed), plan.ops // (plan.faults + 1)
    store = "postgres" if isinstance(cluster.store, Postgres) else "sqlite"
    faults: Counter[str] = Counter()
    slots = asyncio.Semaphore(MAX_FAULTS_AT_ONCE)
    async with asyncio.TaskGroup() as group:
        for fault in islice(schedule(store, plan.kinds, random), plan.faults):
            await slots.acquire()
            if random.random() < OVERLAP_SHARE and faults:
                await asyncio.sleep(random.uniform(0, 0.3))
            else:
                due = (faults.total() + 1) * step
                await _wait_for_ops(progress, max(due, progress.acknowledged + step // 4))
            task = group.create_task(fault(cluster, Random(random.random())))
            task.add_done_callback(lambda _: slots.release())
            faults[fault.__name__] += 1
    return faults


async def _wait_for_ops(progress: Progress, ops: int) -> None:
    while progress.acknowledged < ops:
        progress.changed.clear()
        try:
            async with asyncio.timeout(2 * TIMEOUT_SECONDS):
                await progress.changed.wait()
        except TimeoutError:
            raise RuntimeError("No op is acknowledged any more. See the nodes' logs.") from None
