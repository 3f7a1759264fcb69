"""Erasing, by hand and by retention."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from harness import Tab, make_token, refused
from harness.frames import contents, op, types
from sessionwire.client import SessionwireError, connect

DAY = 24


@pytest.fixture
def path():
    return "native"


async def test_an_erased_session_is_gone_for_thirty_days(server, tab, http):
    await tab.op("message.add", type="user", content="private words")
    watcher = await server.peer()
    await watcher.ask({"type": "watch", "id": "w"})
    admin = http(server.url, make_token(role="admin"))
    assert (await admin.delete("/v1/sessions/s1")).status_code == 204

    assert b"private words" not in server.stored_bytes()
    assert (await tab.peer.receive()).items() >= {"code": "gone", "session": "s1"}.items()
    summary = {"type": "summary", "id": "w", "session": "s1", "status": "gone"}
    assert await watcher.receive() == summary
    assert (await server.wire.sessions())["sessions"] == []
    assert (await admin.get("/v1/sessions/s1")).status_code == 410
    assert (await admin.delete("/v1/sessions/s1")).status_code == 204

    await server.restart(down_for=29 * DAY * 3600)
    old = Tab(await server.peer(), "s1")
    with refused("gone"):
        await old.subscribe(tab.position)
    with refused("gone"):
        await old.op("message.add", type="user", content="from an old tab")
    await server.clock.advance(hours=DAY)
    assert not (await old.subscribe(tab.position))["resumed"]
    assert (await old.op("message.add", type="user", content="new"))["seq"] == 1


async def test_a_profile_leaves_no_mark(server):
    peer = await server.peer("ada", "user", [])
    profile = Tab(peer, peer.welcome["profile"])
    await profile.subscribe()
    await profile.op("preferences.update", updates={"theme": "dark"})
    await server.wire.erase(profile.session)
    assert (await peer.receive())["code"] == "gone"
    assert profile.session.encode() not in server.stored_bytes()
    await profile.subscribe()
    assert profile.state["preferences"] == {}


async def test_writes_that_race_an_erase_never_outlive_it(serve, store, path, tmp_path):
    server = await serve(store, path=path)
    peer = await server.peer()
    store.hold()
    await peer.send(*(op(f"#w:{n}", content="racing") for n in range(1, 1500)))
    await store.committing.wait()
    store.may_commit.set()
    await asyncio.sleep(0)  # The first of three batches goes ahead of the erase.
    await server.wire.erase("s1")
    outcomes = [(await peer.receive()).get("code", "ack") for _ in range(1, 1500)]
    assert outcomes == sorted(outcomes) and set(outcomes) == {"ack", "gone"}
    assert {b"racing" in file.read_bytes() for file in tmp_path.glob("watched.db*")} == {False}


async def test_erasing_cancels_the_handler(serve):
    cancelled = asyncio.Event()

    async def answer(session, message):
        try:
            async with session.stream():
                await asyncio.Event().wait()
        finally:
            cancelled.set()

    server = await serve(setup=lambda wire: wire.reply(answer))
    tab = await server.tab()
    await tab.op("message.add", type="user", content="hi")
    await tab.next_event()
    await server.wire.erase("s1")
    await cancelled.wait()
    await server.wire.idle("s1")
    with refused("gone"):
        await server.tab()


@pytest.mark.parametrize(
    "damage", ["UPDATE log SET body = body || 'x'", "DELETE FROM log WHERE rev = 2"]
)
async def test_a_damaged_session_can_be_erased(server, tab, damage):
    for _ in range(3):
        await tab.op("message.add", type="user", content="private words")
    await server.stop()
    with closing(sqlite3.connect(server.store)) as db, db:
        db.execute(damage)
    await server.start()
    with refused("damaged"):
        await server.tab()
    await server.wire.erase("s1")
    assert b"private words" not in server.stored_bytes()


async def until_unstored(server, text):
    while await asyncio.sleep(0, True) and text in server.stored_bytes():
        await server.clock.advance(1)
        await server.wire.sessions()  # A turn of the store's thread.


async def test_a_sweep_that_a_reader_put_off_survives_a_restart(server, tab):
    await tab.op("message.add", type="user", content="private words")
    with closing(sqlite3.connect(server.store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM log").fetchall()
        await server.wire.erase("s1")
        await server.stop()
    with server.store.open("r+b") as file:  # As a rebalancing leaves it, in a page's gap.
        file.seek(4096 + 100)
        file.write(b"private words")
    await server.start()
    await until_unstored(server, b"private words")
    with refused("gone"):
        await server.tab()


async def test_retention_counts_from_the_last_op_and_leaves_no_mark(serve):
    server = await serve(retention="7d")
    tab = await server.tab("short-lived")
    await tab.op("message.add", type="user", content="one")
    await server.clock.advance(hours=6 * DAY)
    await tab.op("message.add", type="user", content="two")
    await server.clock.advance(hours=7 * DAY - 1)
    await tab.sync()
    assert (contents(tab.state), tab.state["status"]) == (["one", "two"], "idle")

    await server.clock.advance(hours=1)
    assert (await tab.peer.receive())["code"] == "gone"
    await until_unstored(server, b"short-lived")
    assert (await server.tab("short-lived")).seq == 0


async def test_a_new_retention_reaches_sessions_that_were_asleep(server, tab):
    await tab.op("message.add", type="user", content="private words")
    await server.clock.advance(hours=2 * DAY)
    await tab.sync()
    await server.clock.advance(10)
    await (await server.tab("recent")).op("message.add", type="user", content="hi")
    await server.restart(retention="1d")
    await until_unstored(server, b"private words")
    assert [each["session"] for each in (await server.wire.sessions())["sessions"]] == ["recent"]


async def test_a_user_erases_only_what_they_started(serve, http):
    server = await serve(users_may_erase=True)
    for session, subs in {"own": ["ada", "bob"], "bobs": ["bob", "ada"], "bots": ["ada"]}.items():
        if session == "bots":
            await (await server.tab(session, "ada")).op("session.update", title="As a service")
        for sub in subs:
            tab = await server.tab(session, sub, "user")
            await tab.op("message.add", type="user", content=f"words in {session}")
            await (await server.tab(session)).op("session.clear")
        await tab.op("message.add", type="user", content=f"words in {session}")
    await server.wire.fork("own", to="copy")

    async def erase(session, sub="ada", role="user", grant="*"):
        api = http(server.url, make_token(sub, role, [grant]))
        return (await api.delete(f"/v1/sessions/{session}")).status_code

    await server.restart(users_may_erase=False)
    assert await erase("own") == 403
    await server.restart(users_may_erase=True)
    assert {await erase(session) for session in ("bobs", "bots", "unused")} == {403}
    assert {await erase("own", role=role) for role in ("viewer", "operator", "service")} == {403}
    assert await erase("own", "bob") == await erase("own", grant="other") == 403
    assert await erase("own") == await erase("own") == 204

    async with connect(server.url, token=make_token("ada", "user")) as client:
        with pytest.raises(SessionwireError, match="only a session that they started"):
            await client.erase("bobs")
        await client.session("copy")
        await client.erase("copy")
    ada = await server.peer("ada", "user")
    await ada.send(op("first", session="new"), {"type": "erase", "id": "e", "session": "new"})
    assert types(await ada.until("result", "error")) == ["ack", "result"]
    assert b"words in own" not in server.stored_bytes()
    assert {s["session"] for s in (await server.wire.sessions())["sessions"]} == {"bobs", "bots"}
