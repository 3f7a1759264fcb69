"""The handlers that are parked on this node, one for each session at most."""

from functools import partial
from typing import NamedTuple

from sessionwire.protocol import State

from ..engine import Awaited, Engine
from ..engine.requests import JobTurn
from ..rules import Ledger, parking
from ..rules.ledger import Job
from .invocation import Invocation
from .turns import take_turn


class _Entry(NamedTuple):
    run: str
    message_id: str
    call: Invocation


class Parked:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._entries: dict[str, _Entry] = {}

    async def add(self, session: str, run: str, call: Invocation) -> bool:
        """Park it if it awaits a response and holds other jobs up."""
        if not (message_id := call.waits_in()):
            return False
        engine, park = self._engine, partial(parking.park, message_id)
        call.backend.hold(
            lambda: engine.submit(JobTurn(Awaited(), session, run, parking.ask_for_lease, bool))
        )
        engine.registry.parked.add(run)
        if not await take_turn(
            engine, session, run, park, lambda d: parking.is_parked(run, d.state, d.ledger)
        ):
            engine.registry.parked.discard(run)
            call.backend.go_on_as(run)
            return False
        self._drop(session)
        self._entries[session] = _Entry(run, message_id, call)
        call.task.add_done_callback(lambda _: self._drop(session, only=run))
        return True

    def take(self, session: str, job: Job) -> Invocation | None:
        """The handler that this job is for, if it is here."""
        entry = self._entries.get(session)
        if not entry or entry.message_id != job.get("replyTo"):
            return None
        self._engine.registry.parked.discard(entry.run)
        return self._entries.pop(session).call

    def notice(self, state: State, ledger: Ledger, starting: Job | None) -> None:
        """Cancel a handler whose message was stopped, or went to another node."""
        entry = self._entries.get(state["id"])
        if not entry or (starting and starting.get("replyTo") == entry.message_id):
            return
        if not parking.is_parked(entry.run, state, ledger):
            self._drop(state["id"])

    def stop(self) -> None:
        for session, entry in list(self._entries.items()):
            self._engine.submit(JobTurn(Awaited(), session, entry.run, parking.release, bool))
            self._drop(session)

    def _drop(self, session: str, only: str | None = None) -> None:
        if (entry := self._entries.get(session)) and only in (None, entry.run):
            self._engine.registry.parked.discard(entry.run)
            self._entries.pop(session).call.task.cancel()
