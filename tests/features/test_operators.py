"""What an operator may do in a chat, and approvals that only staff may give."""

import pytest

from harness import refused

REFUND = {"id": "t", "type": "tool", "name": "refund", "state": "awaiting", "approval": "staff"}


@pytest.fixture
async def sam(server):
    return await server.tab(sub="sam", role="operator")


async def test_an_operator_adds_answers_and_changes_only_their_own(tab, ada, sam):
    await ada.op("message.add", type="user", messageId="q")
    await tab.op("message.add", type="assistant", messageId="bot")
    await tab.op("message.add", type="system", messageId="n", audience="staff")
    await sam.op("session.update", title="Refund", labels=["vip"], assignee="sam")
    await sam.op("message.add", type="assistant", messageId="a", replyTo="q")
    await sam.op("message.update", messageId="a", content="Hi", metadata={"operator": None})
    await sam.op("message.add", type="assistant", messageId="b", metadata={"operator": "Sam"})
    assert [m["metadata"]["operator"] for m in sam.state["messages"][2:]] == [True, "Sam"]
    await sam.op("message.remove", messageId="b")
    for args in (
        {"type": "user"},
        {"type": "user", "audience": "staff"},
        {"type": "system"},
        {"type": "component", "content": {"type": "cart"}},
        {"type": "assistant", "streaming": True},
        {"type": "assistant", "parts": [REFUND]},
    ):
        with refused("forbidden", "An operator"):
            await sam.op("message.add", **args)
    for id in ("q", "bot", "n"):
        for op in ("message.update", "message.remove"):
            with refused("forbidden", "not yours"):
                await sam.op(op, messageId=id)
    with refused("forbidden", "message.retry"):
        await sam.op("message.retry", messageId="a")
    with refused("forbidden", "message.switch"):
        await sam.op("message.switch", messageId="a", version=1)
    with refused("conflict", "Another person"):
        await ada.op("message.retry", messageId="q")


async def test_a_user_can_not_pass_for_staff(ada):
    await ada.op("message.add", type="user", messageId="q")
    text = {"id": "p", "type": "text", "text": ""}
    for op, args in (
        ("message.add", {"type": "user", "metadata": {"operator": True}}),
        ("message.update", {"messageId": "q", "metadata": {"operator": "Sam"}}),
        ("message.add", {"type": "system", "audience": "staff"}),
        ("message.add", {"type": "user", "audience": "staff"}),
        ("message.add", {"type": "user", "parts": [text | {"audience": "staff"}]}),
        ("message.retry", {"messageId": "q", "parts": [text | {"respondedBy": "sam"}]}),
    ):
        with refused("forbidden"):
            await ada.op(op, **args)


async def test_only_staff_answer_a_staff_approval_and_the_part_says_who_did(server, tab, ada, sam):
    async def is_waiting():
        return (await (await server.peer()).ask(listing))["value"]["sessions"][0]["waiting"]

    listing = {"type": "query", "id": "q", "query": "sessions", "args": {}}
    await tab.op("message.add", type="assistant", messageId="a", streaming=True)
    with refused("invalid", "approval"):
        await tab.op("message.part", messageId="a", part=REFUND | {"approval": "Staff"})
    assert not await is_waiting()
    await tab.op("message.part", messageId="a", part=REFUND)
    assert await is_waiting()
    bare = {key: REFUND[key] for key in ("id", "type", "name", "state")}
    assert await tab.op("message.part", messageId="a", part=bare) is None
    with refused("forbidden", "Only staff"):
        await ada.op("message.respond", messageId="a", partId="t", value=True)
    await sam.op("message.respond", messageId="a", partId="t", value=True)
    await tab.op("message.part", messageId="a", part=bare | {"state": "done"})
    assert tab.state["messages"][0]["parts"][0]["respondedBy"] == "sam"
    assert not await is_waiting()
    await tab.op("message.part", messageId="a", part=bare)
    assert tab.state["messages"][0]["parts"] == [REFUND]
    await ada.op("message.cancel")
    assert not await is_waiting()
