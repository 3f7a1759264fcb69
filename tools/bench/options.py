"""The options that several benchmarks take."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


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
