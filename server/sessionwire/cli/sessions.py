"""The commands that list, read, write and erase sessions."""

import json
import sys
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from sessionwire.client._http import Api, RequestFailed, session_path, with_query
from sessionwire.client._printable import printable
from sessionwire.client.recording import Recorder

from . import views
from .common import (
    AsJson,
    SessionId,
    Token,
    Url,
    no_such_session,
    note,
    open_api,
    print_json,
    print_result,
    progress,
)

_PAGE_SIZE = 1000


def list_sessions(
    prefix: Annotated[str | None, typer.Option(help="Only ids that start with this.")] = None,
    label: Annotated[str | None, typer.Option(help="Only sessions with this label.")] = None,
    assignee: Annotated[
        str | None, typer.Option(help="Only those assigned to this subject.")
    ] = None,
    unassigned: Annotated[
        bool, typer.Option("--unassigned", help="Only those with no assignee.")
    ] = False,
    unread: Annotated[
        bool, typer.Option("--unread", help="Only those with unread messages.")
    ] = False,
    waiting: Annotated[
        bool, typer.Option("--waiting", help="Only those that await an answer.")
    ] = False,
    limit: Annotated[int, typer.Option(min=0, help="At most this many; 0 for all.")] = 50,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """List sessions, most recently active first.

    With --json it prints an array of summaries.
    """
    found: list[dict[str, Any]] = []
    cursor = None
    flags = {"unassigned": unassigned, "unread": unread, "waiting": waiting}
    filters = {"prefix": prefix, "label": label, "assignee": assignee}
    filters |= {name: "true" for name, is_set in flags.items() if is_set}
    with open_api(url, token) as api, progress("Listing") as report:
        while True:
            size = min(_PAGE_SIZE, limit - len(found)) if limit else _PAGE_SIZE
            path = with_query("/v1/sessions", **filters, cursor=cursor, limit=size)
            page = api.call("GET", path, keys="sessions cursor")
            found += page["sessions"]
            report(len(found), limit or None)
            if not (cursor := page["cursor"]) or 0 < limit <= len(found):
                break
    if as_json:
        print_json(found)
        return
    typer.echo(views.summaries(found) if found else "No sessions.")
    if cursor:
        note("There are more. --limit 0 lists them all.")


def show(session: SessionId, as_json: AsJson = False, url: Url = None, token: Token = None) -> None:
    """Show a session's messages, forms, components and commands.

    It shows the newest messages and the last ten commands. With --json it prints
    `{session, seq, at, state}`.
    """
    with open_api(url, token) as api:
        stored = api.call("GET", session_path(session), keys="session seq at state")
        if not stored["seq"]:
            raise no_such_session(session)
    if as_json:
        print_json(stored)
    else:
        typer.echo(views.session(stored))


def send(
    session: SessionId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message, or - to read stdin.")],
    kind: Annotated[str, typer.Option("--type", help="user, assistant or system.")] = "user",
    op: Annotated[
        str | None, typer.Option(help="Send this op instead, with TEXT as its JSON arguments.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Add a message to a session, or send it any op.

    Text from stdin is read as UTF-8, less a byte order mark and the last line ends. With --json it
    prints the ack.
    """
    with open_api(url, token) as api:
        try:
            if text == "-":
                text = TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read().rstrip("\n")
                if not text.strip():
                    raise RequestFailed("invalid", "Nothing came from stdin, so nothing was sent.")
            args = json.loads(text) if op else {"type": kind, "content": text}
        except (ValueError, RecursionError) as error:
            expected = "JSON" if op else "UTF-8"
            raise RequestFailed("invalid", f"The text is not {expected}: {error}") from None
        body = {"op": op or "message.add", "args": args}
        ack = api.call("POST", session_path(session, "/ops"), body, keys="session seq")
    print_result(as_json, ack, f"Stored in {session} at seq {ack['seq']}.")


def delete(
    session: SessionId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Erase a session for good.

    It needs an admin's token, and fails if there is no such session. With --json it prints
    `{session, status}`.
    """
    with open_api(url, token, "admin") as api:
        # The server would mark a mistyped id as gone, and the real session would live on.
        if not _exists(api, session):
            raise no_such_session(session)
        if not (yes or _confirmed(f"Erase {session} on {api.address} for good?")):
            raise RequestFailed("invalid", "Nothing was erased. Answer y, or give --yes.")
        with progress("Erasing"):
            api.call("DELETE", session_path(session))
    print_result(as_json, {"session": session, "status": "gone"}, f"Erased {session}.")


def _exists(api: Api, session: str) -> bool:
    try:
        return bool(api.call("GET", session_path(session), keys="session seq")["seq"])
    except RequestFailed as error:
        if error.code != "damaged":
            raise
        return True


def _confirmed(question: str) -> bool:
    typer.echo(f"{printable(question)} [y/N] ", err=True, nl=False)
    answer = sys.stdin.buffer.readline()
    if not sys.stdin.isatty():
        typer.echo(err=True)
    return answer.strip().lower() in (b"y", b"yes")


def greet(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Who starts work, such as dev.")],
    session: Annotated[
        str | None, typer.Option(help="The session. By default, that of the project's directory.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Activate an agent, and tell it what came before.

    With --json it prints the greeting's fields and the `session`.
    """
    greeting = Recorder(url, token=token, session=session).greet(agent)
    print_result(as_json, greeting, *greeting["text"].split("\n"))
