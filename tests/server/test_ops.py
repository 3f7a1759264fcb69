"""An op is durable before it shows, and applies once and in order."""

import json

import pytest

from harness import refused
from harness.frames import contents, op, prefer, send_all, subscribe, types


async def test_the_first_conversation(server):
    peer = await server.peer("ada", "user")
    now = server.clock.now()
    assert peer.welcome | {"connection": "", "limits": "", "profile": ""} == {
        "type": "welcome",
        "protocol": 1,
        "connection": "",
        "sub": "ada",
        "role": "user",
        "profile": "",
        "prefix": "ada:",
        "heartbeat": 25000,
        "limits": "",
        "expiresAt": 2**33 * 1000,
        "now": now,
    }
    assert peer.welcome["limits"]["window"] == 2000

    await peer.send(subscribe(), op("#k:1", content="Hello", messageId="m"))
    snapshot, ready, event, ack = await peer.until("ack")

    assert snapshot["patch"][0][:2] == ["set", []]
    assert ready == {"type": "ready", "session": "s1", "seq": 0, "at": 0, "resumed": False}
    assert event | {"patch": ""} == {
        "type": "event",
        "session": "s1",
        "seq": 1,
        "at": now,
        "name": "message-added",
        "id": "#k:1",
        "by": "ada",
        "data": {"messageId": "m"},
        "patch": "",
    }
    assert ack == {"type": "ack", "session": "s1", "id": "#k:1", "seq": 1}


async def test_pipelined_ops_apply_in_order_for_every_subscriber(server, tab, ada):
    # Ops that name their message wait for a lookup once the archive has rows; the others don't.
    ops = [op(f"#w:{n}", messageId=f"m{n}" if n % 7 == 0 else None) for n in range(1, 301)]
    acks = await send_all(await server.peer(), ops)

    assert [ack["seq"] for ack in acks] == list(range(1, 301))
    await tab.sync(), await ada.sync()
    assert [event["id"] for event in tab.events] == [o["id"] for o in ops]
    assert tab.events == ada.events


async def test_nothing_shows_before_its_commit(serve, store):
    server = await serve(store)
    reader, writer = await server.tab(), await server.peer()
    store.hold()
    await writer.send(op("a"))
    await store.committing.wait()
    query = {"type": "query", "id": "q", "session": "s1", "query": "history"}
    await writer.send(op("a"), op("b", messageId="m"), op("c", messageId="m"), query, subscribe())

    assert await writer.ask({"type": "ping"}) == {"type": "pong"}
    assert await reader.peer.ask({"type": "ping"}) == {"type": "pong"}
    store.may_commit.set()
    assert types(await writer.until("ready")) == (
        ["ack", "ack", "ack", "error", "result", "snapshot", "ready"]
    )


async def test_sessions_share_a_commit(serve, store):
    peer = await (await serve(store)).peer()
    await send_all(peer, [op("a", session=f"s{n}") for n in range(50)])
    await send_all(peer, [op("b", session=f"s{n}") for n in range(50)])
    assert len(store.writes[-1]) == 50


@pytest.mark.parametrize("id", ["any text: é", "#w:1", "#w:01", "#:1", "#w:" + "9" * 30])
@pytest.mark.parametrize("gap", ["none", "restart", "checkpoint and restart"])
async def test_an_op_that_is_sent_again_applies_once(serve, id, gap):
    server = await serve()
    peer = await server.peer()
    await send_all(peer, [op(id), op("other")])
    if "checkpoint" in gap:
        await server.clock.advance(5)
        await (await server.tab()).sync()
    if "restart" in gap:
        await server.restart()

    again = await (await server.peer()).ask(op(id, content="changed"))

    assert again == {"type": "ack", "session": "s1", "id": id, "seq": 2, "duplicate": True}
    assert contents((await server.tab()).state) == [id, "other"]


async def test_an_id_belongs_to_its_subject_and_session(serve):
    server = await serve()
    for sub, session in [("eve", "s1"), ("ada", "s1"), ("ada", "s2")]:
        peer = await server.peer(sub, "user")
        acks = await send_all(peer, [op("#w:9", session=session), op("x", session=session)])
        assert not any("duplicate" in ack for ack in acks)


@pytest.mark.parametrize("ids", [("#w:1", "#w:2"), ("first", "second")])
async def test_a_resent_op_that_changed_nothing_does_not_undo_a_later_one(serve, ids):
    server = await serve()
    await (await server.tab()).op("preferences.update", updates={"size": 1})
    both = [prefer(ids[0], size=1), prefer(ids[1], size=2)]
    assert [ack["seq"] for ack in await send_all(await server.peer(), both)] == [1, 2]
    await server.restart()

    assert all(ack["duplicate"] for ack in await send_all(await server.peer(), both))
    assert (await server.tab()).state["preferences"] == {"size": 2}


async def test_a_resent_op_that_was_refused_does_not_undo_a_later_one(serve):
    server = await serve()
    first = prefer("#w:1", size=1) | {"expect": [[["preferences", "size"], 2]]}
    peer = await server.peer()
    await peer.send(first, prefer("#w:2", size=2))
    assert types(await peer.until("ack")) == ["error", "ack"]
    await server.restart()

    peer = await server.peer()
    await peer.send(first, prefer("#w:2", size=2))
    error, ack = await peer.until("ack")
    assert (error["code"], error["id"], ack["duplicate"]) == ("conflict", "#w:1", True)
    assert (await server.tab()).state["preferences"] == {"size": 2}


async def test_expect_guards_a_write(serve):
    tab = await (await serve()).tab()
    count = ["preferences", "count"]
    await tab.op("preferences.update", updates={"count": 1}, expect=[[count, None]])
    for wrong in (None, 2, True):
        with refused("conflict"):
            await tab.op("preferences.update", updates={"count": 9}, expect=[[count, wrong]])
    await tab.op("preferences.update", updates={"count": 2}, expect=[[count, 1]])
    assert tab.state["preferences"] == {"count": 2}


async def test_looking_at_an_unknown_session_stores_nothing(serve):
    server = await serve()
    await (await server.tab("nobody-wrote-here")).sync()
    await server.clock.advance(hours=1)
    await server.stop()
    assert b"nobody-wrote-here" not in server.stored_bytes()


async def test_the_state_limit_is_exact_and_never_blocks_an_ending(serve):
    server = await serve(max_state_bytes=3000)
    tab = await server.tab()
    await tab.op("message.add", type="assistant", messageId="m", streaming=True)
    for n in range(20):
        await tab.op("preferences.update", updates={f"k{n % 7}": [n, "é" * n] if n % 3 else None})
        await tab.op("message.append", messageId="m", text='a "token"\n' * 5)

    room = 3000 - len(json.dumps(tab.state, separators=(",", ":"), ensure_ascii=False).encode())
    with refused("too_large", "3001"):
        await tab.op("message.append", messageId="m", text="x" * (room + 1))
    await tab.op("message.append", messageId="m", text="x" * room)
    await server.restart()
    tab = await server.tab()
    with refused("too_large"):
        await tab.op("message.append", messageId="m", text="x")
    assert await tab.op("message.end", messageId="m")
    assert await tab.op("preferences.update", updates={"k5": None})


async def test_an_event_past_its_limit_is_refused(serve):
    tab = await (await serve(max_event_bytes=1000)).tab()
    with refused("too_large", "event"):
        await tab.op("preferences.update", updates={"a": "x" * 1000})
    assert await tab.sync() == []
