"""What users and staff each get of a session. `test_secrecy.py` tries whole histories."""

import asyncio
import json
from dataclasses import dataclass
from functools import partial

import pytest

from harness import ManualClock, Tab, make_token, refused
from harness.frames import op, subscribe, types
from harness.http import Events, failure
from sessionwire.protocol import SessionwireError
from sessionwire.server import ConfigurationError, Sessionwire


@dataclass
class Risk:
    reason: str = ""


def with_risk(wire, audience="staff"):
    risk = wire.feature("risk", Risk, audience=audience)

    @risk.op
    def flag(state: Risk, reason: str) -> None:
        if not reason:
            raise SessionwireError("conflict", f"It is flagged for {state.reason}.")
        state.reason = reason


def confide(tab, **updates):
    return tab.op("context.update", updates=updates, audience="staff")


def hello(role, sub="olga"):
    return {"type": "hello", "token": make_token(sub, role)}


def hidden(event):
    stamp = {key: event[key] for key in ("type", "session", "seq", "at")}
    return stamp | {"name": "hidden", "data": {}, "patch": []}


async def test_users_get_a_hidden_event_from_any_node_and_it_is_no_activity(serve, store):
    clock = ManualClock()
    here, there = [await serve(store, clock=clock, retention="1h") for _ in range(2)]
    staff, far_staff = await here.tab(), await there.tab(sub="olga", role="operator")
    users = [await here.tab(sub="ada", role="user"), await there.tab(sub="vi", role="viewer")]
    empty = json.dumps(staff.state)
    assert await confide(staff, nothing=None) is None
    event = await confide(staff, prompt="rhubarb")
    assert event["data"] == {"keys": ["prompt"], "audience": "staff"}
    assert await far_staff.next_event() == event
    assert far_staff.state == json.loads(empty) | {"staffContext": {"prompt": "rhubarb"}}
    for user in users:
        assert (await user.next_event(), json.dumps(user.state)) == (hidden(event), empty)

    await clock.advance(minutes=59)
    assert await staff.sync() == []
    await confide(staff, prompt="later")
    await clock.advance(minutes=2)
    assert (await here.tab()).seq == 0


async def test_a_resume_needs_the_copys_audience_once_there_was_staff_content(serve, http):
    server = await serve()
    tab = await server.tab()
    await tab.op("session.update", title="Trip")
    after, api = tab.position, http(server.url, make_token("ada", "user"))

    async def answer(role, **held):
        peer = await server.peer("olga", role)
        await peer.send(subscribe(after=after) | held)
        return (await peer.until("ready"))[:-1]

    async def poll(query):
        headers = {"Last-Event-ID": "{seq}:{at}".format(**after)}
        response = await api.get(f"/v1/sessions/s1/events?follow=false{query}", headers=headers)
        return (await Events(response).until())[:-1]

    assert await answer("user") == await answer("user", audience="staff") == await poll("") == []
    event = await confide(tab, prompt="rhubarb")
    await server.restart()
    assert await answer("operator", audience="staff") == [event]
    assert await answer("user", audience="user") == await poll("&audience=user") == [hidden(event)]
    assert failure(await api.get("/v1/sessions/s1/events?audience=all")) == (400, "invalid")

    after = {"seq": event["seq"], "at": event["at"]}
    await (await server.tab()).op("session.clear")  # A client may still hold what it removed.
    for messages in (await answer("user", audience="staff"), await answer("user"), await poll("")):
        assert types(messages) == ["snapshot"]
    assert types(await answer("operator", audience="user")) == ["snapshot"]


async def test_nothing_for_staff_follows_a_users_welcome(serve, store):
    server = await serve(store)
    tab, olga = await server.tab(), await server.peer("olga", "operator")
    await confide(tab, prompt="rhubarb")
    await olga.send(subscribe(), subscribe("plain"))
    for _ in range(2):
        await olga.until("ready")

    store.hold()
    writing = asyncio.create_task(confide(tab, prompt="more rhubarb"))
    await store.committing.wait()
    await olga.send(subscribe(), hello("user"), op("mine"))
    await server.wire.sessions()
    await (await server.peer()).ask({"type": "ping"})
    store.may_commit.set()
    await writing
    assert types(await olga.until("welcome")) == ["event", "snapshot", "ready", "welcome"]
    after = await olga.until("ack")
    assert types(after) == ["snapshot", "ready", "event", "ack"]

    # The session that had no staff content needed no snapshot, and has changed sides too.
    event = await confide(await server.tab("plain"), prompt="rhubarb")
    assert await olga.receive() == hidden(event)
    assert "rhubarb" not in json.dumps(after)
    await olga.send(hello("operator"))
    back = [message for _ in range(2) for message in await olga.until("ready")]
    assert json.dumps(back).count("rhubarb") == 2


async def test_a_users_refusals_tell_nothing(serve):
    server = await serve(setup=with_risk, max_state_bytes=4000)
    olga = await server.tab(sub="olga", role="operator")
    await olga.op("risk.flag", reason="rhubarb" * 500)
    with refused("too_large", "staff content"):
        await olga.op("risk.flag", reason="rhubarb" * 600)

    errors = []
    for session in ("s1", "s2"):
        ada = await server.tab(session, "ada", "user")
        absent = [[[], ada.state], [["risk"], None], [["risk", "reason"], None]]
        await ada.op("preferences.update", updates={"a": "x" * 3000}, expect=absent)
        with refused("forbidden", "operator"):
            await ada.op("risk.flag", reason="")
        errors.append(await ada.peer.ask(op("big", session=session, content="x" * 1000)))
    assert errors[0]["code"] == "too_large"
    assert errors[0]["message"] == errors[1]["message"]

    await olga.sync()
    assert "rhubarb" in (await olga.peer.ask(op("#w:1", "risk.flag", reason="")))["message"]
    as_user = await (await server.peer("olga", "user")).ask(op("#w:1"))
    assert (as_user["code"], "rhubarb" in as_user["message"]) == ("conflict", False)


