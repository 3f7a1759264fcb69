"""The command line: `python -m tools.bench.handlers`."""

import asyncio
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

from tools.bench.cli import new_parser, positive, run
from tools.bench.contenders import Sessionwire
from tools.bench.process import running
from tools.bench.tables import Row, markdown, p50_p99

from .reader import Reader, latencies
from .schedule import TOKENS_PER_SECOND, Schedule

_TABS = 2
_LEAD_PER_SESSION = 0.004
"""Seconds between the questions and the first token, in which the handlers open their streams."""
_HEADER = "sessions", "tokens/s", "tokens/event", "p50 ms", "p99 ms", "server CPU", "generator CPU"


class _Replying(Sessionwire):
    def command(self, store: str) -> list[str]:
        serve = ["-m", "sessionwire.cli", "serve", "tools.bench.handlers.app:wire", "--port", "0"]
        return ["env", f"BENCH_STORE={store}", sys.executable, *serve]


async def _measure(sessions: int, seconds: int, store_dir: Path, cores: set[int]) -> Row:
    """Pins the server to the first of the cores, and this process to the last."""
    contender = _Replying()
    os.sched_setaffinity(0, {min(cores)})  # The server and all its threads inherit this.
    async with running(contender, store_dir) as server:
        os.sched_setaffinity(0, {max(cores)})
        with ExitStack() as sockets:
            groups = [[Reader(contender, f"s{n}") for _ in range(_TABS)] for n in range(sessions)]
            readers = [reader for group in groups for reader in group]
            for reader in readers:
                await reader.connect(server.port, sockets)
            await asyncio.gather(*(reader.until_joined() for reader in readers))

            start = monotonic() + sessions * _LEAD_PER_SESSION
            step = 1 / TOKENS_PER_SECOND / sessions  # Staggered, as real replies are.
            replies = [
                (group, Schedule(start + n * step, seconds * TOKENS_PER_SECOND))
                for n, group in enumerate(groups)
            ]
            for group, schedule in replies:
                group[0].ask(schedule)
            await asyncio.sleep(start - monotonic())
            with server.timed() as usage:
                await asyncio.gather(*(reader.until_finished(seconds) for reader in readers))
    delays = [delay for group, schedule in replies for delay in latencies(group, schedule)]
    events = sum(group[0].events for group in groups)
    rates = f"{len(delays) / usage.elapsed:,.0f}", f"{len(delays) / events:.2f}"
    return f"{sessions:,}", *rates, *p50_p99(delays), *usage.shares()


def main() -> None:
    parser = new_parser("tools.bench.handlers", "Time handlers' tokens.", seconds=11, quick=False)
    parser.add_argument("--sessions", nargs="+", type=positive, default=[500], help="a run each")
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("pinning a process to a core needs Linux")
    cores = os.sched_getaffinity(0)
    rows = [
        run(f"The run with {n} sessions", _measure(n, options.seconds, options.store_dir, cores))
        for n in options.sessions
    ]
    print(markdown(_HEADER, rows, names=0))
    print("\nEvery tab got the whole text of its reply.")


if __name__ == "__main__":
    main()
