"""A large store against an empty one: start-up, and opening a session that is on disk."""

import asyncio
import os
import random
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

from msgspec.structs import replace

from sessionwire.kernel.envelope import decode_record, encode_record
from sessionwire.protocol.patch import apply
from sessionwire.records import Write
from sessionwire.server import Sessionwire as Wire
from sessionwire.storage import SqliteStore
from tools.bench.contenders import Sessionwire
from tools.bench.errors import BenchError
from tools.bench.process import running_on, temporary_store
from tools.bench.tab import Tab, subscribe
from tools.bench.tables import Row, markdown, p50_p99

_QUESTION = "Hello, I ordered a blue kettle last week and the tracking page shows nothing."
_ANSWER = "Your parcel left our depot this morning, and should be with you tomorrow."
_TEMPLATE = "model-session"
_BATCH = 5000
_HEADER = "sessions", "start-up s", "cold open p50 ms", "p99 ms"


async def report(options: Namespace) -> str:
    count, opens, starts = (30, 10, 1) if options.quick else (1_000_000, 1000, 3)
    rows = [await _measure(n, min(n, opens), starts, options.store_dir) for n in (0, count)]
    return markdown(_HEADER, rows, names=0)


async def _measure(count: int, opens: int, starts: int, store_dir: Path) -> Row:
    contender = Sessionwire(idle_timeout="24h")
    start_ups, latencies = [], []
    with temporary_store(store_dir) as store:
        if count:
            await _populate(store, count)
        for turn in range(starts):
            if count:
                _drop_from_page_cache(store)
            began = perf_counter()
            async with running_on(contender, store) as server:
                start_ups.append(perf_counter() - began)
                for number in random.Random(turn).sample(range(count), opens):
                    latencies.append(await _open(contender, server.port, _session_id(number)))
    cold_open = p50_p99(latencies) if latencies else ("", "")
    return f"{count:,}", f"{median(start_ups):.2f}", *cold_open


async def _open(contender: Sessionwire, port: int, session: str) -> float:
    """From connecting until the whole state has arrived."""
    tab = Tab(contender.token("reader", "user"), [subscribe(session)])
    with ExitStack() as sockets:
        began = perf_counter()
        await tab.open(port, sockets)
        elapsed = perf_counter() - began
    state = apply({}, [step for snapshot in tab.of_type("snapshot") for step in snapshot["patch"]])
    messages = [message["content"] for message in state["messages"]]
    if (state["id"], messages) != (session, [_QUESTION, _ANSWER]):
        raise BenchError(f"{session} came back as {state}")
    return elapsed


def _drop_from_page_cache(store: str) -> None:
    if hasattr(os, "posix_fadvise"):
        with Path(store).open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _session_id(number: int) -> str:
    return f"s{number:012}"


class _Recording(SqliteStore):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.writes: list[Write] = []
        self.has_checkpoint = asyncio.Event()
        self.node = ""

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        conflicts = await super().commit(writes, node)
        self.node = node
        for write in writes:
            if write.session == _TEMPLATE and (write.entry or write.checkpoint):
                self.writes.append(write)
                if write.checkpoint and _ANSWER.encode() in write.checkpoint:
                    self.has_checkpoint.set()
        return conflicts


async def _populate(path: str, count: int) -> None:
    """Copies what a real server wrote for one session: a log, a checkpoint and a timer."""
    store = _Recording(path)
    # However long this takes, no timer may come due.
    wire = Wire(store, open=True, checkpoint_interval="50ms", idle_timeout="24h")
    async with wire.lifespan():
        template = await wire.session(_TEMPLATE)
        await asyncio.gather(
            template.add_message("user", _QUESTION), template.add_message("assistant", _ANSWER)
        )
        await store.has_checkpoint.wait()
        for first in range(0, count, _BATCH):
            ids = [_session_id(n) for n in range(first, min(first + _BATCH, count))]
            for write in store.writes:
                if await store.commit([_renamed(write, id) for id in ids], store.node):
                    raise BenchError("the store refused a session")


def _renamed(write: Write, id: str) -> Write:
    def record(old: bytes | None) -> bytes | None:
        return old and encode_record(decode_record(old).replace(_TEMPLATE.encode(), id.encode()))

    return replace(
        write,
        session=id,
        entry=record(write.entry),
        summary=record(write.summary) or b"",
        checkpoint=record(write.checkpoint),
    )
