"""What the benchmark needs to know about a server: how to start it, and how to talk to it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

SERVERS = Path(__file__).parents[1] / "servers"


class Op(Struct, tag="op", gc=False):
    session: str
    id: str
    op: str
    args: dict[str, object]


class Relayed(Struct, gc=False):
    """An op that a peer has passed on as it was."""

    id: str


class Received(Struct, frozen=True, gc=False):
    """What one frame from the server means."""

    events: Sequence[str] = ()
    """The id of the op behind each event."""
    acks: int = 0
    joined: bool = False
    reply: bytes | None = None
    """A frame that the protocol wants in return."""


class Contender(Protocol):
    path: str
    """The path of the server's WebSocket."""
    variables: Mapping[str, str]
    database: Literal["sqlite", "postgres"] | None

    def command(self, store: str) -> list[str]:
        """Serves on a free loopback port and prints its URL. `store` is a path or a URL."""

    def join(self, session: str) -> bytes:
        """A client's first frame."""

    def encode(self, ops: list[Op]) -> list[bytes]:
        """The frames for ops that are ready at the same moment."""

    def decode(self, frame: bytes) -> Received:
        """Depends on the frame alone, so that readers of one broadcast can share the result."""
