"""Idle sockets: what each costs, and how soon all are back after a restart."""

import asyncio
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

from tools.bench.contenders import InFastAPI, Op, Sessionwire
from tools.bench.errors import BenchError
from tools.bench.load import TIMEOUT_SECONDS
from tools.bench.process import allow_many_sockets, running_on, temporary_store
from tools.bench.tab import Message, Tab, subscribe
from tools.bench.tables import Row, markdown
from tools.bench.workloads import chat_message

_SOCKETS = 20_000
_OPENING_AT_ONCE = 500
_OTHER_FILES = 100
_SERVERS = {"serve": Sessionwire(), "mounted": InFastAPI(analysis=True)}
_HEADER = "server", "sockets", "KB each", "stop s", "start s", "resume s", "all back s"


async def report(options: Namespace) -> str:
    wanted, names = (20, ["mounted"]) if options.quick else (_SOCKETS, list(_SERVERS))
    count = min(wanted, allow_many_sockets() - _OTHER_FILES)
    rows = [(name, *await _measure(_SERVERS[name], count, options.store_dir)) for name in names]
    note = "" if count == wanted else f"\n\nThe limit on open files doesn't allow {wanted:,}."
    return markdown(_HEADER, rows) + note


async def _measure(contender: Sessionwire, count: int, store_dir: Path) -> Row:
    """Each socket has a user and a session of its own, with one message."""
    tokens = {f"s{n}": contender.token(f"u{n}", "user") for n in range(count)}

    def tab(session: str, *requests: Message | Op) -> Tab:
        return Tab(tokens[session], requests, contender.path)

    with temporary_store(store_dir) as store:
        async with running_on(contender, store) as server:
            with ExitStack() as sockets:
                empty = server.memory()
                tabs = [tab(id, subscribe(id), Op(id, "#tab:1", *chat_message(0))) for id in tokens]
                await _open(tabs, server.port, sockets)
                memory = server.memory() - empty
                events = {e["session"]: e for each in tabs for e in each.of_type("event")}
                resuming = [tab(id, subscribe(id, after=_position(events[id]))) for id in tokens]
                _check_open(tabs)
                signalled = perf_counter()
                await server.stop(TIMEOUT_SECONDS)
                stopped = perf_counter()
        async with running_on(contender, store) as server:
            with ExitStack() as sockets:
                started = perf_counter()
                await _open(resuming, server.port, sockets)
                resumed = perf_counter()
                _check_open(resuming)
    if not all(each.of_type("ready")[0]["resumed"] for each in resuming):
        raise BenchError("a tab got a snapshot when it could have resumed")
    spans = stopped - signalled, started - stopped, resumed - started, resumed - signalled
    return f"{count:,}", f"{memory / count / 1e3:.1f}", *(f"{span:.1f}" for span in spans)


def _position(event: Message) -> Message:
    return {"seq": event["seq"], "at": event["at"]}


def _check_open(tabs: Sequence[Tab]) -> None:
    for tab in tabs:
        if tab.error:
            raise tab.error


async def _open(tabs: Sequence[Tab], port: int, cleanup: ExitStack) -> None:
    waiting = iter(tabs)

    async def work() -> None:
        for tab in waiting:
            await tab.open(port, cleanup)

    await asyncio.gather(*(work() for _ in range(_OPENING_AT_ONCE)))
