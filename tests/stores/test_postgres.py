"""Several nodes on a real PostgreSQL. tests/server/test_two_nodes.py runs on it too."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from harness import ManualClock, refused
from harness.frames import contents, op
from harness.proxy import Direction, Proxy
from harness.storage import NEW_KEY, OLD_KEY, command
from harness.stores import Notified
from harness.stranger import dead_url
from sessionwire.protocol import SessionwireError
from sessionwire.records import Write
from sessionwire.server import ConfigurationError, Sessionwire
from sessionwire.storage import StoreFailed
from sessionwire.storage.postgres import PostgresStore, notifications, store
from sessionwire.storage.postgres.locking import exclusive

KEY = "k" * 32


@pytest.fixture
def start(serve, postgres_url):
    clock = ManualClock()
    return lambda **settings: serve(postgres_url, **{"clock": clock, **settings})


@pytest.fixture
async def wire(postgres, postgres_url):
    async with Proxy(postgres.port) as proxy:
        proxy.store = postgres_url.replace(f":{postgres.port}", f":{proxy.port}")
        yield proxy


@asynccontextmanager
async def opened(url, listen_url=None):
    node, heard = PostgresStore(url, listen_url), Notified()
    await node.open()
    node.notifications.subscribe("node", heard)
    try:
        async with asyncio.timeout(10):
            yield node, heard
    finally:
        await node.close()


async def present(node, sub, data):
    peer = await node.peer(sub, "user")
    answer = await peer.ask({"type": "presence", "session": "s1", "data": data})
    return peer, answer


def names(presence):
    return {member["sub"]: member["data"] for member in presence["set"].values()}


async def test_nodes_that_start_together_make_the_tables_once(start):
    nodes = await asyncio.gather(*(start() for _ in range(4)))
    tabs = [await node.tab() for node in nodes]
    event = await tabs[0].op("message.add", type="user", content="nul \0 and 😀", messageId="\0")
    assert [await tab.next_event() for tab in tabs[1:]] == [event] * 3


async def test_a_client_resumes_on_another_node(start):
    first, second = await start(), await start()
    tab = await first.tab()
    await tab.op("message.add", type="user", content="seen")
    await (await first.peer()).ask(op("missed"))
    await first.stop()
    tab.peer = await second.peer()
    assert (await tab.subscribe(tab.position))["resumed"]
    assert contents(tab.state) == ["seen", "missed"]


async def test_watches_erasing_and_revocation_cross_nodes(start):
    here, there = await start(), await start()
    watcher, tab = await there.peer(), await there.tab(sub="ada", role="user")
    await watcher.ask({"type": "watch", "id": "w"})
    await (await here.peer()).ask(op("hi"))
    assert (await watcher.receive())["title"] == "hi"
    await tab.next_event()
    await here.wire.erase("s1")
    assert (await tab.peer.receive())["code"] == "gone"
    await here.clock.advance(1)
    assert (await watcher.receive())["status"] == "gone"
    await here.wire.revoke("ada")
    assert (await tab.peer.closed())[0] == 4401


async def test_presence_crosses_nodes_and_leaves_with_a_silent_one(start):
    frozen, there = (
        await start(clock=ManualClock(), encryption_key=KEY),
        await start(encryption_key=KEY),
    )
    grace, _ = await present(there, "grace", 1)
    ada, _ = await present(frozen, "ada", 2)
    assert names(await grace.receive()) == {"ada": 2}
    for data in (0, False, 2):  # To Python the first two are equal.
        await ada.send({"type": "presence", "session": "s1", "data": data})
        assert names(await grace.receive())["ada"] is data

    late, seen = await present(await start(encryption_key=KEY), "late", 3)
    everyone = names(seen)
    while len(everyone) < 3:
        everyone |= names(await late.receive())
    assert everyone == {"grace": 1, "ada": 2, "late": 3}
    assert names(await grace.receive()) == {"late": 3}
    await late.socket.close()  # Any sooner, and its node may merge the join with the leave.
    assert (await grace.receive())["left"] == [late.welcome["connection"]]

    for _ in range(4):
        await there.clock.advance(2)
    assert (await grace.receive())["left"] == [ada.welcome["connection"]]
    await frozen.clock.advance(2)
    assert names(await grace.receive()) == {"ada": 2}


class Stuck:
    """A handler that stops halfway through its reply."""

    def __init__(self):
        self.wakes, self.outcome = asyncio.Event(), asyncio.Future()

    async def answer(self, session, message):
        await session.add_message("assistant", "Half", streaming=True, message_id="old")
        try:
            await self.wakes.wait()
            await session.append_text("old", " too late")
        except BaseException as error:
            self.outcome.set_result(error)
            raise


async def test_another_node_takes_over_a_handler_and_the_frozen_one_can_not_write(start):
    stuck = Stuck()

    async def answer(session, message):
        await session.add_message("assistant", "Whole")

    frozen = await start(clock=ManualClock(), setup=lambda wire: wire.reply(stuck.answer))
    tab = await frozen.tab()
    await tab.op("message.add", type="user", content="hi")
    await tab.next_event()
    other = await start(setup=lambda wire: wire.reply(answer))
    other.clock.wall = frozen.clock.wall
    await other.clock.advance(10)
    await tab.next_event(), await tab.next_event()
    stuck.wakes.set()
    await stuck.outcome
    await tab.sync()
    shown = [(message["content"], message["status"]) for message in tab.state["messages"][1:]]
    assert shown == [("Half", "interrupted"), ("Whole", "done")]


async def test_stop_on_one_node_cancels_the_handler_on_another(start):
    stuck = Stuck()
    tab = await (await start(setup=lambda wire: wire.reply(stuck.answer))).tab()
    await tab.op("message.add", type="user", content="hi")
    await tab.next_event()
    await (await (await start()).tab()).op("message.cancel")
    assert isinstance(await stuck.outcome, asyncio.CancelledError)
    assert (await tab.next_event())["data"]["status"] == "cancelled"


async def test_a_frozen_nodes_lock_holds_up_one_session_for_a_moment(
    start, postgres_url, monkeypatch
):
    monkeypatch.setattr(store, "FROZEN_AFTER_MS", 300)
    node, frozen = await start(), PostgresStore(postgres_url)
    tab, other = await node.tab(), await node.tab("s2")
    await tab.op("message.add", type="user", content="one")
    await frozen.open()
    with pytest.raises(StoreFailed):
        async with frozen.lock("s1") as locked:
            rev, *_, incarnation = await locked.load("s1")
            assert await other.op("message.add", type="user", content="unhindered")
            await tab.op("message.add", type="user", content="two")
            await locked.commit([Write("s1", rev, b"late", incarnation=incarnation)], "frozen")
    await frozen.close()
    assert contents((await (await start()).tab()).state) == ["one", "two"]


async def test_what_was_missed_while_not_listening_is_made_up_for(wire, start):
    here, there = await start(), await start(listen_url=wire.store)
    tab, ada = await there.tab(), await there.peer("ada", "user")
    wire.refusing = True
    await wire.cut()
    await (await here.peer()).ask(op("unannounced"))
    await here.wire.revoke("ada")
    wire.refusing = False
    assert (await tab.next_event())["id"] == "unannounced"
    assert (await ada.closed())[0] == 4401


async def test_what_a_node_missed_is_found_whatever_the_clocks_say(wire, postgres_url, db):
    async with opened(postgres_url) as (other, _):
        await other.revoke("earlier", 1, "node")
        ids = ["erased", "timer", "untouched"]
        await other.commit([Write(id, 0, b"e", 1, 1, b"s", 1) for id in ids], "node")
        async with opened(postgres_url, wire.store) as (_, heard):
            wire.refusing = True
            await wire.cut()
            await other.revoke("ada", 1, "node")
            await db.execute(
                "UPDATE sessionwire_revocations SET noted = '2001-01-01' WHERE sub = 'ada'"
            )
            mark = Write("erased", 1, erase=True, checkpoint=b"gone")
            await other.commit([mark, Write("timer", 1, b"e", 2, 2, b"s")], "node")
            wire.refusing = False
            missed = [await heard.get() for _ in range(4)]
    assert missed == ["reconnected", "ada", ["timer"], {"erased": ["erased"]}]


async def test_one_lost_heartbeat_renews_every_connection_quietly(wire, monkeypatch, caplog):
    async with opened(wire.store) as (node, heard):
        monkeypatch.setattr(notifications, "TIMEOUT_SECONDS", 0.1)
        wire.go_silent()
        wire.up, wire.down = Direction(), Direction()  # New connections work.
        assert await heard.get() == "reconnected"
        assert "don't arrive" not in caplog.text
        await node.ping()


async def test_heartbeats_that_never_arrive_are_reported(
    postgres, postgres_url, monkeypatch, caplog
):
    async with opened(postgres_url, postgres.url("template1")) as (_, heard):
        monkeypatch.setattr(notifications, "TIMEOUT_SECONDS", 0.1)
        monkeypatch.setattr(notifications, "HEARTBEAT_SECONDS", 0)
        while "don't arrive" not in caplog.text:
            await heard.get()
    assert "listen_url" in caplog.text


async def test_a_refused_heartbeat_is_not_tried_again_at_once(postgres_url, db, monkeypatch):
    monkeypatch.setattr(notifications, "HEARTBEAT_SECONDS", 3600)
    await db.execute("CREATE FUNCTION pg_notify(text, text) RETURNS int RETURN $1::int")
    async with opened(f"{postgres_url},pg_catalog") as (node, heard):
        assert await heard.get() == "reconnected"
        for _ in range(3):
            async with opened(postgres_url):  # As much work as starting over.
                await node.load("s1")
        assert heard.empty()


async def test_a_node_that_can_not_listen_says_so_once(wire, postgres_url, monkeypatch, caplog):
    monkeypatch.setattr(notifications, "RETRY_SECONDS", 0)
    async with opened(postgres_url, wire.store) as (node, _):
        wire.refusing = True
        await wire.cut()
        while wire.accepted < 5:
            await node.ping()
    assert caplog.text.count("can't listen") == 1


async def test_a_node_that_can_not_listen_writes_nothing_behind_a_commands_back(
    wire, start, db, postgres_url
):
    node = await start(listen_url=wire.store)
    writer = await node.peer()
    await writer.ask(op("before"))
    wire.refusing = True
    await wire.cut()
    while await db.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"):
        pass
    async with exclusive(postgres_url):
        assert (await writer.ask(op("during")))["code"] == "unavailable"
        with pytest.raises(SessionwireError, match="unavailable"):
            await node.wire.revoke("ada")
    await (await node.peer("ada")).ask(op("after"))
    assert contents((await node.tab()).state) == ["before", "after"]


@pytest.mark.parametrize("action", ["migrate", "rekey"])
async def test_a_node_that_was_cut_off_during_a_command_never_writes_again(
    wire, start, db, postgres_url, tmp_path, http, action
):
    node = await start(listen_url=wire.store, encryption_key=OLD_KEY)
    await (await node.peer()).ask(op("before"))
    wire.refusing = True
    await wire.cut()
    while await db.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"):
        pass
    arguments = (
        [postgres_url, tmp_path / "new.db"] if action == "migrate" else ["--store", postgres_url]
    )
    assert (await command(action, *arguments, key=f"{NEW_KEY},{OLD_KEY}")).exit_code == 0
    wire.refusing = False

    assert (await (await node.peer()).ask(op("after", session="s2")))["code"] == "unavailable"
    with pytest.raises(SessionwireError, match="unavailable"):
        await node.wire.revoke("ada")
    assert (await http(node.url).get("/readyz")).status_code == 503
    await node.restart(encryption_key=f"{NEW_KEY},{OLD_KEY}")
    await (await node.peer()).ask(op("restarted"))
    assert contents((await node.tab()).state) == ["before", "restarted"]


async def test_a_revocation_is_durable_whatever_the_databases_default(postgres_url, db):
    async with opened(f"{postgres_url}&synchronous_commit=off") as (node, _):
        await db.execute(
            "ALTER TABLE sessionwire_revocations"
            " ADD CHECK (current_setting('synchronous_commit') = 'on')"
        )
        await node.revoke("ada", 1, "node")
        assert await node.revoked_at("ada") == 1


async def test_a_connection_that_postgres_ended_is_called_closed(postgres, postgres_url):
    async with opened(postgres_url) as (node, _):
        with pytest.raises(StoreFailed, match="closed"):
            async with node.lock("s1") as locked:
                postgres.sql(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                    " WHERE state = 'idle in transaction'"
                )
                for _ in range(2):  # The loop has read the farewell, but not yet the end.
                    await asyncio.sleep(0)
                await locked.load("s1")


async def test_a_restart_of_postgres(start, postgres, http):
    node = await start()
    tab, writer, api = await node.tab(), await node.peer(), http(node.url)
    await tab.op("message.add", type="user", content="before")
    postgres.stop()
    try:
        assert (await api.get("/readyz")).status_code == 503
        assert (await api.get("/healthz")).status_code == 200
        await writer.send(op("during"))
        code, messages = await writer.closed()
        assert (code, [message["code"] for message in messages]) == (1013, ["unavailable"])
    finally:
        postgres.start()
    assert (await api.get("/readyz")).status_code == 200
    tab.peer = await node.peer()
    assert (await tab.subscribe(tab.position))["resumed"]
    await (await (await start()).peer()).ask(op("during"))
    await tab.next_event()
    assert contents(tab.state) == ["before", "during"]


async def test_an_id_that_starts_a_new_life_is_never_mixed_with_its_last(wire, start):
    here, there = await start(), await start(listen_url=wire.store)
    old = await there.tab("~p")
    await old.op("preferences.update", updates={"old": 1})
    wire.refusing = True
    await wire.cut()
    await here.wire.erase("~p")
    await (await here.tab("~p")).op("preferences.update", updates={"new": 1})
    with refused("gone"):
        await old.op("preferences.update", updates={"late": 1})
    assert "old" not in (await there.tab("~p")).state["preferences"]


async def test_encryption_leaves_no_content_in_the_tables(start, db):
    tab = await (await start(encryption_key=KEY)).tab()
    await tab.op("message.add", type="user", content="private words")
    assert (await (await start(encryption_key=KEY)).tab()).state == tab.state
    stored = await db.fetchval("SELECT body || summary FROM sessionwire_log, sessionwire_sessions")
    assert b"private" not in stored
    with pytest.raises(ConfigurationError, match="not this store's key"):
        await start(encryption_key="x" * 32)


async def test_a_store_that_can_not_be_used_is_one_line_without_the_password(
    start, db, postgres_url
):
    await (await start()).stop()
    await db.execute("UPDATE sessionwire_format SET version = 99")
    with dead_url() as dead:
        for url, naming in [
            (postgres_url.replace("postgresql", "Postgres+asyncpg"), "format 99"),
            (postgres_url.replace("/postgres?", "/missing?"), '"missing"'),
            (postgres_url + "x", "schema"),
            (dead.replace("http://", "postgres://me:hunter2@"), "can't be opened"),
            ("postgresql://127.0.0.1:hunter2/@x", "Percent-encode"),
            ("mysql://me:hunter2@127.0.0.1", "mysql"),
        ]:
            with pytest.raises(ConfigurationError, match=naming) as caught:
                async with Sessionwire(url, open=True).lifespan():
                    pass
            assert "hunter2" not in str(caught.value)
