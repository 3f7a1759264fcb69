"""Read marks, and a summary's `unread` and `lastMessage`."""

import gzip
import random
from pathlib import Path

import pytest

from harness import ManualClock, make_token, refused
from harness.http import failure
from harness.storage import NEW_KEY
from harness.stores import WatchedStore
from sessionwire.client import connect
from sessionwire.protocol.queries import SessionsQuery
from sessionwire.runtime.listing import list_sessions
from sessionwire.server import Identity
from sessionwire.storage import SqliteStore


async def listed(tab, **args):
    await tab.peer.send({"type": "query", "id": "list", "query": "sessions", "args": args})
    tab._take(messages := await tab.peer.until("result"))
    return messages[-1]["value"]["sessions"]


async def unread(*tabs):
    return [(await listed(tab))[0]["unread"] for tab in tabs]


async def catch_up(tab):
    await tab.sync()
    assert await tab.op("session.read", seq=tab.seq) is None


async def answer(tab, content="Hello", **args):
    return await tab.op("message.add", type="assistant", content=content, **args)


class Model:
    """Every message with the `seq` at which it last grew, and every mark."""

    def __init__(self):
        self.messages, self.marks = {}, {}

    def unread(self, sub, role):
        return sum(
            message["type"] == "user" if role == "service" else message["by"] != sub
            for message in self.messages.values()
            if message["grew"] > self.marks.get(sub, 0)
        )

    def last_message(self):
        last = list(self.messages.values())[-1] if self.messages else None
        return last and {key: last[key] for key in ("type", "by", "text")}


async def change_version(rng, model, bot, text):
    """The server says which messages are then in the line. One that comes back is not new."""
    if not (questions := [each for each in bot.state["messages"] if each["type"] == "user"]):
        return
    question = max(questions, key=lambda each: each.get("versions", 1))
    if "versions" in question and rng.random() < 0.7:
        version = rng.randint(1, question["versions"])
        await bot.op("message.switch", messageId=question["id"], version=version)
    else:
        await bot.op("message.retry", messageId=question["id"], content=text)
    model.messages = {
        each["id"]: {
            **each,
            "text": each["content"],
            "status": each["status"] if each["status"] in ("streaming", "waiting") else "done",
            "grew": model.messages.get(each["id"], {"grew": 0})["grew"],
        }
        for each in (await bot.query("history", limit=500))["messages"]
    }


async def act(rng, model, tabs, id):
    """One random op that the server accepts, and its effect on the model."""
    bot, messages = tabs["bot", "service"], model.messages
    (sub, role), tab = rng.choice(list(tabs.items()))
    target = rng.choice(list(messages)[-6:] or [None])
    message = messages.get(target, {"status": "", "type": ""})
    roll = rng.random()
    if roll < 0.2:
        seq = max(0, bot.seq + rng.choice([-9, -2, -1, 0, 0, 0, 50]))
        await tab.op("session.read", seq=seq)
        model.marks[sub] = max(model.marks.get(sub, 0), min(seq, bot.seq))
    elif (roll < 0.45 or not target) and role != "viewer":
        type = "user" if role == "user" else rng.choice(["user", "system", *["assistant"] * 3])
        is_open = type == "assistant" and sum(m["status"] != "done" for m in messages.values()) < 3
        event = await tab.op("message.add", type=type, content=id, messageId=id, streaming=is_open)
        status = "streaming" if is_open else "done"
        messages[id] = {"type": type, "by": sub, "text": id, "status": status, "grew": event["seq"]}
    elif not target:
        return
    elif roll < 0.53:
        await change_version(rng, model, bot, id)
    elif roll < 0.58:
        await bot.op("message.remove", messageId=target)
        del messages[target]
    elif roll < 0.59:
        await bot.op("session.clear")
        model.messages, model.marks = {}, {}
    elif roll < 0.62:
        event = await bot.op("message.cancel")
        for each in event["data"]["messageIds"]:
            messages[each] |= {"status": "done", "grew": event["seq"]}
    elif roll < 0.67:
        await bot.op("message.react", messageId=target, value=id)
    elif message["status"] == "done":
        message["text"] = id * rng.choice([1, 15])
        await bot.op("message.update", messageId=target, content=message["text"])
    else:
        if message["status"] == "waiting":
            await bot.op("message.resume", messageId=target)
            message["status"] = "streaming"
        elif roll < 0.8 and len(message["text"]) < 80:
            await bot.op("message.append", messageId=target, text="+")
            message["text"] += "+"
        elif roll < 0.87:
            await bot.op("message.part", messageId=target, part={"id": id, "type": "note"})
        else:
            message["status"] = rng.choice(["done", "waiting"])
            await bot.op("message.end", messageId=target, status=message["status"])
        message["grew"] = bot.seq


