"""What recording an agent's command costs: `python -m tools.bench.commands`."""

import asyncio
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import perf_counter

from sessionwire.client import connect
from sessionwire.client.recording import Recorder
from sessionwire.protocol.clock import SystemClock
from sessionwire.runtime.clock import NodeClock
from sessionwire.transport import tokens

from .contenders.sessionwire import Sessionwire
from .process import running
from .websocket import BenchError

_AGENTS = "qa", "qa", "dev"


def _timed(work: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


async def _from_client(url: str, token: str, count: int) -> list[float]:
    """From the call until the command is durable, one at a time."""
    times = []
    async with connect(url, token=token) as client:
        session = await client.session("client")
        for n in range(count):
            start = perf_counter()
            await session.record_command(_AGENTS[n % len(_AGENTS)], "review")
            times.append(perf_counter() - start)
    return times


def _from_recorder(url: str, token: str, count: int) -> list[float]:
    recorder = Recorder(url, token=token)
    return [_timed(recorder.record, _AGENTS[n % len(_AGENTS)], "review") for n in range(count)]


def _added_by_run(url: str, secret: str, count: int) -> list[float]:
    """Beyond the program's own time. `run` mints its token and finds its session."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SESSIONWIRE_")}
    run = [str(Path(sys.executable).with_name("sessionwire")), "run", "--agent", "qa", "gate", "--"]
    with TemporaryDirectory() as cache:
        # An installed package has its bytecode, whatever this shell says about writing it.
        env = inherited | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        env |= {"SESSIONWIRE_URL": url, "SESSIONWIRE_SECRET": secret}

        def start(*command: str) -> None:
            subprocess.run(command, env=env, check=True)

        start(*run, "true")
        return [_timed(start, *run, "true") - _timed(start, "true") for _ in range(count)]


async def _measure(commands: int, runs: int, store_dir: Path) -> dict[str, list[float]]:
    contender = Sessionwire(analysis=True)
    secret = contender.variables["SESSIONWIRE_SECRET"]
    token = tokens.mint(secret, "bench", "service", None, "24h", NodeClock(SystemClock()))
    async with running(contender, store_dir) as server:
        url = f"http://127.0.0.1:{server.port}"
        times = {
            "a connected client": await _from_client(url, token, commands),
            "a Recorder": _from_recorder(url, token, commands),
            "added by `sessionwire run`": _added_by_run(url, secret, runs),
        }
        # A recorder goes on when it fails, and that would look fast.
        async with connect(url, token=token) as client:
            (summary,) = (await client.sessions("project:"))["sessions"]
            stored = (await client.session(summary["session"])).state["workflow"]["commandCount"]
        if stored != (sent := commands + runs + 1):
            raise BenchError(f"only {stored} of {sent} commands were recorded")
    return times


def main() -> None:
    parser = ArgumentParser(prog="python -m tools.bench.commands", description=__doc__)
    parser.add_argument("--commands", type=int, default=2000, help="how many to record each way")
    parser.add_argument("--runs", type=int, default=100, help="how often to start `run`")
    parser.add_argument("--store-dir", type=Path, default=Path(), help="on the disk to measure")
    options = parser.parse_args()
    if min(options.commands, options.runs) < 2:
        parser.error("--commands and --runs must be at least 2")
    try:
        results = asyncio.run(_measure(options.commands, options.runs, options.store_dir))
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    print("| recording a command | samples | p50 ms | p99 ms |\n|---|---|---|---|")
    for name, times in results.items():
        p99 = quantiles(times, n=100, method="inclusive")[98]
        print(f"| {name} | {len(times):,} | {median(times) * 1e3:.1f} | {p99 * 1e3:.1f} |")


if __name__ == "__main__":
    main()
