"""What the runtime asks of a store. `tests/stores` holds every store to it."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from sessionwire.records import Entry, Lookup, Row, Stored, SummaryRow, Write

from .notifications import Notifications

FEW_ENOUGH_TO_SORT = 5000
"""A list finds fewer matches by id and sorts them. More are met soon enough by their activity."""


class StoreFailed(Exception):
    """The store can't be used just now. A commit that raises this may or may not have happened."""


class Sessions(Protocol):
    async def load(self, session: str, known_rev: int = 0) -> Stored:
        """In one view: the checkpoint if it is past `known_rev`, and the entries after both."""

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        """The entries past `after_rev` that end at `seq` or later, oldest first.

        The page ends with the first entry that takes it past `max_bytes`.
        """

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]: ...

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        """Make the writes durable, and return the sessions that had another revision.

        One that another node has locked may be returned too.
        """


class Store(Sessions, Protocol):
    @property
    def notifications(self) -> Notifications: ...

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    def lock(self, session: str) -> AbstractAsyncContextManager[Sessions]:
        """Keep other commits off the session, until the block ends or has committed once."""

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        """The sessions whose wake time has come. It moves to `until`, in case the caller dies."""

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[SummaryRow]:
        """Those that were ever active, by `(active, session)` from just under `before` down."""

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        """Those of these that were ever active, in any order."""

    async def revoke(self, sub: str, at: int, node: str) -> None: ...

    async def revoked_at(self, sub: str) -> int | None:
        """The latest time that was given for this subject."""

    async def scrub(self) -> None:
        """What was erased leaves the disk some time. This waits for it, as far as it can."""

    async def read_metadata(self, name: str) -> bytes | None:
        """A small value about the store as a whole."""

    async def write_metadata(self, name: str, value: bytes) -> None: ...

    async def ping(self) -> None:
        """Raise `StoreFailed` unless a commit would work. It is quick, and safe to call often."""
