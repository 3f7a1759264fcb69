"""What every kind of session does alike: remote and in process, async and blocking."""

import asyncio
from dataclasses import dataclass
from datetime import date
from functools import reduce

import pytest
from pydantic import BaseModel, Field, computed_field

from sessionwire.client import SessionwireError
from sessionwire.protocol.ops import OPS
from sessionwire.protocol.queries import QUERIES

LEAD = {
    "type": "object",
    "properties": {"email": {"type": "string"}, "pets": {"type": "array", "items": {}}},
    "required": ["email"],
    "x-steps": [["email"], ["pets"]],
}


@pytest.fixture
def session(any_session):
    return any_session


async def test_every_op_and_query_has_a_verb(session, server, monkeypatch):
    used = set()
    for kind in ("op", "query"):
        send = getattr(session._backend, kind)
        monkeypatch.setattr(
            session._backend, kind, lambda name, *a, send=send: used.add(name) or send(name, *a)
        )

    question = await session.add_message("user", "Helo", metadata={"a": 1})
    await session.update_message(question, "Hello", metadata={"b": 2})
    await session.react(question, "👍")
    asked = session.state["messages"][0]
    assert (asked["id"], asked["content"]) == (question, "Hello")
    assert (asked["metadata"], asked["reactions"]) == ({"a": 1, "b": 2}, {"server": "👍"})

    reply = await session.add_message("assistant", reply_to=question, streaming=True)
    await session.append_text(reply, "Hi")
    tool = {"id": "t", "type": "tool", "name": "pay", "input": {}, "state": "awaiting"}
    await session.set_part(reply, tool)
    await session.end_message(reply, "waiting")
    await session.respond(reply, "t", False)
    await session.resume_message(reply)
    await session.cancel_message(reply)
    answer = session.state["messages"][1]
    assert (answer["content"], answer["status"]) == ("Hi", "cancelled")
    assert answer["parts"][0]["response"] is False

    await session.stop()
    await session.retry_message(question, "Again")
    assert [m["content"] for m in await session.history()] == ["Again"]
    assert (await session.recent_context(1))["messages"][0]["content"] == "Again"
    assert [m["content"] for m in await session.read_version(question, 1)] == ["Hello", "Hi"]
    await session.switch_message(question, 1)
    assert [m["content"] for m in await session.history()] == ["Hello", "Hi"]
    await session.remove_message(question)

    form = session.form("lead")
    assert form.current is None
    await form.start("lead", LEAD)
    await form.reset()
    await form.set("email", "ada@example.com")
    await asyncio.gather(form.insert("pets", "cat"), form.insert("pets", "dog"))
    await form.remove("pets.0")
    await form.choose("pets", "cat", False)
    await form.keep()
    await form.step(2)
    assert await form.secrets() == {}
    assert await session.completed_forms() == {"forms": [], "cursor": None}
    await form.submit()
    await form.fail({"email": "Taken."})
    assert form.current["validation"]["errors"] == {"email": "Taken."}
    await form.complete({"ticket": 7})
    assert form.current["data"] == {"email": "ada@example.com", "pets": ["dog"]}
    assert await form.fetch() == form.current

    cart = session.component("cart")
    await cart.register("cart", {"items": []})
    await cart.update({"open": True}, render_time=1.5)
    await cart.update(patch=[("add", ["items"], "tea")])
    await cart.interact("click")
    assert cart.current["state"] == {"items": ["tea"], "open": True}

    await session.record_command("qa", "gate", success=True, result={"a": 1}, error="Flaky")
    await session.activate_agent("dev")
    assert (await session.greeting("dev"))["continuingFrom"] == {"agent": "qa", "command": "gate"}
    await session.undo_command()
    [gate] = session.state["workflow"]["commandHistory"]
    assert (gate["result"], gate["error"]) == ({"a": 1}, "Flaky")
    assert gate["success"] is gate["undone"] is True

    await session.schedule("timer-a", after="1h")
    await session.unschedule("timer-a")
    await session.update_context({"user": {"name": "Ada"}})
    await session.update_preferences({"theme": "dark"})
    await session.update(title="Tea", labels=["new"])
    await session.update(labels=None)
    assert session.state["metadata"]["title"] == "Tea"
    assert "labels" not in session.state["metadata"]
    assert session.state == (await server.tab()).state
    await session.mark_read()
    await session.clear()
    assert used == OPS.keys() | (QUERIES.keys() - {"sessions", "workflows"})


