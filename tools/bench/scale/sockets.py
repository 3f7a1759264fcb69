"""Idle sockets: what each costs, and how soon all are back after a restart."""

import asyncio
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

from tools.bench.contenders import InFastAPI, Sessionwire
from tools.bench.load import TIMEOUT_SECONDS
from tools.bench.process import allow_many_sockets, running_on, temporary_store
from tools.bench.tab import Message, Tab, subscribe
from tools.bench.tables import Row, markdown
from tools.bench.websocket import BenchError
from tools.bench.workloads import chat_message

_OPENING_AT_ONCE = 500
_OTHER_FILES = 100
_SPANS = "stop s", "start s", "resume s", "all back s"
_HEADER = "server", "sockets", "sessions", "KB each", *_SPANS, "server CPU", "generator CPU"


async def report(options: Namespace) -> str:
    wanted, cases = options.sockets, [("serve", 1), ("serve", 4), ("mounted", 1)]
    if options.quick:
        wanted, cases = 20, [("mounted", 2)]
    count = min(wanted, allow_many_sockets() - _OTHER_FILES)
    rows = [await _measure(name, count, tabs, options.store_dir) for name, tabs in cases]
    note = "" if count == wanted else f"\n\nThe limit on open files doesn't allow {wanted:,}."
    return markdown(_HEADER, rows) + note


async def _measure(name: str, count: int, tabs_per_session: int, store_dir: Path) -> Row:
    contender = InFastAPI(analysis=True) if name == "mounted" else Sessionwire()
    sessions = [f"s{n // tabs_per_session}" for n in range(count)]
    tokens = [contender.token(f"u{n}", "user") for n in range(count)]
    with temporary_store(store_dir) as store:
        async with running_on(contender, store) as server:
            with ExitStack() as sockets:
                empty = server.memory()
                tabs = [
                    Tab(token, [subscribe(session), _message(session)], contender.path)
                    for token, session in zip(tokens, sessions, strict=True)
                ]
                await _open(tabs, server.port, sockets)
                memory = server.memory() - empty
                events = [event for tab in tabs for event in tab.of_type("event")]
                positions = {e["session"]: e for e in sorted(events, key=lambda e: e["seq"])}
                resuming = [
                    Tab(
                        token,
                        [subscribe(session, after=_position(positions[session]))],
                        contender.path,
                    )
                    for token, session in zip(tokens, sessions, strict=True)
                ]
                _check_open(tabs)
                signalled = perf_counter()
                await server.stop(TIMEOUT_SECONDS)
                stopped = perf_counter()
        async with running_on(contender, store) as server:
            with ExitStack() as sockets:
                started = perf_counter()
                with server.timed() as usage:
                    await _open(resuming, server.port, sockets)
                _check_open(resuming)
    if not all(tab.of_type("ready")[0]["resumed"] for tab in resuming):
        raise BenchError("a tab got a snapshot when it could have resumed")
    spans = stopped - signalled, started - stopped, usage.elapsed
    return (
        name,
        f"{count:,}",
        f"{len(positions):,}",
        f"{memory / count / 1e3:.1f}",
        *(f"{span:.1f}" for span in (*spans, sum(spans))),
        *usage.shares(),
    )


def _message(session: str) -> Message:
    op, args = chat_message(0)
    return {"type": "op", "session": session, "id": "#tab:1", "op": op, "args": args}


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
