"""What the benchmarks' command lines share."""

import gc
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from tools.arguments import positive

from .errors import BenchError
from .process import allow_many_sockets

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


def _directory(text: str) -> Path:
    if not (path := Path(text)).is_dir():
        raise ArgumentTypeError(f"{text} is not a directory")
    return path


def new_parser(
    module: str, description: str, *, seconds: int = 0, store_dir: bool = True
) -> ArgumentParser:
    """With the options that benchmarks share. It has --seconds if that is given a default."""
    parser = ArgumentParser(f"python -m {module}", description=description)
    add = parser.add_argument
    if seconds:
        add("--seconds", type=positive, default=seconds, help=f"of each run; default: {seconds}")
    if store_dir:
        add("--store-dir", type=_directory, default=".", help="the disk to measure; default: here")
    add("--quick", action="store_true", help="a tiny size, to show that everything works")
    return parser