async def test_ops_and_queries_by_name(session):
    ack = await session.op("message.add", {"type": "user", "content": "Hi"})
    assert ack.seq == session.seq == 1
    assert (await session.query("history", {"limit": 1}))["messages"] == session.state["messages"]


class Address(BaseModel):
    post_code: str = Field(alias="postCode")
    since: date = date(2020, 1, 2)
    latitude: float = 0

    @computed_field
    def area(self) -> str:
        return self.post_code[0]


@dataclass
class Delivery:
    to: object
    day: date = date(2030, 5, 6)


async def test_dataclasses_and_models_are_sent_as_objects(session):
    address = Address(postCode="0150")
    await session.op(
        "preferences.update", {"updates": {"next": [Delivery(address)], "to": address}}
    )
    to = {"postCode": "0150", "since": "2020-01-02", "latitude": 0}
    assert session.state["preferences"] == {"next": [{"to": to, "day": "2030-05-06"}], "to": to}

    nan = float("nan")
    for bad in Delivery(nan), Address(postCode="1", latitude=nan), Delivery(object()), Delivery:
        with pytest.raises(SessionwireError, match='invalid: "updates"'):
            await session.update_preferences({"bad": bad})


async def test_a_mistyped_op_is_refused_with_the_names_that_exist(session):
    with pytest.raises(SessionwireError, match=r'Unknown op "mesage.add".*message.add'):
        await session.op("mesage.add", {"type": "user", "content": "Hi"})


async def test_a_write_whose_expectation_fails_is_a_conflict(session):
    untitled = [(("metadata", "title"), None)]
    await session.update(title="First", expect=untitled)
    with pytest.raises(SessionwireError) as refusal:
        await session.update(title="Second", expect=untitled)
    assert refusal.value.code == "conflict"


async def test_history_joins_pages_that_the_server_cut_short(session):
    ids = await asyncio.gather(*(session.add_message("system", "x" * 200_000) for _ in range(8)))
    assert [m["id"] for m in await session.history(limit=7)] == ids[1:]
    assert [m["id"] for m in await session.history(before=ids[2])] == ids[:2]


async def test_a_bad_write_fails_alone(session):
    def nested(levels):
        return reduce(lambda value, _: [value], range(levels), 0)

    loop = []
    loop.append(loop)
    invalid = ["\ud83d", {"\ud83d": 1}, float("nan"), (float("inf"),), 2**53 + 1, 10**5000]
    invalid += [nested(40), nested(5000), loop, b"bytes", object()]
    writes = [session.update_preferences({"bad": value}) for value in invalid]
    writes += [session.op("\ud83d"), session.op("form.set", {"\ud83d": 1}), session.op("nothing")]
    writes += [session.clear(expect=[(["id"], float("nan"))])]
    too_large = [session.update_preferences({"bad": "é" * n}) for n in (150_000, 2_000_000)]
    good = session.update_preferences({"good": ("😀", 2**53)})

    *refusals, _ = await asyncio.gather(*writes, *too_large, good, return_exceptions=True)
    assert [each.code for each in refusals] == ["invalid"] * len(writes) + ["too_large"] * 2
    assert session.state["preferences"] == {"good": ["😀", 2**53]}


async def test_events_start_at_the_call_and_stay_as_they_came(session):
    await session.update(title="Before")
    events = session.events()
    reply = await session.add_message("assistant", "", streaming=True)
    await session.append_text(reply, "Later")
    added, appended = await anext(events), await anext(events)
    assert (added.name, appended.name) == ("message-added", "message-appended")
    assert "Later" not in str(added.patch)


async def test_presence_is_shared_with_the_tabs(session, client):
    theirs = await client.wire.session("s1")
    theirs.set_presence("reading")
    if setting := session.set_presence("typing"):
        await setting
    async for members in session.presence_updates():
        if len(members) == 2:
            break
    seen = {member.sub: member.data for member in session.presence.values()}
    assert seen == {"server": "typing", "backend": "reading"}
