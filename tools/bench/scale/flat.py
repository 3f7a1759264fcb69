"""Whether an op costs the same when something is ten times as large."""

import asyncio
from argparse import Namespace
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from tools.bench.contenders import Sessionwire
from tools.bench.load import connected
from tools.bench.process import Server, running
from tools.bench.tables import markdown
from tools.bench.workloads import Action, Workload, chat_message

_CHAT = Workload(chat_message, sessions=200, clients=2, rate=2000)
_BURST = 100
"""Ops that are due together. Both sizes thus get the same ops in the same batches."""
_WINDOW_SECONDS = 30
"""At least one checkpoint of each session, however often it is postponed."""
_WARM_UP = 0.2
"""As a share of the window."""
_OPS_UNTIL_MIDWAY = round((_WARM_UP + 0.5) * _WINDOW_SECONDS * _CHAT.rate / _CHAT.sessions)
"""In each session. What grows during the run has its stated size in the middle of the window."""


def _long_session(messages: int) -> Workload:
    return replace(_CHAT, history=messages - _OPS_UNTIL_MIDWAY)


def _long_message(characters: int) -> Workload:
    words = characters // len(" word") - _OPS_UNTIL_MIDWAY

    def action(number: int) -> Action:
        if number:
            return "message.append", {"messageId": "m", "text": " word"}
        message = {"type": "assistant", "messageId": "m", "content": " word" * words}
        return "message.add", {**message, "streaming": True}

    return replace(_CHAT, action=action, history=1)


def _components(count: int) -> Workload:
    def action(number: int) -> Action:
        id = f"c{number % count}"
        if number < count:
            state = {"title": "Blue kettle", "quantity": 0}
            return "component.register", {"componentId": id, "type": "card", "state": state}
        return "component.update", {"componentId": id, "updates": {"quantity": number}}

    return replace(_CHAT, action=action, history=count)


def _active_sessions(count: int, rate: int = _CHAT.rate) -> Workload:
    return replace(_CHAT, sessions=count, rate=rate)


# What grows, the op that is timed, the usual size, and the workload at a size.
_DIMENSIONS: list[tuple[str, str, int, Callable[[int], Workload]]] = [
    ("messages in a session", "message.add", 300, _long_session),
    ("characters in a message", "message.append", 2000, _long_message),
    ("components in a session", "component.update", 20, _components),
    # Last, since unloading so many would count against whatever came next.
    ("active sessions", "message.add", 200, _active_sessions),
    ("the same at 500 ops/s", "message.add", 200, lambda n: _active_sessions(n, rate=500)),
]
_HEADER = "what grows", "op", "1x", "CPU µs/op", "10x", "CPU µs/op", "change"


async def report(options: Namespace) -> str:
    """Each size has its own server. They run together, so that a busy spell falls on both."""
    contender, rows = Sessionwire(), []
    async with (
        running(contender, options.store_dir) as first,
        running(contender, options.store_dir) as second,
    ):
        for n, (name, op, size, workload) in enumerate(_DIMENSIONS):
            workloads = {first: workload(size), second: workload(size * 10)}
            usual, tenfold = await _cpu_per_op(contender, workloads, f"{n}-", options.quick)
            cells = f"{size:,}", f"{usual * 1e6:.1f}", f"{size * 10:,}", f"{tenfold * 1e6:.1f}"
            change = f"{tenfold / usual - 1:+.0%}" if usual else ""
            rows.append((name, op, *cells, change))
    return markdown(_HEADER, rows, names=2)


async def _cpu_per_op(
    contender: Sessionwire, workloads: dict[Server, Workload], prefix: str, quick: bool
) -> list[float]:
    seconds, burst = (0.001, 2) if quick else (_WINDOW_SECONDS, _BURST)
    async with AsyncExitStack() as stack:
        loads = []
        for server, workload in workloads.items():
            if quick:
                workload = replace(workload, sessions=1, history=min(workload.history, 200))
            load = connected(contender, workload, server.port, prefix=prefix)
            loads.append(await stack.enter_async_context(load))
        # The checkpoints of what came before fall in the warm-up.
        await asyncio.gather(*(load.pace(seconds * _WARM_UP, burst) for load in loads))
        before = [server.cpu_seconds() for server in workloads]
        latencies = await asyncio.gather(*(load.pace(seconds, burst) for load in loads))
        return [
            (server.cpu_seconds() - start) / len(ops)
            for server, start, ops in zip(workloads, before, latencies, strict=True)
        ]
