"""Runs each session's jobs, in order and under a lease."""

import asyncio
import contextvars
import logging
import secrets
from dataclasses import dataclass, field
from functools import partial

from sessionwire.kernel import InternalState, jobs, leases, parking
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol import SessionwireError, State
from sessionwire.server.handlers import Handlers
from sessionwire.server.invocation import Invocation

from .. import AwaitableCaller, Runtime
from ..requests import JobRequest
from .admission import Admission
from .parked import Parked
from .turns import take_turn
from .waiters import Waiters

logger = logging.getLogger("sessionwire")

RENEWALS_PER_LEASE = 3
SHUTDOWN_SECONDS = 2


@dataclass(slots=True)
class _Run:
    """One try at a job, on this node."""

    job: Job
    id: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    task: asyncio.Task[None] = field(init=False)
    internal: InternalState | None = None
    should_check: asyncio.Event = field(default_factory=asyncio.Event)
    should_renew: bool = False
    is_admitted: bool = True
    """It gives its place up once it waits for a person, which can take days."""
    waits_for_a_person: bool = False

    def renew_soon(self) -> None:
        self.should_renew = True
        self.should_check.set()


class Runner:
    def __init__(self, runtime: Runtime, handlers: Handlers) -> None:
        self._runtime = runtime
        self._handlers = handlers
        self._context = contextvars.copy_context()  # The lifespan's, and not some request's.
        self._admission = Admission(runtime.settings.max_running_jobs)
        self._runs: dict[str, _Run] = {}
        self._ready: dict[str, Job] = {}  # Each session's next job, until it may start here.
        self._runs_changed = asyncio.Event()
        self._parked = Parked(runtime)
        self.waiters = Waiters(runtime)
        runtime.on_jobs = self._notice

    async def idle(self, session: str) -> None:
        await self.waiters.idle(session)
        if run := self._runs.get(session):  # A stopped handler may still be unwinding.
            await asyncio.wait([run.task])

    async def drain(self) -> None:
        """Start no more jobs, and return once the running ones are over or wait for a person."""
        self._runtime.draining = True
        while not all(run.waits_for_a_person for run in self._runs.values()):
            self._runs_changed.clear()
            await self._runs_changed.wait()

    async def stop(self) -> None:
        """Cut the running jobs off, and give their leases back so that the next start has them."""
        self._runtime.draining = True
        self._runtime.on_jobs = None
        self._runtime.registry.runs.clear()  # Being cancelled must not end a reply for good.
        self.waiters.stop()
        self._parked.stop()
        runs = dict(self._runs)
        if not runs:
            return
        for run in runs.values():
            run.task.cancel()
        await asyncio.wait([run.task for run in runs.values()], timeout=SHUTDOWN_SECONDS)
        callers = [AwaitableCaller() for _ in runs]
        for (session, run), caller in zip(runs.items(), callers, strict=True):
            self._runtime.submit(JobRequest(caller, session, run.id, leases.release, bool))
        await asyncio.wait([caller.future for caller in callers], timeout=SHUTDOWN_SECONDS)

    def _notice(self, state: State, internal: InternalState) -> None:
        session, runtime = state["id"], self._runtime
        if run := self._runs.get(session):
            run.internal, run.waits_for_a_person = internal, False
            if internal["run"] != run.id:
                run.renew_soon()
            elif jobs.is_asking(state, internal):
                run.should_check.set()
        self._parked.notice(state, internal, run.job if run else None)
        if internal["jobs"] and (
            job := leases.next_job(internal, runtime.registry, runtime.clock.steady())
        ):
            self._ready[session] = job.copy()
            self._start_if_admitted(session)
        elif self._ready:
            self._ready.pop(session, None)
        self.waiters.notice(session, internal)

    def _start_if_admitted(self, session: str) -> None:
        job = self._ready[session]
        if session in self._runs or self._runtime.draining or not self._admission.admits(job):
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
        turn, alive = (
            partial(take_turn, self._runtime, session, run.id),
            self._runtime.registry.runs,
        )
        alive.add(run.id)
        try:
            if work := await turn(partial(leases.start, run.job), leases.work):
                call = self._parked.take(session, work.job) or Invocation(
                    self._runtime, self._handlers, session, run.id, work
                )
                error = await self._supervise(session, run, call)
                await turn(partial(leases.finish, error))
        except SessionwireError as refusal:
            logger.error("The jobs of session %s can't go on: %s", session, refusal)
        finally:
            alive.discard(run.id)
            del self._runs[session]
            self._make_way(run)
            if session in self._ready:
                self._start_if_admitted(session)

    async def _supervise(self, session: str, run: _Run, call: Invocation) -> str | None:
        """Keep the lease while the handlers run. Returns the error to show, if any."""
        runtime = self._runtime
        call.backend.set_run(run.id)
        call.task.add_done_callback(lambda _: run.should_check.set())
        interval = runtime.settings.job_lease / 1000 / RENEWALS_PER_LEASE
        timer = runtime.clock.call_later(interval, run.renew_soon)
        run.should_renew = is_parked = False
        try:
            while await run.should_check.wait() and not call.task.done():
                run.should_check.clear()
                if is_parked := await self._step_aside_if_waiting(session, run, call):
                    return None
                if run.should_renew:
                    run.should_renew = False
                    timer.cancel()
                    # Only a committed answer says that the lease is gone.
                    if not await take_turn(runtime, session, run.id, leases.renew, leases.holds):
                        break
                    timer = runtime.clock.call_later(interval, run.renew_soon)
        finally:
            timer.cancel()
            if not is_parked:
                call.task.cancel()
                await asyncio.wait([call.task])
        return None if call.task.cancelled() else call.task.result()

    async def _step_aside_if_waiting(self, session: str, run: _Run, call: Invocation) -> bool:
        """Returns whether the handler was parked."""
        if not (message_id := call.waits_in()):
            return False
        run.waits_for_a_person = True
        self._handlers.threads.set_aside(call.task)
        self._make_way(run)
        if run.internal and parking.holds_others_up(run.internal, message_id):
            return await self._parked.add(session, run.id, call, message_id)
        return False
