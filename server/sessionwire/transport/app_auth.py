"""Asking the embedding app's own function who someone is."""

import asyncio
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity
from sessionwire.protocol.errors import ErrorCode, SessionwireError

logger = logging.getLogger("sessionwire")

Auth = Callable[[HTTPConnection, str | None], Identity | Awaitable[Identity | None] | None]
"""Takes the request and its token, if any. None refuses. A plain function runs in a thread."""

SHORTEST_SECRET_COOKIE = 8
REFUSALS: dict[int, ErrorCode] = {401: "unauthorized", 403: "forbidden"}


async def ask_app(auth: Auth, request: HTTPConnection, token: str | None) -> Identity:
    try:
        who = await _call(auth, request, token)
    except SessionwireError:
        raise
    except Exception as error:
        # This is how the code that an app shares with its own routes refuses someone.
        if isinstance(error, HTTPException) and error.status_code in REFUSALS:
            raise SessionwireError(REFUSALS[error.status_code], str(error.detail)) from None
        logger.error("The auth function failed:\n%s", _without_secrets(error, request, token))
        raise SessionwireError(
            "unavailable", "The server failed to check who you are. Its log says why.", 1000
        ) from None
    if who is None:
        raise SessionwireError("unauthorized", "The app does not know who you are. Sign in.")
    return who


async def _call(auth: Auth, request: HTTPConnection, token: str | None) -> Identity | None:
    is_async = inspect.iscoroutinefunction(auth)
    who: object = (
        auth(request, token) if is_async else await asyncio.to_thread(auth, request, token)
    )
    if inspect.isawaitable(who):
        who = await who
    if who is None or isinstance(who, Identity):
        return who
    raise TypeError(f"auth must return an Identity or None, and returned a {type(who).__name__}")


def _without_secrets(error: Exception, request: HTTPConnection, token: str | None) -> str:
    """The traceback. An exception such as KeyError repeats the value that it failed on."""
    text = "".join(traceback.format_exception(error))
    cookies = [value for value in request.cookies.values() if len(value) >= SHORTEST_SECRET_COOKIE]
    for secret in filter(None, [token, request.headers.get("authorization"), *cookies]):
        text = text.replace(secret, "[hidden]").replace(repr(secret)[1:-1], "[hidden]")
    return text
