"""The values that pass between a session and its store, which import nothing of each other.

A stored session is a head, a log, a checkpoint and an archive. Each commit that changes it adds
one entry to its log, and counts up its revision, `rev`. An unknown session has revision 0.
Revisions start over after an erase, so a session's first write also names its `incarnation`, a
random number.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

ANY_REV = -1

UNBOUNDED = 2**62


class RowKey(NamedTuple):
    """The one row with this key, if there is one."""

    kind: str
    key: str


class RowRange(NamedTuple):
    """The rows with `after < rank < before`, highest rank first.

    It ends at `limit` rows, or with the first row that takes it past `max_bytes`.
    """

    kind: str
    after: int = -1
    before: int = UNBOUNDED
    limit: int = UNBOUNDED
    max_bytes: int = UNBOUNDED


Lookup = RowKey | RowRange


class Row(Struct, frozen=True, gc=False):
    kind: str
    key: str
    rank: int
    """Orders the rows of a kind. It is unique among them, and a key keeps its rank or gains one."""
    body: bytes


class StoreDamaged(Exception):
    """What was read is not what was written."""


class Entry(NamedTuple):
    rev: int
    body: bytes


class Stored(NamedTuple):
    rev: int
    wake: int | None
    checkpoint: Entry | None
    tail: list[Entry]
    incarnation: int = 0


class Trim(NamedTuple):
    """Drop each entry whose revision, last `seq` or last `at` is at or below these."""

    rev: int
    seq: int
    at: int


class SummaryRow(NamedTuple):
    session: str
    seq: int
    at: int
    active: int
    summary: bytes


MAIN_PARTITION = b""


class IndexKeys(NamedTuple):
    """A session's group in the index's main partition, and in any others that it is in."""

    group: bytes
    """A group starts with a byte below 128, and doesn't end in a zero byte."""
    partitions: tuple[tuple[bytes, bytes], ...] = ()
    """Each other partition, with the group there."""


class Selection(NamedTuple):
    """The sessions in some groups of one partition."""

    partition: bytes
    accepts: Callable[[bytes], bool]
    """It is asked about each group, on any thread."""


class Write(Struct, gc=False):
    """One session's share of a commit. With only `session` and `rev`, it just checks the head."""

    session: str
    rev: int
    """The revision that this write builds on. If the store has another, none of it happens."""
    entry: bytes | None = None
    seq: int = 0
    at: int = 0
    summary: bytes = b""
    """If it is empty, the stored one stays. A session's first entry has to bring one."""
    active: int = 0
    """The four above come with an entry. `active` orders lists, and never goes down."""
    wake: int | None = None
    """When the session next needs attention, if that has changed."""
    checkpoint: bytes | None = None
    """The session as of this write. What follows comes only with a checkpoint."""
    trim: Trim | None = None
    wipe_archive: bool = False
    """It spares the kind `op`, which only an erase removes."""
    put_rows: Sequence[Row] = ()
    delete_rows: Sequence[tuple[str, str]] = ()
    purge: bool = False
    """Whatever this write replaces or drops has to leave the disk, too."""
    sensitive: bool = False
    """These bytes will be purged one day."""
    erase: bool = False
    """Drop all that is stored of the session. It is unknown again, unless this comes with a
    checkpoint: that stays as its next revision, unlisted. Only here may `rev` be `ANY_REV`.
    """
    incarnation: int = 0
    """Past revision 0, it has to match as `rev` does."""
    index: IndexKeys | None = None
    """With an entry, if they may have changed."""
