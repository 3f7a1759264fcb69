"""The app's handlers: checking, registering and calling them."""

import inspect
import math
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple, cast

from sessionwire.kernel import queues
from sessionwire.kernel.access import is_trusted
from sessionwire.kernel.internal_state import DEFAULT_QUEUE, Job
from sessionwire.kernel.registry import ERASE, ERASE_QUEUE, REPLY, HandlerRegistry
from sessionwire.protocol.errors import quote
from sessionwire.runtime.hooks import Hook, Proposal
from sessionwire.session import blocking
from sessionwire.session.session import Session
from sessionwire.settings import ConfigurationError

from .thread_pool import ThreadPool


class Handler(NamedTuple):
    function: Callable[..., object]
    id: str
    """Unique among its event's handlers, and the same on any node and after a deploy."""
    queue: str
    retries: float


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


def check_names(method: str, names: Sequence[object], known: Sequence[str], more: str = "") -> None:
    for name in names or [None]:
        if not isinstance(name, str) or name not in known:
            given = f"{quote(name)} is not one" if isinstance(name, str) else "it got none"
            raise ConfigurationError(
                f"@wire.{method}(...) takes names, and {given}. Use: {', '.join(known)}{more}."
            )


def check_options(retries: object, queue: object) -> None:
    if type(retries) is not int or retries < 0:
        raise ConfigurationError(f"retries is {retries!r}, but must be a whole number from 0 up.")
    if not (isinstance(queue, str) and re.fullmatch(r"[A-Za-z0-9._:-]{1,64}", queue)):
        raise ConfigurationError(
            f"queue is {queue!r}, but must be 1 to 64 of the characters A-Z a-z 0-9 . _ : -"
        )


class Handlers:
    def __init__(self, registry: HandlerRegistry, threads_per_user: int) -> None:
        self._registry = registry
        self._by_event: dict[str, list[Handler]] = {}
        # A pool for each queue and one for hooks, so that slow calls hold up no answer or Stop.
        new_pool = partial(ThreadPool, threads_per_user)
        self._threads: defaultdict[str, ThreadPool] = defaultdict(new_pool)
        self._hook_threads = new_pool()

    def set_reply(self, function: Callable[..., object]) -> None:
        check_callable(function, "session", "message")
        if REPLY in self._by_event:
            raise TypeError("There is a reply handler already. Choose between them in one.")
        self._register(REPLY, function, DEFAULT_QUEUE, 0)

    def add(self, event: str, function: Callable[..., object], queue: str, retries: int) -> None:
        check_callable(function, "session", "event")
        self._register(event, function, queue, retries)

    def add_for_erase(self, function: Callable[..., object]) -> None:
        check_callable(function, "session_id")
        self._register(ERASE, function, ERASE_QUEUE, math.inf)

    def _register(
        self, event: str, function: Callable[..., object], queue: str, retries: float
    ) -> None:
        handlers = self._by_event.setdefault(event, [])
        name = getattr(function, "__qualname__", type(function).__qualname__)
        same_named = sum(other.id.startswith(f"{name} ") for other in handlers)
        handlers.append(Handler(function, f"{name} {same_named}", queue, retries))
        self._registry.add(event, queue)

    def as_async_hook(self, hook: Callable[[Proposal], object]) -> Hook:
        def in_thread(op: Proposal) -> Awaitable[object]:
            return self._hook_threads.run(None if is_trusted(op.who) else op.who.sub, hook, op)

        return cast(Hook, hook) if is_async(hook) else in_thread

    def for_job(self, job: Job) -> list[Handler]:
        served = self._registry.queues_served_by(job)
        handlers = self._by_event.get(REPLY if "replyTo" in job else job["name"], [])
        return [handler for handler in handlers if handler.queue in served]

    def threads_for(self, job: Job) -> ThreadPool:
        return self._threads[queues.name_of(job)]

    async def call(self, handler: Handler, job: Job, *args: object) -> None:
        if is_async(handler.function):
            result = handler.function(*args)
        else:
            args = tuple(blocking.Session(arg) if isinstance(arg, Session) else arg for arg in args)
            result = await self.threads_for(job).run(job.get("by"), handler.function, *args)
        if inspect.isawaitable(result):
            await result
