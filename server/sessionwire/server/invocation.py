"""Calling the handlers for one job, and the session that they get."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial
from traceback import walk_tb
from typing import Any

from sessionwire.features.chat.replies import ANSWER_FAILED, fail_if_unanswered
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.leases import RUN_IS_OVER, Outcome, Work
from sessionwire.logs import logger
from sessionwire.protocol import Event, Message, SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked
from sessionwire.protocol.state import MessageType
from sessionwire.runtime import Runtime
from sessionwire.runtime.jobs.requests import submit_rule
from sessionwire.session.backend import Backend, Pending
from sessionwire.session.replica import Replica
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream, paused_message

from .handlers import Handlers
from .local import LocalBackend

MAX_CRASHES = 4

MAX_ERROR_BYTES = 900  # Even a full message has this much room when it ends.
_OUR_PACKAGES = tuple(
    f"sessionwire.{name}." for name in ("protocol", "session", "client", "server", "adapters")
)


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
    due, metrics, task = handlers.of(job), runtime.metrics, asyncio.current_task()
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
        return self._session._waits_in() if self.backend.is_idle() else None

    def release_thread(self) -> None:
        self._handlers.threads_for(self._job).set_aside(self.task)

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
        """The caller is a task of the app's, whose exception nobody may ever see."""
        logger.error("A handler used session %s after it returned. Use wire.session().", self._id)
        self._runtime.metrics.handler_failures += 1
        if "replyTo" in self._job:
            report = partial(fail_if_unanswered, self._job["replyTo"])
            submit_rule(self._runtime, self._id, "", report)


def failure_text(error: BaseException, otherwise: str = ANSWER_FAILED) -> str:
    """What a failed message shows. Only a `SessionwireError` that the app raised gives its text."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    raised_in = frames[-1].f_globals.get("__name__", "") if frames else ""
    if not isinstance(error, SessionwireError) or not frames or raised_in.startswith(_OUR_PACKAGES):
        return otherwise
    text = str(error.message).encode(errors="replace")[:MAX_ERROR_BYTES].decode(errors="ignore")
    return text.strip() or otherwise


class HandlerSession(Session):
    _latest_stream: Stream | None = None

    def stream(self, **options: Any) -> Stream:
        self._latest_stream = super().stream(**options)
        return self._latest_stream

    def _waits_in(self) -> str | None:
        return paused_message(self._latest_stream) if self._latest_stream else None


class ReplySession(HandlerSession):
    """A reply handler's session, which is tied to the question that it answers."""

    def __init__(self, replica: Replica, backend: Backend, message: Message) -> None:
        super().__init__(replica, backend)
        self._message = message["id"]
        self._question = message["id"] if message["type"] == "user" else message.get("replyTo")
        self._to_continue = None if message["type"] == "user" else deepcopy(message)

    def add_message(
        self, type: MessageType, content: str | Object | None = None, **more: Any
    ) -> Pending[str]:
        if type in ("assistant", "component") and more.get("reply_to") is None:
            more["reply_to"] = self._question
        return super().add_message(type, content, **more)

    def stream(self, **options: Any) -> Stream:
        self._latest_stream = self._reply_stream(**options)
        return self._latest_stream

    def _reply_stream(
        self,
        *,
        message_id: str | None = None,
        reply_to: str | None = None,
        metadata: Object | None = None,
        resume: str | None = None,
    ) -> Stream:
        """After a person's response, the first stream continues the message that waited.

        If a crash has ended that message, a new one starts with what the person was asked.
        """
        asked: list[Object] = []
        if (message := self._to_continue) and not message_id and resume in (None, self._message):
            self._to_continue = None
            resume = self._message if message["status"] == "waiting" else None
            asked = [
                dict(part)
                for part in message.get("parts", [])
                if "response" in part or is_asked(part)
            ]
        return Stream(
            self._replica,
            self._backend,
            message_id,
            self._question if reply_to is None else reply_to,
            metadata,
            resume,
            inherited_parts=asked,
            describe_failure=failure_text,
        )

    async def history(
        self, *, before: str | None = None, limit: int = 50, notes: bool = False
    ) -> list[Message]:
        """The conversation that a model should see: it ends with the question or its reply."""
        if before is not None:
            return await super().history(before=before, limit=limit, notes=notes)
        wanted = limit
        while True:
            messages = await super().history(limit=wanted, notes=notes)
            seen = self._as_of_question(messages)
            if len(messages) < wanted or (seen is not None and len(seen) >= limit):
                return (messages if seen is None else seen)[-limit:]
            wanted = 2 * wanted + 8

    def _as_of_question(self, messages: list[Message]) -> list[Message] | None:
        places = {message["id"]: place for place, message in enumerate(messages)}
        asked = places.get(self._question or self._message)
        if asked is None:
            return None

        def turn(message: Message) -> int:
            """An answer belongs right after its question, however late it came."""
            reply_to = message.get("replyTo") if message["type"] != "user" else None
            return places[message["id"]] if reply_to is None else places.get(reply_to, -1)

        def rounds(message: Message) -> set[object]:
            return {part.get("round") for part in message.get("parts", ())} - {None}

        # After a crash a new message has copies of some calls, and the old one has their round.
        continued = rounds(messages[places[self._message]]) if self._message in places else set()

        def is_included(message: Message) -> bool:
            if message["id"] == self._message or (continued and continued & rounds(message)):
                return True
            if message["type"] == "user" or "replyTo" in message:
                unfinished = message["status"] in ("streaming", "interrupted", "cancelled")
                return turn(message) < asked or (turn(message) == asked and not unfinished)
            return True

        return sorted(filter(is_included, messages), key=turn)
