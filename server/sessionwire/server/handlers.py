"""The app's handlers, async and plain."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from sessionwire.kernel.access import is_trusted
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.jobs import REPLY
from sessionwire.kernel.transaction import Workers
from sessionwire.runtime.hooks import Proposal
from sessionwire.session import blocking
from sessionwire.session.session import Session

from .threads import Threads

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


class Handlers:
    def __init__(self, workers: Workers, threads_per_user: int) -> None:
        self._workers = workers
        self._reply: Handler | None = None
        self._by_event: dict[str, list[Handler]] = {}
        self.threads = Threads(threads_per_user)
        # Apart, so that long answers don't hold up a Stop's hook.
        self._hook_threads = Threads(threads_per_user)

    def set_reply(self, handler: Handler) -> None:
        check_callable(handler, "session", "message")
        if self._reply:
            raise TypeError("There is a reply handler already. Choose between them in one.")
        self._reply = handler
        self._register(REPLY)

    def add(self, event: str, handler: Handler) -> None:
        check_callable(handler, "session", "event")
        self._by_event.setdefault(event, []).append(handler)
        self._register(event)

    def _register(self, name: str) -> None:
        self._workers.handled.add(name)
        self._workers.handled_anywhere.add(name)

    def hook_in_thread(self, hook: Callable[..., object], op: Proposal) -> Awaitable[object]:
        return self._hook_threads.run(None if is_trusted(op.who) else op.who.sub, hook, op)

    def of(self, job: Job) -> list[Handler]:
        if "replyTo" in job:
            return [self._reply] if self._reply else []
        return self._by_event.get(job["name"], [])

    async def call(
        self, handler: Handler, session: Session, subject: object, user: str | None
    ) -> None:
        if is_async(handler):
            result = handler(session, subject)
        else:
            result = await self.threads.run(user, handler, blocking.Session(session), subject)
        if inspect.isawaitable(result):
            await result
