"""Runs the jobs of each session's queues, in order and under a lease."""

import asyncio
import contextvars
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sessionwire.kernel import leases, parking, queues
from sessionwire.kernel.internal_state import Job, QueueState
from sessionwire.kernel.leases import Outcome
from sessionwire.kernel.session import Session
from sessionwire.logs import logger
from sessionwire.protocol import SessionwireError

from ..runtime import Runtime
from .admission import Admission
from .parked import Invocation, ParkedHandlers
from .requests import apply_rule, submit_rule
from .waiters import Waiters

RENEWALS_PER_LEASE = 3
SHUTDOWN_SECONDS = 2


@dataclass(slots=True)
class _Run:
    """One try at a job, on this node."""

    job: Job
    id: str = field(default_factory=lambda: secrets.token_urlsafe(9))
    task: asyncio.Task[None] = field(init=False)
    queue: QueueState | None = None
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
        self._runs: dict[str, dict[str, _Run]] = {}  # By session, then by queue.
        self._ready: dict[tuple[str, str], Job] = {}  # Each queue's next job, until it may start.
        self._is_paused = False
        self._runs_changed = asyncio.Event()
        self._parked = ParkedHandlers(runtime)
        self.waiters = Waiters(runtime)
        runtime.on_update = self._on_update

    async def idle(self, session: str) -> None:
        await self.waiters.idle(session)
        if runs := self._runs.get(session):  # A stopped handler may still be unwinding.
            await asyncio.wait([run.task for run in runs.values()])
        if notice := self._runtime.erase_notices.get(session):
            await self.waiters.idle(notice)

    def pause(self) -> None:
        """Start no job until `resume`."""
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self._start_ready_jobs()

    async def drain(self) -> None:
        """Start no more jobs, and return once the running ones are over or wait for a person."""
        self._runtime.draining = True
        while not all(run.waits_for_a_person for _, run in self._all_runs()):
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
        runs = self._all_runs()
        if not runs:
            return
        for _, run in runs:
            run.task.cancel()
        await asyncio.wait([run.task for _, run in runs], timeout=SHUTDOWN_SECONDS)
        releases = [
            submit_rule(self._runtime, session, run.id, leases.release).future
            for session, run in runs
        ]
        await asyncio.wait(releases, timeout=SHUTDOWN_SECONDS)

    def _all_runs(self) -> list[tuple[str, _Run]]:
        return [(session, run) for session, runs in self._runs.items() for run in runs.values()]

    def _on_update(self, session: Session) -> None:
        id, internal, runtime = session.id, session.internal, self._runtime
        running = []
        for name, run in self._runs[id].items() if id in self._runs else ():
            queue = run.queue = queues.named(internal, name).state
            run.waits_for_a_person = False
            running.append(run.job)
            if queue["run"] != run.id:
                run.renew_soon()
            elif runtime.features.replies.is_run_waiting(session.state, internal, queue):
                run.should_check.set()
        self._parked.update(session, running)
        if self._ready or internal["queues"] or (internal["jobs"] and not internal["run"]):
            self._find_ready_jobs(session)
        self.waiters.update(id, internal)

    def _find_ready_jobs(self, session: Session) -> None:
        runtime, internal = self._runtime, session.internal
        for queue in queues.every(internal):
            if job := leases.next_job(internal, queue, runtime.registry, runtime.clock.steady()):
                self._ready[session.id, queue.name] = job.copy()
                self._start_if_admitted(session.id, queue.name)
            else:
                self._ready.pop((session.id, queue.name), None)

    def _start_if_admitted(self, session: str, queue: str) -> None:
        job, is_busy = self._ready[session, queue], queue in self._runs.get(session, ())
        if is_busy or self._is_paused or self._runtime.draining or not self._admission.admits(job):
            return
        self._admission.enter(job)
        run = self._runs.setdefault(session, {})[queue] = _Run(self._ready.pop((session, queue)))
        run.task = asyncio.create_task(self._work(session, run), context=self._context.copy())

    def _free_slot(self, run: _Run) -> None:
        self._runs_changed.set()
        if run.is_admitted:
            run.is_admitted = False
            self._admission.leave(run.job)
            self._start_ready_jobs()

    def _start_ready_jobs(self) -> None:
        for session, queue in list(self._ready):
            self._start_if_admitted(session, queue)

    async def _work(self, session: str, run: _Run) -> None:
        apply = partial(apply_rule, self._runtime, session, run.id)
        alive = self._runtime.registry.runs
        alive.add(run.id)
        try:
            if work := await apply(partial(leases.start, run.job), leases.work):
                call = self._parked.take(session, work.job) or self._invoke(session, run.id, work)
                outcome = await self._supervise(session, run, call)
                await apply(partial(leases.finish, outcome))
        except SessionwireError as refusal:
            logger.error("The jobs of session %s can't go on: %s", session, refusal)
        finally:
            alive.discard(run.id)
            del self._runs[session][queue := queues.name_of(run.job)]
            if not self._runs[session]:
                del self._runs[session]
            self._free_slot(run)
            if (session, queue) in self._ready:
                self._start_if_admitted(session, queue)

    async def _supervise(self, session: str, run: _Run, call: Invocation) -> Outcome:
        """Keep the lease while the handlers run."""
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
                    return Outcome()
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
        return Outcome() if call.task.cancelled() else call.task.result()

    async def _park_if_waiting(self, session: str, run: _Run, call: Invocation) -> bool:
        """Returns whether the handler was parked."""
        if not (target := call.waits_for()):
            return False
        run.waits_for_a_person = True
        call.release_thread()
        self._free_slot(run)
        if run.queue and parking.blocks_others(run.queue, target):
            return await self._parked.add(session, run.id, call, target)
        return False
