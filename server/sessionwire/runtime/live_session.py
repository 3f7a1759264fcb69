"""A live session with its queue and its subscribers."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING

from sessionwire.kernel import (
    NEVER,
    NewEvent,
    RowsNeeded,
    Transaction,
    enqueue,
    next_timer,
    retention,
)
from sessionwire.kernel.copies import Copy
from sessionwire.kernel.receipts import Changes
from sessionwire.kernel.session import Session, encode
from sessionwire.kernel.snapshots import snapshot
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position, Ready
from sessionwire.records import Lookup, Row, Stored, StoreDamaged, Write
from sessionwire.storage import Sessions, StoreFailed

from . import tombstones
from .archive import look_up
from .budgets import HOUSEKEEPING, SMALL_MEMORY, Budget
from .catchup import CatchUp
from .failures import damaged, gone, unavailable
from .outbox import Feed, LogGap, pack
from .requests import SLICE_SECONDS, CheckpointRequest, NotYet, OpRequest, Request, Subscriber

if TYPE_CHECKING:
    from .runtime import Runtime

logger = logging.getLogger("sessionwire")

SHARED_SNAPSHOT_BYTES = 64 * 1024
LONG_TAIL = 16
MAX_PROBES = 512
SLOW_TURN_SECONDS = 0.02

# The store's work can't be timed for one request, so it is charged by the byte.
READ_SECONDS_PER_BYTE = 3e-9
WRITE_SECONDS_PER_BYTE = 20e-9
FREE_WRITE_BYTES = 16 * 1024

Turns = list[Request | bytes]
"""Decided requests and the events that they made, in order."""


class _Expired(NotYet):
    """The session has to leave the store before the next turn."""


class LiveSession:
    """The usual request is decided the moment it comes. If one has to wait, for a load or a
    lookup, it and all behind it go into the queue, which a task works off.
    """

    __slots__ = (
        "_absent",
        "_begun",
        "_committing",
        "_contested",
        "_doubted",
        "_fetched",
        "_has_served",
        "_life",
        "_queue",
        "_snapshot",
        "_snapshot_bytes",
        "_stale",
        "_turns",
        "_worker",
        "budget",
        "closed",
        "is_unloading",
        "runtime",
        "session",
        "shown",
        "store",
        "subscribers",
        "tidy",
        "used_at",
    )

    def __init__(self, runtime: "Runtime", id: str) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.session = Session(id, runtime.settings)
        self.subscribers: dict[Subscriber, Feed] = {}
        self.shown = Position(0, 0)  # The newest committed position.
        self.tidy = False
        self.used_at = 0
        self.closed = False
        self.budget: Budget | None = None
        self.is_unloading = False
        # Since it was loaded. Else rooms could unload each other for ever.
        self._has_served = False
        self._queue: list[Request] = []
        self._begun: Request | None = None  # Its rows or its hook's verdict rest on this state.
        self._absent: set[Lookup] = set()  # From the store's archive, until the next checkpoint.
        self._worker: asyncio.Task[None] | None = None
        self._fetched: dict[Lookup, Sequence[Row]] = {}
        self._turns: Turns = []
        self._committing: Turns | None = None  # Empty for a commit of the ledger alone.
        self._stale = True  # The store may be ahead of the session.
        self._doubted = False  # Its past may not even be the session's.
        self._life = 0
        self._contested = 0  # This many at the head of the queue lost a race with another node.
        self._snapshot: list[bytes] | None = None
        self._snapshot_bytes = 0

    @property
    def memory(self) -> int:
        return self.session.memory + (self._snapshot_bytes if self._snapshot else 0)

    @property
    def is_pinned(self) -> bool:
        """A handler runs here, or is due in a session that is costly to load again."""
        internal = self.session.internal
        is_running = internal["run"] in self.runtime.registry.runs
        return is_running or (bool(internal["jobs"]) and self.memory > SMALL_MEMORY)

    @property
    def idle(self) -> bool:
        return self._settled and not (self._worker or self._queue)

    @property
    def _settled(self) -> bool:
        """Everything that was decided is committed, so another node's log may be replayed."""
        return self._committing is None and not self._owes_a_write

    @property
    def _owes_a_write(self) -> bool:
        # A turn that had to wait may have fired a timer that changed only the ledger.
        return bool(self._turns) or self.session.has_unwritten

    # Taking turns

    def submit(self, request: Request) -> None:
        must_wait = self._worker or self._queue or (self._stale and self._settled)
        if request.sub:
            if not (budget := self.budget) or budget.sub != request.sub:
                budget = self._count_toward(request.sub)
            must_wait = must_wait or budget.rests_until > perf_counter()
        elif type(request) is CheckpointRequest and not (
            self.budget or self.session.rev or self._queue
        ):
            self._count_toward(HOUSEKEEPING)
        if not (must_wait or self.is_unloading):
            try:
                self._take(request)
            except (RowsNeeded, NotYet):
                pass
            else:
                self.runtime.committer.add(self)
                return
        self._queue.append(request)
        self._work()

    def decision(self, now: int, by: str = "", is_user: bool = False, run: str = "") -> Transaction:
        """`now` is the steady time."""
        session, runtime = self.session, self.runtime
        wall = runtime.clock.now()
        return Transaction(
            session.state,
            session.internal,
            runtime.settings,
            runtime.registry,
            self._fetched,
            session.seq + 1,
            wall if wall > session.at else session.at,
            now,
            by,
            is_user,
            run,
        )

    def record(
        self,
        tx: Transaction,
        new_event: NewEvent | None,
        op_id: str | None = None,
        always_fits: bool = True,
        receipts: Changes | None = None,
    ) -> None:
        if not new_event:
            retention.start(tx)
        if new_event and tx.registry.handled_anywhere:
            enqueue(tx, new_event, op_id, always_fits)
        limit = tx.settings.max_state_memory
        if tx.is_user and self.budget and self.budget.sub == tx.by and not always_fits:
            if self.is_pinned:
                limit = min(limit, self.budget.left_for(self))
            elif tx.internal_patch and tx.internal_patch[-1][:2] == ("add", ("jobs",)):
                self.budget.check_may_pin(self)
        if event := self.session.record(tx, new_event, op_id, always_fits, receipts or {}, limit):
            self._turns.append(event)
            self._snapshot = None
        if self._fetched:
            self._fetched = {}

    def install(self, copy: Copy) -> None:
        self.session.install(copy)
        self._snapshot = None
        # None is due, but the commit has to know the first.
        self._fire_timers(self.runtime.clock.steady())

    def snapshot(self) -> list[bytes]:
        """A large one is shared until the next event, so stalled readers don't each hold a copy."""
        messages = self._snapshot or snapshot(self.session.state)
        if len(messages[0]) > SHARED_SNAPSHOT_BYTES or len(messages) > 1:
            self._snapshot, self._snapshot_bytes = messages, sum(map(len, messages))
        return messages

    def _take(self, request: Request) -> None:
        session = self.session
        self.used_at = now = self.runtime.clock.steady()
        began = perf_counter()
        try:
            if now >= session.wake:
                self._fire_timers(now)
            if session.gone_until and not request.outlives_session:
                raise gone()
            request.answer = request.decide(self, now)
        except SessionwireError as refusal:
            request.answer = refusal.with_traceback(None)
        except (RowsNeeded, NotYet):
            raise
        except Exception:
            self.crash(request)
            return
        finally:
            if self.budget and not self.closed:
                self.budget.charge(self)
            request.cost += (seconds := perf_counter() - began)
            if seconds > SLOW_TURN_SECONDS and request.sub:
                self.runtime.budget_of(request.sub).rests_until = began + 2 * seconds
        self._turns.append(request)
        self._has_served = True
        if self._fetched:
            self._fetched = {}

    def _fire_timers(self, now: int) -> None:
        session, clock = self.session, self.runtime.clock
        lead = max(0, now - clock.now())
        end = session.gone_until or retention.expiry(self.decision(now), session.at) + lead
        if end <= now:
            raise _Expired
        while True:
            tx = self.decision(now)
            tx.disturbed_at = clock.disturbed_at
            if not (timer := next_timer(tx)) or timer.deadline > now:
                break
            self.record(tx, timer.fire(tx))
        session.wake = min(timer.deadline if timer else NEVER, end)

    def _work(self) -> None:
        self._worker = self._worker or asyncio.create_task(self._work_off())

    async def _work_off(self) -> None:
        now = self.runtime.clock.monotonic
        slice_ends = now() + SLICE_SECONDS
        try:
            while not self.closed:
                if self._queue and now() > slice_ends:
                    await asyncio.sleep(0)
                    slice_ends = now() + SLICE_SECONDS
                elif self._contested:
                    await self._take_again()
                elif self.is_unloading and (self._has_served or not self._queue):
                    if not self._settled:
                        raise NotYet
                    self._drop_session()
                    if not self._queue:
                        break
                elif self._stale and self._settled:
                    if not await self._follow_in_turn():
                        break
                elif self._queue and not self._pick_next():
                    await asyncio.sleep(SLOW_TURN_SECONDS / 2)
                elif self._queue:
                    await self._take_next(self.store)
                    if self._owes_a_write:
                        self.runtime.committer.add(self)
                else:
                    break
        except NotYet:  # The work goes on after the commit.
            self.runtime.committer.add(self)
        except StoreDamaged as damage:
            self.give_up(damage)
        except StoreFailed as failure:
            self.runtime.committer.report(failure)
            self.close(unavailable())
        except Exception:
            self.crash(None)
        finally:
            self._worker = None
            self._absent = set()
            if self.budget:  # This room may have been woken to load, and not have needed to.
                self.budget.wake()

    def _pick_next(self) -> bool:
        """Let the others pass a subject that rests. Returns False if there are none."""
        sub = "" if self._queue[0] is self._begun else self._queue[0].sub
        if not sub or self.runtime.budget_of(sub).rests_until <= perf_counter():
            return True
        resting = {id(request.caller) for request in self._queue if request.sub == sub}
        self._queue.sort(key=lambda request: id(request.caller) in resting)
        return id(self._queue[0].caller) not in resting

    async def _take_next(self, store: Sessions) -> bool:
        """Decide the first in the queue and return True, or else fetch what it waits for."""
        self._begun = request = self._queue.pop(0)
        try:
            self._take(request)
        except RowsNeeded as missing:
            self._queue.insert(0, request)
            await self._fetch(store, request, missing.lookup)
            return False
        except NotYet as reason:
            self._queue.insert(0, request)
            if not self._settled:
                raise
            has_expired = type(reason) is _Expired
        else:
            self._begun = None
            return True
        await (self._expire(store) if has_expired else request.prepare(self, store))
        return False

    async def _expire(self, store: Sessions) -> None:
        session, runtime = self.session, self.runtime
        write = Write(session.id, session.rev, erase=True, incarnation=self._life)
        tombstone = await tombstones.writes_for(store, session, runtime.clock.steady())
        conflicts = await store.commit([write, *tombstone], runtime.node)
        if not (conflicts or session.gone_until):
            runtime.watches.erased(session.id)
        await self._follow(store)

    async def _fetch(self, store: Sessions, request: Request, lookup: Lookup) -> None:
        session = self.session
        try:
            absent = self._absent
            rows = await look_up(store, session.id, session.filings, lookup, absent)
            self._fetched[lookup] = rows
            request.cost += sum(len(row.body) for row in rows) * READ_SECONDS_PER_BYTE
            if not (rows or lookup in absent) and lookup == request.new_row(lookup.kind):
                await self._probe(store, lookup)
        except StoreDamaged as damage:  # One archived row needn't stop the whole session.
            self.runtime.report_damage(session.id, damage)
            if request in self._queue:
                self._queue.remove(request)
                request.caller.answer(request, damaged(damage))

    async def _probe(self, store: Sessions, like: Lookup) -> None:
        """Look up the queued ops' ids now. With a read between them, each would commit alone."""
        absent = self._absent
        for request in self._queue[1:MAX_PROBES]:
            if (name := request.new_row(like.kind)) and name not in absent:
                with suppress(StoreDamaged):  # That is for its own request to find.
                    if await store.read_archive(self.session.id, name):
                        return
                    absent.add(name)

    # Loading and unloading

    def _count_toward(self, sub: str) -> Budget:
        if self.budget:
            self.budget.release(self)
        self.budget, self.is_unloading = self.runtime.budget_of(sub), False
        return self.budget

    async def _follow_in_turn(self) -> bool:
        """Return False if other sessions of the same subject have to load first."""
        # The app's own requests don't wait for a user's.
        is_trusted = any(
            not each.sub and type(each) is not CheckpointRequest for each in self._queue
        )
        budget = self.budget
        if not self.session.rev:
            self.is_unloading = self._has_served = False
        if not budget or self.session.rev or is_trusted:
            await self._follow(self.store)
        elif budget.start_load(self):
            seconds = 0.0
            try:
                seconds = await self._follow(self.store)
            finally:
                budget.end_load(seconds)
        else:
            return False
        return True

    def resume(self) -> None:
        self._work()

    def unload(self) -> None:
        """Let go of the session, as soon as all that was decided is committed."""
        self.is_unloading = True
        if self.idle:
            self._drop_session()
        else:
            self._work()

    def _drop_session(self) -> None:
        assert self.budget
        missed_a_change = self._stale
        self.is_unloading, self._stale = False, True
        self.session = Session(self.session.id, self.runtime.settings)
        self._snapshot, self._fetched = None, {}
        if self.subscribers or self._queue:
            self.budget.release(self)
            if missed_a_change:  # The subscribers have yet to see it.
                asyncio.get_running_loop().call_soon(self._work)
        else:
            self.runtime.forget(self)

    # Committing

    def next_write(self, steady: int) -> Write | None:
        if self.closed or self._contested or not self._owes_a_write:
            return None
        self._committing, self._turns = self._turns, []
        tidy, self.tidy = self.tidy, False
        try:
            write = self.session.next_write(self.runtime.clock.now(), steady, tidy, self._life)
        except Exception:
            self.crash(None)
            return None
        size = len(write.entry or b"") + len(write.checkpoint or b"")
        if size > FREE_WRITE_BYTES:
            size += sum(len(row.body) for row in write.put_rows)
            ops = [turn for turn in self._committing if type(turn) is OpRequest]
            for op in ops:
                op.cost += size * WRITE_SECONDS_PER_BYTE / len(ops)
        return write

    def settle(self, write: Write, lost_race: bool) -> None:
        if self.closed:
            return
        turns, self._committing = self._committing or [], None
        if lost_race:
            self._take_back(turns, write)
            return
        if write.entry and write.seq != self.shown.seq:
            self.shown = Position(write.seq, write.at)
            self.runtime.watches.changed(write.session)
        if write.checkpoint:
            self.session.committed()
            self._absent = set()
        self._deliver(turns)
        if self.runtime.on_jobs:
            self.runtime.on_jobs(self.session.state, self.session.internal)
        if self.session.has_earned_checkpoint:
            self.runtime.housekeeper.checkpoint_soon(self.session.id)
        if self._stale or self._queue or self.is_unloading:
            self._work()

    def _deliver(self, turns: Turns) -> None:
        """Each run of ops goes out as its events, joined once for everyone, and then its acks."""
        if (
            len(turns) == 2
            and type(event := turns[0]) is bytes
            and type(op := turns[1]) is OpRequest
        ):
            for outbox in self.subscribers.values():  # The usual case, without the lists.
                outbox.put(event)
            op.finish(self)
            return
        events: list[bytes] = []
        ops: list[Request] = []
        for turn in (*turns, None):
            if isinstance(turn, bytes):
                events.append(turn)
            elif type(turn) is OpRequest:
                ops.append(turn)
            else:
                self._broadcast(events)
                for request in ops:
                    request.finish(self)
                if turn:
                    events, ops = [], []
                    turn.finish(self)

    def _broadcast(self, messages: list[bytes]) -> None:
        for run in pack(messages) if self.subscribers else ():
            for outbox in self.subscribers.values():
                outbox.put(run)

    # Other nodes

    def changed_elsewhere(self) -> None:
        self._stale = True
        self._work()

    def doubt(self) -> None:
        self._doubted = self._stale = True
        if self.subscribers:
            self._work()

    async def _follow(self, store: Sessions) -> float:
        """Catch up with the store, show the subscribers what was new, and return the cost."""
        id, doubted = self.session.id, self._doubted
        self._stale = self._doubted = False
        stored, is_same_life = await self._load(store, doubted)
        if self._contested and len(stored.tail) > LONG_TAIL:
            self.tidy = True  # The next loser has all of it to replay too.
        session, shown = self.session, self.shown
        goes_on = session.position == shown and not stored.checkpoint
        began = perf_counter()
        events = session.restore(stored)
        size = sum(len(entry.body) for entry in (stored.checkpoint, *stored.tail) if entry)
        del stored
        self._snapshot, self._absent = None, set()
        if self.budget and not self.closed:
            self.budget.charge(self)
        cost = perf_counter() - began + size * READ_SECONDS_PER_BYTE
        if self._queue:
            self._queue[0].cost += cost
        self.runtime.clock.follow(max(session.internal["activeAt"], session.internal["leasedAt"]))
        self._fetched, self.shown = {}, session.position
        if self.runtime.on_jobs:
            self.runtime.on_jobs(session.state, session.internal)
        if session.gone_until or (shown.seq and not is_same_life and not doubted):
            self._evict(gone())
        elif goes_on:
            self._broadcast(events)
        elif self.subscribers and shown != self.shown:
            await self._show_missed(store, CatchUp(id, shown, session.seq, trusted=not doubted))
        return cost

    async def _load(self, store: Sessions, doubted: bool) -> tuple[Stored, bool]:
        """What the session lacks, and whether that is of the life it knew. It may start afresh."""
        id, known = self.session.id, self.session.rev
        stored = await store.load(id, 0 if doubted else known)
        is_same_life = bool(stored.rev) and stored.incarnation == self._life
        if doubted or (known and (stored.rev < known or not is_same_life)):
            self.session = Session(id, self.runtime.settings)
            stored = stored if doubted else await store.load(id)
        self._life = stored.incarnation if stored.rev else secrets.randbits(63)
        if not stored.rev:
            with suppress(StoreDamaged):  # No erase could mend it, so it must not block the id.
                self.session.inherit(await tombstones.receipts_in(store, id, self.runtime.settings))
        return stored, is_same_life

    async def _show_missed(self, store: Sessions, missed: CatchUp) -> None:
        try:
            if not missed.is_ahead:
                raise LogGap
            while not missed.done:  # If the store fails, clients reconnect and miss nothing.
                self._broadcast(await missed.page(store))
        except LogGap:
            self.show_afresh(self.snapshot(), self.session.position)

    def show_afresh(self, snapshot: list[bytes], position: Position) -> None:
        ready = encode(Ready(self.session.id, position.seq, position.at, resumed=False))
        for outbox in self.subscribers.values():
            outbox.put_answer([*snapshot, ready])

    def _take_back(self, turns: Turns, write: Write) -> None:
        """Discard what was decided on a revision that the store has left behind."""
        requests = [turn for turn in (*turns, *self._turns) if isinstance(turn, Request)]
        self._turns = []
        self._queue[:0] = requests
        self._contested, self._stale = len(requests), True
        self.session = Session(write.session, self.runtime.settings)
        self._work()

    async def _take_again(self) -> None:
        """Under the store's lock, so that a busy node can't make this one lose for ever."""
        async with self.store.lock(self.session.id) as locked:
            await self._follow(locked)
            with suppress(NotYet):
                while self._contested and self._queue:
                    self._contested -= await self._take_next(locked)
            self._contested = 0
            await self.runtime.committer.commit([self], locked)

    # Ending

    def crash(self, culprit: Request | None) -> None:
        """A bug. The session in memory can't be trusted, and resending its cause would not help."""
        logger.exception("Session %s failed, and is loaded afresh", self.session.id)
        if culprit:
            error = SessionwireError("damaged", "The server failed on this. Its log says why.")
            culprit.caller.answer(culprit, error)
        self.close(unavailable())

    def give_up(self, damage: StoreDamaged) -> None:
        self.runtime.report_damage(self.session.id, damage)
        self.close(damaged(damage))

    def close(self, error: SessionwireError) -> None:
        """Drop the session from memory, with all that was not yet answered."""
        if self.closed:
            return
        self.runtime.forget(self)
        waiting = [*(self._committing or ()), *self._turns, *self._queue]
        self._committing, self._turns, self._queue = None, [], []
        for request in waiting:
            if isinstance(request, Request):
                request.caller.answer(request, error)
        self._evict(error)

    def _evict(self, error: SessionwireError) -> None:
        for subscriber in list(self.subscribers):
            subscriber.evict(self.session.id, error)
        self.subscribers.clear()

    async def stopped(self) -> None:
        if self._worker:
            self._worker.cancel()  # It may be waiting for a hook.
            await asyncio.wait([self._worker])
