"""Outages and clocks that step end no live work, and freeze no timer."""

import asyncio

import pytest

from harness import make_token
from harness.model import Model, ask, settled, until

HOUR_MS = 3_600_000


async def answering(node, **settings):
    """A node in the middle of an answer, with its model and a tab."""
    model = Model()
    server = await node(lambda wire: wire.reply(model), **settings)
    await ask(tab := await server.tab(), "q")
    model.say("one")
    await until(tab, "message-appended")
    return server, model, tab


async def test_an_answer_outlasts_an_outage_of_the_store(node):
    server, model, tab = await answering(node)
    heir = Model()
    other = await node(lambda wire: wire.reply(heir))
    await (remote := await other.tab()).op(
        "message.add", type="system", messageId="remote", streaming=True
    )
    server.store.is_down = other.store.is_down = True
    model.say(" two")
    await tab.peer.closed()
    server.clock.skip(600), other.clock.skip(600)
    await remote.peer.send({"type": "subscribe", "session": "s1"})
    await remote.peer.closed()
    server.store.is_down = other.store.is_down = False

    await (await other.tab()).op("message.append", messageId="remote", text="on")
    await server.clock.advance(1)
    model.say(None)
    statuses = await settled(server, await server.tab())
    assert statuses[1:] == [("one two", "done"), ("on", "streaming")]
    assert heir.asked.empty()


@pytest.mark.parametrize("whose", ["its own", "another node's"])
async def test_an_answer_outlasts_a_jump_forward(node, whose):
    server, model, tab = await answering(node)
    heir = Model()
    other = await node(lambda wire: wire.reply(heir))
    (server if whose == "its own" else other).clock.wall += HOUR_MS
    for _ in range(5):
        for each in (other, server):
            await pass_time(each, 2)
    model.say(" two", None)
    assert (await settled(server, tab))[1:] == [("one two", "done")]
    assert heir.asked.empty()


@pytest.mark.parametrize("behind", [4.5, 3600])
async def test_a_node_whose_clock_is_behind_keeps_its_answer(node, behind):
    heir = Model()
    other = await node(lambda wire: wire.reply(heir), later=behind)
    await (await other.tab("s2")).op("session.update", title="A sign of the time")
    server, model, tab = await answering(node)
    for _ in range(5):
        for each in (other, server):
            await pass_time(each, 2)
    assert heir.asked.empty()
    model.say(" two", None)
    assert (await settled(server, tab))[1:] == [("one two", "done")]


async def pass_time(server, seconds):
    await server.clock.advance(seconds)
    await (await server.tab()).sync()


async def test_timers_run_on_through_a_step_back(serve, any_store):
    server = await serve(any_store)
    tab = await server.tab()
    await tab.op("message.add", type="assistant", streaming=True)
    server.clock.wall -= HOUR_MS
    await server.clock.advance(119)
    assert await tab.sync() == []
    await server.clock.advance(1)
    assert (await tab.next_event())["data"]["status"] == "interrupted"
    await server.clock.advance(minutes=28)
    assert (await tab.next_event())["name"] == "session-timeout"

    fresh = await server.tab("s2")
    assert (await fresh.op("session.update", title="Now"))["at"] == server.clock.wall


async def test_a_crashed_job_runs_again_though_the_clock_stepped_back(node):
    crashed, _, _ = await answering(node)
    crashed.store.awake.clear()
    heir = Model()
    server = await node(lambda wire: wire.reply(heir), later=-3600)
    await server.clock.advance(6)
    async with asyncio.timeout(20):
        assert await heir.asked.get() == ["q"]


async def test_a_clock_that_was_once_ahead_erases_nothing_early(node):
    right = await node(retention=None)
    await (await right.tab()).op("session.update", title="Keep")
    await right.stop()
    ahead = await node(later=400 * 86400)
    await (await ahead.tab("s2")).op("session.update", title="From the future")
    await ahead.stop()
    server = await node(later=60, retention="30d")
    assert (await server.tab()).state["metadata"]["title"] == "Keep"


async def hello(server, token):
    return (await (await server.connect()).ask({"type": "hello", "token": token}))["type"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_revocation_holds_though_the_clock_stepped_back(serve, any_store, restarts):
    server = await serve(any_store)
    token = server.wire.token("ada", ttl="1d")
    await (await server.tab()).op("session.update", title="A sign of the time")
    server.clock.wall -= HOUR_MS
    if restarts:
        await server.restart()
    await server.wire.revoke("ada")
    assert await hello(server, token) == "error"
    await server.clock.advance(2)
    assert await hello(server, server.wire.token("ada")) == "welcome"


async def test_a_revocation_covers_a_token_from_an_issuer_that_is_ahead(serve, any_store):
    server = await serve(any_store)
    token = make_token("ada", "user", iat=server.clock.wall // 1000 + 20)
    assert await hello(server, token) == "welcome"
    await server.wire.revoke("ada")
    assert await hello(server, token) == "error"


async def test_a_revocation_holds_on_a_node_that_started_after_the_step(node):
    first = await node()
    token = first.wire.token("ada", ttl="1d")
    first.clock.wall -= HOUR_MS
    await first.clock.advance(2)
    await (await first.tab()).op("session.update", title="After the step")
    second = await node(later=2 - 3600)
    await second.wire.revoke("ada")
    assert await hello(second, token) == "error"


async def test_a_clock_that_was_briefly_ahead_trims_no_later_log(serve, any_store):
    server = await serve(any_store)
    server.clock.wall += 72 * HOUR_MS
    await server.clock.advance(1)
    server.clock.wall -= 72 * HOUR_MS
    await (tab := await server.tab()).op("session.update", title="one")
    position = tab.position
    await tab.op("session.update", title="two")
    await server.clock.advance(60)
    await tab.op("session.update", title="three")
    await (peer := await server.peer()).send(
        {"type": "subscribe", "session": "s1", "after": position}
    )
    assert (await peer.until("ready"))[-1]["resumed"]
