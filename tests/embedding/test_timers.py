"""An app's timers."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from harness import make_token
from harness.docs import blocks
from harness.model import ask, settled, until
from harness.peer import refused
from sessionwire.client import SessionwireError, connect
from sessionwire.server import Sessionwire
from sessionwire.settings import ConfigurationError


async def fired(server, tab, seconds):
    """The timers' events in the next seconds."""
    server.clock.skip(seconds)
    return [(e["name"], e["data"]) for e in await tab.sync() if e["name"].startswith("timer-")]


async def test_the_documented_reminder(serve):
    code = blocks("docs/embedding.md", "python", "Timers")[0]
    server = await serve(setup=lambda wire: exec(code, {"wire": wire}))
    ada = await server.tab(sub="ada", role="user")
    for _ in range(2):
        await ask(ada, "Help")
        assert (await settled(server, ada))[-1][0] == "Which order is it?"
        server.clock.skip(599)
    await server.clock.advance(1)
    await until(ada, "message-added")
    assert [text for text, _ in await settled(server, ada)][4:] == [
        "Do you still need help with your order?"
    ]


async def test_a_timer_fires_once_after_downtime_and_on_two_nodes(node):
    calls = asyncio.Queue()

    def setup(wire):
        wire.on("timer-a")(lambda session, event: calls.put_nowait(event.data))

    first = await node(setup)
    tab = await first.tab()
    assert not await tab.op("timer.set", key="k", name="timer-a", after=60_000, data={"n": 1})
    await first.stop()
    servers = [await node(setup, later=3600) for _ in range(2)]
    for server in servers:  # Neither has the session in memory.
        await server.clock.advance(1)
    async with asyncio.timeout(20):
        while calls.empty():
            await asyncio.sleep(0.01)
    for server in servers:
        await server.wire.idle("s1")
        assert (await server.tab()).seq == 1
    assert (calls.get_nowait(), calls.empty()) == ({"n": 1}, True)


async def test_replacing_cancelling_repeating_and_steps_of_the_clock(server, tab):
    await tab.op("timer.set", key="a", name="timer-a", after=1000)
    await tab.op("timer.set", key="a", name="timer-b", after=2000, every=10_000, data={"n": 1})
    await tab.op("timer.set", key="c", name="timer-c", after=1000)
    for _ in range(2):
        await tab.op("timer.cancel", key="c")
    await tab.op("timer.set", key="noon", name="timer-noon", at=server.clock.now() + 5000)
    server.clock.wall -= 100_000
    turn = [("timer-b", {"n": 1})]
    for seconds, expected in (1.999, []), (0.001, turn), (55, turn), (4.999, []), (0.001, turn):
        assert await fired(server, tab, seconds) == expected
    await tab.op("timer.cancel", key="a")
    assert await fired(server, tab, 42.999) == []
    assert await fired(server, tab, 0.001) == [("timer-noon", {})]
    assert await fired(server, tab, 1000) == []


async def test_a_firing_is_no_activity(serve):
    server = await serve(idle_timeout=100, retention=200)
    await ask(tab := await server.tab(), "q")
    await tab.op("timer.set", key="a", name="timer-a", after=0, every=30_000)
    statuses = []
    for _ in range(6):
        assert await fired(server, tab, 30)
        statuses.append(tab.state["status"])
    assert statuses == ["active"] * 3 + ["idle"] * 3
    server.clock.skip(30)
    assert (await server.tab()).seq == 0


async def test_a_clear_deletes_timers_and_a_copy_takes_none(server, tab):
    await tab.op("timer.set", key="in an empty session", name="timer-a", after=1000)
    await tab.op("session.clear")
    await ask(tab, "q")
    assert await fired(server, tab, 2) == []
    await tab.op("timer.set", key="a", name="timer-a", after=1000)
    await server.wire.fork("s1", to="s2")
    copy = await server.tab("s2")
    await tab.op("session.clear")
    assert await fired(server, tab, 2) == await fired(server, copy, 2) == []


async def test_a_full_queue_fails_a_timers_job(serve):
    async def hang(session, event):
        await asyncio.Event().wait()

    server = await serve(setup=lambda wire: wire.on("timer-a", "job-failed")(hang), max_jobs=1)
    tab = await server.tab()
    for key in "ab":
        await tab.op("timer.set", key=key, name="timer-a", after=0)
    await tab.sync()
    assert [event["name"] for event in tab.events] == ["timer-a"] * 2 + ["job-failed"] * 2


async def test_refusals(serve):
    server = await serve(max_timers=1, max_timer_bytes=20)
    tab, good = await server.tab(), {"key": "a", "name": "timer-a", "after": 1000}
    for _ in range(2):
        await tab.op("timer.set", **good)
    for code, naming, change in [
        ("invalid", '"timer-"', {"name": "message-added"}),
        ("invalid", '"timer-"', {"name": "timer-a\n"}),
        ("invalid", "either", {"at": 1}),
        ("invalid", "either", {"after": None}),
        ("invalid", "after", {"after": -1}),
        ("invalid", "at least 100 ms", {"every": 60}),
        ("too_large", "limit is 20", {"data": {"text": "x" * 20}}),
        ("too_large", "at most 1 timers", {"key": "b"}),
    ]:
        with refused(code, naming):
            await tab.op("timer.set", **good | change)
    with refused("forbidden", "service"):
        await (await server.tab(sub="grace", role="operator")).op("timer.set", **good)
    for typo in "timer_a", "timer-", "timer-a b":
        with pytest.raises(ConfigurationError, match="timer-NAME"):
            Sessionwire(open=True).on(typo)


async def test_python_takes_durations_and_datetimes(server, tab):
    now = datetime.fromtimestamp(server.clock.now() / 1000, UTC)
    async with connect(server.url, token=make_token()) as client:
        session = await client.session("s1")
        await session.schedule("timer-1", after=timedelta(microseconds=1))
        await session.schedule("timer-1", after=1)
        await session.schedule("timer-2", after=timedelta(seconds=2))
        await session.schedule("timer-3", at=now + timedelta(seconds=3))
        blocking = await asyncio.to_thread(server.wire.blocking_session, "s1")
        await asyncio.to_thread(blocking.schedule, "timer-4", every="4s")
        for wrong, naming in [
            ({"at": now.replace(tzinfo=None)}, "time zone"),
            ({"at": 1_800_000_000}, "datetime"),
            ({"after": now}, "duration"),
            ({"after": timedelta(seconds=-1)}, "negative"),
            ({"after": 1, "at": now}, "either"),
        ]:
            with pytest.raises(SessionwireError, match=naming):
                await session.schedule("timer-a", **wrong)
    for second in range(1, 5):
        assert await fired(server, tab, 1) == [(f"timer-{second}", {})]
