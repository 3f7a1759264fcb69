"""The handlers that are parked on this node. `kernel/parking.py` says what that means."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Protocol

from sessionwire.kernel import jobs, parking
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.leases import Outcome
from sessionwire.kernel.session import Session
from sessionwire.kernel.transaction import Transaction

from ..runtime import Runtime
from .requests import apply_rule, submit_rule


class Invocation(Protocol):
    """A call of the app's handlers for one job."""

    task: asyncio.Task[Outcome]

    def waits_for(self) -> str | None:
        """The id of the response that the handler awaits, if it awaits nothing else."""

    def release_thread(self) -> None: ...

    def hold_requests(self, on_request: Callable[[], None]) -> None: ...

    def resume_as(self, run: str) -> None: ...


class _Entry(NamedTuple):
    run: str
    call: Invocation


class ParkedHandlers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions: dict[str, dict[str, _Entry]] = {}  # By session, then by target.

    async def add(self, session: str, run: str, call: Invocation, target: str) -> bool:
        """Park the handler, if it still blocks other jobs."""
        runtime = self._runtime

        def is_parked(tx: Transaction) -> bool:
            return parking.is_parked(run, target, tx.internal)

        call.hold_requests(partial(self._submit, parking.ask_for_lease, session, run, target))
        runtime.registry.parked.add(run)
        if not await apply_rule(runtime, session, run, partial(parking.park, target), is_parked):
            runtime.registry.parked.discard(run)
            call.resume_as(run)
            return False
        self._sessions.setdefault(session, {})[target] = _Entry(run, call)
        call.task.add_done_callback(lambda _: self._on_done(session, target, run))
        return True

    def take(self, session: str, job: Job) -> Invocation | None:
        """The handler that this job resumes, if it is on this node."""
        target = jobs.target_of(job)
        is_here = target in self._sessions.get(session, ())
        return self._remove(session, target).call if is_here else None

    def update(self, session: Session, running: Iterable[Job]) -> None:
        """End or wake the handlers whose wait was stopped, or taken over by another node."""
        id, internal = session.id, session.internal
        if id not in self._sessions:
            return
        starting = {jobs.target_of(job) for job in running}
        for target, entry in list(self._sessions[id].items()):
            if target in starting:
                continue
            is_parked = parking.is_parked(entry.run, target, internal)
            if is_parked and self._runtime.features.replies.is_waiting(session.state, target):
                continue
            if not (is_parked and "job" in internal["parked"][target]):
                self._remove(id, target).call.task.cancel()
            elif not jobs.is_queued(internal, target):  # Stop doesn't cancel an event's handler.
                self._submit(parking.ask_for_lease, id, entry.run, target)

    def stop(self) -> None:
        for session, entries in list(self._sessions.items()):
            for target in list(entries):
                self._cancel(session, target)

    def _on_done(self, session: str, target: str, run: str) -> None:
        entry = self._sessions.get(session, {}).get(target)
        if not entry or entry.run != run:
            return
        if entry.call.task.cancelled():
            self._cancel(session, target)
        else:  # Its job has to be finished under a lease, like any other.
            self._submit(parking.ask_for_lease, session, run, target)

    def _cancel(self, session: str, target: str) -> None:
        entry = self._remove(session, target)
        entry.call.task.cancel()
        self._submit(parking.release, session, entry.run, target)

    def _remove(self, session: str, target: str) -> _Entry:
        entry = self._sessions[session].pop(target)
        if not self._sessions[session]:
            del self._sessions[session]
        self._runtime.registry.parked.discard(entry.run)
        return entry

    def _submit(
        self, rule: Callable[[str, Transaction], None], session: str, run: str, target: str
    ) -> None:
        submit_rule(self._runtime, session, run, partial(rule, target))
