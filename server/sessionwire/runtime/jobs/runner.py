"""Runs each session's jobs, in order and under a lease."""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sessionwire.kernel import leases, parking
from sessionwire.kernel.internal_state import InternalState, Job
from sessionwire.kernel.session import Session
from sessionwire.protocol import SessionwireError

from ..runtime import Runtime
from .admission import Admission
from .parked import Invocation, ParkedHandlers
from .requests import apply_rule, submit_rule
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
    """A run gives up its slot once it waits for a person, which can take days."""
    waits_for_a_person: bool = False

    def renew_soon(self) -> None:
        self.should_renew = True
        self.should_check.set()


class Runner:
    def __init__(
        self, runtime: Runtime, invoke: Callable[[str, str, leases.Work], Invocation]
    ) -> None:
        self._runtime = runtime
        self._invoke = invoke  # Takes a session's id and a run's.
        self._context = contextvars.copy_context()  # The lifespan's, and not some request's.
        self._admission = Admission(runtime.settings.max_running_jobs)
        self._runs: dict[str, _Run] = {}
        self._ready: dict[str, Job] = {}  # Each session's next job, until it may start here.
        self._runs_changed = asyncio.Event()
        self._parked = ParkedHandlers(runtime)
        self.waiters = Waiters(runtime)
        runtime.on_update = self._on_update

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
        """Cancel the running jobs, and release their leases so that they can restart at once."""
        self._runtime.draining = True
        self._runtime.on_update = None
        # This refuses the handlers' last writes, which would end their replies for good.
        self._runtime.registry.runs.clear()
        self.waiters.stop()
        self._parked.stop()
        runs = dict(self._runs)
        if not runs:
            return
        for run in runs.values():
            run.task.cancel()
        await asyncio.wait([run.task for run in runs.values()], timeout=SHUTDOWN_SECONDS)
        releases = [
            submit_rule(self._runtime, session, run.id, leases.release).future
            for session, run in runs.items()
        ]
        await asyncio.wait(releases, timeout=SHUTDOWN_SECONDS)

    def _on_update(self, session: Session) -> None:
        id, internal, runtime = session.id, session.internal, self._runtime
        if run := self._runs.get(id):
            run.internal, run.waits_for_a_person = internal, False
            if internal["run"] != run.id:
                run.renew_soon()
            elif runtime.features.replies.is_run_waiting(session.state, internal):
                run.should_check.set()
        self._parked.update(session, run.job if run else None)
        if internal["jobs"] and (
            job := leases.next_job(internal, runtime.registry, runtime.clock.steady())
        ):
            self._ready[id] = job.copy()
            self._start_if_admitted(id)
        elif self._ready:
            self._ready.pop(id, None)
        self.waiters.update(id, internal)

    def _start_if_admitted(self, session: str) -> None:
        job = self._ready[session]
        if session in self._runs or self._runtime.draining or not self._admission.admits(job):
            return
        self._admission.enter(job)
        run = self._runs[session] = _Run(self._ready.pop(session))
        run.task = asyncio.create_task(self._work(session, run), context=self._context.copy())

    def _free_slot(self, run: _Run) -> None:
        self._runs_changed.set()
        if run.is_admitted:
            run.is_admitted = False
            self._admission.leave(run.job)
            for session in list(self._ready):
                self._start_if_admitted(session)

    async def _work(self, session: str, run: _Run) -> None:
        apply, alive = (
            partial(apply_rule, self._runtime, session, run.id),
            self._runtime.registry.runs,
        )
        alive.add(run.id)
        try:
            if work := await apply(partial(leases.start, run.job), leases.work):
                call = self._parked.take(session, work.job) or self._invoke(session, run.id, work)
                error = await self._supervise(session, run, call)
                await apply(partial(leases.finish, error))
        except SessionwireError as refusal:
            logger.error("The jobs of session %s can't go on: %s", session, refusal)
        finally:
            alive.discard(run.id)
            del self._runs[session]
            self._free_slot(run)
            if session in self._ready:
                self._start_if_admitted(session)

    async def _supervise(self, session: str, run: _Run, call: Invocation) -> str | None:
        """Keep the lease while the handlers run. Returns the error to show, if any."""
        runtime = self._runtime
        call.resume_as(run.id)
        call.task.add_done_callback(lambda _: run.should_check.set())
        interval = runtime.settings.job_lease / 1000 / RENEWALS_PER_LEASE
        timer = runtime.clock.call_later(interval, run.renew_soon)
        run.should_renew = is_parked = False
        try:
            while await run.should_check.wait() and not call.task.done():
                run.should_check.clear()
                if is_parked := await self._park_if_waiting(session, run, call):
                    return None
                if run.should_renew:
                    run.should_renew = False
                    timer.cancel()
                    # Only a committed answer proves that the lease is lost.
                    if not await apply_rule(runtime, session, run.id, leases.renew, leases.holds):
                        break
                    timer = runtime.clock.call_later(interval, run.renew_soon)
        finally:
            timer.cancel()
            if not is_parked:
                call.task.cancel()
                await asyncio.wait([call.task])
        return None if call.task.cancelled() else call.task.result()

    async def _park_if_waiting(self, session: str, run: _Run, call: Invocation) -> bool:
        """Returns whether the handler was parked."""
        if not (target := call.waits_for()):
            return False
        run.waits_for_a_person = True
        call.release_thread()
        self._free_slot(run)
        if run.internal and parking.blocks_others(run.internal, target):
            return await self._parked.add(session, run.id, call, target)
        return False