@pytest.mark.parametrize(("seed", "state_bytes"), [(1, 400), (3, 100_000)])
async def test_summaries_follow_a_simple_model(serve, tmp_path, seed, state_bytes):
    store = SqliteStore(tmp_path / "model.db")
    server = await serve(store, state_messages=4, state_message_bytes=state_bytes, rate=10_000)
    rng, model = random.Random(seed), Model()
    people = [("bot", "service"), ("sam", "service"), ("sam", "user"), ("ada", "user")]
    people.append(("vi", "viewer"))
    for turn in range(3):
        session = f"s{min(turn, 1)}"
        if turn == 1:
            await server.wire.import_session("s1", await server.wire.export_session("s0"))
        elif turn == 2:
            await server.restart()
        tabs = {person: await server.tab(session, *person) for person in people}
        await tabs[people[0]].op("session.update", title=f"Turn {turn}")
        for step in range(70):
            await tabs[people[0]].sync()
            await act(rng, model, tabs, f"m{turn}{step}")
            for person in people:  # On a socket, a user's share of time would slow this down.
                who = Identity(*person, [session])
                [summary] = (await list_sessions(store, who, SessionsQuery()))["sessions"]
                assert summary["unread"] == model.unread(*person), (turn, step, person)
            if not summary["streaming"]:
                assert summary.get("lastMessage") == model.last_message(), (turn, step)
        if turn == 0:  # A copy interrupts what is open.
            for message in model.messages.values():
                message["status"] = "done"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_each_watcher_on_each_node_gets_their_own_count(serve, request, tmp_path, kind):
    store = SqliteStore(tmp_path / "shared.db")
    store = store if kind == "sqlite" else request.getfixturevalue("postgres_url")
    clock = ManualClock()
    here, there = [await serve(store, clock=clock, encryption_key=NEW_KEY) for _ in range(2)]
    devices = [await node.peer("ada", "user") for node in (here, there)]
    others = [await node.peer("bo", "viewer") for node in (here, there)]
    for peer in devices + others:
        await peer.ask({"type": "watch", "id": "w"})
    ada, bot = await here.tab(sub="ada", role="user"), await there.tab()

    await answer(bot)
    first, *rest = [await peer.receive() for peer in devices + others]
    assert rest == [first] * 3
    assert first["unread"] == 1
    assert first["lastMessage"] == {"type": "assistant", "by": "backend", "text": "Hello"}

    await catch_up(ada)
    await clock.advance(1)
    assert [await peer.receive() for peer in devices] == [first | {"unread": 0}] * 2
    await answer(bot)
    await clock.advance(1)
    assert [(await peer.receive())["unread"] for peer in devices + others] == [1, 1, 2, 2]


async def test_reading_is_no_activity_and_skips_wildcard_hooks(serve):
    seen = []

    def setup(wire):
        wire.before("*")(lambda op: seen.append("*"))
        wire.before("session.read")(lambda op: seen.append(op.args))

    server = await serve(setup=setup, idle_timeout="1m", retention="10m")
    ada = await server.tab(sub="ada", role="viewer")
    await ada.op("session.read", seq=5)
    assert (seen, await listed(ada)) == ([{"seq": 5}], [])
    with refused("invalid", "seq"):
        await ada.op("session.read", seq=-1)

    for session in ("s1", "s2"):
        await answer(await server.tab(session))
        await server.clock.advance(1)
    await server.clock.advance(400)
    ada = await server.tab(sub="ada", role="viewer")
    before = await server.wire.sessions()
    assert await unread(ada) == [1]
    await catch_up(ada)
    assert await unread(ada) == [0]
    assert await server.wire.sessions() == before
    assert ada.state["status"] == "idle"
    await server.clock.advance(250)
    assert (await server.tab()).seq == 0


async def test_only_the_first_token_after_a_mark_stores_a_summary(serve, tmp_path):
    server = await serve(store := WatchedStore(tmp_path / "watched.db"))
    bot, ada = await server.tab(), await server.tab(sub="ada", role="user")
    await answer(bot, "", messageId="a", streaming=True)
    for expected in ([False] * 3, [True, False, False]):
        store.writes.clear()
        for _ in range(3):
            await bot.op("message.append", messageId="a", text="word ")
        assert [bool(write.summary) for [write] in store.writes] == expected
        assert await unread(ada) == [1]
        await catch_up(ada)
        assert await unread(ada) == [0]


