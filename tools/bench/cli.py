"""What the benchmarks' command lines share."""

import gc
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from .process import allow_many_sockets
from .websocket import BenchError

T = TypeVar("T")


def run(name: str, measurement: Coroutine[Any, Any, T]) -> T:
    """Exits with a message if the measurement is void."""
    allow_many_sockets()
    gc.disable()  # A pause in the load generator would show up as the server's latency.
    try:
        return uvloop.run(measurement)
    except BenchError as error:
        sys.exit(f"{name} failed: {error}")
    finally:
        gc.collect()


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ArgumentTypeError("must be 1 or more")
    return number


def _directory(text: str) -> Path:
    if not (path := Path(text)).is_dir():
        raise ArgumentTypeError(f"{text} is not a directory")
    return path


def add_store_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store-dir", type=_directory, default=Path(), help="the disk to measure; default: here"
    )


def add_seconds(parser: ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--seconds", type=positive, default=default, help=f"of each run; default: {default}"
    )


def add_quick(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--quick", action="store_true", help="a tiny size that only shows that everything works"
    )
