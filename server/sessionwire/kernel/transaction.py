"""What a rule reads, and where it records its changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.state import Audience, State
from sessionwire.records import Lookup, Row, RowKey, RowRange
from sessionwire.settings import Settings

from .access import Identity, is_staff
from .feature import Features, Timer
from .internal_state import InternalState
from .registry import HandlerRegistry

NEVER = 2**62


@dataclass(frozen=True, slots=True)
class Environment:
    """What all of a node's sessions share."""

    settings: Settings
    features: Features
    registry: HandlerRegistry = field(default_factory=HandlerRegistry)


class TransientRefusal(SessionwireError):
    """A refusal that is not the op's fault, so the same id may be sent again."""


class RowsNeeded(Exception):
    """Ends a rule that reads archived rows. The runtime fetches them and runs the rule again."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup


class ArchivedValue(NamedTuple):
    key: str
    rank: int
    value: Any
    """A private copy, which a rule may change."""
    size: int


class Transaction:
    """One op, query or timer in a session.

    A rule never changes `state` or `internal`. It records steps, which the kernel applies once the
    rule has returned, so a refusal raised at any point leaves nothing behind. A recorded value
    becomes part of the state without a copy: record a list or an object in one place only.
    """

    __slots__ = (
        *("settings", "features", "registry", "state", "internal", "_rows", "seq", "now", "steady"),
        *("who", "by", "is_user", "run", "disturbed_at", "patch", "internal_patch", "row_changes"),
        *("wake", "ignores_limits", "scrubs", "clears", "keeps_summary", "handler_data", "nonce"),
        *("derived", "wall", "timer", "is_limited", "audience", "staff_data"),
    )

    def __init__(
        self,
        env: Environment,
        state: State,
        internal: InternalState,
        derived: dict[str, Any],
        rows: Mapping[Lookup, Sequence[Row]],
        seq: int,
        now: int,
        steady: int,
        who: Identity | None = None,
        run: str = "",
    ) -> None:
        self.settings, self.features, self.registry = env.settings, env.features, env.registry
        self.state, self.internal, self._rows = state, internal, rows
        self.derived = derived  # A session's indexes, never stored. Check one before using it.
        self.seq = seq  # The `seq` that this transaction's event would get.
        self.now = now  # For timestamps. It never goes back within a session.
        self.steady = steady  # For deadlines.
        self.wall = now  # The wall clock as it is, also after a step back.
        self.timer: Timer | None = None  # The timer that is firing, if one is.
        self.who = who
        role = who.role if who else ""
        self.by = who.sub if who else ""  # The subject that the event names.
        self.is_user = role == "user"
        # The limits on time and memory, and a form's rules, hold for users and operators alike.
        self.is_limited = role in ("user", "operator")
        self.run = run  # The id of the job's run that this transaction belongs to, if any.
        self.disturbed_at = 0  # When this node last had a clock jump or a store outage.

        self.patch: list[Step] = []
        self.internal_patch: list[Step] = []
        self.row_changes: list[Sequence[Any]] = []
        self.wake = NEVER
        self.ignores_limits = True  # False for an op, unless its rule ends something.
        self.scrubs = False  # The commit also drops every earlier stored copy of the session.
        self.clears = False  # The session goes back to how it was before its first event.
        self.keeps_summary = False  # A frequent op sets this, to save building it again.
        self.handler_data: Object | None = None  # For the app's handlers, and for no client.
        self.nonce: str | None = None
        self.audience: Audience = "user"  # "staff" if the event holds nothing for users.
        self.staff_data: Object | None = None  # The event's data for staff, if it says more.

    @property
    def is_operator(self) -> bool:
        return self.who is not None and self.who.role == "operator"

    @property
    def is_staff(self) -> bool:
        """Whether the sender may see staff content. The server's own timers may."""
        return self.who is None or is_staff(self.who)

    # The state

    def set(self, path: Path, value: Any) -> None:
        self.patch.append(("set", path, value))

    def add(self, path: Path, value: Any) -> None:
        self.patch.append(("add", path, value))

    def delete(self, path: Path) -> None:
        self.patch.append(("del", path))

    # The internal state, which changes even if the rule makes no event

    def set_internal(self, path: Path, value: Any) -> None:
        self.internal_patch.append(("set", path, value))

    def delete_internal(self, path: Path) -> None:
        self.internal_patch.append(("del", path))

    def retract(self) -> None:
        """This event takes content back, so no client may resume from before it."""
        self.set_internal(("retractedAt",), self.seq)

    def wake_by(self, deadline: int) -> None:
        """A rule that starts a timer has to call this. One that postpones a timer need not."""
        self.wake = min(self.wake, deadline)

    def report_interaction(self) -> None:
        for hook in self.features.on_interaction:
            hook(self)

    # The archive

    def get_row(self, kind: str, key: str) -> ArchivedValue | None:
        rows = self.get_rows(RowKey(kind, key))
        return rows[0] if rows else None

    def get_rows(self, lookup: Lookup) -> list[ArchivedValue]:
        return [
            ArchivedValue(row.key, row.rank, orjson.loads(row.body), len(row.body))
            for row in self._fetched(lookup)
        ]

    def overflows(self, rows: RowRange) -> bool:
        """Whether the range's `max_bytes` may have left rows out. This decodes none of them."""
        return sum(len(row.body) for row in self._fetched(rows)) > rows.max_bytes

    def put_row(self, kind: str, key: str, rank: int, value: Any) -> None:
        self.row_changes.append((kind, key, rank, value))

    def delete_row(self, kind: str, key: str) -> None:
        self.row_changes.append((kind, key))

    def delete_all_rows(self) -> None:
        self.row_changes.append(())

    def _fetched(self, lookup: Lookup) -> Sequence[Row]:
        if lookup not in self._rows:
            raise RowsNeeded(lookup)
        return self._rows[lookup]
