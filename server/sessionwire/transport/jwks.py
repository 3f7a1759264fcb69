"""An identity provider's public keys, fetched when needed and kept for a while."""

import asyncio
import logging
import math

import jwt

from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import SessionwireError

from .tokens import refusal

logger = logging.getLogger("sessionwire")

ALGORITHMS = frozenset(
    {"EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))}
)
FETCH_TIMEOUT_SECONDS = 5
PAUSE_SECONDS = 10  # Between fetches, so that made-up key ids can't flood the provider.
FRESH_SECONDS = 300
USABLE_SECONDS = 3600  # Stale keys still serve this long while the provider is down.


class KeySet:
    """PyJWT fetches and parses. Its own cache would block the loop, and keep no stale keys."""

    def __init__(self, url: str, clock: Clock) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=FETCH_TIMEOUT_SECONDS)
        self._clock = clock
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys or self._age() >= FRESH_SECONDS:
            if not self._fetching and self._clock.monotonic() - self._tried_at >= PAUSE_SECONDS:
                self._fetching = asyncio.create_task(self._fetch())
            if self._fetching:
                await asyncio.shield(self._fetching)  # Other requests share this fetch.
        if key_id in self._keys and self._age() < USABLE_SECONDS:
            return self._keys[key_id]
        if self._fetched_at < self._tried_at:
            raise SessionwireError(
                "unavailable", "The keys that check tokens can't be fetched.", PAUSE_SECONDS * 1000
            )
        raise refusal("its kid names no public key of the JWKS")

    def _age(self) -> float:
        return self._clock.monotonic() - self._fetched_at

    async def _fetch(self) -> None:
        try:
            keys = await asyncio.to_thread(self._client.get_signing_keys)
        except Exception as error:  # A malformed response can make PyJWT raise anything.
            logger.error("The JWKS can't be fetched from jwks_url: %s", error)
            self._tried_at = self._clock.monotonic()
        else:
            self._keys = {key.key_id: key for key in keys if key.algorithm_name in ALGORITHMS}
            self._fetched_at = self._tried_at = self._clock.monotonic()
        finally:
            self._fetching = None
