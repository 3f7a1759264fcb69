"""What was taken back stays gone, and a user can't walk around the app's rules."""

import json

import pytest

from harness import Tab, refused

ORDER = {"type": "object", "properties": {"seats": {"type": "integer", "minimum": 1}}}


@pytest.fixture
async def server(serve, any_store):
    return await serve(any_store)


async def resumed_from(server, position):
    viewer = Tab(await server.peer("eve", "viewer"), "s1")
    await viewer.peer.send({"type": "subscribe", "session": "s1", "after": position})
    return await viewer.peer.until("ready")


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("message.remove", {"messageId": "m"}),
        ("message.update", {"messageId": "m", "content": "edited"}),
        ("message.retry", {"messageId": "m", "content": "edited"}),
        ("message.retry", {"messageId": "first"}),
        ("session.clear", {}),
    ],
)
async def test_a_message_that_was_taken_back_reaches_no_new_viewer(server, tab, name, args):
    await tab.op("message.add", type="user", content="hello", messageId="first")
    guessable = tab.position
    await tab.op("message.add", type="user", content="rhubarb", messageId="m")
    await tab.op("message.add", type="assistant", content="Noted")
    up_to_date = tab.position
    await tab.op(name, **args)
    await server.restart()

    for position in ({"seq": 0, "at": 0}, guessable):
        assert "rhubarb" not in json.dumps(await resumed_from(server, position))
    assert (await resumed_from(server, up_to_date))[-1]["resumed"]
    searches = tab.state["context"]["business"].get("searchHistory", [])
    assert [each["terms"] for each in searches] == ([] if name == "session.clear" else [["hello"]])


@pytest.mark.parametrize(
    ("name", "given", "taken_back"),
    [
        ("preferences.update", {"updates": {"a": "rhubarb"}}, {"updates": {"a": None}}),
        ("context.update", {"updates": {"a": "rhubarb"}}, {"updates": {"a": None}}),
        ("session.update", {"title": "rhubarb"}, {"title": None}),
        (
            "form.start",
            {"formId": "f", "formType": "t", "data": {"a": "rhubarb"}},
            {"formId": "f", "formType": "t", "reset": True},
        ),
    ],
)
async def test_nor_does_a_deleted_value(server, tab, name, given, taken_back):
    await tab.op(name, **given)
    await tab.op(name, **taken_back)
    assert "rhubarb" not in json.dumps(await resumed_from(server, {"seq": 0, "at": 0}))


async def test_once_a_form_is_registered_users_start_no_other_type(serve, any_store):
    server = await serve(any_store, setup=lambda wire: wire.register_form("order", ORDER))
    ada = await server.tab(sub="ada", role="user")
    with refused("forbidden", "not registered"):
        await ada.op("form.start", formId="f", formType="Order", data={"seats": -5})

    await server.restart(registered_forms_only=False)
    ada = await server.tab(sub="ada", role="user")
    assert await ada.op("form.start", formId="f", formType="survey")


@pytest.mark.parametrize("user_came_first", [False, True])
async def test_a_user_never_replaces_the_backends_schema(server, tab, ada, user_came_first):
    start = {"formId": "f", "formType": "order"}
    if user_came_first:
        await ada.op("form.start", **start, schema=ORDER)
    await tab.op("form.start", **start, schema=ORDER)
    for reset in (False, True):
        await ada.op("form.start", **start, schema={}, reset=reset)
        assert ada.state["forms"]["f"]["schema"] == ORDER

    await tab.op("form.complete", formId="f")
    await server.clock.advance(minutes=6)
    await server.wire.fork("s1", to="s2")
    for each in (ada, await server.tab("s2", "ada", "user")):
        await each.op("form.start", **start, schema={}, reset=True, data={"seats": -5})
        assert (await each.op("form.submit", formId="f"))["name"] == "form-rejected"


async def test_a_schema_from_before_its_type_was_registered_submits_nothing(server, ada):
    await ada.op("form.start", formId="f", formType="order", schema={}, data={"seats": -5})
    server.wire.register_form("order", ORDER)
    with refused("forbidden", "Start it again"):
        await ada.op("form.submit", formId="f")
    await ada.op("form.start", formId="f", formType="order")
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-rejected"


async def profile_of(server, sub):
    peer = await server.peer(sub, "user", [])
    profile = Tab(peer, peer.welcome["profile"])
    await profile.subscribe()
    return profile


async def test_a_token_with_no_grants_starts_no_work_in_its_profile(serve, any_store):
    calls = []

    def setup(wire):
        wire.reply(lambda session, message: calls.append("reply"))
        wire.on("form-submitted", "preferences-updated")(lambda _, event: calls.append(event.name))

    server = await serve(any_store, setup=setup)
    profile = await profile_of(server, "eve")
    await profile.op("message.add", type="user", content="Write me a novel")
    await profile.op("form.start", formId="f", formType="t")
    with refused("forbidden", "profile"):
        await profile.op("form.submit", formId="f")
    await profile.op("preferences.update", updates={"theme": "dark"})
    await server.wire.idle(profile.session)
    assert calls == ["preferences-updated"]


async def test_a_profiles_forms_lose_their_sensitive_values_too(serve, any_store):
    server = await serve(any_store, sensitive_paths="preferences.address")
    profile = await profile_of(server, "ada")
    await profile.op("preferences.update", updates={"address": "1 Main St"})
    await server.clock.advance(hours=1)
    schema = {"properties": {"pin": {"x-secret": True}, "email": {"x-sensitive": True}}}
    data = {"pin": "1234", "email": "a@example.com"}
    await profile.op("form.start", formId="f", formType="t", schema=schema, data=data)
    await server.clock.advance(minutes=30)
    await profile.sync()

    state = profile.state
    assert (state["forms"]["f"]["data"], state["status"]) == ({}, "active")
    assert state["preferences"] == {"address": "1 Main St"}


@pytest.mark.parametrize("edit", ["message.update", "message.retry"])
async def test_a_log_of_version_1_replays_no_edited_text(server, tab, monkeypatch, edit):
    with monkeypatch.context() as version_1:
        version_1.setattr("sessionwire.kernel.envelope.FORMAT", b"\x01")
        version_1.setattr("sessionwire.kernel.transaction.Transaction.retract", lambda _: None)
        await tab.op("message.add", type="user", content="my password", messageId="m")
        await tab.op(edit, messageId="m", content="sorry")
    peer = await server.peer()
    await peer.send({"type": "subscribe", "session": "s1", "after": {"seq": 0, "at": 0}})
    assert "my password" not in str(await peer.until("ready"))
