import json

import pytest

from harness import refused

APPROVAL = {"id": "t", "type": "tool", "name": "refund", "input": {"sum": 5}, "state": "awaiting"}


async def stream(tab, message_id="a", **args):
    await tab.op("message.add", type="assistant", messageId=message_id, streaming=True, **args)
    return tab.state["messages"][-1]


def statuses(tab):
    return [message["status"] for message in tab.state["messages"]]


async def test_a_token_is_one_step(server, tab):
    message = await stream(tab, content="Hel")
    await tab.op("message.add", type="user", content="meanwhile")
    await server.clock.advance(1)
    event = await tab.op("message.append", messageId="a", text="lo")
    assert (event["name"], event["data"]) == ("message-appended", {"messageId": "a"})
    assert event["patch"] == [["add", ["messages", 0, "content"], "lo"]]
    assert (message["content"], message["status"]) == ("Hello", "streaming")


async def test_a_tab_that_opens_mid_answer_has_the_text_so_far_and_goes_on(server, tab):
    await stream(tab)
    await tab.op("message.append", messageId="a", text="So far")
    late = await server.tab(sub="ada", role="user")
    assert late.state["messages"][0]["content"] == "So far"
    await tab.op("message.append", messageId="a", text=", so good")
    await late.next_event()
    assert late.state == tab.state


async def test_ending_fills_the_response_time_unless_it_is_given(server, tab):
    first, second = await stream(tab, "a", metadata={"model": "m"}), await stream(tab, "b")
    await server.clock.advance(1.5)
    event = await tab.op("message.end", messageId="a", metadata={"tokenCount": 3})
    assert event["name"] == "message-ended"
    assert event["data"] == {"messageIds": ["a"], "status": "done"}
    assert first["metadata"] == {"model": "m", "tokenCount": 3, "responseTime": 1500}
    await tab.op("message.end", messageId="b", status="failed", metadata={"responseTime": 0})
    assert second["metadata"] == {"responseTime": 0}
    assert statuses(tab) == ["done", "failed"]


async def test_an_ended_message_stays_as_it_is(tab):
    await stream(tab, parts=[APPROVAL])
    await tab.op("message.end", messageId="a")
    assert await tab.op("message.end", messageId="a", status="failed", metadata={"a": 1}) is None
    assert await tab.op("message.cancel", messageId="a") is None
    for op, args in [
        ("append", {"text": "x"}),
        ("append", {"text": ""}),
        ("part", {"part": APPROVAL}),
        ("respond", {"partId": "t", "value": True}),
        ("resume", {}),
    ]:
        with refused("conflict", "is done"):
            await tab.op(f"message.{op}", messageId="a", **args)


async def test_parts_are_added_replaced_and_streamed_into(tab):
    message = await stream(tab)
    thought, chart = {"id": "r", "type": "reasoning", "text": ""}, {"id": "c", "type": "chart"}
    for part in (thought, APPROVAL, chart, APPROVAL | {"state": "done"}):
        event = await tab.op("message.part", messageId="a", part=part)
        assert (event["name"], event["data"]) == ("message-updated", {"messageId": "a"})
    assert await tab.op("message.part", messageId="a", part=chart) is None
    event = await tab.op("message.append", messageId="a", partId="r", text="Hm")
    assert event["patch"] == [["add", ["messages", 0, "parts", 0, "text"], "Hm"]]
    assert message["parts"] == [thought | {"text": "Hm"}, APPROVAL | {"state": "done"}, chart]


async def test_only_text_is_appended_to(tab):
    await stream(tab, parts=[APPROVAL])
    with refused("invalid", "no text"):
        await tab.op("message.append", messageId="a", partId="t", text="x")
    with refused("not_found", "partId"):
        await tab.op("message.append", messageId="a", partId="nothing", text="x")
    with refused("invalid", "text"):
        await tab.op("message.part", messageId="a", part={"id": "p", "type": "text"})
    await tab.op(
        "message.add", type="component", content={"type": "c"}, streaming=True, messageId="c"
    )
    with refused("invalid", "component"):
        await tab.op("message.append", messageId="c", text="x")


async def test_cancelling_one_message_keeps_its_text_and_stops_nothing_else(tab, ada):
    await ada.op("message.add", type="user", messageId="q")
    await stream(tab, "a", content="So far")
    await stream(tab, "b")
    event = await ada.op("message.cancel", messageId="a")
    assert event["data"] == {"messageIds": ["a"], "status": "cancelled"}
    assert statuses(ada) == ["done", "cancelled", "streaming"]
    assert ada.state["messages"][1]["content"] == "So far"
    await stream(tab, "c", replyTo="q")


