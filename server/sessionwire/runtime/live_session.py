"""A session in memory: its queue of requests, and the commits of what they decide.

A request is usually decided the moment it arrives, with no task and no lock. If one has to wait,
it and all behind it go into the queue, which a task works off.
"""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from time import perf_counter

from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.transaction import RowsNeeded, Transaction
from sessionwire.logs import logger
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position
from sessionwire.records import Lookup, StoreDamaged, Write
from sessionwire.storage import Sessions, StoreFailed

from . import budgets, erasure
from .archive import find_absent, read_rows
from .budgets import Budget
from .clock import TimeSlice
from .failures import damaged, gone, unavailable
from .loader import Freshness, Loader
from .node import Node
from .requests import EXPIRY, CheckpointRequest, OpRequest, Request, Wait
from .subscribers import Subscribers

LONG_TAIL_LINES = 32
MAX_PREFETCHED_KEYS = 512

Decided = list[Request | bytes]
"""Requests that have their answers, in order with the events that they made."""


class Phase(Enum):
    SERVING = auto()
    UNLOADING = auto()
    """Once all is committed it drops the session's data, and serves on only if it is in use."""
    CLOSED = auto()


SERVING, UNLOADING, CLOSED = Phase


class LiveSession:
    def __init__(
        self,
        node: Node,
        id: str,
        on_checkpoint_due: Callable[[str], None],
        on_close: Callable[[str], None],
    ) -> None:
        self.id = id
        self.kernel = Kernel(id, node.env, self._memory_limit)
        self.subscribers = Subscribers(id)
        self.used_at = 0
        self._node, self._on_checkpoint_due, self._on_close = node, on_checkpoint_due, on_close
        self._loader = Loader(node, self.kernel, self.subscribers)
        self._phase = SERVING
        self._budget: Budget | None = None
        self._worker: asyncio.Task[None] | None = None
        # A request moves through these three lists.
        self._queue: list[Request] = []
        self._decided: Decided = []
        self._committing: Decided | None = None

        self._to_retry = 0  # This many at the head of the queue lost a race with another node.
        # A request that has fetched rows or run hooks must be decided on the same state.
        self._started: Request | None = None
        # A session serves once after a load, or two sessions could unload each other for ever.
        self._has_served = False
        self._absent_rows: set[Lookup] = set()  # Holds until the next checkpoint.

    @property
    def is_idle(self) -> bool:
        return self._is_committed and not (self._worker or self._queue)

    @property
    def is_unloading(self) -> bool:
        return self._phase is UNLOADING

    @property
    def _is_committed(self) -> bool:
        """Only then may another node's log be replayed on the kernel."""
        return self._committing is None and not self._has_unwritten

    @property
    def _has_unwritten(self) -> bool:
        # A request that has to wait may have fired a timer that made no event.
        return bool(self._decided or self.kernel.session.log.pending)

    def _enter(self, phase: Phase) -> None:
        assert self._phase is not CLOSED  # Any other phase can follow any.
        self._phase = phase

    # Deciding

    def submit(self, request: Request) -> None:
        must_wait = self._worker or self._queue or (self._loader.freshness and self._is_committed)
        if request.sub:
            if not (budget := self._budget) or budget.sub != request.sub:
                budget = self._count_toward(request.sub)
            must_wait = must_wait or budget.paused_until > perf_counter()
        elif type(request) is CheckpointRequest and not self._is_in_use():
            self._count_toward(budgets.SCHEDULER)
        if must_wait or self._phase is UNLOADING or self._decide(request):
            self._queue.append(request)
            self.start_worker()
        else:
            self._node.committer.add(self)

    def _decide(self, request: Request) -> Wait | Lookup | None:
        """Returns what the request has to wait for, if anything."""
        node, kernel, clock = self._node, self.kernel, self._node.clock
        wall = clock.now()
        self.used_at = steady = clock.steady(wall)
        began = perf_counter()
        try:
            if not kernel.advance(wall, steady, clock.disturbed_at):
                return EXPIRY
            if kernel.session.gone_until and not request.outlives_session:
                raise gone()
            answer = request.decide(kernel, node)
            if type(answer) is Wait:
                return answer
            request.answer = answer  # type: ignore[assignment]
        except SessionwireError as refusal:
            request.answer = refusal.with_traceback(None)
        except RowsNeeded as needed:
            return needed.lookup
        except Exception:
            self.crash(request)
            return None
        finally:
            if self._phase is not CLOSED:
                self._decided += kernel.new_events
                kernel.new_events.clear()
                if self._budget:
                    self._budget.charge(self)
            request.cost += (seconds := perf_counter() - began)
            if seconds > budgets.SLOW_REQUEST_SECONDS and request.sub:
                node.budgets.of(request.sub).paused_until = began + 2 * seconds
        self._decided.append(request)
        self._has_served = True
        if kernel.rows:
            kernel.rows = {}
        return None

    # Committing

    def next_write(self, steady: int) -> Write | None:
        if self._phase is CLOSED or self._to_retry or not self._has_unwritten:
            return None
        self._committing, self._decided = self._decided, []
        now, incarnation = self._node.clock.now(), self._loader.incarnation
        write = self.kernel.session.next_write(now, steady, incarnation)
        size = len(write.entry or b"") + len(write.checkpoint or b"")
        if size > budgets.FREE_WRITE_BYTES:
            size += sum(len(row.body) for row in write.put_rows)
            ops = [each for each in self._committing if type(each) is OpRequest]
            for op in ops:
                op.cost += size * budgets.WRITE_SECONDS_PER_BYTE / len(ops)
        return write

    def on_commit(self, write: Write) -> None:
        if self._phase is CLOSED:
            return
        node, session = self._node, self.kernel.session
        committed, self._committing = self._committing or [], None
        if write.entry and write.seq != self.subscribers.position.seq:
            self.subscribers.position = Position(write.seq, write.at)
            node.watches.changed(self.id)
        elif write.summary:  # Someone's count of unread messages can change with no event.
            node.watches.changed(self.id)
        if write.checkpoint:
            session.checkpoint_committed()
            self._absent_rows = set()
        self._deliver_in_order(committed)
        if node.on_update:
            node.on_update(self.kernel.session)
        if self.kernel.session.log.is_checkpoint_worthwhile:
            self._on_checkpoint_due(self.id)
        if self._loader.freshness or self._queue or self._phase is UNLOADING:
            self.start_worker()

    def _deliver_in_order(self, committed: Decided) -> None:
        """A series of ops goes out as its events, joined once for everyone, and then its acks."""
        events: list[bytes] = []
        ops: list[Request] = []
        for each in committed:
            if type(each) is OpRequest:
                ops.append(each)
            elif isinstance(each, bytes):
                events.append(each)
            else:
                self._deliver(events, [*ops, each])
                events, ops = [], []
        self._deliver(events, ops)

    def _deliver(self, events: list[bytes], requests: list[Request]) -> None:
        self.subscribers.broadcast(events)
        for request in requests:
            request.finish(self.subscribers, self._node)

    def on_conflict(self) -> None:
        """Another node committed first. Drop what was decided, and queue its requests again."""
        if self._phase is CLOSED:
            return
        lost = [*(self._committing or ()), *self._decided]
        requests = [each for each in lost if isinstance(each, Request)]
        self._committing, self._decided = None, []
        self._queue[:0], self._to_retry = requests, len(requests)
        self.kernel.reset()
        self.changed_elsewhere()

    # Working off the queue

    def start_worker(self) -> None:
        self._worker = self._worker or asyncio.create_task(self._work())

    async def _work(self) -> None:
        time_slice, may_go_on = TimeSlice(self._node.clock), True
        try:
            while may_go_on and self._phase is not CLOSED:
                may_go_on = await self._step()
                if self._has_unwritten:
                    self._node.committer.add(self)
                if may_go_on and self._queue:
                    await time_slice.yield_if_over()
        except StoreDamaged as damage:
            self.on_damage(damage)
        except StoreFailed as failure:
            self._node.committer.report(failure)
            self.close(unavailable())
        except Exception:
            self.crash()
        finally:
            self._worker, self._absent_rows = None, set()
            if self._budget:  # If it woke this session for a load that wasn't needed, go on.
                self._budget.wake_next()

    async def _step(self) -> bool:
        """Returns False if there is nothing to do before the next commit or request."""
        if self._to_retry:
            await self._retry_under_lock()
        elif self._phase is UNLOADING and (self._has_served or not self._queue):
            if not self._is_committed:
                return False
            self._drop_session()
            return bool(self._queue)
        elif self._loader.freshness and self._is_committed:
            return await self._load_within_budget()
        elif not self._queue:
            return False
        elif not self._let_others_pass():
            await asyncio.sleep(budgets.SLOW_REQUEST_SECONDS / 2)
        else:
            return await self._serve_first(self._node.store)
        return True

    def _let_others_pass(self) -> bool:
        """Move a paused subject's requests to the back. Returns False if there are no others."""
        sub = "" if self._queue[0] is self._started else self._queue[0].sub
        if not sub or self._node.budgets.of(sub).paused_until <= perf_counter():
            return True
        paused = {id(request.caller) for request in self._queue if request.sub == sub}
        self._queue.sort(key=lambda request: id(request.caller) in paused)
        return id(self._queue[0].caller) not in paused

    async def _serve_first(self, store: Sessions) -> bool:
        """Decide the first request, or get what it waits for. Returns False if that is a commit."""
        request = self._queue.pop(0)
        if not (wait := self._decide(request)):
            self._started, self._to_retry = None, max(0, self._to_retry - 1)
            return True
        self._started = request
        self._queue.insert(0, request)
        if not isinstance(wait, Wait):
            await self._fetch_rows(store, request, wait)
        elif not self._is_committed:
            return False
        elif wait is EXPIRY:
            await erasure.expire(self._node, store, self.kernel.session, self._loader.incarnation)
            await self._load(store)
        else:
            await request.prepare(self.kernel, self._node, store)
        return True

    async def _fetch_rows(self, store: Sessions, request: Request, lookup: Lookup) -> None:
        absent, features = self._absent_rows, self._node.features
        try:
            rows = await read_rows(store, self.kernel.session, lookup, absent)
        except StoreDamaged as damage:  # One damaged row need not stop the whole session.
            self._node.report_damage(self.id, damage)
            if request in self._queue:
                self._queue.remove(request)
                request.caller.answer(request, damaged(damage))
            return
        self.kernel.rows[lookup] = rows
        request.cost += sum(len(row.body) for row in rows) * budgets.READ_SECONDS_PER_BYTE
        if not (rows or lookup in absent) and lookup == request.new_row(lookup.kind, features):
            # Check the queued ops' ids now. With a read between them, each would commit alone.
            keys = [
                each.new_row(lookup.kind, features) for each in self._queue[:MAX_PREFETCHED_KEYS]
            ]
            unknown = [key for key in keys[1:] if key and key not in absent]
            absent.update(await find_absent(store, self.id, unknown))

    async def _retry_under_lock(self) -> None:
        """The lock keeps a busy node from making this one lose for ever."""
        async with self._node.store.lock(self.id) as locked:
            await self._load(locked)
            log = self.kernel.session.log
            if log.tail_lines > LONG_TAIL_LINES:  # The next loser would have to replay it too.
                log.is_checkpoint_requested = True
            while self._to_retry and self._queue and await self._serve_first(locked):
                pass
            self._to_retry = 0
            await self._node.committer.commit([self], locked)

    # Loading and unloading

    def changed_elsewhere(self) -> None:
        self._loader.mark(Freshness.BEHIND)
        self.start_worker()

    def invalidate(self) -> None:
        self._loader.mark(Freshness.INVALID)
        if self.subscribers.sinks:
            self.start_worker()

    async def _load_within_budget(self) -> bool:
        """Returns False if other sessions of the same subject have to load first."""
        budget, is_cold = self._budget, not self.kernel.session.log.rev
        if is_cold:
            self._has_served = False
            self._enter(SERVING)
        is_for_app = any(not r.sub and type(r) is not CheckpointRequest for r in self._queue)
        if not (budget and is_cold) or is_for_app:  # The app never waits for a user's sessions.
            await self._load(self._node.store)
            return True
        if not budget.start_load(self):
            return False
        seconds = 0.0
        try:
            seconds = await self._load(self._node.store)
        finally:
            budget.end_load(seconds)
        return True

    def _load(self, store: Sessions) -> Awaitable[float]:
        return self._loader.load(store, self._on_loaded)

    def _on_loaded(self, seconds: float) -> None:
        self._absent_rows = set()
        if self._budget and self._phase is not CLOSED:
            self._budget.charge(self)
        if self._queue:
            self._queue[0].cost += seconds
        if self._node.on_update:
            self._node.on_update(self.kernel.session)

    def unload(self) -> None:
        self._enter(UNLOADING)
        if self.is_idle:
            self._drop_session()
        else:
            self.start_worker()

    def _drop_session(self) -> None:
        assert self._budget
        has_missed_changes = self._loader.freshness
        self._enter(SERVING)
        self._loader.mark(Freshness.BEHIND)
        self.kernel.reset()
        if not (self.subscribers.sinks or self._queue):
            self.close(unavailable())
            return
        self._budget.release(self)
        if has_missed_changes:  # The subscribers have yet to see them.
            asyncio.get_running_loop().call_soon(self.start_worker)

    def _is_in_use(self) -> bool:
        return bool(self._budget or self.kernel.session.log.rev or self._queue)

    def _count_toward(self, sub: str) -> Budget:
        if self._budget:
            self._budget.release(self)
        self._budget = self._node.budgets.of(sub)
        self._enter(SERVING)
        return self._budget

    def _memory_limit(self, tx: Transaction) -> int | None:
        budget = self._budget
        return budget.limit_for(self, tx) if budget and budget.sub == tx.by else None

    # Ending

    def crash(self, cause: Request | None = None) -> None:
        """After a bug the kernel can't be trusted, and resending its cause would not help."""
        logger.exception("Session %s failed, and is loaded afresh", self.id)
        if cause:
            error = SessionwireError("damaged", "The server failed on this. Its log says why.")
            cause.caller.answer(cause, error)
        self.close(unavailable())

    def on_damage(self, damage: StoreDamaged) -> None:
        self._node.report_damage(self.id, damage)
        self.close(damaged(damage))

    def close(self, error: SessionwireError) -> None:
        """Drop the session from memory. Every open request and subscriber gets the error."""
        if self._phase is CLOSED:
            return
        self._enter(CLOSED)
        self._on_close(self.id)
        if self._budget:
            self._budget.release(self)
        unanswered = [*(self._committing or ()), *self._decided, *self._queue]
        self._committing, self._decided, self._queue = None, [], []
        self.kernel.memory_limit = None  # A reference cycle, which would keep the state in memory.
        for request in unanswered:
            if isinstance(request, Request):
                request.caller.answer(request, error)
        self.subscribers.evict(error)

    async def stop(self) -> None:
        if self._worker:
            self._worker.cancel()  # It may be waiting for a hook.
            await asyncio.wait([self._worker])
