"""Runs each session's jobs, in order and under a lease."""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sessionwire.protocol import SessionwireError, State
from sessionwire.protocol.clock import sleep

from ..engine import Awaited, Engine
from ..engine.requests import JobTurn
from ..rules import Decision, Happened, Ledger, handler_failures, jobs, leases
from ..rules.ledger import Job
from .admission import Admission
from .handlers import Handlers

logger = logging.getLogger("sessionwire")

RETRY_SECONDS = 1
RENEWALS_PER_LEASE = 3
SHUTDOWN_SECONDS = 2


@dataclass(slots=True)
class _Run:
    """One try at a job, on this node."""

    job: Job
    id: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    task: asyncio.Task[None] = field(init=False)
    should_check: asyncio.Event = field(default_factory=asyncio.Event)
    is_admitted: bool = True
    """It gives its place up once it waits for a person, which can take days."""
    waits_for_a_person: bool = False


def _reply_jobs(ledger: Ledger) -> dict[int, str]:
    return {job["seq"]: job["replyTo"] for job in ledger["jobs"] if "replyTo" in job}


class Runner:
    def __init__(self, engine: Engine, handlers: Handlers) -> None:
        self._engine = engine
        self._handlers = handlers
        self._context = contextvars.copy_context()  # The lifespan's, and not some request's.
        self._admission = Admission(engine.settings.max_running_jobs)
        self._runs: dict[str, _Run] = {}
        self._ready: dict[str, Job] = {}  # Each session's next job, until it may start here.
        self._runs_changed = asyncio.Event()
        self._idle_waiters: dict[str, asyncio.Event] = {}
        self._reply_waiters: dict[str, dict[asyncio.Event, set[int]]] = {}
        engine.on_jobs = self._notice

    async def unanswered(self, session: str) -> list[str]:
        return list((await self._reply_jobs(session)).values())

    async def replied(self, session: str) -> None:
        """Wait for the reply jobs that are running or queued now, and for no later one."""
        waiters, changed = self._reply_waiters.setdefault(session, {}), asyncio.Event()
        due = waiters[changed] = set()
        try:
            due.update(await self._reply_jobs(session))
            while due:
                await changed.wait()
                changed.clear()
                due.intersection_update(await self._reply_jobs(session))
        finally:
            del waiters[changed]
            if not waiters:
                del self._reply_waiters[session]

    async def _reply_jobs(self, session: str) -> dict[int, str]:
        found: dict[int, str] = await self._turn(
            session, "", lambda d: None, lambda d: _reply_jobs(d.ledger)
        )
        return found

    async def idle(self, session: str) -> None:
        while True:
            became_idle = self._idle_waiters.setdefault(session, asyncio.Event())
            if not await self._turn(session, "", lambda d: None, lambda d: bool(d.ledger["jobs"])):
                break
            if self._engine.on_jobs:
                await became_idle.wait()
            if not self._engine.on_jobs:
                raise SessionwireError("unavailable", "The server has stopped.")
        if run := self._runs.get(session):  # A stopped handler may still be unwinding.
            await asyncio.wait([run.task])

    async def drain(self) -> None:
        """Start no more jobs, and return once the running ones are over or wait for a person."""
        self._engine.draining = True
        while not all(run.waits_for_a_person for run in self._runs.values()):
            self._runs_changed.clear()
            await self._runs_changed.wait()

    async def stop(self) -> None:
        """Cut the running jobs off, and give their leases back so that the next start has them."""
        self._engine.draining = True
        self._engine.on_jobs = None
        self._engine.registry.runs.clear()  # Being cancelled must not end a reply for good.
        for became_idle in self._idle_waiters.values():
            became_idle.set()
        runs = dict(self._runs)
        if not runs:
            return
        for run in runs.values():
            run.task.cancel()
        await asyncio.wait([run.task for run in runs.values()], timeout=SHUTDOWN_SECONDS)
        callers = [Awaited() for _ in runs]
        for (session, run), caller in zip(runs.items(), callers, strict=True):
            self._engine.submit(JobTurn(caller, session, run.id, leases.release, bool))
        await asyncio.wait([caller.future for caller in callers], timeout=SHUTDOWN_SECONDS)

    def _notice(self, state: State, ledger: Ledger) -> None:
        session, engine = state["id"], self._engine
        if run := self._runs.get(session):
            if ledger["run"] != run.id:
                run.should_check.set()
            run.waits_for_a_person = jobs.waits_for_a_person(state, ledger)
            if run.waits_for_a_person:
                self._make_way(run)
        if job := ledger["jobs"] and leases.next_job(
            ledger, engine.registry, engine.clock.steady()
        ):
            self._ready[session] = job.copy()
            self._start_if_admitted(session)
        elif self._ready:
            self._ready.pop(session, None)
        if self._idle_waiters and not ledger["jobs"] and session in self._idle_waiters:
            self._idle_waiters.pop(session).set()
        for changed, due in self._reply_waiters.get(session, {}).items():
            if due.isdisjoint(_reply_jobs(ledger)):
                changed.set()

    def _start_if_admitted(self, session: str) -> None:
        job = self._ready[session]
        if session in self._runs or self._engine.draining or not self._admission.admits(job):
            return
        self._admission.enter(job)
        run = self._runs[session] = _Run(self._ready.pop(session))
        run.task = asyncio.create_task(self._work(session, run), context=self._context.copy())

    def _make_way(self, run: _Run) -> None:
        self._runs_changed.set()
        if run.is_admitted:
            run.is_admitted = False
            self._admission.leave(run.job)
            for session in list(self._ready):
                self._start_if_admitted(session)

    async def _work(self, session: str, run: _Run) -> None:
        alive = self._engine.registry.runs
        alive.add(run.id)
        try:
            if work := await self._turn(
                session, run.id, partial(leases.start, run.job), leases.work
            ):
                error = await self._call(session, run, work)
                await self._turn(session, run.id, partial(leases.finish, error), bool)
        except SessionwireError as refusal:
            logger.error("The jobs of session %s can't go on: %s", session, refusal)
        finally:
            alive.discard(run.id)
            del self._runs[session]
            self._make_way(run)
            if session in self._ready:
                self._start_if_admitted(session)

    async def _call(self, session: str, run: _Run, work: leases.Work) -> str | None:
        """Call the handlers and keep the lease meanwhile. Returns the error to show, if any."""
        engine, should_check = self._engine, run.should_check
        should_check.clear()
        on_late_use = partial(self._report_late_use, session, work.job)
        call = asyncio.create_task(self._handlers.call(engine, session, run.id, work, on_late_use))
        call.add_done_callback(lambda _: should_check.set())
        interval = engine.settings.job_lease / 1000 / RENEWALS_PER_LEASE
        try:
            while True:
                timer = engine.clock.call_later(interval, should_check.set)
                await should_check.wait()
                should_check.clear()
                timer.cancel()
                # Only a committed answer says that the lease is gone.
                if call.done() or not await self._turn(session, run.id, leases.renew, leases.holds):
                    break
        finally:
            call.cancel()
            await asyncio.wait([call])
        return None if call.cancelled() else call.result()

    def _report_late_use(self, session: str, job: Job) -> None:
        """The caller is a task of the app's, whose exception nobody may ever see."""
        logger.error(
            "A handler's session %s was used after it returned. Use wire.session().", session
        )
        self._engine.metrics.handler_failures.inc()
        if "replyTo" in job:
            report = partial(handler_failures.report_if_unanswered, job["replyTo"])
            self._engine.submit(JobTurn(Awaited(), session, "", report, bool))

    async def _turn(
        self,
        session: str,
        run: str,
        change: Callable[[Decision], Happened | None],
        read: Callable[[Decision], Any],
    ) -> Any:
        while True:
            caller = Awaited()
            self._engine.submit(JobTurn(caller, session, run, change, read))
            try:
                return await caller.value()
            except SessionwireError as error:
                if error.code != "unavailable":
                    raise
            await sleep(self._engine.clock, RETRY_SECONDS)
