"""A cache for the results of tools and models, in this process's memory."""

import asyncio
import fnmatch
import inspect
import re
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar, get_args, overload

import anyio
import cachetools
import msgspec

from sessionwire.protocol.amounts import Duration, duration
from sessionwire.protocol.clock import Clock
from sessionwire.settings import SECOND

T = TypeVar("T")
Source = Literal["mcp", "llm", "local"]


class Metadata(TypedDict, total=False):
    """Notes on an entry. `source` defaults to `local`, and `routingDecision` is yours."""

    source: Source
    routingDecision: Any
    responseTime: float
    """Milliseconds that the response took to make."""


@dataclass(slots=True)
class Entry:
    key: str
    response: Any
    timestamp: int
    """When it was stored, in milliseconds since 1970."""
    ttl: float
    """Its lifetime in seconds."""
    metadata: Metadata
    hits: int = 0


@dataclass(frozen=True, slots=True)
class Stats:
    """The live entries, and the lookups since the start.

    `size_bytes` counts responses as JSON, bytes as they are, and other objects by their `repr`.
    `hit_rate` is hits divided by lookups. Waiting for another caller's computation is a miss.
    """

    entries: int
    total_hits: int
    size_bytes: int
    hit_rate: float
    average_hits: float


@dataclass(slots=True)
class _Computation:
    """One run of a function, which callers on any thread or event loop can wait for."""

    key: str
    ttl: float
    metadata: Metadata
    started: float
    outcome: Future[Any] = field(default_factory=Future)

    def __post_init__(self) -> None:
        # A running future can't be cancelled, so a caller who gives up leaves it to the others.
        self.outcome.set_running_or_notify_cancel()


