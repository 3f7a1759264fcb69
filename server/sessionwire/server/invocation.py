"""Calling the handlers for one job."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from sessionwire.features.chat.replies import ANSWER_FAILED, fail_if_unanswered
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.leases import RUN_IS_OVER, Outcome, Work
from sessionwire.logs import logger
from sessionwire.protocol import Event, SessionwireError
from sessionwire.runtime import Runtime
from sessionwire.runtime.jobs.requests import submit_rule
from sessionwire.session.replica import Replica

from .handler_session import HandlerSession, ReplySession, failure_text
from .handlers import Handlers
from .local import LocalBackend

MAX_CRASHES = 4


def invoke(
    runtime: Runtime, handlers: Handlers, session: str, run: str, work: Work
) -> "Invocation | EraseInvocation":
    """What the job runner supervises."""
    if "erased" in work.job:
        return EraseInvocation(runtime, handlers, work.job)
    return Invocation(runtime, handlers, session, run, work)


async def _call_handlers(
    runtime: Runtime,
    handlers: Handlers,
    job: Job,
    where: str,
    args: tuple[object, ...],
    prepare: Callable[[], Awaitable[object]] | None = None,
) -> Outcome:
    """Call those of a job's handlers that have yet to succeed, and that have a try left."""
    due, metrics, task = handlers.for_job(job), runtime.metrics, asyncio.current_task()
    assert task
    if job["crashes"] >= MAX_CRASHES or not due:
        why = "it was cut off too often" if due else "no node has had a handler for a day"
        logger.error("The job for %s is given up: %s", where, why)
        metrics.handler_failures += 1
        metrics.jobs_failed += 1
        return Outcome(ANSWER_FAILED)
    if prepare:
        await prepare()
    done, failures = list(job.get("done", ())), job.get("failures", 0)
    failure, will_retry, has_lost_run = None, False, False
    for handler in [each for each in due if each.id not in done]:
        if handler.retries < failures:
            failure = failure or ANSWER_FAILED
            continue
        try:
            await handlers.call(handler, job, *args)
            done.append(handler.id)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A handler also gets CancelledError from awaiting a task that was cancelled.
            if isinstance(error, asyncio.CancelledError) and task.cancelling():
                raise
            failure, will_retry = failure_text(error), will_retry or handler.retries > failures
            has_lost_run = isinstance(error, SessionwireError) and error.message == RUN_IS_OVER
            if not has_lost_run:
                logger.exception("A handler failed on %s", where)
                metrics.handler_failures += 1
    if failure and not has_lost_run:
        metrics.job_retries += will_retry
        metrics.jobs_failed += not will_retry
    return Outcome(failure, done if will_retry else None)


class EraseInvocation:
    """The erase handlers get no session, and so never wait for a person."""

    def __init__(self, runtime: Runtime, handlers: Handlers, job: Job) -> None:
        where, args = f"the erase of session {job['erased']}", (job["erased"],)
        self.task = asyncio.create_task(_call_handlers(runtime, handlers, job, where, args))

    def waits_for(self) -> None: ...

    def release_thread(self) -> None: ...

    def hold_requests(self, on_request: Callable[[], None]) -> None: ...

    def resume_as(self, run: str) -> None: ...


class Invocation:
    """A call of the reply handler, or of an event's handlers."""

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
        return self._session._paused_message() if self.backend.is_idle() else None

    def release_thread(self) -> None:
        self._handlers.threads_for(self._job).release_slot(self.task)

    def hold_requests(self, on_request: Callable[[], None]) -> None:
        self.backend.hold(on_request)

    def resume_as(self, run: str) -> None:
        self.backend.set_run(run)

    async def _call_all(self, argument: object) -> Outcome:
        if argument is None:
            return Outcome()
        job, args = self._job, (self._session, argument)
        where = f"{job['name']} {job['seq']} of session {self._id}"
        outcome = await _call_handlers(
            self._runtime, self._handlers, job, where, args, self.backend.join
        )
        if not self.task.cancelling():
            self.backend.on_late_use = self._report_late_use
        self._close()  # Before a task that the handler has started gets its turn.
        return outcome

    def _close(self) -> None:
        self.backend.close(SessionwireError("conflict", RUN_IS_OVER))

    def _report_late_use(self) -> None:
        """The caller gets an exception too, but it is a background task that may hide it."""
        logger.error("A handler used session %s after it returned. Use wire.session().", self._id)
        self._runtime.metrics.handler_failures += 1
        if "replyTo" in self._job:
            report = partial(fail_if_unanswered, self._job["replyTo"])
            submit_rule(self._runtime, self._id, "", report)
