"""The archive: what has left a session's state but is kept, and how it is asked for.

The rules and the stores don't know each other; this is the vocabulary that they share.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["message", "edit", "form", "component", "job", "op"]


class Named(NamedTuple):
    """The one row with this key, if there is one."""

    kind: Kind
    key: str


class Span(NamedTuple):
    """The rows with `after < rank < before`, highest rank first.

    It ends at `limit` rows, or with the first row that takes it past `max_bytes`.
    """

    kind: Kind
    after: int = -1
    before: int = 2**62
    limit: int = 2**62
    max_bytes: int = 2**62


Lookup = Named | Span


class Row(Struct, frozen=True, gc=False):
    kind: Kind
    key: str
    rank: int
    """Orders the rows of a kind. It is unique among them, and a key keeps its rank or gains one."""
    body: bytes
