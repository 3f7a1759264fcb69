import pytest

EMAIL = "ada.lovelace@example.com"
START = {"seq": 0, "at": 0}


async def time_out(server, tab):
    await server.clock.advance(minutes=30)
    await tab.sync()
    assert tab.state["status"] == "idle"


async def can_resume(server, after=START):
    peer = await server.peer()
    await peer.send({"type": "subscribe", "session": "s1", "after": after})
    return (await peer.until("ready"))[-1]["resumed"]


async def test_a_session_goes_idle_once_and_the_next_change_wakes_it(server, tab):
    await tab.op("session.update", title="First")
    await server.clock.advance(minutes=20)
    await tab.op("session.update", title="Second")
    await server.clock.advance(minutes=29)
    assert await tab.op("session.update", title="Second") is None
    assert tab.state["status"] == "active"
    await server.clock.advance(minutes=2)
    event = await tab.next_event()
    assert event["name"] == "session-timeout"
    assert event["data"] == {"sessionId": "s1", "duration": 31 * 60_000}
    assert event["patch"] == [["set", ["status"], "idle"]]

    await server.clock.advance(hours=2)
    assert await tab.op("session.update", title="Second") is None
    assert (tab.seq, tab.state["status"]) == (3, "idle")
    await tab.op("session.update", title="Third")
    assert tab.state["status"] == "active"
    assert tab.state["context"]["session"]["restored"] is True
    assert tab.state["context"]["session"]["restoredAt"] == server.clock.now()
    await time_out(server, tab)
    assert await can_resume(server)


async def test_timers_that_fell_due_while_the_server_was_down_fire_in_order(server, tab):
    await tab.op("component.register", componentId="c", type="cart")
    await tab.op("message.add", type="assistant", streaming=True)
    await server.restart(down_for=2 * 3600)
    tab.peer = await server.peer()
    await tab.subscribe(after=tab.position)
    assert [event["name"] for event in tab.events[2:]] == [
        "message-ended",
        "session-timeout",
        "component-cleaned-up",
    ]
    assert tab.state["status"] == "idle"


async def test_profiles_and_unused_sessions_do_not_time_out(server, tab):
    profile = await server.tab("~ada")
    await profile.op("preferences.update", updates={"theme": "dark"})
    await profile.op("message.add", type="assistant", streaming=True)
    await server.clock.advance(hours=48)
    assert [event["name"] for event in await profile.sync()] == ["message-ended"]
    assert await tab.sync() == []


@pytest.mark.parametrize(
    "since",
    [None, ("context.update", {"updates": {"user": None}}), ("session.clear", {})],
    ids=["held", "removed", "cleared"],
)
async def test_a_timeout_leaves_no_trace_of_a_sensitive_value(server, tab, since):
    await tab.op("context.update", updates={"user": {"name": "Ada", "email": EMAIL}})
    if since:
        await tab.op(since[0], **since[1])
    assert EMAIL.encode() in server.stored_bytes()
    await time_out(server, tab)
    assert tab.state["context"].get("user") == (None if since else {"name": "Ada"})
    assert EMAIL not in str(tab.events[-1])
    assert EMAIL.encode() not in server.stored_bytes()
    assert not await can_resume(server)


async def test_only_a_new_sensitive_value_costs_the_log_again(server, tab):
    await tab.op("context.update", updates={"user": {"name": "Ada"}})
    await time_out(server, tab)
    assert await can_resume(server)
    await tab.op("context.update", updates={"user": {"email": EMAIL}})
    await tab.op("context.update", updates={"user": {"email": None}})
    await time_out(server, tab)
    assert EMAIL.encode() not in server.stored_bytes()

    await tab.op("context.update", updates={"user": {"name": "Ada L."}})
    position = tab.position
    await tab.op("session.update", title="Later")
    await time_out(server, tab)
    assert await can_resume(server, position)


async def test_the_sensitive_paths_are_a_setting(serve):
    paths = "preferences.card preferences.card.number context.business.searchHistory"
    server = await serve(sensitive_paths=paths)
    tab = await server.tab()
    await tab.op("context.update", updates={"user": {"email": EMAIL}})
    await tab.op("preferences.update", updates={"card": {"number": "4111-1111"}, "theme": "dark"})
    await tab.op("message.add", type="user", content="Shoes")
    await time_out(server, tab)
    assert tab.state["preferences"] == {"theme": "dark"}
    assert tab.state["context"]["business"] == {}
    assert tab.state["context"]["user"] == {"email": EMAIL}
    assert b"4111-1111" not in server.stored_bytes()


async def test_a_path_that_became_sensitive_later_is_scrubbed_too(server, tab):
    await tab.op("preferences.update", updates={"phone": "555-0100"})
    await server.restart(sensitive_paths="preferences.phone")
    await time_out(server, await server.tab())
    assert b"555-0100" not in server.stored_bytes()