async def test_stop_ends_every_open_message_and_the_producer_learns_of_it(tab, ada):
    await stream(tab, "a")
    await stream(tab, "b")
    await tab.op("message.end", messageId="b", status="waiting")
    event = await ada.op("message.cancel")
    assert event["data"] == {"messageIds": ["a", "b"], "status": "cancelled"}
    assert statuses(ada) == ["cancelled", "cancelled"]
    with refused("conflict", "cancelled"):
        await tab.op("message.append", messageId="a", text="more")


async def test_stop_before_the_first_token_holds_across_a_restart(server, ada):
    await ada.op("message.add", type="user", messageId="q")
    event = await ada.op("message.cancel")
    assert event["data"] == {"messageIds": [], "status": "cancelled"}
    await server.restart()
    tab = await server.tab()
    with refused("conflict", "replyTo"):
        await stream(tab, replyTo="q")
    await tab.op("message.add", type="system", replyTo="q")
    await tab.op("message.add", type="assistant")
    await tab.op("message.add", type="user", messageId="next")
    await stream(tab, replyTo="next")


async def test_a_retry_lifts_a_stop_for_its_message_only(tab, ada):
    await ada.op("message.add", type="user", messageId="earlier")
    await ada.op("message.add", type="user", messageId="q")
    await ada.op("message.cancel")
    await ada.op("message.retry", messageId="q")
    await stream(tab, replyTo="q")
    with refused("conflict"):
        await stream(tab, "b", replyTo="earlier")


async def test_a_silent_producer_is_interrupted_and_refused_when_it_wakes(server, tab):
    await stream(tab, content="So far")
    await server.clock.advance(119)
    assert await tab.sync() == []
    await server.clock.advance(1)
    event = await tab.next_event()
    assert event["name"] == "message-ended"
    assert event["data"] == {"messageIds": ["a"], "status": "interrupted"}
    assert not {"id", "by"} & event.keys()
    assert statuses(tab) == ["interrupted"]
    with refused("conflict", "interrupted"):
        await tab.op("message.append", messageId="a", text="I'm back")


async def test_any_sign_of_life_carries_a_stream_through_a_slow_tool(server, tab):
    await stream(tab, parts=[APPROVAL])
    for op, args, makes_event in 2 * [
        ("append", {"text": ""}, False),
        ("part", {"part": APPROVAL}, False),
        ("append", {"text": "."}, True),
    ]:
        await server.clock.advance(100)
        assert bool(await tab.op(f"message.{op}", messageId="a", **args)) == makes_event
    assert statuses(tab) == ["streaming"]
    await server.clock.advance(120)
    await tab.sync()
    assert statuses(tab) == ["interrupted"]


async def test_an_approval_waits_a_day_across_a_restart(server, tab):
    await stream(tab, parts=[APPROVAL])
    event = await tab.op("message.end", messageId="a", status="waiting")
    assert event["data"] == {"messageIds": ["a"], "status": "waiting"}
    assert await tab.op("message.end", messageId="a", status="waiting") is None
    with refused("conflict", "waiting"):
        await tab.op("message.append", messageId="a", text="x")
    await server.restart(down_for=24 * 3600)

    tab, ada = await server.tab(), await server.tab(sub="ada", role="user")
    event = await ada.op("message.respond", messageId="a", partId="t", value=False)
    assert event["name"] == "message-responded"
    assert event["data"] == {"messageId": "a", "partId": "t"}
    with refused("conflict", "awaiting"):
        await tab.op("message.respond", messageId="a", partId="t", value=True)
    assert (await tab.op("message.resume", messageId="a"))["name"] == "message-updated"
    assert await tab.op("message.resume", messageId="a") is None
    await tab.op("message.append", messageId="a", text="No refund, then.")
    assert tab.state["messages"][0]["parts"] == [
        APPROVAL | {"state": "responded", "response": False, "respondedBy": "ada"}
    ]
    await server.clock.advance(minutes=2)
    await tab.next_event()
    assert statuses(tab) == ["interrupted"]


async def test_a_session_has_twenty_streaming_messages(tab):
    for n in range(20):
        await stream(tab, f"m{n}")
    with refused("too_large", "20 streaming messages"):
        await stream(tab)
    await tab.op("message.add", type="user")
    await tab.op("message.end", messageId="m0")
    await stream(tab)


@pytest.mark.parametrize("ending", [{}, {"metadata": {"tokenCount": 9}}])
async def test_a_message_fills_to_the_byte_and_can_still_end(serve, ending):
    tab = await (await serve(max_message_bytes=400)).tab()
    message = await stream(tab)
    await tab.op("message.append", messageId="a", text='"é\n😀')
    await tab.op("message.part", messageId="a", part=APPROVAL)
    size = len(json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode())
    await tab.op("message.append", messageId="a", text="x" * (400 - size))
    with refused("too_large", "401"):
        await tab.op("message.append", messageId="a", text="x")
    assert await tab.op("message.end", messageId="a", **ending)