async def test_counts_and_marks_are_bounded(serve, tmp_path):
    server = await serve(store := WatchedStore(tmp_path / "watched.db"))
    bot, ada = await server.tab(), await server.tab(sub="ada", role="user")
    await ada.op("message.add", type="user", content="Hi")
    await bot.sync()
    for n in range(170):
        await answer(bot, messageId=f"a{n}")
    await bot.op("message.remove", messageId="a169")
    assert await unread(ada, bot) == [99, 1]
    await ada.op("session.read", seq=165)

    await ada.op("message.add", type="user", content="Thanks")
    for n in range(105):
        viewer = await server.tab(sub=f"viewer {n}", role="viewer")
        await catch_up(viewer)
        await viewer.peer.socket.close()
    assert await unread(ada) == [5]
    assert len(store.writes[-1][0].summary) < 2100
    exported = await server.wire.export_session("s1")
    assert len(exported["readMarks"]) == 100
    assert 128 <= len(exported["arrivals"]) <= 162


async def test_a_preview_is_short_and_shows_text_parts_and_summaries(tab):
    async def preview(**args):
        await tab.op("message.add", **args)
        return (await listed(tab))[0]["lastMessage"]["text"]

    assert await preview(type="component", content={"type": "cart", "summary": "Tea"}) == "Tea"
    assert await preview(type="component", content={"type": "cart"}) == ""
    parts = [{"id": kind, "type": kind, "text": kind} for kind in ("reasoning", "text")]
    assert await preview(type="assistant", content="A ", parts=parts) == "A text"
    assert await preview(type="user", content="x" * 79 + "👍🏽") == "x" * 79 + "..."
    await tab.op("message.retry", messageId=tab.state["messages"][-1]["id"], content="Edited")
    assert (await listed(tab))[0]["lastMessage"]["text"] == "Edited"


async def test_the_last_message_may_be_in_the_archive(serve):
    tab = await (await serve(state_messages=2, state_message_bytes=1000)).tab()
    for name in "abcd":
        await answer(tab, name, messageId=name)
    for op, args, expected in [
        ("update", {"messageId": "c", "content": "c" * 900}, "d"),
        ("update", {"messageId": "d", "content": "Edited"}, "Edited"),
        ("remove", {"messageId": "c"}, "Edited"),
        ("remove", {"messageId": "d"}, "b"),
        ("add", {"type": "user", "messageId": "e", "content": "e"}, "e"),
        ("remove", {"messageId": "b"}, "e"),
        ("remove", {"messageId": "e"}, "a"),
        ("remove", {"messageId": "a"}, None),
    ]:
        await tab.op(f"message.{op}", **args)
        assert (await listed(tab))[0].get("lastMessage", {}).get("text") == expected


async def test_the_filter_over_http_and_in_python(server, http):
    for session in ("a", "b", "c"):
        await answer(await server.tab(session))
        await server.clock.advance(1)
    api = http(server.url, token := make_token("ada", "viewer"))
    marked = await api.post("/v1/sessions/b/ops", json={"op": "session.read", "args": {"seq": 1}})
    assert marked.json()["seq"] == 1

    async def found(query):
        page = (await api.get(f"/v1/sessions?{query}")).json()
        return [summary["session"] for summary in page["sessions"]], page["cursor"]

    assert await found("unread=false") == (["c", "b", "a"], None)
    first, cursor = await found("unread=true&limit=1")
    assert (first, await found(f"unread=true&limit=1&cursor={cursor}")) == (["c"], (["a"], None))
    assert failure(await api.get("/v1/sessions?unread=maybe")) == (400, "invalid")

    async with connect(server.url, token=token) as client:
        await (await client.session("c")).mark_read()
        [summary] = (await client.sessions(unread=True))["sessions"]
    assert (summary["session"], summary["unread"]) == ("a", 1)


async def test_messages_from_before_the_upgrade_are_read(serve, tmp_path):
    fixtures = Path(__file__).parents[1] / "stores" / "fixtures"
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((fixtures / "sqlite-3.db.gz").read_bytes()))
    server = await serve(path)
    summaries = (await server.wire.sessions())["sessions"]
    assert {summary["unread"] for summary in summaries} == {0}
    session = max(summaries, key=lambda summary: summary["messageCount"])["session"]
    bot, new = await server.tab(session), await server.tab(session, "new", "user")
    await answer(bot)
    await bot.op("message.remove", messageId=bot.state["messages"][0]["id"])
    assert await unread(new, bot) == [1, 0]


async def test_the_visitor_of_an_open_server_counts_answers(serve):
    server = await serve(open=True, secret=None)
    await (await server.wire.session("s1")).add_message("assistant", "Hello")
    async with connect(server.url) as visitor:
        await (await visitor.session("s1")).add_message("user", "Hi")
        await (await visitor.session("s1")).add_message("user", "Anyone?")
        assert (await visitor.sessions())["sessions"][0]["unread"] == 1
