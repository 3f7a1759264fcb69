"""The response cache."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from harness import ManualClock
from sessionwire.server.cache import Cache, Entry, Stats

MISSING = object()


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def cache(clock):
    return Cache(3, 60_000, clock)


class Tool:
    """Each call waits until the test lets it finish."""

    def __init__(self, outcome="computed"):
        self.outcome, self.calls = outcome, 0
        self.started, self.finish = asyncio.Event(), asyncio.Event()

    async def run(self):
        self.calls += 1
        self.started.set()
        await self.finish.wait()
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome

    async def callers(self, cache, count, **options):
        calls = [cache.get_or_compute("k", self.run, **options) for _ in range(count)]
        tasks = [asyncio.create_task(call) for call in calls]
        await self.started.wait()
        return tasks


def keys(cache, pattern="*"):
    return sorted(entry.key for entry in cache.find(pattern))


def test_set_get_and_delete(cache, clock):
    metadata = {"source": "mcp", "routingDecision": "weather", "responseTime": 80}
    cache.set("k", {"sky": "blue"}, metadata=metadata)
    assert cache.get("k") == {"sky": "blue"}
    assert cache.find("k") == [Entry("k", {"sky": "blue"}, clock.now(), 60, metadata, hits=1)]
    assert [cache.delete("k"), cache.delete("k")] == [True, False]
    assert cache.get("k", MISSING) is MISSING


async def test_none_is_a_hit(cache):
    cache.set("k", None)
    assert cache.get("k", MISSING) is None
    assert await cache.get_or_compute("k", lambda: "computed") is None
    assert cache.get_or_compute_blocking("k", lambda: "computed") is None
    assert cache.stats().hit_rate == 1


@pytest.mark.parametrize(
    ("ttl", "seconds"), [(None, 60), (5, 5), ("30m", 1800), (timedelta(hours=1), 3600)]
)
async def test_an_entry_lives_for_its_ttl_however_often_it_is_read(cache, clock, ttl, seconds):
    cache.set("k", 1, ttl=ttl)
    clock.wall += 10**9  # The wall clock has no say.
    await clock.advance(seconds - 1)
    assert cache.get("k") == 1
    await clock.advance(1)
    assert (cache.find(), cache.get("k"), cache.delete("k")) == ([], None, False)


@pytest.mark.parametrize(
    "options", [{"ttl": 0}, {"ttl": -1}, {"ttl": "soon"}, {"metadata": {"source": "web"}}]
)
async def test_bad_options_are_refused_before_any_work(cache, options):
    with pytest.raises(ValueError, match="but must be"):
        cache.set("k", 1, **options)
    with pytest.raises(ValueError, match="but must be"):
        await cache.get_or_compute("k", pytest.fail, **options)


def test_the_least_recently_used_goes_and_looking_on_is_no_use(cache):
    for key in "abc":
        cache.set(key, key)
    cache.get("a")
    cache.find("b")
    cache.stats()
    cache.set("d", "d")
    assert keys(cache) == ["a", "c", "d"]


async def test_an_expired_entry_goes_before_a_live_one(cache, clock):
    for key, ttl in [("a", 60), ("b", 1), ("c", 60)]:
        cache.set(key, key, ttl=ttl)
    await clock.advance(1)
    cache.set("d", "d")
    assert keys(cache) == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("pattern", "key", "found"),
    [
        ("tool:*", "tool:a/b\nc", True),
        ("tool:*", "my-tool:a", False),
        ("tool", "tool\n", False),
        ("tool", "TOOL", False),
        ("a?c", "abc", True),
        ("a?c", "ac", False),
        ("a.c", "abc", False),
        ("[ab]", "a", False),
        ("[!a]([+\\*", "[!a]([+\\]", True),
        pytest.param("*a" * 50 + "b", "a" * 10_000, False, id="no backtracking"),
        (re.compile(r"\d+$"), "order:12", True),
        (re.compile(r"^\d"), "order:12", False),
    ],
)
def test_find(cache, pattern, key, found):
    cache.set(key, 1)
    assert keys(cache, pattern) == [key] * found


def test_stats(cache):
    assert cache.stats() == Stats(0, 0, 0, 0, 0)
    cache.set("a", {"é": 1})
    cache.set("b", b"123")
    for key in "aaax":
        cache.get(key)
    assert cache.stats() == Stats(2, total_hits=3, size_bytes=11, hit_rate=0.75, average_hits=1.5)
    cache.set("a", range(3))
    assert cache.stats() == Stats(2, total_hits=0, size_bytes=14, hit_rate=0.75, average_hits=0)


async def test_concurrent_callers_share_one_computation(cache, clock):
    tool = Tool()
    callers = await tool.callers(cache, 5, ttl=1, metadata={"source": "llm"})
    await clock.advance(2)
    tool.finish.set()
    assert await asyncio.gather(*callers) == ["computed"] * 5
    assert tool.calls == 1
    metadata = {"source": "llm", "responseTime": 2000}
    assert cache.find() == [Entry("k", "computed", clock.now(), 1, metadata)]


@pytest.mark.parametrize(
    ("error", "seen"), [(OSError("down"), OSError), (asyncio.CancelledError(), RuntimeError)]
)
async def test_a_failure_reaches_every_caller_and_is_not_kept(cache, error, seen):
    tool = Tool(error)
    callers = await tool.callers(cache, 2)
    tool.finish.set()
    assert list(map(type, await asyncio.gather(*callers, return_exceptions=True))) == [seen] * 2
    assert await cache.get_or_compute("k", lambda: "again") == "again"


async def test_the_first_callers_cancellation_leaves_the_others_their_result(cache):
    tool = Tool()
    first, second = await tool.callers(cache, 2)
    first.cancel()
    await asyncio.wait([first])
    tool.finish.set()
    assert (await second, cache.get("k"), tool.calls) == ("computed", "computed", 1)


async def test_a_value_set_meanwhile_stands(cache):
    tool = Tool()
    [caller] = await tool.callers(cache, 1)
    cache.set("k", "newer")
    tool.finish.set()
    assert (await caller, cache.get("k")) == ("computed", "newer")


@pytest.mark.parametrize("outcome", ["stale", OSError()])
async def test_after_a_delete_the_next_caller_computes_afresh(cache, outcome):
    stale, fresh = Tool(outcome), Tool("fresh")
    before = await stale.callers(cache, 1)
    cache.delete("k")
    [after] = await fresh.callers(cache, 1)
    stale.finish.set()
    assert await asyncio.gather(*before, return_exceptions=True) == [outcome]
    assert cache.find() == []
    fresh.finish.set()
    assert (await after, cache.get("k")) == ("fresh", "fresh")


async def test_a_plain_function_runs_off_the_loop_and_may_return_an_awaitable(cache):
    assert await cache.get_or_compute("a", threading.get_ident) != threading.get_ident()
    assert await cache.get_or_compute("b", lambda: asyncio.sleep(0, "awaited")) == "awaited"


async def test_a_coroutine_shares_a_threads_computation(cache):
    started, finish = threading.Event(), threading.Event()

    def compute():
        started.set()
        finish.wait()
        return "computed"

    thread = asyncio.create_task(asyncio.to_thread(cache.get_or_compute_blocking, "k", compute))
    await asyncio.to_thread(started.wait)
    asyncio.get_running_loop().call_soon(finish.set)
    assert await cache.get_or_compute("k", lambda: "twice") == await thread == "computed"


def test_the_blocking_variant_keeps_no_failure_and_no_coroutine(cache):
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute_blocking("k", lambda: 1 / 0)
    with pytest.raises(TypeError, match="await"):
        cache.get_or_compute_blocking("k", Tool().run)
    assert cache.get_or_compute_blocking("k", lambda: 1) == 1


def test_many_threads_compute_each_key_once(clock):
    cache, computed = Cache(500, 60_000, clock), []

    def work(_):
        for key in map(str, range(500)):
            cache.get_or_compute_blocking(key, lambda key=key: computed.append(key))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert sorted(map(int, computed)) == list(range(500))
