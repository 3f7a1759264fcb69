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

from sessionwire.client import Client, SessionwireError, connect
from tools.bench.postgres import Postgres

from .audit import audit
from .errands import erase_profile, sign_up
from .faults import Site, schedule
from .node import Node, token
from .plan import HOUR_MS, PATIENCE, STREAM_TIMEOUT, Plan
from .proxy import Proxy
from .raw import Json
from .workload import ROLES, Progress, converse

MOST_AT_ONCE = 3
TOGETHER = 0.25
"""The share of faults that come on the heels of another."""


class _Impatient(Random):
    """The client's own backoff grows to 30 s, and it would sit most faults out."""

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
            faults = await _write(plan, site := Site(nodes, proxy, postgres or file), folder)
        await asyncio.gather(*(node.stop() for node in nodes))
        nodes.append(reader := Node(0, store, "", folder))  # With no planted bug.
        # Its clock is ahead of all others, which tells its events from theirs.
        stopped = time.time_ns() // 1_000_000 + site.furthest_offset_ms
        reader.set_clock(site.furthest_offset_ms + HOUR_MS)
        await reader.start(handlers=False)
        await audit(reader, folder, stopped)
    finally:
        await asyncio.gather(*(node.stop() for node in nodes))
    return faults


async def _write(plan: Plan, site: Site, folder: Path) -> Counter[str]:
    progress, random = Progress(), Random(plan.seed)
    errands: dict[str, list[Json]] = {"signups": [], "erases": []}

    async def keep_running(kind: str, errand: Callable[[Json], Awaitable[None]]) -> None:
        while not progress.finishing:
            record: Json = {"session": f"{kind}-{len(errands[kind])}", "finished": False}
            errands[kind].append(record)
            with suppress(TimeoutError, SessionwireError):
                await asyncio.wait_for(errand(record), plan.patience)
                record["finished"] = True

    async def keep_writing(team: int, clients: dict[str, Client]) -> None:
        for number in count(1):
            await converse(f"t{team}-{number}", clients, plan, progress, folder)
            if progress.finishing:
                return

    async with AsyncExitStack() as stack:

        async def client(name: str, role: str) -> Client:
            random = _Impatient(plan.seed + site.proxy.connections)
            connecting = connect(site.proxy.url, token=token(name, role), random=random)
            return await stack.enter_async_context(connecting)

        teams = [
            {name: await client(name, role) for name, role in ROLES.items()}
            for _ in range(plan.teams)
        ]
        async with asyncio.TaskGroup() as writing:
            for team, clients in enumerate(teams, 1):
                writing.create_task(keep_writing(team, clients))
                if team % 2:
                    erase = partial(erase_profile, site.proxy.url, random)
                    writing.create_task(keep_running("erases", erase))
                    writing.create_task(keep_running("signups", partial(sign_up, clients["ada"])))
            faults = await _inflict(plan, site, progress)
            await _reach(progress, plan.ops)
            progress.finishing = True
    (folder / "run.json").write_text(json.dumps(errands | {"faults": site.journal}))
    if plan.abandon_streams:
        await asyncio.sleep(STREAM_TIMEOUT + 3)
    return faults


async def _inflict(plan: Plan, site: Site, progress: Progress) -> Counter[str]:
    """Faults are paced by acknowledged ops, so that they meet work on a machine of any speed."""
    random, step = Random(plan.seed), plan.ops // (plan.faults + 1)
    store = "postgres" if isinstance(site.store, Postgres) else "sqlite"
    faults: Counter[str] = Counter()
    room = asyncio.Semaphore(MOST_AT_ONCE)
    async with asyncio.TaskGroup() as group:
        for fault in islice(schedule(store, plan.kinds, random), plan.faults):
            await room.acquire()
            if random.random() < TOGETHER and faults:
                await asyncio.sleep(random.uniform(0, 0.3))
            else:
                due = (faults.total() + 1) * step
                await _reach(progress, max(due, progress.acknowledged + step // 4))
            task = group.create_task(fault(site, Random(random.random())))
            task.add_done_callback(lambda _: room.release())
            faults[fault.__name__] += 1
    return faults


async def _reach(progress: Progress, ops: int) -> None:
    while progress.acknowledged < ops:
        progress.changed.clear()
        try:
            async with asyncio.timeout(2 * PATIENCE):
                await progress.changed.wait()
        except TimeoutError:
            raise RuntimeError("No op is acknowledged any more. See the nodes' logs.") from None
