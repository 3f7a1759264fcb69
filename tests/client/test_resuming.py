import asyncio
import shutil

import pytest

from harness import make_token
from sessionwire.client import EventsMissed, SessionwireError


def contents(session):
    return [message["content"] for message in session.state["messages"]]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_write_whose_ack_was_lost_exists_once(server, client, session, restart):
    events = session.events()
    client.proxy.down.swallow()
    added = session.add_message("user", "Once")
    await client.proxy.down.until_swallowed(b'"ack"')
    await client.go_offline()
    if restart:
        await server.restart()
    await client.come_back()

    assert [await added] == [message["id"] for message in session.state["messages"]]
    await session.update(title="Next")
    assert [(await anext(events)).seq for _ in range(2)] == [1, 2]


async def test_a_resent_write_that_had_been_refused_does_not_undo_a_later_one(client, session):
    client.proxy.down.swallow()
    first = session.update(title="First", expect=[(["metadata", "title"], "Second")])
    second = session.update(title="Second")
    await client.proxy.down.until_swallowed(b'"ack"')
    await client.go_offline()
    await client.come_back()
    with pytest.raises(SessionwireError, match="conflict"):
        await first
    await second
    assert session.state["metadata"]["title"] == "Second"


async def test_a_query_whose_answer_was_lost_is_asked_again(client, session):
    client.proxy.down.swallow()
    recent = session.recent_context()
    await client.proxy.down.until_swallowed(b'"result"')
    await client.go_offline()
    await client.come_back()
    assert (await recent)["messages"] == []


async def test_events_during_an_outage_and_the_catch_up_arrive_once(client, session, tab):
    events = session.events()
    await client.go_offline()
    for n in range(40):
        if n == 20:
            await client.retry()
        await tab.op("preferences.update", updates={"n": n})
    assert [(await anext(events)).seq for _ in range(40)] == list(range(1, 41))
    assert session.state == tab.state


async def test_a_restored_backup_gives_a_snapshot_and_no_mixture(server, client, session, tmp_path):
    await session.add_message("user", "Kept")
    await server.stop()
    shutil.copytree(server.store.parent, tmp_path / "backup")
    await server.start()
    await client.come_back()
    await session.add_message("user", "Lost")
    events = session.events()

    await server.stop()
    server.store = tmp_path / "backup" / server.store.name
    await server.clock.advance(1)
    await server.start()
    tab = await server.tab()
    for text in ("New", "Newer"):
        await tab.op("message.add", type="user", content=text)
    await client.come_back()
    with pytest.raises(EventsMissed):
        await anext(events)
    assert contents(session) == ["Kept", "New", "Newer"]


async def test_a_large_snapshot_that_is_cut_halfway_leaves_the_old_state(server, remote):
    client = await remote(server)
    session = await client.wire.session("s1")
    await session.add_message("system", "Old")
    events = session.events()
    await client.go_offline()

    other = await (await remote(server)).wire.session("s1")
    await asyncio.gather(*(other.add_message("system", "x" * 200_000) for _ in range(25)))
    # More events than a server replays.
    await asyncio.gather(*(other.update(title=str(n)) for n in range(1001)))

    client.proxy.down.cut_after(2_500_000)
    await client.retry()
    await client.next_delay()
    assert client.proxy.down.passed > 2_500_000
    assert (session.seq, contents(session)) == (1, ["Old"])

    await client.come_back()
    with pytest.raises(EventsMissed):
        await anext(events)
    assert session.state == other.state


async def test_thousands_of_queued_writes_arrive_within_the_rate_limit(server, remote):
    client = await remote(server, make_token("ada", "user"))
    session = await client.wire.session("s1")
    events = session.events()
    await client.go_offline()
    writes = asyncio.gather(*(session.update_preferences({"n": n}) for n in range(2500)))
    await client.come_back()

    for seq in range(1, 2501):
        assert (await anext(events)).seq == seq
        if seq % 500 == 0:
            await server.clock.advance(5)
    assert [ack.seq for ack in await writes] == list(range(1, 2501))
    assert client.proxy.accepted == 2


async def test_one_id_gives_one_session(client):
    first, second = await asyncio.gather(client.wire.session("s1"), client.wire.session("s1"))
    assert first is second


async def test_leaving_and_joining_quickly_applies_each_event_once(client, session, tab):
    writes = []
    for n in range(10):
        writes.append(session.add_message("user", str(n)))
        client.wire.leave("s1")
        session = await client.wire.session("s1")
    await asyncio.gather(*writes, session.update(title="Done"))
    await tab.sync()
    assert contents(session) == list("0123456789")
    assert session.state == tab.state
    assert client.proxy.accepted == 1


async def test_a_session_that_was_left_refuses_writes(client, session):
    client.wire.leave("s1")
    with pytest.raises(SessionwireError, match="was left"):
        await session.clear()


async def test_a_session_opened_while_offline_waits_for_the_server(client, tab):
    await tab.op("message.add", type="user", content="Hi")
    await client.go_offline()
    joining = asyncio.create_task(client.wire.session("s1"))
    await client.come_back()
    assert contents(await joining) == ["Hi"]
