"""Two engines on one store keep every guarantee of one."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from harness import ManualClock, refused
from harness.frames import op, send_all
from sessionwire.storage import SqliteStore, StoreFailed


class DeafStore(SqliteStore):
    """Loses every notification."""

    def __init__(self, path):
        super().__init__(path)
        self.notifications.listeners = lambda excluding: []


class SlowArchive(SqliteStore):
    """Lets `meanwhile` happen during the next read of the archive."""

    meanwhile = None

    async def read_archive(self, session, lookup):
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile:
            await meanwhile()
        return await super().read_archive(session, lookup)


@pytest.fixture(params=[SqliteStore, DeafStore, "postgres"])
async def nodes(request, serve, tmp_path):
    clock = ManualClock()
    if request.param == "postgres":
        store = request.getfixturevalue("postgres_url")
    else:
        store = request.param(tmp_path / "shared.db")
    return [await serve(store, clock=clock) for _ in range(2)]


async def test_an_event_reaches_the_other_node_unasked(serve, store):
    here, there = [await (await serve(store)).tab() for _ in range(2)]
    event = await here.op("message.add", type="user", content="hi")
    assert await there.next_event() == event


async def test_racing_writers_get_one_order_and_one_history(nodes):
    tabs = [await node.tab() for node in nodes]

    async def write(node, name):
        peer = await node.peer()
        for start in range(1, 101, 5):
            await send_all(peer, [op(f"#{name}:{n}") for n in range(start, start + 5)])
            await node.clock.advance(0.5)

    await asyncio.gather(write(nodes[0], "a"), write(nodes[1], "b"))
    histories = [(await tab.query("history", limit=500))["messages"] for tab in tabs]

    assert tabs[0].events == tabs[1].events
    assert histories[0] == histories[1]
    for name in "ab":
        written = [m["content"] for m in histories[0] if m["content"][1] == name]
        assert written == [f"#{name}:{n}" for n in range(1, 101)]


async def test_no_answer_rests_on_a_stale_copy(nodes):
    here, there = [await node.tab() for node in nodes]
    await here.op("component.register", componentId="c", type="cart")
    assert await there.op("component.update", componentId="c", updates={"n": 1})
    with refused("conflict"):
        path = ["components", "c", "state", "n"]
        await here.op("component.update", componentId="c", updates={"n": 9}, expect=[[path, None]])
    await (await nodes[0].peer()).ask(op("once"))
    assert (await (await nodes[1].peer()).ask(op("once")))["duplicate"]


async def test_an_op_that_is_decided_again_has_its_own_values(nodes):
    peer = await nodes[1].peer()
    await peer.ask(op("warm"))
    tab = await nodes[0].tab()
    await tab.op("message.add", type="user", content="ahead")
    register = op("a", "component.register", componentId="c", type="t", state={"items": []})
    add = op("b", "component.update", componentId="c", patch=[["add", ["items"], "one"]])
    await send_all(peer, [register, add])
    await tab.sync()
    assert tab.state["components"]["c"]["state"] == {"items": ["one"]}


async def test_a_stream_on_one_node_cannot_starve_a_stop_on_the_other(nodes):
    producer, ada = await nodes[0].tab(), await nodes[1].tab(sub="ada", role="user")
    await producer.op("message.add", type="assistant", messageId="m", streaming=True)

    async def stream():
        with refused("conflict"):
            for _ in range(200):
                await producer.op("message.append", messageId="m", text="x")

    await asyncio.gather(stream(), ada.op("message.cancel"))


async def test_a_timer_and_its_scrub_happen_once_for_both(nodes):
    tabs = [await node.tab() for node in nodes]
    await tabs[0].op("context.update", updates={"user": {"email": "ada@example.com"}})
    await tabs[1].sync()
    await nodes[0].clock.advance(minutes=30)
    await asyncio.gather(*(tab.sync() for tab in tabs))

    assert tabs[0].events == tabs[1].events
    assert [tab.seq for tab in tabs] == [2, 2]
    assert tabs[0].state == tabs[1].state
    assert tabs[0].state["status"] == "idle"


async def test_a_deadline_is_stored_after_another_node_has_moved_the_last(serve, store):
    server = await serve(store)
    tab = await server.tab()
    await tab.op("message.add", type="user", content="hi")
    server.clock.wall += 30 * 60_000
    await store.claim_due(server.clock.now(), 2**60, 10)  # As the other node's housekeeper would.
    await tab.op("message.add", type="assistant", streaming=True)

    assert (await store.load("s1")).wake <= server.clock.now() + 2 * 60_000


async def test_an_erase_holds_on_the_other_node(nodes):
    there = await nodes[1].tab()
    await there.op("message.add", type="user", content="hi")
    await nodes[0].wire.erase("s1")
    with refused("gone"):
        await there.op("message.add", type="user", content="again")


async def test_only_one_of_two_copies_gets_the_id(nodes):
    await (await nodes[0].tab()).op("message.add", type="user", content="hi")
    forks = [node.wire.fork("s1", to="s2") for node in nodes]
    outcomes = await asyncio.gather(*forks, return_exceptions=True)
    assert sorted(getattr(each, "code", "made") for each in outcomes) == ["conflict", "made"]


async def test_no_hook_runs_under_the_stores_lock_after_a_timer_lost_a_race(serve, tmp_path):
    class Watched(DeafStore):
        is_locked = False

        async def claim_due(self, now, until, limit):
            return []  # So that it is the op's turn that fires the timer.

        @asynccontextmanager
        async def lock(self, session):
            async with super().lock(session) as locked:
                self.is_locked = True
                yield locked
                self.is_locked = False

    store, seen = Watched(tmp_path / "shared.db"), []
    here, there = await serve(store), await serve(store)
    await (first := await here.tab()).op("message.add", type="assistant", streaming=True)
    tab = await there.tab()
    here.clock.skip(180), there.clock.skip(180)
    await first.sync()

    @there.wire.before("preferences.update")
    async def hook(op):
        seen.append(store.is_locked)

    await tab.op("preferences.update", updates={"a": 1})
    assert (seen, tab.seq, tab.state["messages"][0]["status"]) == ([False], 3, "interrupted")


async def test_a_lease_that_ends_during_a_lookup_still_interrupts_its_reply(serve, tmp_path):
    called, may_begin, began = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def answer(session, message):
        called.set()
        await may_begin.wait()
        async with session.stream():
            began.set()
            await asyncio.Event().wait()

    async def begin():
        may_begin.set()
        await began.wait()

    store = SlowArchive(tmp_path / "shared.db")
    here, there = await serve(store, setup=lambda wire: wire.reply(answer)), await serve(store)
    await (await here.tab()).op("message.add", type="user", content="hi")
    await called.wait()
    tab = await there.tab()
    there.clock.skip(7)
    store.meanwhile = begin
    await tab.op("form.start", formId="looked-up", formType="t", schema={"type": "object"})

    assert tab.state["messages"][1]["status"] == "interrupted"


async def test_a_store_that_fails_while_following_gives_no_snapshot(serve, tmp_path):
    class UnreadableLog(DeafStore):
        async def read_log(self, *_):
            raise StoreFailed("the database is restarting")

    store = UnreadableLog(tmp_path / "shared.db")
    here, there = await (await serve(store)).tab(), await serve(store)
    await here.op("message.add", type="user", content="seen")
    reader = await there.peer()
    await reader.send({"type": "subscribe", "session": "s1"})
    assert [(await reader.receive())["type"] for _ in range(2)] == ["snapshot", "ready"]
    await here.op("message.add", type="user", content="hi")
    await (await there.peer()).ask(op("loses the race"))

    assert (await reader.receive()).get("code") == "unavailable"
