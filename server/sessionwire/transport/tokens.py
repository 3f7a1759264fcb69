"""Tokens: JWTs that carry an identity, and an identity provider's keys to check them with."""

import asyncio
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jwt
from jwt.exceptions import InvalidJTIError, InvalidSubjectError
from jwt.types import Options

from sessionwire.kernel.access import Identity, check_subject
from sessionwire.logs import logger
from sessionwire.protocol.amounts import duration
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Role
from sessionwire.runtime.clock import NodeClock
from sessionwire.settings import ConfigurationError

MIN_SECRET_BYTES = 32

# PyJWT would use the system's clock, so `_identity` checks the times against the server's.
_OPTIONS: Options = {
    "require": ["sub", "exp"],
    "verify_exp": False,
    "verify_nbf": False,
    "verify_iat": False,
}

# In place of PyJWT's own texts, which mean little to a person who is signing in.
_REASONS = {
    jwt.InvalidSignatureError: "its signature is wrong, so another secret or key made it",
    jwt.InvalidAlgorithmError: "its alg is not one that this server accepts",
    jwt.InvalidKeyError: "its alg does not fit its key",
    jwt.InvalidAudienceError: "its aud is not this server's audience",
    jwt.InvalidIssuerError: "its iss is not the issuer that this server trusts",
    InvalidSubjectError: "its sub must be text",
    InvalidJTIError: "its jti must be text",
}

ALGORITHMS = frozenset(
    {"EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))}
)
FETCH_TIMEOUT_SECONDS = 5
PAUSE_SECONDS = 10  # Between fetches, so that made-up key ids can't flood the provider.
FRESH_SECONDS = 300
USABLE_SECONDS = 3600  # Stale keys still serve this long while the provider is down.


def check_secret(secret: str) -> None:
    if len(secret.encode()) < MIN_SECRET_BYTES:
        raise ConfigurationError(
            f"The secret must have at least {MIN_SECRET_BYTES} bytes. To make one: "
            "python -c 'import secrets; print(secrets.token_urlsafe())'"
        )


def check_grant(grant: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._:@~-]{1,128}\*?|\*", grant):
        raise ValueError(
            f"No session can match {quote(grant)}: ids are made of A-Z a-z 0-9 . _ : @ ~ -"
        )


def mint(
    secret: str, sub: str, role: Role, sessions: Sequence[str] | None, ttl: object, clock: NodeClock
) -> str:
    """Sign a token from unchecked arguments. Raise `ValueError` if they could grant nothing."""
    try:
        lifetime = duration(ttl)
    except ValueError as expected:
        raise ValueError(f"The ttl must be {expected}.") from None
    if sessions is None:
        sessions = ["*" if role in ("operator", "service", "admin") else _default_grant(sub)]
    who = Identity(sub, role, sessions)
    for grant in sessions:
        check_grant(grant)
    return issue(secret, who, clock, lifetime)


def _default_grant(sub: str) -> str:
    check_subject(sub)
    if ":" in sub:
        raise ValueError(
            f"The subject {quote(sub.partition(':')[0])} could open the default sessions of "
            f"{quote(sub)}. Leave out the colon, or name the sessions to grant."
        )
    return f"{sub}:*"


def issue(secret: str, who: Identity, clock: NodeClock, ttl: int, *, guest: bool = False) -> str:
    claims = {
        "sub": who.sub,
        "role": who.role,
        "sessions": list(who.sessions),
        "iat": clock.latest() // 1000,
        "exp": math.ceil((clock.now() + ttl) / 1000),
    }
    return jwt.encode(claims | {"guest": True} if guest else claims, secret, "HS256")


def verify(secret: str, token: str, now: int, *, guest: bool = False) -> Identity:
    """Check a token that was signed with the secret. `guest` requires a guest token."""
    with _errors_as_refusals():
        claims = jwt.decode(token, secret, ["HS256"], _OPTIONS)
        if guest and claims.get("guest") is not True:
            raise ValueError("it is not a guest token")
        return _identity(claims, now)


def verify_public(
    key: jwt.PyJWK, token: str, now: int, audience: str | None, issuer: str | None
) -> Identity:
    """Check a token from an identity provider."""
    with _errors_as_refusals():
        algorithm = jwt.get_unverified_header(token)["alg"]
        # An RSA key that names no algorithm serves several, and PyJWT would assume RS256.
        is_rsa = key.key_type == "RSA" and algorithm.startswith(("RS", "PS"))
        allowed = [algorithm if is_rsa else key.algorithm_name]
        claims = jwt.decode(token, key.key, allowed, _OPTIONS, audience=audience, issuer=issuer)
        return _identity(claims, now)


def signed_with(token: str) -> tuple[str, str | None]:
    """The algorithm and the key id that a token claims. Neither can be trusted yet."""
    with _errors_as_refusals():
        header = jwt.get_unverified_header(token)
        return str(header.get("alg")), header.get("kid")


def refusal(reason: str) -> SessionwireError:
    return SessionwireError("unauthorized", f"The token is refused: {reason}.")


@contextmanager
def _errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except jwt.MissingRequiredClaimError as error:
        raise refusal(f"it has no {error.claim} claim") from None
    except (jwt.PyJWTError, UnicodeError) as error:
        reasons = (reason for kind, reason in _REASONS.items() if isinstance(error, kind))
        raise refusal(next(reasons, "it is not a whole, well-formed token (JWT)")) from None
    except ValueError as error:
        # The error can quote the token, whose text may not be valid Unicode.
        raise refusal(ascii(str(error)[:200].rstrip("."))[1:-1]) from None


def _identity(claims: dict[str, Any], now: int) -> Identity:
    expires_at = _millis(claims, "exp")
    if expires_at <= now:
        raise ValueError("it has expired")
    if "nbf" in claims and _millis(claims, "nbf") > now:
        raise ValueError("it is not valid yet")
    issued_at = _millis(claims, "iat") if "iat" in claims else 0  # Any revocation covers 0.
    role, sessions = claims.get("role", "user"), claims.get("sessions", [])
    return Identity(claims["sub"], role, sessions, expires_at, issued_at)


def _millis(claims: dict[str, Any], name: str) -> int:
    seconds = claims[name]
    if type(seconds) not in (int, float) or not 0 <= seconds < 10**11:
        raise ValueError(f"{name} must be seconds since 1970")
    return int(seconds * 1000)


class KeySet:
    """A JWKS, kept for a while. PyJWT's own cache would block the loop, and keep no stale keys."""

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
