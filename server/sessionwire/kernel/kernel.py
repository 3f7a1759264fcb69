"""Decides one session's ops, queries and timers, one at a time."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import Ack
from sessionwire.protocol.ops import Op
from sessionwire.protocol.patch import Path, lookup
from sessionwire.protocol.queries import Query
from sessionwire.protocol.values import same
from sessionwire.records import Lookup, Row

from . import failed_jobs, jobs, leases, lifecycle, queues, sensitive, staff
from .access import Identity, is_staff, is_trusted
from .feature import NewEvent, Timer
from .receipts import Changes, Receipt
from .session import Session
from .transaction import NEVER, Environment, Transaction

Expect = Iterable[tuple[Path, Any]]


class Submission(Protocol):
    """An op as it was sent."""

    id: str
    who: Identity
    run: str
    may_repeat: bool
    """False if the server made up the id, so that no copy of the op can come."""

    def digest(self) -> str:
        """Tells a copy of a refused op from a corrected op with the same id."""

    def resolve(self) -> tuple[Op, Expect | None] | None:
        """The op, or None while the app's hooks have yet to see it. It raises their refusal."""


class Kernel:
    """It runs ahead of the store: nothing that it returns may be shown before the next commit.

    Every call that runs a rule can raise `RowsNeeded`. Put the rows in `rows`, and call it again.
    """

    def __init__(
        self,
        id: str,
        env: Environment,
        memory_limit: Callable[[Transaction], int | None] | None = None,
    ) -> None:
        self.env = env
        self.session = Session(id, env)
        self.rows: dict[Lookup, Sequence[Row]] = {}
        self.new_events: list[bytes] = []
        """The log's lines for the events that the caller has yet to take."""
        self.memory_limit = memory_limit
        """Can lower the limit on the state's memory for a user's op, or refuse the op."""
        self._wall = self._steady = self._disturbed_at = 0

    def reset(self) -> None:
        self.session, self.rows = Session(self.session.id, self.env), {}

    def advance(self, wall: int, steady: int, disturbed_at: int) -> bool:
        """Set the time and fire the due timers. Returns False if the session has expired."""
        self._wall, self._steady, self._disturbed_at = wall, steady, disturbed_at
        return steady < self.session.wake or self.fire_timers()

    def perform(self, submission: Submission) -> Ack | None:
        """Apply an op once, or raise its refusal. Returns None if it can't be resolved yet."""
        session, id = self.session, submission.id
        tx = self.begin(submission.who, submission.run)
        receipt = None
        if submission.may_repeat:
            receipt = Receipt(session.receipts, tx, id, submission.digest)
            if receipt.is_duplicate:
                return Ack(session.id, id, session.seq, duplicate=True)
        try:
            if not (resolved := submission.resolve()):
                return None
            op, expect = resolved
            self.record(tx, _run_rule(tx, op, expect), id, receipt.applied if receipt else None)
        except SessionwireError as refusal:
            if receipt and (refused := receipt.refused(refusal, submission.digest)):
                self.record(self.begin(), None, receipts=refused)
            raise
        return Ack(session.id, id, session.seq)

    def answer(self, query: Query, who: Identity) -> Any:
        """The value shares objects with the state, so encode it before the next op."""
        tx = self.begin(who)
        tx.is_user, tx.is_limited = not is_staff(who), not is_trusted(who)  # A viewer is both.
        return self.env.features.query_rules[type(query)](tx, query)

    def begin(self, who: Identity | None = None, run: str = "") -> Transaction:
        session, wall = self.session, self._wall
        now = wall if wall > session.at else session.at
        seq, steady = session.seq + 1, self._steady
        state, internal, derived = session.state, session.internal, session.derived
        tx = Transaction(self.env, state, internal, derived, self.rows, seq, now, steady, who, run)
        tx.wall = wall
        return tx

    def record(
        self,
        tx: Transaction,
        event: NewEvent | None,
        op_id: str | None = None,
        receipts: Changes | None = None,
    ) -> None:
        """Apply a transaction, with the jobs that its event calls for."""
        if not event or tx.audience == "staff":
            lifecycle.start_retention(tx)
        if event and (tx.registry.handled_anywhere or tx.timer):
            jobs.enqueue(tx, event if tx.staff_data is None else (event[0], tx.staff_data), op_id)
        limit = tx.settings.max_state_memory
        if tx.is_limited and self.memory_limit and not tx.ignores_limits:
            lower = self.memory_limit(tx)
            limit = limit if lower is None else min(limit, lower)
        if encoded := self.session.record(tx, event, op_id, receipts or {}, limit):
            self.new_events.append(encoded)
        if self.rows:
            self.rows = {}

    def fire_timers(self) -> bool:
        """Also sets the session's next wake time. Returns False if the session has expired."""
        session, steady = self.session, self._steady
        lead = max(0, steady - self._wall)
        end = session.gone_until or lifecycle.expiry(self.begin(), session.at) + lead
        if session.gone_until and not queues.are_empty(session.internal):
            end = NEVER  # It is a notice for the erase handlers, which have yet to run.
        if end <= steady:
            return False
        for key in staff.exposed_keys(self.begin()):
            self._hide(key)
        while True:
            tx = self.begin()
            tx.disturbed_at = self._disturbed_at
            if not (timer := _next_timer(tx)) or timer.deadline > steady:
                break
            tx.timer = timer
            self.record(tx, timer.fire(tx))
        session.wake = min(timer.deadline if timer else NEVER, end)
        return True

    def _hide(self, key: str) -> None:
        """Take a key out of every copy, and put it back for staff."""
        value, event = lookup(self.session.state, (key,)), ("feature-hidden", {"name": key})
        tx = self.begin()
        tx.delete((key,))
        tx.retract()
        self.record(tx, event)
        tx = self.begin()
        tx.audience = "staff"
        tx.set((key,), value)
        self.record(tx, event)


def _run_rule(tx: Transaction, op: Op, expect: Expect | None) -> NewEvent | None:
    if tx.run:
        leases.check(tx)
    if expect:
        _check_expect(tx, expect)
    tx.ignores_limits = False
    if event := tx.features.op_rules[type(op)](tx, op):
        if tx.audience == "staff":
            lifecycle.record_staff_write(tx)
            return event
        if not tx.internal["sensitive"]:
            sensitive.detect(tx)
        lifecycle.record_activity(tx)
    return event


def _check_expect(tx: Transaction, expect: Expect) -> None:
    state = staff.state_for("staff" if tx.is_staff else "user", tx.state, tx.internal)
    for path, expected in expect:
        value = lookup(state, path)
        for feature in tx.features.all:
            value = feature.read_archived(tx, path) if value is None else value
        if not same(value, expected):
            raise SessionwireError(
                "conflict",
                f'"expect": the value at {quote(path)} is not the expected one. Read it again.',
            )


def _next_timer(tx: Transaction) -> Timer | None:
    of_features = [timer for feature in tx.features.all for timer in feature.timers(tx)]
    timers = *failed_jobs.timers(tx), *leases.timers(tx), *of_features, *lifecycle.timers(tx)
    return min(timers, key=attrgetter("deadline"), default=None)
