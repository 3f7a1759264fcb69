"""Streams, on every kind of session where the kind can matter."""

import asyncio
from dataclasses import make_dataclass
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import create_model

from sessionwire.client import SessionwireError
from sessionwire.protocol.state import message_text


async def last_message(tab):
    await tab.sync()
    return tab.state["messages"][-1]


async def until(tab, condition):
    while not (tab.state["messages"] and condition(tab.state["messages"][-1])):
        await tab.next_event()


async def forever():
    await asyncio.Event().wait()


@pytest.fixture(params=["remote", "in process"])
async def producer(request, server, client):
    """An async session whose clock the test moves: see `pass_time`."""
    return await (client.wire if request.param == "remote" else server.wire).session("s1")


async def test_text_and_parts_keep_their_order(any_session, tab):
    question = await any_session.add_message("user", "Weather?")
    async with any_session.stream(message_id="m", reply_to=question, metadata={"a": 1}) as reply:
        await reply.append("Let me look. ")
        await reply.reason("Oslo, ")
        await reply.reason("surely.")
        found = await reply.tool("weather", {"city": "Oslo"})
        await reply.append("It is ")
        await reply.tool_result(found, 4)
        await reply.append("cold.")
        await reply.tool_result(await reply.tool("map", id="t"), error="No map")
        await reply.part({"type": "source", "url": "/oslo"})
        reply.metadata["b"] = 2

    message = await last_message(tab)
    assert (reply.id, reply.status) == (message["id"], message["status"]) == ("m", "done")
    assert (message["content"], message["replyTo"]) == ("Let me look. ", question)
    assert message["metadata"] == {"a": 1, "b": 2, "responseTime": 0}
    assert [{k: v for k, v in part.items() if k != "id"} for part in message["parts"]] == [
        {"type": "reasoning", "text": "Oslo, surely."},
        {
            "type": "tool",
            "name": "weather",
            "input": {"city": "Oslo"},
            "state": "done",
            "output": 4,
        },
        {"type": "text", "text": "It is cold."},
        {"type": "tool", "name": "map", "state": "failed", "error": "No map"},
        {"type": "source", "url": "/oslo"},
    ]
    with pytest.raises(RuntimeError, match="inside its block"):
        await reply.append("Late")


async def test_text_is_split_to_fit_and_half_emoji_are_joined(any_session, tab):
    long = "\x01" * 60_000
    async with any_session.stream() as reply:
        for token in ["a\ud83d", "", "\ude00", "\ude00", long]:
            await reply.append(token)
    assert (await last_message(tab))["content"] == "a😀\ufffd" + long


async def test_an_exception_fails_the_message_and_keeps_its_text(any_session, tab):
    with pytest.raises(ZeroDivisionError):
        async with any_session.stream() as reply:
            await reply.append("So ")
            await reply.append("far")
            raise ZeroDivisionError
    message = await last_message(tab)
    assert (reply.status, message["status"], message["content"]) == ("failed", "failed", "So far")


@pytest.mark.parametrize(
    ("text", "metadata", "code"),
    [("x" * 600_000, None, "too_large"), ("", object(), "invalid")],
    ids=["text", "metadata"],
)
async def test_a_refusal_fails_the_message_and_raises(any_session, tab, text, metadata, code):
    with pytest.raises(SessionwireError, match=code):
        async with any_session.stream() as reply:
            await reply.append(text)
            reply.metadata["extra"] = metadata
    assert reply.status == (await last_message(tab))["status"] == "failed"


