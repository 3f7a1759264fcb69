"""The app's handlers, and the threads that run those that aren't async."""

import asyncio
import inspect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

from sessionwire.kernel import queues
from sessionwire.kernel.access import is_trusted
from sessionwire.kernel.internal_state import DEFAULT_QUEUE, Job
from sessionwire.kernel.registry import ERASE, ERASE_QUEUE, REPLY, HandlerRegistry
from sessionwire.logs import logger
from sessionwire.runtime.hooks import Proposal
from sessionwire.session import blocking
from sessionwire.session.session import Session
from sessionwire.settings import ConfigurationError


class Handler(NamedTuple):
    function: Callable[..., object]
    id: str
    """Tells it from its event's other handlers, on any node and after a deploy."""
    queue: str
    retries: float


MAX_THREADS = 200
MAX_WAITING_THREADS = 1000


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
        # Each queue and the hooks have their own, so that slow calls hold up no answer or Stop.
        self._threads: defaultdict[str, Threads] = defaultdict(lambda: Threads(threads_per_user))
        self._hook_threads = Threads(threads_per_user)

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
        namesakes = sum(other.id.startswith(f"{name} ") for other in handlers)
        handlers.append(Handler(function, f"{name} {namesakes}", queue, retries))
        self._registry.add(event, queue)

    def hook_in_thread(self, hook: Callable[..., object], op: Proposal) -> Awaitable[object]:
        return self._hook_threads.run(None if is_trusted(op.who) else op.who.sub, hook, op)

    def of(self, job: Job) -> list[Handler]:
        served = self._registry.queues_served_by(job)
        handlers = self._by_event.get(REPLY if "replyTo" in job else job["name"], [])
        return [handler for handler in handlers if handler.queue in served]

    def threads_for(self, job: Job) -> "Threads":
        return self._threads[queues.name_of(job)]

    async def call(self, handler: Handler, job: Job, *args: object) -> None:
        if is_async(handler.function):
            result = handler.function(*args)
        else:
            args = tuple(blocking.Session(arg) if isinstance(arg, Session) else arg for arg in args)
            result = await self.threads_for(job).run(job.get("by"), handler.function, *args)
        if inspect.isawaitable(result):
            await result


@dataclass(eq=False)
class _Thread:
    user: str | None
    held: list[CapacityLimiter] = field(default_factory=list)
    task: asyncio.Task[object] | None = None

    def release(self) -> None:
        while self.held:
            self.held.pop().release_on_behalf_of(self)


class Threads:
    """Kept apart from the threads of the app's routes, and with a share for each user.

    A thread can't be cancelled, so it counts until it returns, even if nobody waits for it.
    """

    def __init__(self, per_user: int) -> None:
        self._per_user = per_user
        self._all = CapacityLimiter(MAX_THREADS)
        self._by_user: WeakValueDictionary[str, CapacityLimiter] = WeakValueDictionary()
        self._running: dict[asyncio.Task[Any], _Thread] = {}  # By the task that called `run`.
        self._waiting: dict[asyncio.Task[Any], _Thread] = {}

    async def run(self, user: str | None, function: Callable[..., object], *args: object) -> object:
        limiters = [self._all]
        if user:
            limiters.insert(0, self._by_user.setdefault(user, CapacityLimiter(self._per_user)))
        caller, thread = asyncio.current_task(), _Thread(user)
        assert caller

        def ended(_: object) -> None:
            self._running.pop(caller, None)
            self._waiting.pop(caller, None)
            thread.release()

        try:
            for limiter in limiters:
                await limiter.acquire_on_behalf_of(thread)
                thread.held.append(limiter)
        except asyncio.CancelledError:
            thread.release()
            raise
        self._running[caller] = thread
        thread.task = asyncio.create_task(_outcome(function, args))
        thread.task.add_done_callback(ended)
        if isinstance(outcome := await asyncio.shield(thread.task), _Raised):
            raise outcome.error
        return outcome

    def set_aside(self, caller: asyncio.Task[Any]) -> None:
        """Its thread waits for a person, which can take days, so it gives its place up."""
        if not (thread := self._running.get(caller)) or not thread.held:
            return
        thread.release()
        self._waiting[caller] = thread
        if len(self._waiting) > MAX_WAITING_THREADS:
            [(user, _)] = Counter(other.user for other in self._waiting.values()).most_common(1)
            oldest = next(task for task, other in self._waiting.items() if other.user == user)
            logger.warning("Too many threads wait for a person. The oldest of %r is cut off.", user)
            del self._waiting[oldest]
            oldest.cancel()


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


async def _outcome(function: Callable[..., object], args: tuple[object, ...]) -> object:
    try:
        unlimited = CapacityLimiter(math.inf)
        return await to_thread.run_sync(function, *args, abandon_on_cancel=True, limiter=unlimited)
    except (Exception, SystemExit) as error:  # Out of a task, SystemExit would end the event loop.
        return _Raised(error)
