"""The `sessionwire` command."""

import sys


def main() -> None:
    # `run` delays every program that it records, and Typer is slow to import.
    if sys.argv[1:2] == ["run"]:
        from .run import run

        run(sys.argv[2:])
    else:
        from .commands import app

        app()
