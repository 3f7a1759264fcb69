"""The request and response bodies that have no counterpart on the socket."""

from typing import Annotated, Any, TypedDict

from msgspec import Meta, Struct, field

from sessionwire.kernel.access import MAX_SUBJECT_LENGTH
from sessionwire.protocol.frames import SessionId
from sessionwire.protocol.ops import Id, Object
from sessionwire.protocol.state import State, Summary


class PostedOp(Struct, forbid_unknown_fields=True):
    """With an `id`, the op is safe to send again."""

    op: str
    id: Id | None = None
    args: Object = field(default_factory=dict)
    expect: list[tuple[list[str | int], Any]] | None = None


class StoredSession(Struct):
    session: str
    seq: int
    at: int
    state: State


class SessionPage(TypedDict):
    sessions: list[Summary]
    cursor: str | None


class Fork(Struct, rename="camel", forbid_unknown_fields=True):
    to: SessionId | None = None
    up_to: Id | None = None


class Guest(Struct):
    sub: str
    token: str


class Revocation(Struct, forbid_unknown_fields=True):
    sub: Annotated[str, Meta(min_length=1, max_length=MAX_SUBJECT_LENGTH)]


class Health(Struct):
    status: str = "ok"
