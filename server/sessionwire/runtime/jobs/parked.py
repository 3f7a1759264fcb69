"""The handlers that are parked on this node."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sessionwire.kernel import InternalState, Transaction, jobs, parking
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol import State
from sessionwire.server.invocation import Invocation

from .. import AwaitableCaller, Runtime
from ..requests import JobRequest
from .turns import take_turn


class _Entry(NamedTuple):
    run: str
    call: Invocation


class Parked:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions: dict[str, dict[str, _Entry]] = {}  # By the message that each waits in.

    async def add(self, session: str, run: str, call: Invocation, message_id: str) -> bool:
        """Park it, if it still holds other jobs up."""
        runtime = self._runtime
        call.backend.hold(partial(self._submit, parking.ask_for_lease, session, run, message_id))
        runtime.registry.parked.add(run)
        park = partial(parking.park, message_id)
        if not await take_turn(
            runtime, session, run, park, lambda tx: parking.is_parked(run, message_id, tx.internal)
        ):
            runtime.registry.parked.discard(run)
            call.backend.set_run(run)
            return False
        self._sessions.setdefault(session, {})[message_id] = _Entry(run, call)
        call.task.add_done_callback(lambda _: self._ended(session, message_id, run))
        return True

    def take(self, session: str, job: Job) -> Invocation | None:
        """The handler that this job is for, if it is here."""
        message_id = jobs.message_of(job)
        if message_id not in self._sessions.get(session, ()):
            return None
        return self._remove(session, message_id).call

    def notice(self, state: State, internal: InternalState, starting: Job | None) -> None:
        """See to the handlers whose messages were stopped, or went to another node."""
        session = state["id"]
        for message_id, entry in list(self._sessions.get(session, {}).items()):
            if starting and jobs.message_of(starting) == message_id:
                continue
            is_parked = parking.is_parked(entry.run, message_id, internal)
            if is_parked and jobs.is_waiting(state, message_id):
                continue
            if not (is_parked and "job" in internal["parked"][message_id]):
                self._remove(session, message_id).call.task.cancel()
            elif not jobs.is_queued(internal, message_id):  # A Stop ends no event's handler.
                self._submit(parking.ask_for_lease, session, entry.run, message_id)

    def stop(self) -> None:
        for session, entries in list(self._sessions.items()):
            for message_id in list(entries):
                self._cut_off(session, message_id)

    def _ended(self, session: str, message_id: str, run: str) -> None:
        entry = self._sessions.get(session, {}).get(message_id)
        if not entry or entry.run != run:
            return
        if entry.call.task.cancelled():
            self._cut_off(session, message_id)
        else:  # Its job is finished under a lease, like any other.
            self._submit(parking.ask_for_lease, session, run, message_id)

    def _cut_off(self, session: str, message_id: str) -> None:
        entry = self._remove(session, message_id)
        entry.call.task.cancel()
        self._submit(parking.release, session, entry.run, message_id)

    def _remove(self, session: str, message_id: str) -> _Entry:
        entry = self._sessions[session].pop(message_id)
        if not self._sessions[session]:
            del self._sessions[session]
        self._runtime.registry.parked.discard(entry.run)
        return entry

    def _submit(
        self, rule: Callable[[str, Transaction], None], session: str, run: str, message_id: str
    ) -> None:
        self._runtime.submit(
            JobRequest(AwaitableCaller(), session, run, partial(rule, message_id), bool)
        )