async def test_a_result_can_be_any_value(any_session):
    circle = []
    circle.append(circle)
    pairs = [
        ({date(2030, 1, 2): Decimal("1.50")}, {"2030-01-02": "1.50"}),
        (make_dataclass("Row", ["id"])(UUID(int=0)), {"id": str(UUID(int=0))}),
        (create_model("Row", day=(date, ...))(day=date(2030, 1, 2)), {"day": "2030-01-02"}),
        (create_model("Row", raw=(object, ...))(raw=1j), {"raw": "1j"}),
        (create_model("Row", raw=(bytes, ...))(raw=b"\xff"), {"raw": "/w=="}),
        (({2, 1}, b"ok", b"\xff", KeyError("k")), [[1, 2], "ok", "/w==", "KeyError: 'k'"]),
        ([float("nan"), 2**60, "\ud83d", circle], ["nan", str(2**60), "\ufffd", ["[circular]"]]),
    ]
    deep = None
    for _ in range(100):
        deep = [deep]
    async with any_session.stream() as reply:
        for value in [*(given for given, _ in pairs), deep, TimeoutError()]:
            await reply.tool_result(await reply.tool("get"), value)
    *parts, nested, raised = reply.message["parts"]
    assert [part["output"] for part in parts] == [stored for _, stored in pairs]
    assert (nested["state"], raised["state"], raised["error"]) == ("done", "failed", "TimeoutError")


@pytest.mark.parametrize("audience", ["user", "staff"])
async def test_long_results_are_cut_and_leave_room_for_the_answer(any_session, audience):
    async with any_session.stream() as reply:
        calls = [await reply.tool("dump", audience=audience) for _ in range(4)]
        await asyncio.gather(*(reply.tool_result(id, {"a": "é" * 200_000}) for id in calls))
        await reply.reason("x" * 30_000, audience=audience)
    outputs = [part["output"] for part in reply.message["parts"][:4]]
    assert reply.status == "done"
    assert len(outputs[0].encode()) > 260_000
    assert all(each.endswith("of 200008 characters fit.]") for each in outputs)


async def test_a_refused_part_can_be_replaced_by_a_smaller_one(any_session):
    async with any_session.stream() as reply:
        call = await reply.tool("dump")
        with pytest.raises(SessionwireError, match="too_large"):
            await reply.tool("dump", "x" * 300_000, id=call)
        await reply.tool_result(call, error="Too much")
    assert reply.status == "done"


@pytest.mark.parametrize(
    ("op", "status"), [("message.cancel", "cancelled"), ("message.remove", "removed")]
)
async def test_the_producer_stops_when_a_tab_ends_its_message(any_session, tab, op, status):
    async with any_session.stream() as reply:
        await tab.op(op, messageId=reply.id)
        while True:
            await reply.append("more ")
    assert reply.status == status
    await any_session.update(title="The task goes on")


async def test_stop_before_the_stream_began(any_session, ada):
    question = await any_session.add_message("user", "Hi")
    await ada.op("message.cancel")
    async with any_session.stream(reply_to=question) as reply:
        await reply.append("Too late")
        pytest.fail("the block went on")
    assert reply.status == "cancelled"
    assert (await last_message(ada))["id"] == question


async def test_an_approval_holds_the_message_until_it_is_answered(any_session, ada):
    async def approve():
        await until(ada, lambda message: message["status"] == "waiting")
        await ada.op("message.respond", messageId="m", partId="pay", value={"ok": True})

    approving = asyncio.create_task(approve())
    async with any_session.stream(message_id="m") as reply:
        await reply.tool("pay", id="pay", approval=True)
        assert await reply.response("pay") == {"ok": True}
        assert reply.status == "streaming"
        await reply.append("Paid.")
    await approving
    message = await last_message(ada)
    assert (message["status"], message_text(message)) == ("done", "Paid.")


async def test_an_approval_that_nobody_took_leaves_the_message_waiting(any_session, ada):
    async with any_session.stream() as reply:
        await reply.tool("pay", id="pay", approval=True)
        await reply.append("May I")
    async with any_session.stream(resume=reply.id) as reply:
        await reply.append("?")
        await ada.op("message.respond", messageId=reply.id, partId="pay", value=False)
    assert reply.status == "waiting"
    await any_session.history()
    async with any_session.stream(resume=reply.id) as reply:
        assert await reply.response("pay") is False
    assert reply.status == "done"
    assert [part.get("text") for part in (await last_message(ada))["parts"]] == [None, "May I?"]


