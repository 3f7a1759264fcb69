"""What the runtime asks of a store. `tests/stores/test_conformance.py` checks each store."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from sessionwire.records import Entry, IndexKeys, Lookup, Row, Selection, Stored, SummaryRow, Write

from .notifications import Notifications

MAX_ROWS_TO_SORT = 5000
"""If fewer ids have its prefix, a listing sorts them. Otherwise it scans the index of activity."""


class StoreFailed(Exception):
    """The store can't be used just now. A commit that raises this may or may not have happened."""


class SessionReader(Protocol):
    async def load(self, session: str, known_rev: int = 0) -> Stored:
        """A consistent read of the checkpoint, if it is past `known_rev`, and the later entries."""

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        """The entries past `after_rev` that end at `seq` or later, oldest first.

        The page ends with the first entry that takes it past `max_bytes`.
        """

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]: ...


class Sessions(SessionReader, Protocol):
    """The part of a store that is also available under a session's lock."""

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        """Make the writes durable, and return the sessions whose write was refused.

        A write is refused if its revision is stale, and may be if another node has the lock.
        """


class Store(Sessions, Protocol):
    @property
    def notifications(self) -> Notifications: ...

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    def lock(self, session: str) -> AbstractAsyncContextManager[Sessions]:
        """Keep other commits off the session, until the block ends or has committed once."""

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        """The sessions whose wake time has come. They wake again at `until`, in case of a crash."""

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None = None
    ) -> list[SummaryRow]:
        """Sessions that were ever active, in descending `(active, session)` below `before`."""

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        """The given sessions that were ever active, in any order."""

    async def list_unindexed(self, limit: int) -> list[SummaryRow]:
        """Sessions that were ever active and are not in the index, the most recent first."""

    async def write_index(self, sessions: Mapping[str, IndexKeys]) -> None:
        """It skips the sessions that a commit has indexed or erased meanwhile."""

    async def revoke(self, sub: str, at: int, node: str) -> None: ...

    async def revoked_at(self, sub: str) -> int | None:
        """The latest `at` of the subject's revocations."""

    async def scrub(self) -> None:
        """Wait until erased data has left the disk, as far as the database allows."""

    async def read_metadata(self, name: str) -> bytes | None:
        """A small value that belongs to no session. It is never encrypted."""

    async def write_metadata(self, name: str, value: bytes) -> None: ...

    async def ping(self) -> None:
        """Raise `StoreFailed` unless a commit would work. It is quick, and safe to call often."""
