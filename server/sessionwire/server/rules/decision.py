"""What a rule reads, and where it writes down what should happen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Op
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.queries import Query
from sessionwire.protocol.state import State

from ..archive import Kind, Lookup, Named, Row, Span
from ..settings import Settings
from .ledger import Ledger
from .registry import Registry

NEVER = 2**62

Happened = tuple[str, dict[str, Any]]
"""The name and the data of an event."""


class TryAgain(SessionwireError):
    """A refusal that says nothing about the op, so the same id may be sent again."""


class Missing(Exception):
    """A rule needs archived rows. The engine fetches them and runs the rule again."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup


class Archived(NamedTuple):
    key: str
    rank: int
    value: Any
    """A private copy, which a rule may change."""
    size: int


class Decision:
    """One turn of a session: an op, a query or a timer.

    A rule never changes `state` or `ledger`. It records steps, which the engine applies once
    the rule has returned, so a refusal raised at any point leaves nothing behind. A recorded
    value becomes part of the state as it is: record a list or an object in one place only.
    """

    __slots__ = (
        "by",
        "disturbed_at",
        "fetched",
        "filings",
        "is_user",
        "ledger",
        "ledger_patch",
        "nonce",
        "now",
        "patch",
        "registry",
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
        ledger: Ledger,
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
        self.ledger = ledger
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
        self.ledger_patch: list[Step] = []
        self.filings: list[Sequence[Any]] = []
        self.wake = NEVER
        self.nonce: str | None = None
        self.scrubs = False  # If set, the commit also drops every earlier stored copy.

    def set(self, path: Path, value: Any) -> None:
        self.patch.append(("set", path, value))

    def add(self, path: Path, value: Any) -> None:
        self.patch.append(("add", path, value))

    def delete(self, path: Path) -> None:
        self.patch.append(("del", path))

    def note(self, path: Path, value: Any) -> None:
        """Set a value in the ledger. This takes effect even if the rule makes no event."""
        self.ledger_patch.append(("set", path, value))

    def forget(self, path: Path) -> None:
        self.ledger_patch.append(("del", path))

    def retract(self) -> None:
        """This event takes content back, so nobody may read the events before it again."""
        self.note(("retractedAt",), self.seq)

    def wake_by(self, deadline: int) -> None:
        """Every rule that starts a timer says so. Putting one off needs no word."""
        self.wake = min(self.wake, deadline)

    def archived(self, kind: Kind, key: str) -> Archived | None:
        rows = self._read(Named(kind, key))
        return rows[0] if rows else None

    def archived_span(self, span: Span) -> list[Archived]:
        return self._read(span)

    def overflows(self, span: Span) -> bool:
        """Whether the span's `max_bytes` may have left rows out. This decodes none of them."""
        if span not in self.fetched:
            raise Missing(span)
        return sum(len(row.body) for row in self.fetched[span]) > span.max_bytes

    def file(self, kind: Kind, key: str, rank: int, value: Any) -> None:
        """Put a value in the archive, in place of any other with that key."""
        self.filings.append((kind, key, rank, value))

    def unfile(self, kind: Kind, key: str) -> None:
        self.filings.append((kind, key))

    def unfile_all(self) -> None:
        self.filings.append(())

    def _read(self, lookup: Lookup) -> list[Archived]:
        if lookup not in self.fetched:
            raise Missing(lookup)
        return [
            Archived(row.key, row.rank, orjson.loads(row.body), len(row.body))
            for row in self.fetched[lookup]
        ]


class Timer(NamedTuple):
    """Something that is due at a time. Firing it must end it, or put it off past `now`."""

    deadline: int
    fire: Callable[[Decision], Happened | None]


Rules = dict[type[Op], Callable[[Decision, Any], Happened | None]]
Queries = dict[type[Query], Callable[[Decision, Any], Any]]
