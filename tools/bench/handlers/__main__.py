"""The command line: `python -m tools.bench.handlers`."""

import gc
import os
import sys
from argparse import ArgumentParser

import uvloop

from tools.bench.options import add_seconds, add_store_dir, positive
from tools.bench.process import allow_many_sockets
from tools.bench.websocket import BenchError

from .measurement import Measurement, measure

_TITLES = (
    "sessions",
    "tokens/s",
    "tokens/event",
    "p50 ms",
    "p99 ms",
    "server CPU",
    "generator CPU",
)


def _figures(sessions: int, result: Measurement) -> tuple[str, ...]:
    return (
        f"{sessions:,}",
        f"{result.tokens_per_second:,.0f}",
        f"{result.tokens_per_event:.2f}",
        f"{result.p50 * 1e3:,.1f}",
        f"{result.p99 * 1e3:,.1f}",
        f"{result.server_share:.0%}",
        f"{result.generator_share:.0%}",
    )


def _print_row(cells: tuple[str, ...], fill: str = " ") -> None:
    padded = (cell.rjust(len(title), fill) for title, cell in zip(_TITLES, cells, strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)


def main() -> None:
    parser = ArgumentParser("python -m tools.bench.handlers", description="Time handlers' tokens.")
    parser.add_argument("--sessions", nargs="+", type=positive, default=[500], help="a run each")
    add_seconds(parser, 11)
    add_store_dir(parser)
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("pinning a process to a core needs Linux")
    cores = os.sched_getaffinity(0)
    allow_many_sockets()
    gc.disable()  # A pause in the generator would show up as the server's latency.
    _print_row(_TITLES)
    _print_row((":",) * len(_TITLES), fill="-")
    for sessions in options.sessions:
        try:
            result = uvloop.run(measure(sessions, options.seconds, options.store_dir, cores))
        except BenchError as error:
            sys.exit(f"The run with {sessions} sessions failed: {error}")
        _print_row(_figures(sessions, result))
        gc.collect()
    print("\nEvery tab got the whole text of its reply.")


if __name__ == "__main__":
    main()
