"""What a rule reads, and where it writes down what should happen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Op
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.queries import Query
from sessionwire.protocol.state import State
from sessionwire.records import Kind, Lookup, Row, RowKey, RowRange
from sessionwire.settings import Settings

from .internal_state import InternalState
from .registry import Registry

NEVER = 2**62

NewEvent = tuple[str, dict[str, Any]]
"""The name and the data of an event."""


class TransientRefusal(SessionwireError):
    """A refusal that says nothing about the op, so the same id may be sent again."""


class RowsNeeded(Exception):
    """A rule needs archived rows. The engine fetches them and runs the rule again."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup


class ArchivedValue(NamedTuple):
    key: str
    rank: int
    value: Any
    """A private copy, which a rule may change."""
    size: int


class Transaction:
    """One turn of a session: an op, a query or a timer.

    A rule never changes `state` or `ledger`. It records steps, which the engine applies once
    the rule has returned, so a refusal raised at any point leaves nothing behind. A recorded
    value becomes part of the state as it is: record a list or an object in one place only.
    """

    __slots__ = (
        "by",
        "disturbed_at",
        "fetched",
        "internal",
        "internal_patch",
        "is_user",
        "nonce",
        "now",
        "patch",
        "registry",
        "row_changes",
        "run",
        "scrubs",
        "seq",
        "settings",
        "state",
        "steady",
        "wake",
    )

    def __init__(
        self,
        state: State,
        internal: InternalState,
        settings: Settings,
        registry: Registry,
        fetched: Mapping[Lookup, Sequence[Row]],
        seq: int,
        now: int,
        steady: int,
        by: str = "",
        is_user: bool = False,
        run: str = "",
    ) -> None:
        self.state = state
        self.internal = internal
        self.settings = settings
        self.registry = registry
        self.fetched = fetched
        self.seq = seq  # The one that this turn's event would get.
        # For timestamps. It stands still while the wall clock is behind the session.
        self.now = now
        self.steady = steady  # For deadlines, and every time in the ledger.
        self.disturbed_at = 0  # When this node last had a clock jump or a store outage.
        self.by = by
        self.is_user = is_user
        self.run = run  # Of the job on whose behalf this turn is taken, if any.
        self.patch: list[Step] = []
        self.internal_patch: list[Step] = []
        self.row_changes: list[Sequence[Any]] = []
        self.wake = NEVER
        self.nonce: str | None = None
        self.scrubs = False  # If set, the commit also drops every earlier stored copy.

    def set(self, path: Path, value: Any) -> None:
        self.patch.append(("set", path, value))

    def add(self, path: Path, value: Any) -> None:
        self.patch.append(("add", path, value))

    def delete(self, path: Path) -> None:
        self.patch.append(("del", path))

    def set_internal(self, path: Path, value: Any) -> None:
        """Set a value in the ledger. This takes effect even if the rule makes no event."""
        self.internal_patch.append(("set", path, value))

    def delete_internal(self, path: Path) -> None:
        self.internal_patch.append(("del", path))

    def retract(self) -> None:
        """This event takes content back, so nobody may read the events before it again."""
        self.set_internal(("retractedAt",), self.seq)

    def wake_by(self, deadline: int) -> None:
        """Every rule that starts a timer says so. Putting one off needs no word."""
        self.wake = min(self.wake, deadline)

    def get_row(self, kind: Kind, key: str) -> ArchivedValue | None:
        rows = self._read(RowKey(kind, key))
        return rows[0] if rows else None

    def get_rows(self, span: RowRange) -> list[ArchivedValue]:
        return self._read(span)

    def overflows(self, span: RowRange) -> bool:
        """Whether the span's `max_bytes` may have left rows out. This decodes none of them."""
        if span not in self.fetched:
            raise RowsNeeded(span)
        return sum(len(row.body) for row in self.fetched[span]) > span.max_bytes

    def put_row(self, kind: Kind, key: str, rank: int, value: Any) -> None:
        """Put a value in the archive, in place of any other with that key."""
        self.row_changes.append((kind, key, rank, value))

    def delete_row(self, kind: Kind, key: str) -> None:
        self.row_changes.append((kind, key))

    def delete_all_rows(self) -> None:
        self.row_changes.append(())

    def _read(self, lookup: Lookup) -> list[ArchivedValue]:
        if lookup not in self.fetched:
            raise RowsNeeded(lookup)
        return [
            ArchivedValue(row.key, row.rank, orjson.loads(row.body), len(row.body))
            for row in self.fetched[lookup]
        ]


class Timer(NamedTuple):
    """Something that is due at a time. Firing it must end it, or put it off past `now`."""

    deadline: int
    fire: Callable[[Transaction], NewEvent | None]


Rules = dict[type[Op], Callable[[Transaction, Any], NewEvent | None]]
Queries = dict[type[Query], Callable[[Transaction, Any], Any]]