@pytest.mark.parametrize("later", [None, partial(with_risk, audience="user")])
async def test_what_was_stored_for_staff_stays_theirs(serve, later):
    server = await serve(setup=with_risk)
    event = await (await server.tab()).op("risk.flag", reason="rhubarb")
    await confide(await server.tab(), prompt="rhubarb")
    server.setup = later
    await server.restart()
    await server.wire.fork("s1", to="copy")
    for session in ("s1", "copy"):
        ada, staff = await server.tab(session, "ada", "user"), await server.tab(session)
        assert "rhubarb" not in json.dumps(ada.state)
        assert json.dumps(staff.state).count("rhubarb") == 2
    peer = await server.peer("ada", "user")
    first = await peer.ask(subscribe(after={"seq": 0, "at": 0}) | {"audience": "user"})
    assert first == hidden(event)
    if later:
        with refused("forbidden", "for staff"):
            await ada.op("risk.flag", reason="")
        event = await staff.op("risk.flag", reason="more")
        assert await ada.sync() == [hidden(event)]
        await staff.op("session.clear")
        await ada.op("risk.flag", reason="mine")
        assert ada.state["risk"] == {"reason": "mine"}


async def test_a_feature_that_becomes_staffs_leaves_users_copies(serve):
    server = await serve(setup=partial(with_risk, audience="user"))
    before = await server.tab(sub="ada", role="user")
    await before.op("risk.flag", reason="rhubarb")
    server.setup = with_risk
    await server.restart()
    for after in (before.position, {"seq": 0, "at": 0}):
        ada = Tab(await server.peer("ada", "user"), "s1")
        ada.state, ada.seq = before.state, after["seq"]
        await ada.peer.send(subscribe(after=after) | {"audience": "user"})
        ada._take(messages := await ada.peer.until("ready"))
        assert "rhubarb" not in json.dumps([messages, ada.state])
    assert (await server.tab()).state["risk"] == {"reason": "rhubarb"}


def test_a_staff_feature_has_no_ops_for_users():
    wire = Sessionwire(open=True)
    with pytest.raises(ConfigurationError, match="must be operator, service or admin"):
        wire.feature("risk", Risk, audience="staff").op(role="user")
    with pytest.raises(ConfigurationError, match="user or staff"):
        wire.feature("other", Risk, audience="operator")


async def test_handlers_and_hooks_get_staff_content(serve):
    seen = []

    def setup(wire):
        with_risk(wire)
        wire.before("risk.flag")(lambda op: seen.append(op.state.get("staffContext")))

        @wire.on("risk.flag")
        async def flagged(session, event):
            seen.append((event.data, event.by, session.state["risk"]))
            await session.update_context({"score": 1}, audience="staff")

    server = await serve(setup=setup)
    olga = await server.tab(sub="olga", role="operator")
    await olga.op("risk.flag", reason="a")
    await server.wire.idle("s1")
    await olga.op("risk.flag", reason="a")
    assert seen == [None, ({"reason": "a"}, "olga", {"reason": "a"}), {"score": 1}]


@pytest.mark.parametrize("status", ["new", "active", "idle"])
async def test_a_sensitive_value_for_staff_is_scrubbed_with_or_without_a_timeout(serve, status):
    server = await serve(sensitive_paths=["staffContext.card"])
    tab, ada = await server.tab(), await server.tab(sub="ada", role="user")
    if status != "new":
        await tab.op("session.update", title="Trip")
    await server.clock.advance(minutes=31 if status == "idle" else 0)
    await confide(tab, card="rhubarb", score=1)
    await server.clock.advance(minutes=31)
    await tab.sync()
    assert tab.state["staffContext"] == {"score": 1}
    assert "card" not in json.dumps(await ada.sync())
    await server.stop()
    assert b"rhubarb" not in server.stored_bytes()


async def test_an_operator_is_not_trusted(serve, http):
    server = await serve(rate=1, burst=9, registered_forms_only=True)
    api = http(server.url, server.wire.token("olga", "operator"))
    profile = (await server.peer("ada", "user")).welcome["profile"]
    assert (await api.get("/v1/workflows")).status_code == 200
    for method, path, body in [
        ("GET", profile, None),
        ("GET", "s1/export", None),
        ("POST", "s1/fork", None),
        ("DELETE", "s1", None),
        ("GET", "s1/queries/secrets?formId=f", None),
        ("POST", "s1/ops", {"op": "session.clear"}),
        ("POST", "s1/ops", {"op": "context.update", "args": {"updates": {}, "audience": "staff"}}),
    ]:
        response = await api.request(method, f"/v1/sessions/{path}", json=body)
        assert failure(response) == (403, "forbidden"), path
    start = {"op": "form.start", "args": {"formId": "f", "formType": "t", "schema": {}}}
    assert failure(await api.post("/v1/sessions/s1/ops", json=start))[1] == "forbidden"
    assert failure(await api.get("/v1/sessions/s1")) == (429, "rate_limited")
