"""What becomes of the bot's work when a person takes over, and hands back."""

import asyncio

import pytest

from harness.model import Model, ask, settled, until


@pytest.mark.parametrize("how", ["in place", "parked", "after a restart"])
async def test_an_approval_outlasts_a_takeover(serve, how):
    async def handler(session, message):
        if message["content"] == "hello":
            return
        async with session.stream() as reply:
            if message["type"] == "user":
                await reply.tool("refund", id="t", approval="staff")
            await reply.append(str(await reply.response("t")))
        await session.add_message("assistant", "Anything else?")

    server = await serve(setup=lambda wire: wire.reply(handler))
    ada = await server.tab(sub="ada", role="user")
    await ask(ada, "refund")
    await until(ada, "message-ended")
    if how == "parked":
        await ask(ada, "hello")
        await settled(server, ada)
    sam = await server.tab(sub="sam", role="operator")
    await sam.op("session.update", assignee="sam")
    if how == "after a restart":
        await server.restart()
        sam = await server.tab(sub="sam", role="operator")
    await sam.op("message.respond", messageId=sam.state["messages"][1]["id"], partId="t", value=7)
    assert (await settled(server, sam))[-1] == ("Anything else?", "done")
    tool, text = sam.state["messages"][1]["parts"]
    assert (tool["respondedBy"], text["text"]) == ("sam", "7")
    before = await settled(server, sam)
    await sam.op("session.update", assignee=None)
    assert await settled(server, sam) == before


@pytest.mark.parametrize(("value", "status"), [(True, "done"), (False, "cancelled")])
async def test_a_takeover_lets_an_approved_tool_finish(serve, value, status):
    started, paid = asyncio.Event(), asyncio.Event()

    async def handler(session, message):
        async with session.stream() as reply:
            await reply.tool("refund", id="t", approval="staff", audience="staff")
            await reply.response("t")
            started.set()
            await paid.wait()
            await reply.tool_result("t", "paid")

    server = await serve(setup=lambda wire: wire.reply(handler))
    await ask(await server.tab(sub="ada", role="user"), "refund")
    sam = await server.tab(sub="sam", role="operator")
    while sam.state["messages"][-1]["status"] != "waiting":
        await until(sam, "message-ended")
    asked = sam.state["messages"][1]["id"]
    await sam.op("message.respond", messageId=asked, partId="t", value=value)
    await started.wait()
    for assignee in "sam", "bo":
        await sam.op("session.update", assignee=assignee)
    paid.set()
    await sam.op("session.update", assignee=None)
    assert (await settled(server, sam))[1:] == [("", status)]


@pytest.mark.parametrize(
    ("steps", "answered"),
    [
        ("", "first"),
        ("answer", None),
        ("stop", None),
        ("note reassign", "first"),
        ("answer second third", "third"),
        ("second answer-second", "first"),
        ("answer second restart reassign", "second"),
        ("stop retry", "first"),
    ],
)
async def test_a_hand_back_gives_the_bot_the_latest_open_question_once(serve, steps, answered):
    model = Model()
    server = await serve(setup=lambda wire: wire.reply(model), state_messages=2)
    ada, sam = await server.tab(sub="ada", role="user"), await server.tab("s1", "sam", "operator")
    ids = {"first": await ask(ada, "first")}
    await model.asked.get()
    await sam.op("session.update", assignee="sam")
    for step in steps.split():
        match step.split("-"):
            case ["answer", *to]:
                await sam.op("message.add", type="assistant", replyTo=ids[to[0]] if to else None)
            case ["note"]:
                await sam.op("message.add", type="system", audience="staff")
            case ["reassign"]:
                await sam.op("session.update", assignee="bo")
            case ["stop"]:
                await ada.op("message.cancel")
            case ["retry"]:
                await ada.op("message.retry", messageId=ids["first"])
            case ["restart"]:
                await server.restart()
                sam = await server.tab("s1", "sam", "operator")
            case _:
                ids[step] = await ask(ada, step)
    await settled(server, sam)
    model.say("Here", None, "Again", None)
    for assignee in (None, "sam", None):
        await sam.op("session.update", assignee=assignee)
        await settled(server, sam)
    history = (await sam.query("history"))["messages"]
    answers = [(m["replyTo"], m["content"]) for m in history if m["by"] == "server"]
    assert [each for each in answers if each[1]] == ([(ids[answered], "Here")] if answered else [])


async def test_a_question_that_the_bot_handed_over_does_not_come_back(serve):
    calls = []

    async def handler(session, message):
        calls.append(message["content"])
        await session.update(assignee="sam")

    server = await serve(setup=lambda wire: wire.reply(handler))
    tab = await server.tab()
    await ask(tab, "A person, please")
    await settled(server, tab)
    await tab.op("session.update", assignee=None)
    await settled(server, tab)
    assert len(calls) == 1
