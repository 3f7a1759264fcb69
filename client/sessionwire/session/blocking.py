"""A session for threads. Each class has the verbs of its async namesake, and is thread-safe."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, Concatenate, ParamSpec, Self

from sessionwire.protocol import Component, Form, Message, State
from sessionwire.protocol.frames import Member
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience

from .handles import ComponentHandle as AsyncComponent
from .handles import FormHandle as AsyncForm
from .proxy import Proxy, awaited, called, forwarded, iterated
from .session import Session as AsyncSession
from .stream import Stream as AsyncStream
from .stream import StreamStatus
from .text_buffer import REASONING
from .threads import call

P = ParamSpec("P")


class _Stopped(BaseException):
    """Leaves a stopped stream's block. Like `CancelledError`, it passes `except Exception`."""


class _BodyFailed(Exception):
    """Fails the async block. The real exception is raised in the thread only."""


class Stream(Proxy[AsyncStream]):
    """From `Session.stream`, for a `with` block. After a Stop, the next call leaves the block.

    A task on the loop holds the async stream's block open meanwhile.
    """

    id: str = forwarded("id")
    status: StreamStatus = forwarded("status")
    tool = awaited(AsyncStream.tool)
    tool_result = awaited(AsyncStream.tool_result)
    part = awaited(AsyncStream.part)
    response = awaited(AsyncStream.response)

    def __init__(self, target: AsyncStream, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(target, loop)
        self._inside = False
        self._stopped = _Stopped()

    @property
    def metadata(self) -> Object:
        """Merged into the message's metadata when it ends."""
        return self._target.metadata

    @metadata.setter
    def metadata(self, metadata: Object) -> None:
        self._target.metadata = metadata

    @property
    def message(self) -> Message | None:
        """A copy of the message so far, with its staff parts, if the state has it."""
        return call(self._loop, lambda: deepcopy(self._target.message))

    def append(self, text: str) -> None:
        """Add to the answer. This waits for room to queue the text, not for its commit."""
        if not self._target._text.try_add("text", text):
            self._call(lambda: self._target.append(text))

    def reason(self, text: str, *, audience: Audience = "user") -> None:
        """Like `append`, for the model's reasoning. Users never get what is for `"staff"`."""
        if not self._target._text.try_add(REASONING.get(audience, ""), text):
            self._call(lambda: self._target.reason(text, audience=audience))

    def __enter__(self) -> Self:
        call(self._loop, self._enter)
        self._inside = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._inside = False
        if error is None or error is self._stopped:
            call(self._loop, lambda: self._exit(None))
            return True
        with suppress(Exception):  # The block's own exception says more.
            call(self._loop, lambda: self._exit(error))
        return False

    def _call(self, function: Callable[[], Any]) -> Any:
        try:
            return call(self._loop, function)
        except RuntimeError:
            # A halted async stream cancels the call, or says that its block has ended.
            if self._inside and self._target._halted:
                raise self._stopped from None
            raise

    async def _enter(self) -> None:
        entered, failed = self._loop.create_future(), self._loop.create_future()

        async def hold_block_open() -> None:
            async with self._target:
                entered.set_result(None)
                if await failed:
                    raise _BodyFailed

        task = asyncio.create_task(hold_block_open(), name="sessionwire stream")
        try:
            await asyncio.wait([entered, task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if not entered.done():
            await task
        self._task, self._failed = task, failed

    async def _exit(self, error: BaseException | None) -> None:
        if error and not isinstance(error, Exception):
            self._task.cancel()
        elif not self._failed.done():
            if error:
                self._target._note_failure(error)
            self._failed.set_result(error is not None)
        await self._task


class FormHandle(Proxy[AsyncForm]):
    """From `Session.form`."""

    fetch = awaited(AsyncForm.fetch)
    secrets = awaited(AsyncForm.secrets)
    start = awaited(AsyncForm.start)
    set = awaited(AsyncForm.set)
    insert = awaited(AsyncForm.insert)
    choose = awaited(AsyncForm.choose)
    reset = awaited(AsyncForm.reset)
    keep = awaited(AsyncForm.keep)
    remove = awaited(AsyncForm.remove)
    step = awaited(AsyncForm.step)
    submit = awaited(AsyncForm.submit)
    complete = awaited(AsyncForm.complete)
    fail = awaited(AsyncForm.fail)
    id: str = forwarded("id")

    @property
    def current(self) -> Form | None:
        """A copy of the form in the session's state, if it is there."""
        return call(self._loop, lambda: deepcopy(self._target.current))


class ComponentHandle(Proxy[AsyncComponent]):
    """From `Session.component`."""

    register = awaited(AsyncComponent.register)
    update = awaited(AsyncComponent.update)
    interact = awaited(AsyncComponent.interact)
    id: str = forwarded("id")

    @property
    def current(self) -> Component | None:
        """A copy of the component in the session's state, if it is there."""
        return call(self._loop, lambda: deepcopy(self._target.current))


def _streamed(
    method: Callable[Concatenate[Any, P], AsyncStream],
) -> Callable[Concatenate["Session", P], Stream]:
    make = called(method)

    def stream(self: "Session", /, *args: P.args, **kwargs: P.kwargs) -> Stream:
        """Write an assistant's message in a `with` block, or `resume` a waiting one."""
        return Stream(make(self, *args, **kwargs), self._loop)

    return stream


class Session(Proxy[AsyncSession]):
    """Any async `Session`, for the threads other than that of its event loop.

    Ctrl-C ends a wait, but doesn't take a write back. A call raises `RuntimeError` on the thread of
    that loop, and once the loop has stopped.
    """

    id: str = forwarded("id")
    seq: int = forwarded("seq")
    presence: Mapping[str, Member] = forwarded("presence")

    def __init__(self, session: AsyncSession) -> None:
        super().__init__(session, session._backend.loop)

    @property
    def state(self) -> State:
        """A copy of the state as it is now, which is yours to keep."""
        return call(self._loop, lambda: deepcopy(self._target.state))

    def form(self, form_id: str) -> FormHandle:
        return FormHandle(self._target.form(form_id), self._loop)

    def component(self, component_id: str) -> ComponentHandle:
        return ComponentHandle(self._target.component(component_id), self._loop)

    events = iterated(AsyncSession.events)
    stream = _streamed(AsyncSession.stream)
    add_message = awaited(AsyncSession.add_message)
    append_text = awaited(AsyncSession.append_text)
    set_part = awaited(AsyncSession.set_part)
    end_message = awaited(AsyncSession.end_message)
    resume_message = awaited(AsyncSession.resume_message)
    cancel_message = awaited(AsyncSession.cancel_message)
    stop = awaited(AsyncSession.stop)
    respond = awaited(AsyncSession.respond)
    retry_message = awaited(AsyncSession.retry_message)
    switch_message = awaited(AsyncSession.switch_message)
    update_message = awaited(AsyncSession.update_message)
    react = awaited(AsyncSession.react)
    remove_message = awaited(AsyncSession.remove_message)
    update_context = awaited(AsyncSession.update_context)
    update_preferences = awaited(AsyncSession.update_preferences)
    update = awaited(AsyncSession.update)
    clear = awaited(AsyncSession.clear)
    mark_read = awaited(AsyncSession.mark_read)
    schedule = awaited(AsyncSession.schedule)
    unschedule = awaited(AsyncSession.unschedule)
    activate_agent = awaited(AsyncSession.activate_agent)
    record_command = awaited(AsyncSession.record_command)
    undo_command = awaited(AsyncSession.undo_command)
    greeting = awaited(AsyncSession.greeting)
    history = awaited(AsyncSession.history)
    read_version = awaited(AsyncSession.read_version)
    recent_context = awaited(AsyncSession.recent_context)
    completed_forms = awaited(AsyncSession.completed_forms)
    op = awaited(AsyncSession.op)
    query = awaited(AsyncSession.query)
    presence_updates = iterated(AsyncSession.presence_updates)
    set_presence = called(AsyncSession.set_presence)
