"""Calling the handlers for one job."""

import asyncio
from collections.abc import Callable
from functools import partial

from sessionwire.features.chat.replies import ANSWER_FAILED, fail_if_unanswered
from sessionwire.kernel.leases import RUN_IS_OVER, Work
from sessionwire.logs import logger
from sessionwire.protocol import Event, SessionwireError
from sessionwire.runtime import Runtime
from sessionwire.runtime.jobs.requests import submit_rule
from sessionwire.session.replica import Replica

from .handlers import Handlers
from .local import LocalBackend
from .replying import HandlerSession, ReplySession, failure_text

MAX_CRASHES = 4


class Invocation:
    """The `Invocation` that the job runner supervises."""

    def __init__(
        self, runtime: Runtime, handlers: Handlers, session: str, run: str, work: Work
    ) -> None:
        self._runtime, self._handlers, self._id, self._job = runtime, handlers, session, work.job
        replica = Replica(session)
        self.backend = LocalBackend(runtime, replica, run)
        if work.argument is None or isinstance(work.argument, Event):
            self._session = HandlerSession(replica, self.backend)
        else:
            self._session = ReplySession(replica, self.backend, work.argument)
        self.task = asyncio.create_task(self._call_all(work.argument))
        self.task.add_done_callback(lambda _: self._close())

    def waits_for(self) -> str | None:
        return self._session._waits_in() if self.backend.is_idle() else None

    def release_thread(self) -> None:
        self._handlers.threads.set_aside(self.task)

    def hold_requests(self, on_request: Callable[[], None]) -> None:
        self.backend.hold(on_request)

    def resume_as(self, run: str) -> None:
        self.backend.set_run(run)

    async def _call_all(self, argument: object) -> str | None:
        job, failure = self._job, None
        if argument is None:
            return None
        where = f"{job['name']} {job['seq']} of session {self._id}"
        handlers = self._handlers.of(job)
        if job["crashes"] >= MAX_CRASHES or not handlers:
            why = "it was cut off too often" if handlers else "no node has had a handler for a day"
            logger.error("The job for %s is given up: %s", where, why)
            self._runtime.metrics.handler_failures.inc()
            return ANSWER_FAILED
        await self.backend.join()
        for handler in handlers:
            try:
                await self._handlers.call(handler, self._session, argument, job.get("by"))
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                # A handler also gets CancelledError from awaiting a task that was cancelled.
                if isinstance(error, asyncio.CancelledError) and self.task.cancelling():
                    raise
                failure = failure_text(error)
                if not (isinstance(error, SessionwireError) and error.message == RUN_IS_OVER):
                    logger.exception("A handler failed on %s", where)
                    self._runtime.metrics.handler_failures.inc()
        if not self.task.cancelling():
            self.backend.on_late_use = self._report_late_use
        self._close()  # Before a task that the handler has started gets its turn.
        return failure

    def _close(self) -> None:
        self.backend.close(SessionwireError("conflict", RUN_IS_OVER))

    def _report_late_use(self) -> None:
        """The caller is a task of the app's, whose exception nobody may ever see."""
        logger.error("A handler used session %s after it returned. Use wire.session().", self._id)
        self._runtime.metrics.handler_failures.inc()
        if "replyTo" in self._job:
            report = partial(fail_if_unanswered, self._job["replyTo"])
            submit_rule(self._runtime, self._id, "", report)
