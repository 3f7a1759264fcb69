"""The `sessionwire` command."""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000, 20, 20)  # Imports make many objects, and almost no garbage.
    # `run` delays every program that it records, and Typer is slow to import.
    if sys.argv[1:2] == ["run"]:
        from .run import run

        run(sys.argv[2:])
    else:
        from .commands import app

        app()
