"""The commands' output: results, remarks, progress bars and errors."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from sessionwire.client._printable import printable


def print_json(value: object) -> None:
    """One line of ASCII, which is as safe on a terminal as in a pipe."""
    typer.echo(json.dumps(value))


def print_result(as_json: bool, result: object, sentence: str) -> None:
    if as_json:
        print_json(result)
    else:
        typer.echo(printable(sentence))


def note(text: str) -> None:
    """Print a remark on stderr, so that it stays out of a script's pipe."""
    typer.echo(printable(text), err=True)


@contextmanager
def one_line_errors(*expected: type[Exception]) -> Iterator[None]:
    """Turn these exceptions into one line on stderr and the exit code 1."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader has left.
    except expected as error:
        note(f"sessionwire: {error}")
        raise typer.Exit(1) from None


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a bar on stderr, if that is a terminal. Yields `report(done, total or None)`."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
