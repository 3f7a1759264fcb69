"""A large store against an empty one: start-up, memory, and opening a session that is on disk."""

import os
import random
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

from sessionwire.protocol.patch import apply
from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.process import running_on, store_bytes, temporary_store
from tools.bench.tab import Tab, subscribe
from tools.bench.tables import Row, markdown, p50_p99
from tools.bench.websocket import BenchError

from .populate import ANSWER, QUESTION, populate, session_id

_HEADER = "sessions", "file MB", "start-up s", "memory MB", "cold open p50 ms", "p99 ms"


async def report(options: Namespace) -> str:
    count, opens, starts = (30, 10, 1) if options.quick else (options.sessions, 1000, 3)
    rows = [await _measure(n, min(n, opens), starts, options.store_dir) for n in (0, count)]
    return markdown(_HEADER, rows, names=0)


async def _measure(count: int, opens: int, starts: int, store_dir: Path) -> Row:
    contender = Sessionwire(idle_timeout="24h")
    start_ups, memories, latencies = [], [], []
    with temporary_store(store_dir) as store:
        if count:
            await populate(store, count)
        for turn in range(starts):
            if count:
                _drop_from_page_cache(store)
            began = perf_counter()
            async with running_on(contender, store) as server:
                start_ups.append(perf_counter() - began)
                memories.append(server.memory())
                for number in random.Random(turn).sample(range(count), opens):
                    latencies.append(await _open(contender, server.port, session_id(number)))
        size = store_bytes(store)
    return (
        f"{count:,}",
        f"{size / 1e6:,.0f}",
        f"{median(start_ups):.2f}",
        f"{median(memories) / 1e6:.1f}",
        *(p50_p99(latencies) if latencies else ("", "")),
    )


async def _open(contender: Sessionwire, port: int, session: str) -> float:
    """From connecting until the whole state has arrived."""
    tab = Tab(contender.token("reader", "user"), [subscribe(session)])
    with ExitStack() as sockets:
        began = perf_counter()
        await tab.open(port, sockets)
        elapsed = perf_counter() - began
    state = apply({}, [step for snapshot in tab.of_type("snapshot") for step in snapshot["patch"]])
    messages = [message["content"] for message in state["messages"]]
    if (state["id"], messages) != (session, [QUESTION, ANSWER]):
        raise BenchError(f"{session} came back as {state}")
    return elapsed


def _drop_from_page_cache(store: str) -> None:
    if hasattr(os, "posix_fadvise"):
        with Path(store).open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
