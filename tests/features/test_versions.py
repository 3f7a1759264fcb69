"""Versions of a conversation: `message.retry`, `message.switch` and the `version` query."""

import json

import pytest

from harness import make_token, refused
from harness.storage import command
from harness.stores import WatchedStore

REFUND = {"id": "t", "type": "tool", "name": "refund", "input": {"amount": 5}, "state": "awaiting"}


async def ask(tab, *ids, **more):
    for id in ids:
        await tab.op("message.add", **{"type": "user", "messageId": id, "content": id} | more)


async def answer(tab, id, question, **more):
    await ask(tab, id, type="assistant", replyTo=question, **more)


def ids(holder):
    return " ".join(message["id"] for message in holder["messages"])


async def line(tab):
    return ids(await tab.query("history", limit=1000))


async def test_versions_nest_and_outlast_a_restart(serve, any_store):
    server = await serve(any_store, encryption_key="00" * 32)
    tab, ada = await server.tab(), await server.tab(sub="ada", role="user")
    await ask(ada, "q1", content="tea")
    await answer(tab, "a1", "q1")
    await ask(ada, "q2", content="cups")
    await answer(tab, "a2", "q2")
    await ada.op("message.retry", messageId="q2")
    await answer(tab, "b2", "q2", streaming=True)
    await ask(tab, "notice", type="system")
    await ada.op("message.retry", messageId="q1", content="coffee")
    await answer(tab, "b1", "q1")
    assert (await line(ada), ada.state["metadata"]["messageCount"]) == ("q1 notice b1", 3)
    assert ada.state["context"]["business"]["searchHistory"] == []
    with refused("conflict", "taken"):
        await ask(ada, "a2")

    await server.clock.advance(minutes=1)
    await server.restart()
    ada = await server.tab(sub="ada", role="user")
    assert ids(await ada.query("version", messageId="q2", version=1)) == "q2 a2"
    event = await ada.op("message.switch", messageId="q1", version=1)
    assert (event["name"], event["data"]) == ("message-switched", {"messageId": "q1", "version": 1})
    assert await ada.op("message.switch", messageId="q1", version=1) is None
    assert ids(ada.state) == "q1 a1 q2 b2 notice"
    first, _, second, cut_off, _ = ada.state["messages"]
    assert (first["content"], first["version"], first["versions"]) == ("tea", 1, 2)
    assert (second["version"], cut_off["status"], "editedAt" in first) == (2, "cancelled", False)
    searches = ada.state["context"]["business"]["searchHistory"]
    assert [search["terms"] for search in searches] == [["tea"], ["cups"]]
    [summary] = (await server.wire.sessions())["sessions"]
    assert (summary["title"], summary["streaming"]) == ("tea", False)
    await ada.op("message.switch", messageId="q2", version=1)
    assert ids(ada.state) == "q1 a1 q2 a2 notice"

    await ada.op("message.switch", messageId="q1", version=2)
    await ada.op("message.remove", messageId="q1")
    assert "cups" not in json.dumps(await server.wire.export_session("s1"))
    await ask(ada, "q1", "q2", "a2", "b2")
    with refused("not_found", "no version 2"):
        await ada.op("message.switch", messageId="q2", version=2)


async def test_over_http_after_a_migration_and_until_an_erase(serve, http, postgres_url):
    server = await serve()
    await ask(tab := await server.tab(), "q", content="rhubarb")
    await tab.op("message.retry", messageId="q", content="edited")
    await server.stop()
    assert (await command("migrate", server.store, postgres_url)).exit_code == 0
    for store in (postgres_url, server.store):
        server = await serve(store)
        client = http(server.url, make_token())
        page = await client.get("/v1/sessions/s1/queries/version?messageId=q&version=1")
        assert page.json()["messages"][0]["content"] == "rhubarb"
        switch = {"op": "message.switch", "args": {"messageId": "q", "version": 1}}
        assert (await client.post("/v1/sessions/s1/ops", json=switch)).json()["seq"] == 3
    await server.wire.erase("s1")
    assert b"edited" not in server.stored_bytes()


async def test_removing_a_message_of_another_version_says_that_it_is_still_there(server, ada):
    await ask(ada, "q", "secret")
    await ada.op("message.retry", messageId="q")
    with refused("conflict", "another version"):
        await ada.op("message.remove", messageId="secret")
    await ada.op("message.switch", messageId="q", version=1)
    await ada.op("message.remove", messageId="secret")
    await ada.op("message.switch", messageId="q", version=2)
    assert "secret" not in json.dumps(await server.wire.export_session("s1"))
    with refused("not_found"):
        await ada.op("message.remove", messageId="secret")