async def test_tokens_share_ops(producer, tab):
    async with producer.stream() as reply:
        for _ in range(5000):
            await reply.append("a ")
    assert (await last_message(tab))["content"] == "a " * 5000
    assert [event["name"] for event in tab.events].count("message-appended") == 2


async def test_stop_cancels_a_slow_tool_call(producer, ada):
    async with producer.stream() as reply:
        stopping = asyncio.create_task(ada.op("message.cancel"))
        await forever()
    await stopping
    assert (reply.status, asyncio.current_task().cancelling()) == ("cancelled", 0)


@pytest.mark.parametrize("also_stopped", [False, True])
async def test_cancelling_the_task_cancels_the_message(producer, tab, also_stopped):
    async def produce():
        async with producer.stream() as reply:
            await reply.append("So ")
            await reply.append("far")
            try:
                ready.set()
                await forever()
            finally:
                if also_stopped:
                    task.cancel()

    ready = asyncio.Event()
    task = asyncio.create_task(produce())
    await ready.wait()
    if also_stopped:
        await until(tab, lambda message: message["content"] == "So far")
        await tab.op("message.cancel")
    else:
        task.cancel()
    await asyncio.wait([task])
    message = await last_message(tab)
    assert (task.cancelled(), message["status"], message["content"]) == (
        True,
        "cancelled",
        "So far",
    )


async def test_giving_up_on_an_approval_lets_the_stream_go_on(producer, tab):
    async with producer.stream() as reply:
        call = await reply.tool("pay", approval=True)
        asking = asyncio.create_task(reply.response(call))
        await until(tab, lambda message: message["status"] == "waiting")
        asking.cancel()
        await reply.tool_result(call, error="Nobody answered")
        await reply.append("Never mind.")
    assert reply.status == "done"


async def test_a_tool_may_take_ten_minutes(producer, server):
    async with producer.stream() as reply:
        for _ in range(20):
            for clock in {server.clock, producer._backend.clock} - {server.wire._node_clock}:
                await clock.advance(30)
            await producer.history()
        await reply.append("Found it.")
    assert reply.status == "done"


async def test_a_producer_that_wakes_after_its_interruption_is_refused(
    server, client, session, tab
):
    async with session.stream() as reply:
        await client.go_offline()
        await reply.append("Stale")
        await server.clock.advance(minutes=3)
        await until(tab, lambda message: message["status"] == "interrupted")
        await client.retry()
        await forever()
    assert (reply.status, (await last_message(tab))["content"]) == ("interrupted", "")


async def test_an_approval_waits_a_day_across_a_restart(server, client, session, tab):
    async def produce():
        async with session.stream(message_id="m") as reply:
            await reply.append(await reply.response(await reply.tool("ask", id="t", approval=True)))

    producing = asyncio.create_task(produce())
    await until(tab, lambda message: message["status"] == "waiting")
    await server.restart(down_for=24 * 3600)
    tab = await server.tab()
    await tab.op("message.respond", messageId="m", partId="t", value="Yes")
    await client.come_back()
    await producing
    message = await last_message(tab)
    assert (message["id"], message["status"], message_text(message)) == ("m", "done", "Yes")


async def test_a_new_tab_sees_the_text_so_far_and_a_lost_ack_doubles_nothing(
    server, client, session
):
    async with session.stream() as reply:
        client.proxy.down.swallow()
        await reply.append("One ")
        await reply.append("two")
        await client.proxy.down.until_swallowed(b'"ack"')
        tab = await server.tab()
        assert tab.state["messages"][0]["content"] == "One "
        await client.go_offline()
        await client.come_back()
    assert (await last_message(tab))["content"] == "One two"


async def test_leaving_the_session_ends_its_stream_with_an_error(client, session):
    with pytest.raises(SessionwireError, match="unavailable"):
        async with session.stream():
            client.wire.leave("s1")
    await client.wire.session("s1")
