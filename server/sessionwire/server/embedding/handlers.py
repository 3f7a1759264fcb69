"""The app's handlers, and calling them for one job."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from sessionwire.client import Session, blocking
from sessionwire.client._replica import Replica
from sessionwire.protocol import Event, SessionwireError

from ..access import is_trusted
from ..engine import Engine
from ..engine.hooks import Proposal
from ..rules import Registry
from ..rules.handler_failures import ANSWER_FAILED
from ..rules.jobs import RUN_IS_OVER
from ..rules.leases import Work
from .local import LocalBackend
from .replying import ReplySession, text_for_reader
from .threads import Threads

logger = logging.getLogger("sessionwire")

MAX_CRASHES = 3

Handler = Callable[[Any, Any], object]


def is_async(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def check_callable(function: Callable[..., object], *parameters: str) -> None:
    """A mistake here would otherwise show only in the log, and only when the event comes."""
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise TypeError(f"{function!r} must take ({', '.join(parameters)}).") from None
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function!r} is a generator. To stream, use session.stream().")


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


class Handlers:
    def __init__(self, registry: Registry, threads_per_user: int) -> None:
        self._registry = registry
        self._reply: Handler | None = None
        self._by_event: dict[str, list[Handler]] = {}
        self._threads = Threads(threads_per_user)
        self._hook_threads = Threads(
            threads_per_user
        )  # Long answers mustn't hold up a Stop's hook.

    def set_reply(self, handler: Handler) -> None:
        check_callable(handler, "session", "message")
        if self._reply:
            raise TypeError("There is a reply handler already. Choose between them in one.")
        self._reply, self._registry.replies = handler, True

    def add(self, event: str, handler: Handler) -> None:
        check_callable(handler, "session", "event")
        self._by_event.setdefault(event, []).append(handler)
        self._registry.events.add(event)

    def hook_in_thread(self, hook: Callable[..., object], op: Proposal) -> Awaitable[object]:
        return self._hook_threads.run(None if is_trusted(op.who) else op.who.sub, hook, op)

    async def call(
        self, engine: Engine, session_id: str, run: str, work: Work, on_late_use: Callable[[], None]
    ) -> str | None:
        """Returns what to tell the person, if a handler raised or the job is given up."""
        job, subject = work
        where = f"{job['name']} {job['seq']} of session {session_id}"
        if "replyTo" in job:
            handlers = [self._reply] if self._reply else []
        else:
            handlers = self._by_event.get(job["name"], [])
        if subject is None:
            return None
        if job["crashes"] > MAX_CRASHES or not handlers:
            why = "it was cut off too often" if handlers else "no node has had a handler for a day"
            logger.error("The job for %s is given up: %s", where, why)
            engine.metrics.handler_failures.inc()
            return ANSWER_FAILED
        replica, failure = Replica(session_id), None
        backend = LocalBackend(engine, replica, run)
        try:
            await backend.join()
            if isinstance(subject, Event):
                session = Session(replica, backend)
            else:
                session = ReplySession(replica, backend, subject)
            for handler in handlers:
                try:
                    await self._call(handler, session, subject, job.get("by"))
                except (Exception, SystemExit, asyncio.CancelledError) as error:
                    # A handler also gets CancelledError from awaiting a task that was cancelled.
                    if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                        raise
                    failure = text_for_reader(error)
                    if not (isinstance(error, SessionwireError) and error.message == RUN_IS_OVER):
                        logger.exception("A handler failed on %s", where)
                        engine.metrics.handler_failures.inc()
            if not _is_being_cancelled():
                backend.on_late_use = on_late_use
        finally:
            backend.close(SessionwireError("conflict", RUN_IS_OVER))
        return failure

    async def _call(
        self, handler: Handler, session: Session, subject: object, user: str | None
    ) -> None:
        if is_async(handler):
            result = handler(session, subject)
        else:
            result = await self._threads.run(user, handler, blocking.Session(session), subject)
        if inspect.isawaitable(result):
            await result
