import pytest

from harness import refused

FILE = {"id": "f", "type": "file", "url": "https://example.com/a.png", "mediaType": "image/png"}
TOOL = {"id": "t", "type": "tool", "name": "search", "input": {}, "state": "running"}


def contents(tab):
    return [message["content"] for message in tab.state["messages"]]


async def test_the_first_message_starts_the_session(serve):
    server = await serve(analysis=False)
    ada, now = await server.tab(sub="ada", role="user"), server.clock.now()
    event = await ada.op("message.add", type="user", content="Hello")
    assert (event["name"], event["data"]["messageId"][0]) == ("message-added", "~")
    assert ada.state["messages"] == [
        {
            "id": event["data"]["messageId"],
            "type": "user",
            "content": "Hello",
            "timestamp": now,
            "status": "done",
            "by": "ada",
        }
    ]
    assert ada.state["metadata"] == {"messageCount": 1, "startedAt": now, "lastActiveAt": now}
    assert ada.state["context"] == {
        "session": {"interactionCount": 1, "startTime": now, "lastInteraction": now},
        "business": {},
        "ai": {},
    }


async def test_an_answer_is_activity_but_no_interaction(server, tab):
    start = server.clock.now()
    await tab.op("message.add", type="user", content="Hello", messageId="q")
    await server.clock.advance(1)
    await tab.op("message.add", type="assistant", replyTo="q", metadata={"a": 1, "b": None})
    assert tab.state["messages"][1]["replyTo"] == "q"
    assert tab.state["messages"][1]["metadata"] == {"a": 1}
    assert tab.state["metadata"]["startedAt"] == start
    assert tab.state["metadata"]["lastActiveAt"] == start + 1000
    assert tab.state["context"]["session"]["lastInteraction"] == start
    assert tab.state["context"]["session"]["interactionCount"] == 1


async def test_a_bad_message_is_refused_by_the_name_of_its_field(tab):
    await tab.op("message.add", type="user", messageId="taken")
    for code, naming, args in [
        ("conflict", "taken", {"messageId": "taken"}),
        ("invalid", "messageId", {"messageId": "~7"}),
        ("not_found", "replyTo", {"replyTo": "nothing"}),
        ("invalid", "content", {"content": {"type": "card"}}),
        ("invalid", "content", {"type": "component", "content": "text"}),
        ("invalid", "type", {"type": "component", "content": {"summary": "s"}}),
        (
            "invalid",
            "componentId",
            {"type": "component", "content": {"type": "c", "componentId": 1}},
        ),
        ("invalid", "id", {"parts": [{"type": "text", "text": ""}]}),
        ("invalid", "type", {"parts": [{"id": "p", "type": ["text"]}]}),
        ("invalid", "text", {"parts": [{"id": "p", "type": "text", "text": 1}]}),
        ("invalid", "name", {"parts": [{"id": "p", "type": "tool", "state": "running"}]}),
        ("invalid", "size", {"parts": [FILE | {"size": -1}]}),
        ("invalid", "parts[1]", {"parts": [FILE, FILE]}),
    ]:
        with refused(code, naming):
            await tab.op("message.add", **{"type": "assistant", **args})
    assert tab.seq == 1


async def test_a_user_adds_only_finished_user_messages_with_text_and_files(ada):
    for args in [
        {"type": "assistant"},
        {"type": "system"},
        {"type": "component", "content": {"type": "card"}},
        {"type": "user", "streaming": True},
        {"type": "user", "parts": [TOOL]},
        {"type": "user", "parts": [{"id": "p", "type": "chart"}]},
    ]:
        with refused("forbidden"):
            await ada.op("message.add", **args)
    parts = [FILE, {"id": "p", "type": "text", "text": "Look"}]
    await ada.op("message.add", type="user", parts=parts)
    assert ada.state["messages"][0]["parts"] == parts


async def test_a_user_changes_only_their_own_messages(server, ada):
    bob = await server.tab(sub="bob", role="user")
    backend_for_ada = await server.tab(sub="ada")
    await bob.op("message.add", type="user", messageId="bobs")
    await backend_for_ada.op("message.add", type="assistant", messageId="bots")
    for message_id in ("bobs", "bots"):
        for op in ("message.update", "message.retry", "message.remove"):
            with refused("forbidden", message_id):
                await ada.op(op, messageId=message_id)


async def test_an_op_on_an_unknown_message_is_not_found(tab):
    for op, args in {
        "append": {"text": "a"},
        "part": {"part": TOOL},
        "end": {},
        "cancel": {},
        "respond": {"partId": "t", "value": 1},
        "resume": {},
        "retry": {},
        "update": {},
        "react": {"value": 1},
        "remove": {},
    }.items():
        with refused("not_found", "nothing"):
            await tab.op(f"message.{op}", messageId="nothing", **args)


