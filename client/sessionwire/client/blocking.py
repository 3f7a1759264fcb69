"""The client for code that doesn't await: scripts, task queues and synchronous views.

Each class has the verbs of its async namesake, and any number of threads may share one.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from random import Random
from ssl import SSLContext
from typing import Any, Concatenate, ParamSpec

from anyio.from_thread import start_blocking_portal

from sessionwire.protocol import Component, Form, State
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.frames import Member

from . import _client, _handles, _session, _stream
from ._blocking_stream import Stream
from ._link import Status
from ._threads import call
from ._twin import Twin, awaited, called, iterated

__all__ = ["Client", "ComponentHandle", "FormHandle", "Session", "Stream", "connect"]

P = ParamSpec("P")


class FormHandle(Twin[_handles.FormHandle]):
    """From `Session.form`."""

    fetch = awaited(_handles.FormHandle.fetch)
    secrets = awaited(_handles.FormHandle.secrets)
    start = awaited(_handles.FormHandle.start)
    set = awaited(_handles.FormHandle.set)
    insert = awaited(_handles.FormHandle.insert)
    choose = awaited(_handles.FormHandle.choose)
    reset = awaited(_handles.FormHandle.reset)
    keep = awaited(_handles.FormHandle.keep)
    remove = awaited(_handles.FormHandle.remove)
    step = awaited(_handles.FormHandle.step)
    submit = awaited(_handles.FormHandle.submit)
    complete = awaited(_handles.FormHandle.complete)
    fail = awaited(_handles.FormHandle.fail)

    @property
    def id(self) -> str:
        return self._original.id

    @property
    def current(self) -> Form | None:
        """A copy of the form in the session's state, if it is there."""
        return call(self._loop, lambda: deepcopy(self._original.current))


class ComponentHandle(Twin[_handles.ComponentHandle]):
    """From `Session.component`."""

    register = awaited(_handles.ComponentHandle.register)
    update = awaited(_handles.ComponentHandle.update)
    interact = awaited(_handles.ComponentHandle.interact)

    @property
    def id(self) -> str:
        return self._original.id

    @property
    def current(self) -> Component | None:
        """A copy of the component in the session's state, if it is there."""
        return call(self._loop, lambda: deepcopy(self._original.current))


def _streamed(
    method: Callable[Concatenate[Any, P], _stream.Stream],
) -> Callable[Concatenate["Session", P], Stream]:
    make = called(method)

    def stream(self: "Session", /, *args: P.args, **kwargs: P.kwargs) -> Stream:
        """Write an assistant's message in a `with` block, or `resume` a waiting one."""
        return Stream(make(self, *args, **kwargs), self._loop)

    return stream


class Session(Twin[_session.Session]):
    """Any async `Session`, for the threads other than that of its event loop."""

    def __init__(self, session: _session.Session) -> None:
        super().__init__(session, session._backend.loop)

    @property
    def id(self) -> str:
        return self._original.id

    @property
    def state(self) -> State:
        """A copy of the state as it is now, which is yours to keep."""
        return call(self._loop, lambda: deepcopy(self._original.state))

    @property
    def seq(self) -> int:
        return self._original.seq

    @property
    def presence(self) -> Mapping[str, Member]:
        return self._original.presence  # A change replaces it whole, so any thread may read it.

    def form(self, form_id: str) -> FormHandle:
        return FormHandle(self._original.form(form_id), self._loop)

    def component(self, component_id: str) -> ComponentHandle:
        return ComponentHandle(self._original.component(component_id), self._loop)

    events = iterated(_session.Session.events)
    stream = _streamed(_session.Session.stream)
    add_message = awaited(_session.Session.add_message)
    append_text = awaited(_session.Session.append_text)
    set_part = awaited(_session.Session.set_part)
    end_message = awaited(_session.Session.end_message)
    resume_message = awaited(_session.Session.resume_message)
    cancel_message = awaited(_session.Session.cancel_message)
    stop = awaited(_session.Session.stop)
    respond = awaited(_session.Session.respond)
    retry_message = awaited(_session.Session.retry_message)
    update_message = awaited(_session.Session.update_message)
    react = awaited(_session.Session.react)
    remove_message = awaited(_session.Session.remove_message)
    update_context = awaited(_session.Session.update_context)
    update_preferences = awaited(_session.Session.update_preferences)
    update = awaited(_session.Session.update)
    clear = awaited(_session.Session.clear)
    activate_agent = awaited(_session.Session.activate_agent)
    record_command = awaited(_session.Session.record_command)
    undo_command = awaited(_session.Session.undo_command)
    greeting = awaited(_session.Session.greeting)
    history = awaited(_session.Session.history)
    recent_context = awaited(_session.Session.recent_context)
    op = awaited(_session.Session.op)
    query = awaited(_session.Session.query)
    presence_updates = iterated(_session.Session.presence_updates)
    set_presence = called(_session.Session.set_presence)


class Client(Twin[_client.Client]):
    """From `connect`."""

    @property
    def sub(self) -> str:
        return self._original.sub

    @property
    def role(self) -> str:
        return self._original.role

    @property
    def connection_id(self) -> str:
        return self._original.connection_id

    @property
    def status(self) -> Status:
        return self._original.status

    def session(self, session_id: str) -> Session:
        """Follow a session, and wait for its state."""
        return Session(call(self._loop, lambda: self._original.session(session_id)))

    def profile(self) -> Session:
        """The subject's own session, for preferences that hold in every conversation."""
        return Session(call(self._loop, self._original.profile))

    status_updates = iterated(_client.Client.status_updates)
    leave = called(_client.Client.leave)
    sessions = awaited(_client.Client.sessions)
    workflows = awaited(_client.Client.workflows)
    watch = iterated(_client.Client.watch)


@contextmanager
def connect(
    url: str,
    *,
    token: str | Callable[[], str] | None = None,
    headers: Mapping[str, str] | None = None,
    ssl: SSLContext | None = None,
    clock: Clock | None = None,
    random: Random | None = None,
) -> Iterator[Client]:
    """Stay connected for the length of a `with` block, on an event loop in a thread of its own.

    A `token` function may block: it runs in yet another thread.
    """
    source = (lambda: asyncio.to_thread(token)) if callable(token) else token
    connecting = _client.connect(
        url, token=source, headers=headers, ssl=ssl, clock=clock, random=random
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connecting) as client:
        yield Client(client, client._link.loop)
