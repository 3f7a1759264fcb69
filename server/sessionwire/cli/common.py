"""What the commands share: options, the server's API, and how they print."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from sessionwire.client._http import DEFAULT_URL, Api, RequestFailed
from sessionwire.client._printable import printable

_TIMEOUT_SECONDS = 60

SessionId = Annotated[str, typer.Argument(metavar="SESSION", help="The session's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Url = Annotated[
    str | None, typer.Option(help=f"The server. By default SESSIONWIRE_URL, or {DEFAULT_URL}.")
]
Token = Annotated[
    str | None,
    typer.Option(help="The token. By default SESSIONWIRE_TOKEN, or one signed with the secret."),
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        help="A SQLite file, or a postgresql:// URL.",
        show_default="SESSIONWIRE_STORE, or sessionwire.db",
    ),
]


@contextmanager
def open_api(url: str | None, token: str | None, role: str = "service") -> Iterator[Api]:
    with one_line_errors(RequestFailed, OSError):
        yield Api(url, token, role, _TIMEOUT_SECONDS)


def no_such_session(session: str) -> RequestFailed:
    return RequestFailed("not_found", f'There is no session "{session}".')


def print_json(value: object) -> None:
    """One line of ASCII, which is as safe on a terminal as in a pipe."""
    typer.echo(json.dumps(value))


def print_result(as_json: bool, result: object, *lines: str) -> None:
    typer.echo(json.dumps(result) if as_json else "\n".join(map(printable, lines)))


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
