from harness import refused
from sessionwire.protocol.state import empty_state


async def test_title_labels_and_assignee_are_set_and_removed(tab):
    event = await tab.op("session.update", title="Refund", labels=["urgent"], assignee="sam")
    assert event["name"] == "session-updated"
    assert event["data"] == {"keys": ["title", "labels", "assignee"]}
    event = await tab.op("session.update", title="Refund", assignee=None)
    assert event["data"] == {"keys": ["assignee"]}
    assert tab.state["metadata"] == {
        "messageCount": 0,
        "startedAt": tab.at,
        "title": "Refund",
        "labels": ["urgent"],
    }
    assert await tab.op("session.update", labels=["urgent"], assignee=None) is None


async def test_a_user_sets_only_the_title(ada):
    assert await ada.op("session.update", title="Mine")
    with refused("forbidden", "labels"):
        await ada.op("session.update", title="Other", labels=[])
    with refused("forbidden", "assignee"):
        await ada.op("session.update", assignee=None)


async def test_a_new_assignee_acts_as_stop(tab):
    await tab.op("message.add", type="user", messageId="q")
    await tab.op("message.add", type="assistant", replyTo="q", streaming=True)
    await tab.op("session.update", assignee="sam")
    assert (tab.seq, tab.state["messages"][1]["status"]) == (3, "cancelled")
    with refused("conflict", "replyTo"):
        await tab.op("message.add", type="assistant", replyTo="q")
    await tab.op("message.add", type="assistant", streaming=True)
    await tab.op("session.update", assignee="sam", title="Refund")
    await tab.op("session.update", assignee=None)
    assert tab.state["messages"][2]["status"] == "streaming"


async def test_clearing_leaves_only_the_preferences(serve):
    server = await serve(state_messages=2)
    tab = await server.tab()
    for name in "abc":
        await tab.op("message.add", type="user", content="Nice shoes", messageId=name)
    await tab.op("message.add", type="assistant", streaming=True)
    await tab.op("component.register", componentId="c", type="cart")
    await tab.op("preferences.update", updates={"theme": "dark"})
    await tab.op("session.update", title="Shoes")
    event = await tab.op("session.clear")
    assert (event["name"], event["seq"], event["data"]) == ("session-cleared", 8, {})
    assert tab.state == empty_state("s1") | {"preferences": {"theme": "dark"}}
    assert await tab.op("session.clear") is None

    await server.clock.advance(hours=2)
    assert [event["name"] for event in await tab.sync()] == ["session-timeout"]
    for name in "xyza":
        await tab.op("message.add", type="user", messageId=name)
    assert [message["id"] for message in (await tab.query("history"))["messages"]] == [*"xyza"]
    assert tab.state["metadata"]["startedAt"] == server.clock.now()


async def test_an_op_applies_only_if_all_that_it_expects_holds(tab):
    await tab.op("preferences.update", updates={"sizes": [1]})
    size, absent = ["preferences", "sizes", 0], ["preferences", "no", "such"]
    for expect in ([[size, 2]], [[size, True]], [[size, None]], [[size, 1], [absent, 0]]):
        with refused("conflict", "expect"):
            await tab.op("session.update", title="New", expect=expect)
    assert await tab.op("session.update", title="New", expect=[[size, 1], [absent, None]])


async def test_clearing_an_empty_session_that_is_idle_wakes_it(server, tab):
    await tab.op("message.add", type="user", content="hi")
    await tab.op("session.clear")
    await server.clock.advance(minutes=30)
    await tab.op("session.clear")
    assert tab.state["status"] == "active"


async def test_a_title_and_labels_are_bounded(tab):
    await tab.op("session.update", title="t" * 1000, labels=["l" * 128] * 100)
    for name, value in [("title", "t" * 1001), ("labels", ["l"] * 101), ("labels", ["l" * 129])]:
        with refused("invalid", name):
            await tab.op("session.update", **{name: value})
