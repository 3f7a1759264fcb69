"""A number of answers at once, against one fresh server."""

import asyncio
import math
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

from tools.bench.measurement import Measurement
from tools.bench.process import running
from tools.bench.tables import percentile

from .apps import App
from .model import TOKENS_PER_SECOND, Schedule
from .reader import Reader, timings

_TABS = 2
_LEAD_PER_SESSION = 0.003
"""Seconds between the first questions, which all come at once, and the first token."""
_MARGIN = 0.1
"""Tokens flow for this share of the window before it, and again after it."""
_PAUSE = 5
"""The tokens that a session skips between two answers, while its next question is asked."""
_GRACE_SECONDS = 1


def _schedules(share: float, start: float, seconds: float) -> list[Schedule]:
    """A session's two answers. The second follows the first after this share of the window.

    So the window is a steady state: it holds one question and one ending in each session.
    """
    margin = seconds * _MARGIN
    deadline = start + seconds + margin + _GRACE_SECONDS
    count = round((margin + seconds * share) * TOKENS_PER_SECOND) + 1
    first = Schedule(start - margin + share / TOKENS_PER_SECOND, count, deadline)
    left = round((seconds + 2 * margin) * TOKENS_PER_SECOND) - count - _PAUSE
    return [first, Schedule(first.due(count + _PAUSE), max(1, left), deadline)]


async def measure_answers(app: App, answers: int, seconds: float, store_dir: Path) -> Measurement:
    """Its ops are tokens."""
    async with running(app, store_dir) as server:
        with ExitStack() as sockets:
            sessions = [[Reader(app, f"s{n}") for _ in range(_TABS)] for n in range(answers)]
            readers = [tab for tabs in sessions for tab in tabs]
            for reader in readers:
                await reader.connect(server.port, sockets)
            for reader in readers:
                await reader.until_joined()

            start = monotonic() + answers * _LEAD_PER_SESSION + 2 * seconds * _MARGIN
            plans = [_schedules(n / answers, start, seconds) for n in range(answers)]
            for tabs, plan in zip(sessions, plans, strict=True):
                tabs[0].ask(plan)
            await asyncio.sleep(start - monotonic())
            start = monotonic()
            with server.timed() as usage:
                await asyncio.sleep(seconds)
            end = monotonic()
            for reader in readers:
                await reader.until_answered(len(plans[0]))
    tokens = [each for pair in zip(sessions, plans, strict=True) for each in timings(*pair)]
    delivered = sum(start <= at < end for _, at in tokens)
    timed = [(due, at) for due, at in tokens if start <= due < end]
    delays = [(plans[0][0].deadline if at == math.inf else at) - due for due, at in timed]
    return Measurement(
        cpu_per_op=usage.server_cpu / max(1, delivered),
        database_cpu_per_op=0,
        ops_per_second=delivered / usage.elapsed,
        p50=percentile(delays or [0], 50),
        p99=percentile(delays or [0], 99),
        server_share=usage.server_cpu / usage.elapsed,
        generator_share=usage.generator_cpu / usage.elapsed,
        cut_off=sum(at == math.inf for _, at in timed),
    )
