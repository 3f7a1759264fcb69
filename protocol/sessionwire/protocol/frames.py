"""The messages that frames carry, in both directions."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.json import encode

from .ops import Id, Object
from .queries import Prefix
from .state import Audience, LastMessage

PROTOCOL_VERSION = 1
MAX_FRAME_BYTES = 2**20

# `(?![\s\S])` is the end of the text in both Python and JavaScript; Python's `$` allows a newline.
SessionId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._:@~-]{1,128}(?![\s\S])")]
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Position(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """The `seq` and `at` of the last event applied. `{0, 0}` is the empty state."""

    seq: Count
    at: Count


class ClientMessage(
    Struct, tag_field="type", rename="camel", forbid_unknown_fields=True, omit_defaults=True
):
    pass


class Hello(ClientMessage, tag="hello"):
    """The first message, and a later one to renew the token.

    If the new token changes the audience, its `welcome` waits for all earlier answers. Each
    subscribed session that has had staff content then sends a snapshot and `ready`.
    """

    token: str | None = None


class Subscribe(ClientMessage, tag="subscribe"):
    session: SessionId
    after: Position | None = None
    audience: Audience | None = None
    """The audience that the client's copy was written for, if it resumes with `after`."""


class Unsubscribe(ClientMessage, tag="unsubscribe"):
    session: SessionId


class SendOp(ClientMessage, tag="op", gc=False):
    session: SessionId
    id: Id
    op: str
    args: Object = field(default_factory=dict)
    expect: list[tuple[list[str | int], Any]] | None = None


class SendQuery(ClientMessage, tag="query"):
    id: Id
    query: str
    session: SessionId | None = None
    args: Object = field(default_factory=dict)


class SendPresence(ClientMessage, tag="presence"):
    session: SessionId
    data: Any


class Watch(ClientMessage, tag="watch"):
    """Get the summaries under `prefix` as they change. The same `id` again replaces the watch."""

    id: Id
    prefix: Prefix = ""


class Unwatch(ClientMessage, tag="unwatch"):
    id: Id


class Erase(ClientMessage, tag="erase"):
    id: Id
    session: SessionId


class Ping(ClientMessage, tag="ping"):
    pass


FromClient = (
    Hello
    | Subscribe
    | Unsubscribe
    | SendOp
    | SendQuery
    | SendPresence
    | Watch
    | Unwatch
    | Erase
    | Ping
)


class Limits(Struct, rename="camel", frozen=True):
    """The server's limits that a client has to keep to. Sizes are encoded bytes."""

    frame_bytes: int
    op_bytes: int
    message_bytes: int
    """Of a chat message."""
    presence_bytes: int
    depth: int
    """This and the next five are the settings of the same name, some with `max_` in front."""
    subscriptions: int
    rate: int
    burst: int
    window: int
    window_bytes: int
    stream_timeout: int = 120_000
    """Milliseconds of silence after which a stream is interrupted."""
    sensitive_paths: Sequence[Sequence[str]] = field(default_factory=list)
    """What a client must not store, besides the fields that forms mark."""
    idle_timeout: int = 1_800_000
    """Milliseconds without an op after which a session loses its sensitive values."""


class ServerMessage(Struct, tag_field="type", rename="camel", omit_defaults=True):
    """Clients ignore fields that they don't know, so these allow them."""


class Welcome(ServerMessage, tag="welcome"):
    protocol: int
    connection: str
    """This connection's id in presence."""
    sub: str
    role: str
    profile: str
    """The id of the subject's profile session."""
    heartbeat: int
    limits: Limits
    expires_at: int | None = None
    now: int = 0
    """The server's time."""
    prefix: str = ""
    """How the ids of the subject's own conversations start."""


class Snapshot(ServerMessage, tag="snapshot"):
    session: str
    patch: list[Any]


class Ready(ServerMessage, tag="ready"):
    session: str
    seq: int
    at: int
    resumed: bool


class Unsubscribed(ServerMessage, tag="unsubscribed"):
    session: str


class Event(ServerMessage, tag="event", kw_only=True, gc=False):
    """One change to a session. `id` and `by` are its op's, and absent if a timer caused it."""

    session: str
    seq: int
    at: int
    name: str
    id: str | None = None
    by: str | None = None
    data: Object
    patch: list[Any]
    nonce: str | None = None
    """Random text, in an event that has handlers."""

    @property
    def key(self) -> str:
        """An idempotency key. A restore makes a `seq` come again, but not this."""
        identity = self.session, self.seq, self.at, self.name, self.id, self.by, self.nonce
        return blake2b(encode(identity), digest_size=16).hexdigest()


class Ack(ServerMessage, tag="ack", gc=False):
    """The op is stored. `seq` is its event's, or the session's if it made none."""

    session: str
    id: str
    seq: int
    duplicate: bool = False


class Result(ServerMessage, tag="result"):
    id: str
    value: Any


class Member(Struct):
    sub: str
    role: str
    data: Any


class Presence(ServerMessage, tag="presence"):
    session: str
    set: dict[str, Member]
    left: list[str]


class SummaryChanged(ServerMessage, tag="summary"):
    """A watched session's new summary. `id` is the watch's."""

    id: str
    session: str
    status: str
    seq: int | None = None
    at: int | None = None
    title: str | None = None
    labels: list[str] | None = None
    assignee: str | None = None
    message_count: int | None = None
    last_message: LastMessage | None = None
    unread: int | None = None
    waiting: bool | None = None
    streaming: bool | None = None
    forms: dict[str, int] | None = None
    session_type: str | None = None
    current_agent: str | None = None


class Error(ServerMessage, tag="error"):
    code: str
    message: str
    session: str | None = None
    id: str | None = None
    retry_after: int | None = None


class Pong(ServerMessage, tag="pong"):
    pass


FromServer = (
    Welcome
    | Snapshot
    | Ready
    | Unsubscribed
    | Event
    | Ack
    | Result
    | Presence
    | SummaryChanged
    | Error
    | Pong
)