@pytest.mark.parametrize("session", ["s1", "copy"])
async def test_a_removal_reads_no_versions_of_later_messages(serve, tmp_path, session):
    server = await serve(store := WatchedStore(tmp_path / "s.db"))
    tab = await server.tab()
    await ask(tab, "q", "nested")
    for id in ("nested", "q"):
        await tab.op("message.retry", messageId=id)
    for id in "abcde":
        await ask(tab, id)
        await tab.op("message.retry", messageId=id)
    await server.wire.fork("s1", to="copy")
    await server.clock.advance(minutes=1)
    await store.written(lambda write: write.session == session and write.put_rows)
    store.rows_read.clear()
    await (await server.tab(session)).op("message.remove", messageId="q")
    assert {row.key for row in store.rows_read if row.kind == "versions"} == {"q", "nested"}
    assert "nested" not in json.dumps((await server.wire.export_session(session))["versions"])


async def test_answers_to_earlier_questions_stay_and_go_on(tab, ada):
    await ask(ada, "q1", "q2", "q3")
    await answer(tab, "a1", "q1")
    await answer(tab, "a3", "q3")
    await answer(tab, "a2", "q2", streaming=True)
    await ada.op("message.retry", messageId="q3")
    assert ids(ada.state) == "q1 q2 q3 a1 a2"
    await ada.op("message.switch", messageId="q3", version=1)
    await tab.op("message.append", messageId="a2", text=" more")
    assert ids(tab.state) == "q1 q2 q3 a1 a3 a2"
    assert tab.state["messages"][-1]["content"] == "a2 more"
    await answer(tab, "also2", "q2")
    with refused("conflict", "stopped"):  # It was meant for the other version.
        await answer(tab, "late", "q3")
    await ada.op("message.retry", messageId="q3")
    await answer(tab, "b3", "q3")


async def test_a_switch_has_a_retrys_permissions_and_conflicts(serve):
    server = await serve(state_messages=3, max_versions=3)
    tab, ada = await server.tab(), await server.tab(sub="ada", role="user")
    await ask(ada, "q")
    await tab.op("session.update", assignee="sam")
    await ask(tab, "sam", type="assistant")
    await tab.op("message.retry", messageId="q")
    await ada.op("message.retry", messageId="q")
    with refused("too_large", "at most 3 versions"):
        await ada.op("message.retry", messageId="q")
    with refused("forbidden"):
        await (await server.tab(sub="bob", role="user")).op(
            "message.switch", messageId="q", version=1
        )
    with refused("invalid", "version"):
        await ada.op("message.switch", messageId="q", version=0)
    await ada.op("message.switch", messageId="q", version=1)
    await server.wire.fork("s1", to="s2")
    for each in (ada, await server.tab("s2", "ada", "user")):
        with refused("conflict", "Another person"):
            await each.op("message.switch", messageId="q", version=2)

    await ask(ada, "x", "y")
    with refused("conflict", "left the state"):
        await tab.op("message.switch", messageId="q", version=2)
    viewer = await server.tab(sub="eve", role="viewer")
    assert ids(await viewer.query("version", messageId="q", version=2)) == "q"
    assert ids(await viewer.query("version", messageId="q", version=1)) == "q sam x y"
    with refused("not_found", "no version 4"):
        await viewer.query("version", messageId="q", version=4)


async def test_a_line_larger_than_an_event_comes_back_whole_and_can_be_left(server, tab, ada):
    await ask(ada, "before", "q")
    for id in "abcdefg":
        await answer(tab, id, "q", content=id * 200_000)
    await ask(tab, "notice", type="system")

    async def pages(version):
        found = [await ada.query("version", messageId="q", version=version)]
        while found[-1]["more"]:
            after = found[-1]["messages"][-1]["id"]
            found.append(await ada.query("version", messageId="q", version=version, after=after))
        return list(map(ids, found))

    await ada.op("message.retry", messageId="q")
    assert await pages(1) == ["q a b c d e", "f g"]
    await ada.op("message.switch", messageId="q", version=1)
    assert (ids(ada.state), ada.state["metadata"]["messageCount"]) == ("e f g notice", 10)
    assert ids(await ada.query("history", before="e")) == "before q a b c d"
    assert await pages(1) == ["q a b c d e", "f g"]
    await ada.op("message.switch", messageId="q", version=2)
    assert (ids(ada.state), await line(ada)) == ("q notice", "before q notice")


async def test_a_switch_brings_back_the_components_that_its_messages_show(server, tab, ada):
    await ask(ada, "q")
    for id in ("c1", "c2"):
        await ask(tab, id, type="component", content={"type": "cart", "componentId": "cart"})
    await ada.op("component.update", componentId="cart", updates={"items": ["tea"]})
    await ada.op("message.retry", messageId="q")
    await server.clock.advance(hours=2)
    await ada.sync()
    assert ada.state["components"] == {}
    await ada.op("message.switch", messageId="q", version=1)
    assert ada.state["components"]["cart"]["state"] == {"items": ["tea"]}


async def test_the_summary_follows_the_current_line(server, tab, ada):
    async def summary():
        listing = {"type": "query", "id": "q", "query": "sessions"}
        [each] = (await (await server.peer("ada", "user")).ask(listing))["value"]["sessions"]
        return each["title"], each["lastMessage"]["text"], each["unread"]

    await ask(ada, "q")
    await answer(tab, "a", "q")
    await ada.op("message.retry", messageId="q", content="edited")
    assert await summary() == ("edited", "edited", 0)
    await answer(tab, "b", "q")
    assert await summary() == ("edited", "b", 1)
    await ada.op("message.switch", messageId="q", version=1)
    assert await summary() == ("q", "a", 0)


