"""A session for threads. Each class has the verbs of its async namesake, and is thread-safe."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Concatenate, ParamSpec

from sessionwire.protocol import Component, Form, State
from sessionwire.protocol.frames import Member

from .blocking_stream import Stream
from .handles import ComponentHandle as AsyncComponent
from .handles import FormHandle as AsyncForm
from .proxy import Proxy, awaited, called, iterated
from .session import Session as AsyncSession
from .stream import Stream as AsyncStream
from .threads import call

P = ParamSpec("P")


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

    @property
    def id(self) -> str:
        return self._target.id

    @property
    def current(self) -> Form | None:
        """A copy of the form in the session's state, if it is there."""
        return call(self._loop, lambda: deepcopy(self._target.current))


class ComponentHandle(Proxy[AsyncComponent]):
    """From `Session.component`."""

    register = awaited(AsyncComponent.register)
    update = awaited(AsyncComponent.update)
    interact = awaited(AsyncComponent.interact)

    @property
    def id(self) -> str:
        return self._target.id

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
    """Any async `Session`, for the threads other than that of its event loop."""

    def __init__(self, session: AsyncSession) -> None:
        super().__init__(session, session._backend.loop)

    @property
    def id(self) -> str:
        return self._target.id

    @property
    def state(self) -> State:
        """A copy of the state as it is now, which is yours to keep."""
        return call(self._loop, lambda: deepcopy(self._target.state))

    @property
    def seq(self) -> int:
        return self._target.seq

    @property
    def presence(self) -> Mapping[str, Member]:
        return self._target.presence  # A change replaces it whole, so any thread may read it.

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
    update_message = awaited(AsyncSession.update_message)
    react = awaited(AsyncSession.react)
    remove_message = awaited(AsyncSession.remove_message)
    update_context = awaited(AsyncSession.update_context)
    update_preferences = awaited(AsyncSession.update_preferences)
    update = awaited(AsyncSession.update)
    clear = awaited(AsyncSession.clear)
    activate_agent = awaited(AsyncSession.activate_agent)
    record_command = awaited(AsyncSession.record_command)
    undo_command = awaited(AsyncSession.undo_command)
    greeting = awaited(AsyncSession.greeting)
    history = awaited(AsyncSession.history)
    recent_context = awaited(AsyncSession.recent_context)
    op = awaited(AsyncSession.op)
    query = awaited(AsyncSession.query)
    presence_updates = iterated(AsyncSession.presence_updates)
    set_presence = called(AsyncSession.set_presence)