class Cache:
    """Each entry has its own lifetime, and the least recently used makes room. Thread-safe.

    A `ttl` is seconds, a `timedelta`, or text such as "30m". It defaults to the setting
    `cache_ttl`, and reading an entry doesn't lengthen it. Responses can have any size and are not
    copied, so don't change one after you store or get it.
    """

    def __init__(self, max_entries: int, ttl_ms: int, clock: Clock) -> None:
        self._default_ttl = ttl_ms / SECOND
        self._clock = clock
        self._lock = threading.RLock()
        self._entries: cachetools.TLRUCache[str, Entry] = cachetools.TLRUCache(
            max_entries, ttu=lambda _, entry, now: now + entry.ttl, timer=clock.monotonic
        )
        self._computing: dict[str, _Computation] = {}
        self._tasks: set[asyncio.Task[Any]] = set()  # An event loop holds its tasks only weakly.
        self._lookups = self._hits = 0

    def get(self, key: str, default: Any = None) -> Any:
        """The response, or `default`. A stored `None` is a hit, like any other value."""
        with self._lock:
            entry = self._look_up(key)
        return entry.response if entry else default

    def set(
        self,
        key: str,
        response: Any,
        *,
        ttl: Duration | None = None,
        metadata: Metadata | None = None,
    ) -> None:
        """Store a new entry in place of any old one."""
        self._store(key, response, self._seconds(ttl), _checked(metadata))

    def delete(self, key: str) -> bool:
        """Says whether there was an entry. A result still being computed won't be stored."""
        with self._lock:
            self._computing.pop(key, None)
            return self._entries.pop(key, None) is not None

    def find(self, pattern: str | re.Pattern[str] = "*") -> list[Entry]:
        """The entries whose key fits a wildcard whole, or holds a match of a compiled pattern.

        In a wildcard, `*` is any run of characters and `?` is one. Matching it takes linear time.
        Finding an entry counts as neither a lookup nor a use.
        """
        matches = _wildcard(pattern).match if isinstance(pattern, str) else pattern.search
        return [entry for entry in self._snapshot() if matches(entry.key)]

    def stats(self) -> Stats:
        with self._lock:
            entries, hits, lookups = self._snapshot(), self._hits, self._lookups
        total_hits = sum(entry.hits for entry in entries)
        return Stats(
            entries=len(entries),
            total_hits=total_hits,
            size_bytes=sum(_size(entry.response) for entry in entries),
            hit_rate=hits / lookups if lookups else 0.0,
            average_hits=total_hits / len(entries) if entries else 0.0,
        )

    @overload
    async def get_or_compute(
        self,
        key: str,
        compute: Callable[[], Awaitable[T]],
        *,
        ttl: Duration | None = None,
        metadata: Metadata | None = None,
    ) -> T: ...

    @overload
    async def get_or_compute(
        self,
        key: str,
        compute: Callable[[], T],
        *,
        ttl: Duration | None = None,
        metadata: Metadata | None = None,
    ) -> T: ...

    async def get_or_compute(
        self,
        key: str,
        compute: Callable[[], Any],
        *,
        ttl: Duration | None = None,
        metadata: Metadata | None = None,
    ) -> Any:
        """The cached response, or else the result of one `compute()` that all callers share.

        `compute` is async, or plain and run in a thread. The first caller's is used, with its `ttl`
        and `metadata`, and `responseTime` defaults to how long it took.

        - If `compute` raises, each waiting caller gets the exception, and nothing is stored.
        - If a caller is cancelled, the computation goes on and its result is stored.
        - If the computation is cancelled, as when its event loop ends, callers get `RuntimeError`.
        - If the key is set or deleted meanwhile, the waiting callers get the result, but it is not
          stored.
        - If `compute` asks for its own key, it waits for ever.
        """
        found, ours = self._claim(key, ttl, metadata)
        if isinstance(found, Entry):
            return found.response
        if ours:
            # A task of its own, so that it outlives this caller's cancellation.
            task = asyncio.create_task(_call(compute))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda done: self._settle(found, done.result))
        return await asyncio.wrap_future(found.outcome)

    def get_or_compute_blocking(
        self,
        key: str,
        compute: Callable[[], T],
        *,
        ttl: Duration | None = None,
        metadata: Metadata | None = None,
    ) -> T:
        """`get_or_compute` for a thread with no event loop."""
        found, ours = self._claim(key, ttl, metadata)
        if ours and isinstance(found, _Computation):
            self._settle(found, partial(_call_plain, compute))
        response: T = found.response if isinstance(found, Entry) else found.outcome.result()
        return response

    def _seconds(self, ttl: Duration | None) -> float:
        try:
            return self._default_ttl if ttl is None else duration(ttl) / SECOND
        except ValueError as expected:
            raise ValueError(f"ttl is {ttl!r}, but must be {expected}.") from None

    def _look_up(self, key: str) -> Entry | None:
        self._lookups += 1
        if entry := self._entries.get(key):
            self._hits += 1
            entry.hits += 1
        return entry

    def _store(self, key: str, response: Any, ttl: float, metadata: Metadata) -> None:
        with self._lock:
            self._computing.pop(key, None)
            self._entries[key] = Entry(key, response, self._clock.now(), ttl, metadata)

    def _snapshot(self) -> list[Entry]:
        # The base class reads an entry without marking it as recently used.
        peek = partial(cachetools.Cache.__getitem__, self._entries)
        with self._lock:
            return [replace(peek(key)) for key in self._entries]

    def _claim(
        self, key: str, ttl: Duration | None, metadata: Metadata | None
    ) -> tuple[Entry | _Computation, bool]:
        """The entry or the computation to wait for, and whether the caller has to run it."""
        seconds, metadata = self._seconds(ttl), _checked(metadata)
        with self._lock:
            if found := self._look_up(key) or self._computing.get(key):
                return found, False
            self._computing[key] = _Computation(key, seconds, metadata, self._clock.monotonic())
            return self._computing[key], True

    def _settle(self, run: _Computation, result: Callable[[], Any]) -> None:
        try:
            response = result()
        except BaseException as error:
            with self._lock:
                if self._computing.get(run.key) is run:
                    del self._computing[run.key]
            run.outcome.set_exception(_shareable(error))
            if not isinstance(error, Exception | asyncio.CancelledError):
                raise
        else:
            took = round((self._clock.monotonic() - run.started) * SECOND)
            run.metadata.setdefault("responseTime", took)
            with self._lock:
                # Otherwise the key was set or deleted meanwhile, and this result is stale.
                if self._computing.get(run.key) is run:
                    self._store(run.key, response, run.ttl, run.metadata)
            run.outcome.set_result(response)


async def _call(compute: Callable[[], Any]) -> Any:
    if inspect.iscoroutinefunction(compute):
        return await compute()
    # Its own limiter: the shared threads may all be blocked, waiting for this very result.
    result = await anyio.to_thread.run_sync(compute, limiter=anyio.CapacityLimiter(1))
    return await result if inspect.isawaitable(result) else result


def _call_plain(compute: Callable[[], T]) -> T:
    if inspect.iscoroutine(result := compute()):
        result.close()
        raise TypeError("compute is async, so use `await cache.get_or_compute(...)`.")
    return result


def _shareable(error: BaseException) -> Exception:
    """An error that is safe to raise in other callers: one that doesn't cancel or end them."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    interrupted = RuntimeError("The computation was interrupted.")
    interrupted.__cause__ = error
    return interrupted


def _checked(metadata: Metadata | None) -> Metadata:
    checked: Metadata = {"source": "local", **(metadata or {})}
    if checked["source"] not in get_args(Source):
        raise ValueError(f"source is {checked['source']!r}, but must be mcp, llm or local.")
    return checked


def _wildcard(pattern: str) -> re.Pattern[str]:
    # fnmatch never backtracks into a `*` that it has passed. Its character classes are turned off.
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))


def _size(response: Any) -> int:
    if isinstance(response, bytes):
        return len(response)
    try:
        return len(msgspec.json.encode(response))
    except (TypeError, ValueError, RecursionError):
        return len(repr(response).encode(errors="replace"))