async def test_approved_tools_of_other_versions_stay_in_sight(tab, ada):
    def earlier():
        tools = ada.state["messages"][0].get("earlierTools")
        return tools and [(tool["version"], tool["part"]["input"]) for tool in tools]

    await ask(ada, "q1", "q2")
    denied = REFUND | {"id": "no", "response": {"approved": False}}
    await answer(tab, "a", "q2", parts=[REFUND | {"response": True}, denied])
    await ada.op("message.retry", messageId="q2")
    await ada.op("message.retry", messageId="q1")
    assert earlier() == [(1, {"amount": 5})]
    await answer(tab, "b", "q1", parts=[REFUND | {"input": 7, "response": {"approved": True}}])
    await ada.op("message.switch", messageId="q1", version=1)
    assert earlier() == [(2, 7)]
    await ada.op("message.switch", messageId="q2", version=1)
    assert "earlierTools" not in ada.state["messages"][1]
    await ada.op("message.retry", messageId="q1")
    assert earlier() == [(1, {"amount": 5}), (2, 7)]


async def test_no_amount_of_tools_gets_a_retry_or_an_edit_refused(serve):
    tab = await (await serve(max_message_bytes=100_000)).tab()
    await ask(tab, "q", content="x" * 99_800)
    call = REFUND | {"response": True, "output": "é" * 3000}
    for n in range(3):
        for m in range(10):
            await answer(tab, f"a{n}{m}", "q", parts=[call | {"id": str(k)} for k in range(10)])
        await tab.op("message.retry", messageId="q", content="x" * (99_801 + n))
    tools = tab.state["messages"][0]["earlierTools"]
    assert (len(tools), tools[0]["part"]["name"]) == (300, "refund")
    assert await tab.op("message.update", messageId="q", content="x" * 99_810)


@pytest.mark.parametrize("op", [("message.retry", {}), ("message.switch", {"version": 1})])
async def test_a_late_retry_or_switch_is_refused_unless_only_a_bot_wrote(tab, ada, op):
    name, args = op
    await ask(ada, "first", "q")
    await ada.op("message.retry", messageId="q")
    await tab.op("session.update", assignee="sam")
    for change, given in [
        ("message.add", {"type": "user"}),
        ("message.add", {"type": "assistant"}),
        ("message.update", {"messageId": "first", "content": "edited"}),
        ("message.retry", {"messageId": "q"}),
        ("message.switch", {"messageId": "q", "version": 2}),
    ]:
        seen = tab.seq
        await tab.op(change, **given)
        with refused("conflict", '"seen"'):
            await tab.op(name, messageId="q", seen=seen, **args)
    await tab.op("message.retry", messageId="q")
    await tab.op("session.update", assignee=None)
    seen = tab.seq
    await answer(tab, "a", "q", streaming=True)
    await tab.op("message.append", messageId="a", text="more")
    await ada.op("message.react", messageId="a", value=1)
    assert await ada.op(name, messageId="q", seen=seen, **args)


async def test_a_late_stop_reaches_only_what_was_asked_by_then(tab, ada):
    await ask(ada, "q1", "q2")
    await ask(tab, "early", type="assistant", streaming=True)
    seen = tab.seq
    await ask(ada, "q3")
    await answer(tab, "a1", "q1", streaming=True)
    await answer(tab, "a3", "q3", streaming=True)
    await ask(tab, "late", type="assistant", streaming=True)
    event = await ada.op("message.cancel", seen=seen)
    assert event["data"] == {"messageIds": ["early", "a1"], "status": "cancelled"}
    with refused("conflict", "stopped"):
        await answer(tab, "a2", "q2")
    assert await ada.op("message.cancel", seen=seen) is None

    await ask(ada, "q4")
    seen = ada.seq
    await ada.op("message.retry", messageId="q4")
    await ada.op("message.cancel", seen=seen)
    await answer(tab, "a4", "q4")
    assert await ada.op("message.cancel", seen=2**50) is None
    await ask(ada, "q5")
    assert await ada.op("message.cancel", seen=ada.seq)
    with refused("conflict", "stopped"):
        await answer(tab, "a5", "q5")


async def test_a_late_approval_is_not_for_a_request_that_replaced_it(tab, ada):
    await ask(tab, "a", type="assistant", streaming=True, parts=[REFUND, REFUND | {"id": "u"}])
    seen = tab.seq
    await tab.op("message.part", messageId="a", part=REFUND | {"input": {"amount": 500}})
    await tab.op("message.end", messageId="a", status="waiting")
    with refused("conflict", '"seen"'):
        await ada.op("message.respond", messageId="a", partId="t", value=True, seen=seen)
    assert await ada.op("message.respond", messageId="a", partId="u", value=True, seen=seen)
    assert await ada.op("message.respond", messageId="a", partId="t", value=True, seen=ada.seq)
