"""Finding out who a client is: from a token, or from the app's own `auth` function."""

import asyncio
import inspect
import secrets
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import ANONYMOUS, Identity, own_grant
from sessionwire.logs import logger
from sessionwire.protocol.errors import ErrorCode, SessionwireError
from sessionwire.runtime import Runtime

from . import tokens
from .key_set import ALGORITHMS, KeySet
from .origins import check_origin
from .rate_limits import AddressBuckets, rate_limited

Auth = Callable[[HTTPConnection, str | None], Identity | Awaitable[Identity | None] | None]
"""Takes the request and its token, if any. None refuses. A plain function runs in a thread."""

MIN_SECRET_COOKIE_LENGTH = 8
REFUSALS: dict[int, ErrorCode] = {401: "unauthorized", 403: "forbidden"}
_NO_CREDENTIALS = HTTPConnection({"type": "websocket", "headers": []})


class Authenticator:
    def __init__(self, runtime: Runtime, auth: Auth | None) -> None:
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._auth = auth
        self._keys = KeySet(settings.jwks_url, runtime.clock) if settings.jwks_url else None
        self._is_open = not (auth or settings.secret or self._keys)
        guests = settings.guests_per_minute
        self._new_guests = AddressBuckets(guests / 60, guests, runtime.clock)
        # For each check that is under way, the subjects that were revoked since it began.
        self._checks: dict[object, set[str]] = {}
        runtime.revocations.listeners.append(self._note_revoked)

    def check_origin(self, request: HTTPConnection) -> None:
        check_origin(request, self._settings.origins, self._is_open)

    def credentials_of(self, request: HTTPConnection) -> HTTPConnection:
        """What a socket keeps for its hellos. Only `auth` and a bearer header need the request."""
        return request if self._auth or bearer(request) else _NO_CREDENTIALS

    async def identify(self, request: HTTPConnection, token: str | None = None) -> Identity:
        """To miss no revocation, the caller must be in `Connections` before its next `await`."""
        if self._is_open:
            return ANONYMOUS
        token = (token or "").strip() or bearer(request)
        return await self._if_still_valid(self._verify(request, token))

    async def identify_guest(self, token: str) -> Identity:
        return await self._if_still_valid(self._verify_guest(token))

    def new_guest(self, request: HTTPConnection) -> Identity:
        if seconds := self._new_guests.take(request):
            limit = self._settings.guests_per_minute
            raise rate_limited(f"An address may start {limit} guests a minute.", seconds)
        sub = f"guest-{secrets.token_hex(16)}"
        return Identity(sub, "user", [own_grant(sub)])

    async def _if_still_valid(self, verifying: Awaitable[Identity]) -> Identity:
        check = object()
        revoked_meanwhile = self._checks[check] = set()
        try:
            async with asyncio.timeout(self._settings.hello_timeout / 1000):
                who = await verifying
                if await self._runtime.revocations.is_revoked(who) or who.sub in revoked_meanwhile:
                    raise revoked()
        except TimeoutError:
            raise SessionwireError(
                "unavailable", "Checking who you are took longer than hello_timeout.", 1000
            ) from None
        finally:
            del self._checks[check]
        check_expiry(who, self._runtime.clock.now())
        return who

    async def _verify(self, request: HTTPConnection, token: str | None) -> Identity:
        settings, now = self._settings, self._runtime.clock.now
        if self._auth:
            if token and settings.guests:
                with suppress(SessionwireError):
                    return await self._verify_guest(token)
            return await _ask_app(self._auth, request, token)
        if not token:
            raise SessionwireError("unauthorized", "This server needs a token, and none was given.")
        if self._keys:
            algorithm, key_id = tokens.signed_with(token)
            if algorithm in ALGORITHMS:
                key = await self._keys.find(key_id)
                return tokens.verify_public(key, token, settings, now())
        if not settings.secret:
            raise tokens.refusal(f"its alg must be one of {', '.join(sorted(ALGORITHMS))}")
        return tokens.verify(token, settings, now())

    async def _verify_guest(self, token: str) -> Identity:
        return tokens.verify(token, self._settings, self._runtime.clock.now(), guest=True)

    def _note_revoked(self, sub: str) -> None:
        for revoked_meanwhile in self._checks.values():
            revoked_meanwhile.add(sub)


def bearer(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None


def check_expiry(who: Identity, now: int) -> None:
    if who.expires_at is not None and who.expires_at <= now:
        raise expired()


def expired() -> SessionwireError:
    return SessionwireError("unauthorized", "The token has expired.")


def revoked() -> SessionwireError:
    return SessionwireError("unauthorized", "The token was revoked.")


async def _ask_app(auth: Auth, request: HTTPConnection, token: str | None) -> Identity:
    try:
        who: object
        if inspect.iscoroutinefunction(auth):
            who = auth(request, token)
        else:
            who = await asyncio.to_thread(auth, request, token)
        if inspect.isawaitable(who):
            who = await who
        if who is None:
            raise SessionwireError("unauthorized", "The app does not know who you are. Sign in.")
        if not isinstance(who, Identity):
            kind = type(who).__name__
            raise TypeError(f"auth must return an Identity or None, and returned a {kind}")
        return who
    except SessionwireError:
        raise
    except Exception as error:
        # An app may share code with its own routes, and that code refuses with HTTPException.
        if isinstance(error, HTTPException) and error.status_code in REFUSALS:
            raise SessionwireError(REFUSALS[error.status_code], str(error.detail)) from None
        logger.error("The auth function failed:\n%s", _redacted_traceback(error, request, token))
        raise SessionwireError(
            "unavailable", "The server failed to check who you are. Its log says why.", 1000
        ) from None


def _redacted_traceback(error: Exception, request: HTTPConnection, token: str | None) -> str:
    """An exception such as KeyError repeats the value that it failed on, which may be a secret."""
    text = "".join(traceback.format_exception(error))
    cookies = [each for each in request.cookies.values() if len(each) >= MIN_SECRET_COOKIE_LENGTH]
    for secret in filter(None, [token, request.headers.get("authorization"), *cookies]):
        text = text.replace(secret, "[hidden]").replace(repr(secret)[1:-1], "[hidden]")
    return text
