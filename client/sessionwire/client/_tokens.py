"""Where tokens come from, and when to ask for the next one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from inspect import isawaitable

from sessionwire.protocol.clock import Cancellable, Clock

logger = logging.getLogger("sessionwire.client")

Token = str | Callable[[], str | Awaitable[str]]

RENEW_AHEAD = 60.0
MIN_WAIT = 1.0


class TokenSource:
    def __init__(self, source: Token | None, clock: Clock) -> None:
        self.renewable = callable(source)
        self._source = source
        self._clock = clock
        self._token: str | None = None
        self._renewal: Cancellable | None = None

    async def current(self) -> str | None:
        """The same token until it is refused, so that reconnects don't flood its issuer."""
        if self._token is None:
            self._token = await self._fetch()
        return self._token

    def forget(self) -> None:
        self._token = None

    def renew_before(self, expires_at: int | None, swap: Callable[[str | None], None]) -> None:
        """Call `swap` with a new token shortly before the current one runs out."""
        self.stop_renewing()
        if expires_at is None or not self.renewable:
            return
        remaining = (expires_at - self._clock.now()) / 1000
        wait = max(remaining - RENEW_AHEAD, remaining / 2, MIN_WAIT)

        def begin() -> None:
            self._renewal = asyncio.create_task(renew())

        async def renew() -> None:
            try:
                token = await self._fetch()
            except Exception:
                logger.exception("The token function failed, and will be called again")
                token = self._token
            self._renewal = None
            if token == self._token:  # Also when the function answers from a cache.
                self.renew_before(expires_at, swap)
            else:
                self._token = token
                swap(token)

        # Otherwise it is too late, or our clock is wrong. The server closes the socket at expiry.
        if wait < remaining:
            self._renewal = self._clock.call_later(wait, begin)

    def stop_renewing(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            self._renewal = None

    async def _fetch(self) -> str | None:
        if not callable(self._source):
            return self._source
        token = self._source()
        return await token if isawaitable(token) else token
