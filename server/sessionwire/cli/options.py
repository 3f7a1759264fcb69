"""What the commands that talk to a server have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from sessionwire.client._http import DEFAULT_URL, Api, RequestFailed

from .output import one_line_errors

_TIMEOUT_SECONDS = 60

SessionId = Annotated[str, typer.Argument(metavar="SESSION", help="The session's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Url = Annotated[
    str | None, typer.Option(help=f"The server. By default SESSIONWIRE_URL, or {DEFAULT_URL}.")
]
Token = Annotated[
    str | None,
    typer.Option(help="By default SESSIONWIRE_TOKEN, or one signed with the server's secret."),
]


@contextmanager
def open_api(url: str | None, token: str | None, role: str = "service") -> Iterator[Api]:
    with one_line_errors(RequestFailed, OSError):
        yield Api(url, token, role, _TIMEOUT_SECONDS)


def no_such_session(session: str) -> RequestFailed:
    return RequestFailed("not_found", f'There is no session "{session}".')
