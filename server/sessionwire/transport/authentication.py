"""Who gets in, on every transport."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from starlette.requests import HTTPConnection

from sessionwire.kernel.access import ANONYMOUS, Identity
from sessionwire.protocol.errors import SessionwireError
from sessionwire.runtime import Runtime

from . import tokens
from .app_auth import Auth, ask_app
from .jwks import ALGORITHMS, KeySet
from .origins import check_origin


class Authenticator:
    def __init__(self, runtime: Runtime, auth: Auth | None) -> None:
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._auth = auth
        self._keys = KeySet(settings.jwks_url, runtime.clock) if settings.jwks_url else None
        self.is_open = not (auth or settings.secret or self._keys)
        # For each check that is under way, the subjects that were revoked since it began.
        self._checks: dict[object, set[str]] = {}
        runtime.on_revoked.append(self._note_revoked)

    def check_origin(self, request: HTTPConnection) -> None:
        check_origin(request, self._settings.origins, self.is_open)

    async def identify(self, request: HTTPConnection, token: str | None) -> Identity:
        """No revocation is missed by a caller that listens for them before it next awaits."""
        if self.is_open:
            return ANONYMOUS
        return await self._admit(self._recognize(request, (token or "").strip() or bearer(request)))

    async def identify_guest(self, token: str) -> Identity:
        return await self._admit(self._recognize_guest(token))

    async def _admit(self, recognizing: Awaitable[Identity]) -> Identity:
        check = object()
        revoked_meanwhile = self._checks[check] = set()
        try:
            async with asyncio.timeout(self._settings.hello_timeout / 1000):
                who = await recognizing
                if await self._runtime.is_revoked(who) or who.sub in revoked_meanwhile:
                    raise revoked()
        except TimeoutError:
            raise SessionwireError(
                "unavailable", "Checking who you are took longer than hello_timeout.", 1000
            ) from None
        finally:
            del self._checks[check]
        if who.expires_at is not None and who.expires_at <= self._runtime.clock.now():
            raise expired()
        return who

    async def _recognize(self, request: HTTPConnection, token: str | None) -> Identity:
        settings, clock = self._settings, self._runtime.clock
        if self._auth:
            if token and settings.guests:
                with suppress(SessionwireError):
                    return await self._recognize_guest(token)
            return await ask_app(self._auth, request, token)
        if not token:
            raise SessionwireError("unauthorized", "This server needs a token, and none was given.")
        if self._keys:
            algorithm, key_id = tokens.signed_with(token)
            if algorithm in ALGORITHMS:
                key = await self._keys.find(key_id)
                return tokens.verify_public(
                    key, token, clock.now(), settings.audience, settings.issuer
                )
        if not settings.secret:
            raise tokens.refusal(f"its alg must be one of {', '.join(sorted(ALGORITHMS))}")
        return tokens.verify(settings.secret, token, clock.now())

    async def _recognize_guest(self, token: str) -> Identity:
        assert self._settings.secret
        return tokens.verify(self._settings.secret, token, self._runtime.clock.now(), guest=True)

    def _note_revoked(self, sub: str) -> None:
        for revoked_meanwhile in self._checks.values():
            revoked_meanwhile.add(sub)


def bearer(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None


def expired() -> SessionwireError:
    return SessionwireError("unauthorized", "The token has expired.")


def revoked() -> SessionwireError:
    return SessionwireError("unauthorized", "The token was revoked.")
