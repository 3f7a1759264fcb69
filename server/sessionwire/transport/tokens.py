"""Tokens: JWTs that carry an identity, signed with the secret or by an identity provider."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

import jwt
from jwt.exceptions import InvalidJTIError, InvalidSubjectError
from jwt.types import Options

from sessionwire.kernel.access import Identity, own_grant
from sessionwire.protocol.amounts import duration
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Role
from sessionwire.protocol.state import audience_of
from sessionwire.runtime.clock import NodeClock
from sessionwire.settings import ConfigurationError, Settings

MIN_SECRET_BYTES = 32
NBF_LEEWAY = 30_000  # An issuer's clock may be ahead of ours.
OWN_ISSUER = "sessionwire"
"""Tells our tokens, whose `role` always counts, from a provider's that share the secret."""

_ROLES: tuple[Role, ...] = get_args(Role)

# PyJWT would use the system's clock, so `_identity` checks the times against the server's.
_OPTIONS: Options = {
    "require": ["sub", "exp"],
    "verify_exp": False,
    "verify_nbf": False,
    "verify_iat": False,
    "verify_aud": False,
}

# In place of PyJWT's own texts, which mean little to a person who is signing in.
_REASONS = {
    jwt.InvalidSignatureError: "its signature is wrong: it was changed, or made with another key",
    jwt.InvalidAlgorithmError: "its alg is not one that this server accepts",
    jwt.InvalidKeyError: "its alg does not fit its key",
    jwt.InvalidIssuerError: "its iss is not the issuer that this server trusts",
    InvalidSubjectError: "its sub must be text",
    InvalidJTIError: "its jti must be text",
}

_SIGNATURE_BYTES = {"HS256": 32, "ES256": 64, "ES384": 96, "ES512": 132, "EdDSA": 64}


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
        sessions = ["*" if audience_of(role) == "staff" else own_grant(sub)]
    who = Identity(sub, role, sessions)
    for grant in sessions:
        check_grant(grant)
    return issue(secret, who, clock, lifetime)


def issue(secret: str, who: Identity, clock: NodeClock, ttl: int, *, guest: bool = False) -> str:
    claims = {
        "iss": OWN_ISSUER,
        "sub": who.sub,
        "role": who.role,
        "sessions": list(who.sessions),
        "iat": clock.latest() // 1000,
        "exp": math.ceil((clock.now() + ttl) / 1000),
    }
    return jwt.encode(claims | {"guest": True} if guest else claims, secret, "HS256")


def verify(token: str, settings: Settings, now: int, *, guest: bool = False) -> Identity:
    """Check a token that was signed with the secret. `guest` requires a guest token."""
    with _errors_as_refusals():
        claims = _decode(token, settings.secret, "HS256")
        if guest and claims.get("guest") is not True:
            raise ValueError("it is not a guest token")
        if claims.get("aud"):
            _check_audience(claims, settings.audience)
        is_own = claims.get("iss") == OWN_ISSUER
        return _identity(claims, "role" if is_own else settings.role_claim, settings, now)


def verify_public(key: jwt.PyJWK, token: str, settings: Settings, now: int) -> Identity:
    """Check a token that was signed with an identity provider's key."""
    with _errors_as_refusals():
        algorithm = jwt.get_unverified_header(token)["alg"]
        # An RSA key that names no algorithm serves several, and PyJWT would assume RS256.
        is_rsa = key.key_type == "RSA" and algorithm.startswith(("RS", "PS"))
        allowed = algorithm if is_rsa else key.algorithm_name
        claims = _decode(token, key.key, allowed, settings.issuer)
        if claims.get("aud") or settings.audience is not None:
            _check_audience(claims, settings.audience)
        return _identity(claims, settings.role_claim, settings, now)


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


def _decode(token: str, key: Any, algorithm: str, issuer: str | None = None) -> dict[str, Any]:
    try:
        return jwt.decode(token, key, [algorithm], _OPTIONS, issuer=issuer)
    except jwt.InvalidSignatureError:
        size = _SIGNATURE_BYTES.get(algorithm) or key.key_size // 8
        if len(token.rpartition(".")[2]) * 6 < size * 8:
            raise ValueError("its end is cut off, so it is not a whole token") from None
        raise


def _check_audience(claims: dict[str, Any], audience: str | None) -> None:
    if audience is None:
        raise ValueError("it has an aud, and the server's setting audience is not set")
    # Cognito's access tokens name their app in client_id.
    name = "client_id" if "aud" not in claims and "client_id" in claims else "aud"
    if name not in claims:
        raise jwt.MissingRequiredClaimError(name)
    if audience not in _as_list(claims[name]):
        raise ValueError(f"its {name} is not this server's audience")


def _identity(claims: dict[str, Any], role_claim: str, settings: Settings, now: int) -> Identity:
    expires_at = _millis(claims, "exp")
    if expires_at <= now:
        raise ValueError("it has expired")
    if "nbf" in claims and _millis(claims, "nbf") > now + NBF_LEEWAY:
        raise ValueError("it is not valid yet")
    issued_at = _millis(claims, "iat") if "iat" in claims else 0  # Any revocation covers 0.
    sub = claims["sub"]
    sessions = claims.get("sessions", [own_grant(sub)] if settings.own_sessions else [])
    return Identity(sub, _role(claims, role_claim), sessions, expires_at, issued_at)


def _role(claims: dict[str, Any], path: str) -> Role:
    if path != "role":
        named = _as_list(_claim_at(claims, path))
        return next((role for role in reversed(_ROLES) if role in named), "user")
    role: Role = claims.get("role", "user")
    if role not in _ROLES:
        raise ValueError(
            f"its role must be one of {', '.join(_ROLES)}. "
            "If that claim is the provider's own, set role_claim to another"
        )
    return role


def _claim_at(claims: object, path: str) -> object:
    """A name may have dots of its own, as `https://example.com/roles` does. The longest wins."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    name = max((name for name in claims if path.startswith(f"{name}.")), key=len, default=None)
    return None if name is None else _claim_at(claims[name], path[len(name) + 1 :])


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _millis(claims: dict[str, Any], name: str) -> int:
    seconds = claims[name]
    if type(seconds) not in (int, float) or not 0 <= seconds < 10**11:
        raise ValueError(f"{name} must be seconds since 1970")
    return int(seconds * 1000)
