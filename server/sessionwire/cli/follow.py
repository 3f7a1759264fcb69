"""`sessionwire follow`: a session's events as they happen, across restarts of the server."""

import json
import time
from collections.abc import Iterator
from typing import Any

import typer

from sessionwire.client._http import Api, RequestFailed, session_path

from . import views
from .common import AsJson, SessionId, Token, Url, note, open_api, print_json

_RETRY_SECONDS = 1.0
_TRANSIENT_ERRORS = "unavailable", "rate_limited"


def follow(
    session: SessionId, as_json: AsJson = False, url: Url = None, token: Token = None
) -> None:
    """Print a session's events as they happen, until Ctrl-C.

    It reconnects by itself, goes on where it was, and says so if it missed events. It fails once
    the session is erased or the token is refused. With --json it prints one event a line.
    """
    with open_api(url, token) as api:
        for event in _events(api, session):
            if as_json:
                print_json(event)
            else:
                typer.echo(views.event(event))


def _events(api: Api, session: str) -> Iterator[dict[str, Any]]:
    position = None
    while True:
        started, was_ready = time.monotonic(), False
        try:
            for message in _subscription(api, session, position):
                if message["type"] == "event":
                    yield message
                else:
                    was_ready = True
                    if position and not message["resumed"]:
                        note("Some events were missed: the server no longer has them.")
                    note(f"Following {session} from seq {message['seq']}.")
                position = f"{message['seq']}:{message['at']}"
        except RequestFailed as error:
            if position is None or error.code not in _TRANSIENT_ERRORS:
                raise
        if was_ready:
            note("The connection ended. Trying again.")
        time.sleep(max(0, started + _RETRY_SECONDS - time.monotonic()))


def _subscription(api: Api, session: str, position: str | None) -> Iterator[dict[str, Any]]:
    """One connection's `ready` and events."""
    headers = {"Last-Event-ID": position} if position else {}
    with api.open("GET", session_path(session, "/events"), headers=headers) as response:
        api.expect_type(response, "text/event-stream")
        for line in api.lines(response):
            if not line.startswith(b"data:"):
                continue
            match _parsed(line[5:]):
                case {"type": "ready" | "event", "seq": _, "at": _} as message:
                    yield dict(message)
                case {"type": "error", "code": str(code), "message": str(text)}:
                    # On an expired token, reconnect: that mints a new one, or is refused.
                    if code != "unauthorized":
                        raise RequestFailed(code, text)
                case {"type": str()}:
                    pass
                case _:
                    raise api.unexpected_answer(response)


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
