"""Runs each session's jobs, in order and under a lease."""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.clock import sleep

from ..engine import Awaited, Engine
from ..engine.requests import JobTurn
from ..rules import Decision, Happened, Ledger, leases
from .handlers import Handlers

logger = logging.getLogger("sessionwire")

RETRY_SECONDS = 1
RENEWALS_PER_LEASE = 3
SHUTDOWN_SECONDS = 2


@dataclass(slots=True)
class _Worker:
    """This node's part in one session's jobs."""

    task: asyncio.Task[None] = field(init=False)
    run: str = ""
    has_more: bool = True
    should_check: asyncio.Event = field(default_factory=asyncio.Event)


def _reply_jobs(ledger: Ledger) -> dict[int, str]:
    return {job["seq"]: job["replyTo"] for job in ledger["jobs"] if "replyTo" in job}


class Runner:
    def __init__(self, engine: Engine, handlers: Handlers) -> None:
        self._engine = engine
        self._handlers = handlers
        self._context = contextvars.copy_context()  # The lifespan's, and not some request's.
        self._workers: dict[str, _Worker] = {}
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
        jobs: dict[int, str] = await self._turn(
            session, "", lambda d: None, lambda d: _reply_jobs(d.ledger)
        )
        return jobs

    async def idle(self, session: str) -> None:
        while True:
            became_idle = self._idle_waiters.setdefault(session, asyncio.Event())
            if not await self._turn(session, "", lambda d: None, lambda d: bool(d.ledger["jobs"])):
                break
            await became_idle.wait()
        if worker := self._workers.get(session):  # A stopped handler may still be unwinding.
            await asyncio.wait([worker.task])

    async def drain(self) -> None:
        """Start no more jobs, and return once the running ones are over."""
        self._engine.draining = True
        if self._workers:
            await asyncio.wait([worker.task for worker in self._workers.values()])

    async def stop(self) -> None:
        """Cut the running jobs off, and give their leases back so that the next start has them."""
        self._engine.on_jobs = None
        self._engine.registry.runs.clear()  # Being cancelled must not end a reply for good.
        workers = dict(self._workers)
        if not workers:
            return
        for worker in workers.values():
            worker.task.cancel()
        await asyncio.wait([worker.task for worker in workers.values()], timeout=SHUTDOWN_SECONDS)
        callers = [Awaited() for _ in workers]
        for (session, worker), caller in zip(workers.items(), callers, strict=True):
            self._engine.submit(JobTurn(caller, session, worker.run, leases.release, bool))
        await asyncio.wait([caller.future for caller in callers], timeout=SHUTDOWN_SECONDS)

    def _notice(self, session: str, ledger: Ledger) -> None:
        waits = bool(ledger["jobs"]) and not ledger["run"]
        if worker := self._workers.get(session):
            worker.has_more |= waits
            if ledger["run"] != worker.run:
                worker.should_check.set()
        elif waits and self._handlers and not self._engine.draining:
            worker = self._workers[session] = _Worker()
            worker.task = asyncio.create_task(
                self._work(session, worker), context=self._context.copy()
            )
        if self._idle_waiters and not ledger["jobs"] and session in self._idle_waiters:
            self._idle_waiters.pop(session).set()
        for changed, due in self._reply_waiters.get(session, {}).items():
            if due.isdisjoint(_reply_jobs(ledger)):
                changed.set()

    async def _work(self, session: str, worker: _Worker) -> None:
        runs = self._engine.registry.runs
        try:
            while worker.has_more and not self._engine.draining:
                runs.discard(worker.run)
                worker.has_more, worker.run = False, secrets.token_urlsafe(9)
                runs.add(worker.run)
                if work := await self._turn(session, worker.run, leases.start, leases.work):
                    await self._run(session, worker, work)
                    await self._turn(session, worker.run, leases.finish, bool)
        except SessionwireError as error:
            logger.error("The jobs of session %s can't go on: %s", session, error)
        finally:
            runs.discard(worker.run)
            del self._workers[session]

    async def _run(self, session: str, worker: _Worker, work: leases.Work) -> None:
        engine, should_check = self._engine, worker.should_check
        should_check.clear()
        call = asyncio.create_task(self._handlers.call(engine, session, worker.run, work))
        call.add_done_callback(lambda _: should_check.set())
        interval = engine.settings.job_lease / 1000 / RENEWALS_PER_LEASE
        try:
            while True:
                timer = engine.clock.call_later(interval, should_check.set)
                await should_check.wait()
                should_check.clear()
                timer.cancel()
                # Only a committed answer says that the lease is gone.
                if call.done() or not await self._turn(
                    session, worker.run, leases.renew, leases.holds
                ):
                    break
        finally:
            call.cancel()
            await asyncio.wait([call])
        if not call.cancelled():
            call.result()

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