async def test_new_content_is_an_edit_and_metadata_merges(server, ada):
    await ada.op(
        "message.add", type="user", content="Helo", messageId="m", metadata={"a": {"b": 1}}
    )
    await ada.op("message.update", messageId="m", content="Helo", metadata={"a": {"c": 2}})
    message = ada.state["messages"][0]
    assert message["metadata"] == {"a": {"b": 1, "c": 2}}
    assert "editedAt" not in message
    assert (
        await ada.op("message.update", messageId="m", metadata={"a": {"c": 2}, "z": None}) is None
    )

    await server.clock.advance(1)
    event = await ada.op("message.update", messageId="m", content="Hello", metadata={"a": None})
    assert (event["name"], event["data"]) == ("message-updated", {"messageId": "m"})
    assert (message["content"], message["editedAt"]) == ("Hello", server.clock.now())
    assert "metadata" not in message
    assert await ada.op("message.update", messageId="m", metadata={"a": None}) is None


async def test_everyone_has_one_reaction_to_any_message(tab, ada):
    await tab.op("message.add", type="assistant", messageId="m")
    await tab.op("message.react", messageId="m", value=1)
    event = await ada.op("message.react", messageId="m", value=1)
    assert (event["name"], event["data"]) == ("message-reacted", {"messageId": "m"})
    assert await ada.op("message.react", messageId="m", value=1) is None
    assert await ada.op("message.react", messageId="m", value=True)
    assert ada.state["messages"][0]["reactions"] == {"backend": 1, "ada": True}
    await ada.op("message.react", messageId="m", value=None)
    assert ada.state["messages"][0]["reactions"] == {"backend": 1}
    assert await ada.op("message.react", messageId="m", value=None) is None
    await tab.op("message.react", messageId="m", value=None)
    assert "reactions" not in tab.state["messages"][0]


async def test_a_removed_message_is_gone_and_its_id_is_free(ada):
    await ada.op("message.add", type="user", content="oops", messageId="m")
    await ada.op("message.add", type="user", content="kept")
    event = await ada.op("message.remove", messageId="m")
    assert (event["name"], event["data"]) == ("message-removed", {"messageId": "m"})
    assert ada.state["metadata"]["messageCount"] == 1
    await ada.op("message.add", type="user", content="again", messageId="m")
    assert contents(ada) == ["kept", "again"]


async def test_a_retry_puts_aside_what_followed_and_applies_the_edit(server, tab, ada):
    await tab.op("message.add", type="system", content="Welcome")
    await ada.op("message.add", type="user", content="Wether?", messageId="q", parts=[FILE])
    await tab.op("message.add", type="assistant", replyTo="q", messageId="a", streaming=True)
    await ada.op("message.add", type="user", content="Well?")
    with refused("forbidden", "parts[0]"):
        await ada.op("message.retry", messageId="q", parts=[TOOL])

    event = await ada.op("message.retry", messageId="q", content="Weather?", parts=[])
    assert (event["name"], event["data"]) == ("message-retried", {"messageId": "q"})
    assert contents(ada) == ["Welcome", "Weather?"]
    assert ada.state["metadata"]["messageCount"] == 2
    assert ada.state["messages"][1]["editedAt"] == server.clock.now()
    assert "parts" not in ada.state["messages"][1]
    with refused("not_found"):
        await tab.op("message.append", messageId="a", text="late")
    await server.clock.advance(minutes=3)
    assert await ada.sync() == []  # The removed stream took its timeout with it.


async def test_a_retry_with_nothing_to_change_still_makes_an_event(ada):
    await ada.op("message.add", type="user", content="Hello", messageId="q")
    event = await ada.op("message.retry", messageId="q", content="Hello")
    assert [step[1][-1] for step in event["patch"]] == ["version", "versions"]


@pytest.mark.parametrize("person", ["user", "assignee"])
async def test_a_user_cannot_retry_over_another_persons_words(server, tab, ada, person):
    await ada.op("message.add", type="user", messageId="q")
    if person == "user":
        bob = await server.tab(sub="bob", role="user")
        await bob.op("message.add", type="user")
    else:
        await tab.op("session.update", assignee="sam")
        await tab.op("message.add", type="assistant", content="Sam here")
        await tab.op("session.update", assignee=None)
    with refused("conflict", "Another person"):
        await ada.op("message.retry", messageId="q")
    await tab.op("message.retry", messageId="q")
    assert await ada.op("message.retry", messageId="q")


async def test_no_op_takes_a_message_past_its_size(serve):
    tab = await (await serve(max_message_bytes=1000)).tab()
    with refused("too_large", "1000"):
        await tab.op("message.add", type="user", content="é" * 500)
    parts = [TOOL | {"state": "awaiting"}]
    await tab.op("message.add", type="assistant", messageId="m", parts=parts, streaming=True)
    big = "x" * 900
    for op, args in [
        ("append", {"text": big}),
        ("part", {"part": TOOL | {"output": big}}),
        ("respond", {"partId": "t", "value": big}),
        ("update", {"content": big}),
        ("update", {"metadata": {"note": big}}),
        ("retry", {"content": big}),
        ("react", {"value": big}),
        ("end", {"metadata": {"note": big * 3}}),
    ]:
        with refused("too_large"):
            await tab.op(f"message.{op}", messageId="m", **args)
    assert tab.seq == 1


async def test_a_message_over_a_lowered_limit_can_still_shrink(server, tab):
    await tab.op("message.add", type="assistant", messageId="m", content="x" * 3000)
    await server.restart(max_message_bytes=1000)
    tab = await server.tab()
    assert await tab.op("message.update", messageId="m", content="x" * 2000)
