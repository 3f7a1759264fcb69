"""Waiting for a session's jobs, on whichever node they run."""

import asyncio

from sessionwire.kernel import queues
from sessionwire.kernel.internal_state import InternalState
from sessionwire.protocol import SessionwireError

from ..runtime import Runtime
from .requests import apply_rule


def _reply_jobs(internal: InternalState) -> dict[int, str]:
    return {job["seq"]: job["replyTo"] for job in internal["jobs"] if "replyTo" in job}


class Waiters:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._idle_waiters: dict[str, asyncio.Event] = {}
        self._reply_waiters: dict[str, dict[asyncio.Event, set[int]]] = {}
        self._stopped = False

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
        found: dict[int, str] = await apply_rule(
            self._runtime, session, read=lambda tx: _reply_jobs(tx.internal)
        )
        return found

    async def idle(self, session: str) -> None:
        while not self._stopped:
            became_idle = self._idle_waiters.setdefault(session, asyncio.Event())
            if await apply_rule(
                self._runtime, session, read=lambda tx: queues.are_empty(tx.internal)
            ):
                return
            await became_idle.wait()
        raise SessionwireError("unavailable", "The server has stopped.")

    def update(self, session: str, internal: InternalState) -> None:
        if self._idle_waiters and session in self._idle_waiters and queues.are_empty(internal):
            self._idle_waiters.pop(session).set()
        if session not in self._reply_waiters:
            return
        for changed, due in self._reply_waiters[session].items():
            if due.isdisjoint(_reply_jobs(internal)):
                changed.set()

    def stop(self) -> None:
        self._stopped = True
        for became_idle in self._idle_waiters.values():
            became_idle.set()
