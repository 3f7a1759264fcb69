"""Whether an op costs the same when something is ten times as large."""

import asyncio
from argparse import Namespace
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from tools.bench.contenders import Sessionwire
from tools.bench.load import connected
from tools.bench.process import Server, running
from tools.bench.tables import Row, markdown
from tools.bench.workloads import Action, Workload, chat_message, keystroke

_CHAT = Workload(chat_message, sessions=200, clients=2, rate=2000)
_BURST = 100
"""Ops that are due together. Both sizes thus get the same ops in the same batches."""
_WINDOW_SECONDS = 30.0
"""At least one checkpoint of each session, however often it is postponed."""
_WARM_UP_SECONDS = 6.0
"""The checkpoints of what was written beforehand fall in these."""
_OPS_TO_MIDDLE = round((_WARM_UP_SECONDS + _WINDOW_SECONDS / 2) * _CHAT.rate / _CHAT.sessions)
"""A session's ops until the middle of the window. What grows has its stated size then."""


def _long_session(messages: int) -> Workload:
    return replace(_CHAT, history=messages - _OPS_TO_MIDDLE)


def _long_message(characters: int) -> Workload:
    words = characters // len(" word") - _OPS_TO_MIDDLE

    def action(number: int) -> Action:
        if number:
            return "message.append", {"messageId": "m", "text": " word"}
        message = {"type": "assistant", "messageId": "m", "content": " word" * words}
        return "message.add", {**message, "streaming": True}

    return replace(_CHAT, action=action, history=1)


def _parts(count: int) -> Workload:
    def part(id: str) -> dict[str, str]:
        return {"id": id, "type": "text", "text": "word"}

    parts = [part(f"a{n}") for n in range(count - _OPS_TO_MIDDLE)]

    def action(number: int) -> Action:
        if number:
            return "message.part", {"messageId": "m", "part": part(f"b{number}")}
        message = {"type": "assistant", "messageId": "m", "parts": parts}
        return "message.add", {**message, "streaming": True}

    return replace(_CHAT, action=action, history=1)


def _forms(count: int) -> Workload:
    """The typing is in the form that was started last."""

    def action(number: int) -> Action:
        if number >= count - 1:
            return keystroke(number - count + 1)
        op, args = keystroke(0)
        return op, {**args, "formId": f"order{number}"}

    return replace(_CHAT, action=action, history=count)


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
DIMENSIONS: dict[str, tuple[str, str, int, Callable[[int], Workload]]] = {
    "messages": ("messages in a session", "message.add", 300, _long_session),
    "characters": ("characters in a message", "message.append", 2000, _long_message),
    "parts": ("parts in a message", "message.part", 500, _parts),
    "components": ("components in a session", "component.update", 20, _components),
    "forms": ("forms in a session", "form.set", 10, _forms),
    "sessions": ("active sessions", "message.add", 200, _active_sessions),
    "slow-sessions": (
        "active sessions, at 500 ops/s",
        "message.add",
        200,
        partial(_active_sessions, rate=500),
    ),
}
_HEADER = "what grows", "op", "1x", "CPU µs/op", "10x", "CPU µs/op", "change"


async def report(options: Namespace) -> str:
    """Each size has its own server. They run together, so that a busy spell falls on both."""
    contender, rows = Sessionwire(), []
    # New servers each time, or one dimension's late checkpoints would count against the next.
    for names in [options.dimension] if options.quick else [[n] for n in options.dimension]:
        async with (
            running(contender, options.store_dir) as first,
            running(contender, options.store_dir) as second,
        ):
            rows += [await _compare(name, contender, first, second, options) for name in names]
    return markdown(_HEADER, rows, names=2)


async def _compare(
    dimension: str, contender: Sessionwire, first: Server, second: Server, options: Namespace
) -> Row:
    name, op, size, workload = DIMENSIONS[dimension]
    workloads = {first: workload(size), second: workload(size * 10)}
    usual, tenfold = await _cpu_per_op(contender, workloads, f"{dimension}-", options.quick)
    change = f"{tenfold / usual - 1:+.0%}" if usual else ""
    return name, op, f"{size:,}", _micros(usual), f"{size * 10:,}", _micros(tenfold), change


def _micros(seconds: float) -> str:
    return f"{seconds * 1e6:.1f}"


async def _cpu_per_op(
    contender: Sessionwire, workloads: dict[Server, Workload], prefix: str, quick: bool
) -> list[float]:
    """In seconds, for each server."""
    warm_up, seconds, burst = _WARM_UP_SECONDS, _WINDOW_SECONDS, _BURST
    if quick:
        warm_up, seconds, burst = 0, 0.001, 2
    async with AsyncExitStack() as stack:
        loads = []
        for server, workload in workloads.items():
            if quick:
                workload = replace(workload, sessions=1, history=min(workload.history, 100))
            load = connected(contender, workload, server.port, prefix=prefix)
            loads.append(await stack.enter_async_context(load))
        await asyncio.gather(*(load.pace(warm_up, burst) for load in loads))
        before = [server.cpu_seconds() for server in workloads]
        latencies = await asyncio.gather(*(load.pace(seconds, burst) for load in loads))
        return [
            (server.cpu_seconds() - cpu) / len(ops)
            for server, cpu, ops in zip(workloads, before, latencies, strict=True)
        ]
