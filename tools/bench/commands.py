"""What recording an agent's command costs: `python -m tools.bench.commands`."""

import asyncio
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from sessionwire.client import connect

from .cli import add_store_dir, positive
from .contenders.sessionwire import Sessionwire
from .process import clean_environment, running
from .tables import markdown, p50_p99
from .websocket import BenchError

_AGENTS = "qa", "qa", "dev"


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


def _added_by_run(url: str, secret: str, count: int) -> list[float]:
    """The time beyond the program's own, including minting a token and finding the session."""
    wrapper = [
        str(Path(sys.executable).with_name("sessionwire")),
        "run",
        "--agent",
        "qa",
        "gate",
        "--",
    ]
    with TemporaryDirectory() as cache:
        # An installed package has its bytecode, whatever this shell says about writing it.
        env = clean_environment() | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        env |= {"SESSIONWIRE_URL": url, "SESSIONWIRE_SECRET": secret}

        def timed(*command: str) -> float:
            start = perf_counter()
            subprocess.run(command, env=env, check=True)
            return perf_counter() - start

        timed(*wrapper, "true")
        return [timed(*wrapper, "true") - timed("true") for _ in range(count)]


async def _measure(commands: int, runs: int, store_dir: Path) -> dict[str, list[float]]:
    contender = Sessionwire(analysis=True)
    secret = contender.variables["SESSIONWIRE_SECRET"]
    token = contender.token("bench", "service")
    async with running(contender, store_dir) as server:
        url = f"http://127.0.0.1:{server.port}"
        times = {
            "a connected client": await _from_client(url, token, commands),
            "added by `sessionwire run`": _added_by_run(url, secret, runs),
        }
        # `run` goes on when it can't record, and that would look fast.
        async with connect(url, token=token) as client:
            (summary,) = (await client.sessions("project:"))["sessions"]
            stored = (await client.session(summary["session"])).state["workflow"]["commandCount"]
        if stored != (sent := runs + 1):
            raise BenchError(f"only {stored} of {sent} commands were recorded")
    return times


def main() -> None:
    parser = ArgumentParser(prog="python -m tools.bench.commands", description=__doc__)
    parser.add_argument("--commands", type=positive, default=2000, help="from a connected client")
    parser.add_argument("--runs", type=positive, default=100, help="how often to start `run`")
    add_store_dir(parser)
    options = parser.parse_args()
    try:  # On asyncio's own loop, as an agent's client would be.
        results = asyncio.run(_measure(options.commands, options.runs, options.store_dir))
    except (BenchError, OSError) as error:
        sys.exit(f"Recording failed: {error}")
    rows = [(name, f"{len(times):,}", *p50_p99(times)) for name, times in results.items()]
    print(markdown(("recording a command", "samples", "p50 ms", "p99 ms"), rows))


if __name__ == "__main__":
    main()
