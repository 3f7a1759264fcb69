"""Who someone is, and what they may do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import get_args

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Role
from sessionwire.protocol.state import audience_of

MAX_SUBJECT_LENGTH = 256
# It leaves room for `:chat` in an id. An id that starts with `~` would be a profile's.
_PLAIN_SUBJECT = re.compile(r"(?!~)[A-Za-z0-9._@~-]{1,123}")
_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


def check_subject(sub: object) -> None:
    if not isinstance(sub, str) or not 0 < len(sub) <= MAX_SUBJECT_LENGTH:
        raise ValueError(f"sub must be text of 1 to {MAX_SUBJECT_LENGTH} characters")
    sub.encode()  # Half an emoji here would fail every event that names the subject.


def own_grant(sub: str) -> str:
    return Identity(sub).prefix + "*"


@dataclass(frozen=True, slots=True)
class Identity:
    """A subject with its role, and the sessions that it is granted.

    A grant is a session id, or the start of some followed by `*`.
    """

    sub: str
    role: Role = "user"
    sessions: Sequence[str] = ()
    expires_at: int | None = None
    """Milliseconds since 1970."""
    issued_at: int | None = None
    """Milliseconds too. A revocation refuses what was issued up to its own second."""
    _ids: frozenset[str] = field(init=False, repr=False, compare=False)
    _prefixes: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_subject(self.sub)
        grants = self.sessions
        if self.role not in get_args(Role):
            raise ValueError(f"role must be one of {', '.join(get_args(Role))}")
        if not isinstance(grants, list | tuple) or not all(isinstance(g, str) for g in grants):
            raise ValueError("sessions must be a list of session ids")
        if not all(at is None or type(at) is int for at in (self.expires_at, self.issued_at)):
            raise ValueError("expires_at and issued_at must be whole milliseconds since 1970")
        object.__setattr__(self, "_ids", frozenset([*grants, self.profile]))
        object.__setattr__(self, "_prefixes", tuple(g[:-1] for g in grants if g.endswith("*")))

    @property
    def profile(self) -> str:
        """The id of the subject's own session, which outlives its conversations."""
        return "~" + sha256(self.sub.encode()).hexdigest()[:32]

    @property
    def prefix(self) -> str:
        """How the ids of the subject's own conversations start. It covers no other subject's."""
        # No plain subject is empty or has a colon, so none can take the second form.
        return f"{self.sub}:" if _PLAIN_SUBJECT.fullmatch(self.sub) else f":{self.profile[1:]}:"


ANONYMOUS = Identity("anonymous", "admin", ["*"])


def is_profile(session: str) -> bool:
    return session[0] == "~"


def is_trusted(who: Identity) -> bool:
    return who.role == "service" or who.role == "admin"


def is_staff(who: Identity) -> bool:
    return audience_of(who.role) == "staff"


def is_granted(who: Identity, session: str) -> bool:
    # A wildcard doesn't open other people's profiles to a viewer, a user or an operator.
    return session in who._ids or (
        session.startswith(who._prefixes) and (not is_profile(session) or is_trusted(who))
    )


def granted_within(who: Identity, prefix: str) -> tuple[set[str], set[str]]:
    """The granted ids and the granted prefixes, narrowed to the sessions that start so."""
    narrowed = {
        max(p, prefix, key=len)
        for p in who._prefixes
        if p.startswith(prefix) or prefix.startswith(p)
    }
    prefixes = {
        p for p in narrowed if not any(p != other and p.startswith(other) for other in narrowed)
    }
    return {id for id in who._ids if id.startswith(prefix)}, prefixes


def is_listed(who: Identity, prefix: str, session: str) -> bool:
    """Lists and watches leave profiles out, unless they ask for them."""
    return is_granted(who, session) and (not is_profile(session) or prefix[:1] == "~")


def check_granted(who: Identity, session: str) -> None:
    if not is_granted(who, session):
        raise SessionwireError(
            "forbidden", f"{quote(who.sub)} is not granted the session {quote(session)}."
        )


def check_role(who: Identity, needed: Role, action: str) -> None:
    if _RANKS[who.role] < _RANKS[needed]:
        raise SessionwireError(
            "forbidden", f"{action} needs the role {needed}, and yours is {who.role}."
        )
