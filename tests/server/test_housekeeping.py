"""Checkpoints, compaction, unloading, and timers with no client around."""

import random

from harness import Tab
from harness.frames import op, prefer, send_all


async def resumes(server, position):
    tab = Tab(await server.peer(), "s1")
    await tab.peer.send({"type": "subscribe", "session": "s1", "after": position})
    return (await tab.peer.until("ready"))[-1]["resumed"]


def position(event):
    return {"seq": event["seq"], "at": event["at"]}


async def test_after_a_checkpoint_loading_replays_only_the_tail(serve, store):
    server = await serve(store)
    tab = await server.tab()
    await send_all(await server.peer(), [op(f"m{n}") for n in range(60)])
    await server.clock.advance(5)
    await store.written(lambda write: write.checkpoint)
    await tab.op("message.add", type="user", content="tail")
    history = await tab.query("history", limit=100)

    assert len((await store.load("s1")).tail) == 1
    await server.restart()
    again = await server.tab()
    assert again.state == tab.state
    assert await again.query("history", limit=100) == history
    assert len(history["messages"]) == 61


async def test_among_many_sessions_only_short_tails_wait_for_their_checkpoint(serve, store):
    async def checkpointed_after(seconds):
        await server.clock.advance(seconds)
        # Each of these takes its turn behind its session's checkpoint.
        await send_all(peer, [prefer("again", session) for session in sessions])
        return {write.session for writes in store.writes for write in writes if write.checkpoint}

    server = await serve(store)
    peer, short = await server.peer(), [f"short{n}" for n in range(101)]
    sessions = ["long", *short]
    await send_all(peer, [op("a", session=session) for session in short])
    await send_all(peer, [op(f"m{n}", session="long") for n in range(32)])

    for _ in range(5):
        assert await checkpointed_after(5) == {"long"}
    assert await checkpointed_after(5) == set(sessions)


async def test_the_log_keeps_the_newest_events(serve, store):
    server = await serve(store, max_log_events=5)
    tab = await server.tab()
    events = [await tab.op("preferences.update", updates={"n": n}) for n in range(300)]
    await server.clock.advance(5)
    await store.written(lambda write: write.trim)

    assert len(await store.read_log("s1", 0, 0, 2**30)) == 5
    assert await resumes(server, position(events[-5]))
    assert not await resumes(server, position(events[-6]))


async def test_ops_that_change_nothing_do_not_grow_the_log_without_end(serve, store):
    server = await serve(store, max_log_events=5)
    tab = await server.tab()
    for _ in range(50):
        await tab.op("preferences.update", updates={"n": 1})
    await server.clock.advance(5)
    await store.written(lambda write: write.trim)
    assert len(await store.read_log("s1", 0, 0, 2**30)) == 10


async def test_the_log_is_dropped_after_a_day_but_its_end_still_resumes(serve, store):
    server = await serve(store, idle_timeout="30d")
    tab = await server.tab()
    first, last = [await tab.op("preferences.update", updates={"n": n}) for n in range(2)]
    await server.restart(down_for=23 * 3600)
    assert await resumes(server, position(first))
    await server.restart(down_for=3600)
    await store.written(lambda write: write.trim)

    assert await store.read_log("s1", 0, 0, 2**30) == []
    assert not await resumes(server, position(first))
    assert await resumes(server, position(last))


async def test_only_sessions_in_use_stay_in_memory(serve, store):
    server = await serve(store)
    peer, watched = await server.peer(), await server.tab("watched")
    await send_all(peer, [op("a", session="watched"), op("a", session="left")])
    await server.clock.advance(5)
    await watched.sync()
    await server.clock.advance(60)
    await send_all(peer, [op("b", session="watched"), op("b", session="left")])

    assert (store.loads.count("watched"), store.loads.count("left")) == (1, 2)


async def test_a_timer_fires_once_with_no_client_and_after_downtime(serve, store):
    server = await serve(store)
    sessions = [f"s{n}" for n in range(250)]
    streams = [op("a", session=s, type="assistant", streaming=True) for s in sessions]
    await send_all(await server.peer(), streams)
    await server.restart(down_for=180)
    for session in sessions:
        await store.written(lambda write, s=session: write.session == s and write.seq == 2)
    await server.restart(down_for=180)

    tab = await server.tab()
    assert (tab.seq, tab.state["messages"][0]["status"]) == (2, "interrupted")


async def test_a_subscriber_hears_of_a_timer_without_asking(server, tab):
    await tab.op("message.add", type="assistant", streaming=True)
    await server.clock.advance(minutes=2)
    event = await tab.next_event()
    assert (event["name"], "id" in event, "by" in event) == ("message-ended", False, False)


async def test_resuming_does_not_slip_in_before_an_overdue_scrub(server, tab):
    await tab.op("context.update", updates={"user": {"email": "ada@example.com"}})
    await server.restart()
    server.clock.wall += 3_600_000  # The subscription is the first to notice.
    peer = await server.peer()
    await peer.send({"type": "subscribe", "session": "s1", "after": {"seq": 0, "at": 0}})
    messages = await peer.until("ready")

    assert not messages[-1]["resumed"]
    assert "ada@example.com" not in str(messages)


async def test_no_byte_of_a_sensitive_value_outlives_the_timeout_in_a_busy_store(serve):
    """SQLite moves rows between pages as others come and go, and leaves stale copies."""
    server = await serve(idle_timeout=20, checkpoint_interval=1)
    peer, rng = await server.peer(), random.Random(7)
    for second in range(50):
        ops = []
        for n in range(40):
            session = f"s{second + rng.randrange(6)}-{rng.randrange(8)}"
            email = f"{'x' * rng.randrange(300)}private-{session}@example.com"
            updates = {"user": {"email": email}}
            ops.append(op(f"{second}.{n}", "context.update", session, updates=updates))
            ops.append(prefer(f"{second}.{n}p", f"busy{n % 20}", n=n))
        await send_all(peer, ops)
        await server.clock.advance(1)
    assert b"private-" in server.stored_bytes()
    await server.clock.advance(20)
    for session in (f"s{second}-{n}" for second in range(56) for n in range(8)):
        await peer.ask({"type": "query", "id": "q", "session": session, "query": "history"})

    assert b"private-" not in server.stored_bytes()
