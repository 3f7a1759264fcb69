"""An identity provider's public keys."""

import asyncio
import math
from contextlib import suppress

import jwt

from sessionwire.logs import logger
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import SessionwireError

from .tokens import refusal

ALGORITHMS = frozenset(
    {"EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))}
)
FETCH_TIMEOUT_SECONDS = 5
PAUSE_SECONDS = 10  # Between fetches, so that made-up key ids can't flood the provider.
FRESH_SECONDS = 300
USABLE_SECONDS = 3600  # Stale keys still serve this long while the provider is down.


class KeySet:
    """A JWKS, kept for a while. PyJWT's own cache would block the loop, and keep no stale keys."""

    def __init__(self, url: str, clock: Clock) -> None:
        # Some providers' firewalls refuse urllib's own User-Agent.
        headers = {"User-Agent": "sessionwire"}
        self._client = jwt.PyJWKClient(
            url, cache_jwk_set=False, headers=headers, timeout=FETCH_TIMEOUT_SECONDS
        )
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
            keys = await asyncio.to_thread(lambda: _signing_keys(self._client.fetch_data()))
        except Exception as error:  # A malformed response can make PyJWT raise anything.
            logger.error("The JWKS can't be fetched from jwks_url: %s", error)
            self._tried_at = self._clock.monotonic()
        else:
            if not keys and (self._keys or self._fetched_at == -math.inf):
                logger.warning("The JWKS at jwks_url has no public signing key with a kid.")
            self._keys = keys
            self._fetched_at = self._tried_at = self._clock.monotonic()
        finally:
            self._fetching = None


def _signing_keys(document: object) -> dict[str | None, jwt.PyJWK]:
    """A set with no usable key is the provider's answer too, though PyJWT calls it an error."""
    if not isinstance(document, dict) or not isinstance(document.get("keys", ""), list | None):
        raise ValueError('the response is not a key set, {"keys": [...]}')
    keys: dict[str | None, jwt.PyJWK] = {}
    for entry in document["keys"] or []:
        with suppress(Exception):  # A malformed key can raise anything, and spoils no other.
            key = jwt.PyJWK(entry)
            if (
                key.key_id
                and "d" not in entry  # With its private half published, anyone can sign.
                and key.public_key_use in ("sig", None)
                and key.algorithm_name in ALGORITHMS
            ):
                keys[key.key_id] = key
    return keys
