"""The tool loop of docs/adapters.md, on the real `openai` client and a scripted local server."""

import asyncio
import json
import threading
from datetime import date
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from adapters.chatting import chat_with_fixture, shown, warnings  # noqa: F401
from adapters.scripted_model import call, chunk, model_fixture, says, usage  # noqa: F401
from harness.docs import blocks
from sessionwire.adapters import openai_responses
from sessionwire.adapters.openai import Tool, ToolCall, run
from sessionwire.protocol import SessionwireError

[ANSWERING] = blocks("docs/adapters.md", "python", "Models")
SIGNATURE = {"google": {"thought_signature": "sealed-by-google"}}


def calls(*names, arguments='{"number": 7}'):
    made = [call(at, f"id_{name}", name=name, arguments=arguments) for at, name in enumerate(names)]
    return [*made, chunk("tool_calls"), usage(5)]


def results(request):
    return [entry["content"] for entry in request["messages"] if entry["role"] == "tool"]


@pytest.fixture
async def names(model):
    shop = SimpleNamespace(
        find=AsyncMock(return_value={"total": Decimal("9.50")}),
        refund=AsyncMock(return_value="Paid"),
    )
    exec(ANSWERING, names := {"wire": SimpleNamespace(reply=lambda each: each), "shop": shop})
    async with names["client"]:
        yield names


@pytest.fixture
async def chat(chat_with, names):
    return await chat_with(lambda wire: wire.reply(names["answer"]))


async def respond_as_staff(server, value):
    """Gives the last message as staff see it, once the handler is done."""
    session = await server.wire.session("s1")
    message = session.state["messages"][-1]
    part = next(part for part in message["parts"] if part.get("state") == "awaiting")
    await session.respond(message["id"], part["id"], value)
    return await settled(server)


async def settled(server):
    await asyncio.wait_for(server.wire.idle("s1"), 20)
    return (await (await server.wire.session("s1")).history())[-1]


@pytest.mark.parametrize("audience", ["user", "staff"])
async def test_a_providers_data_outlasts_an_approval_and_a_restart(chat, model, names, audience):
    names["run"] = partial(run, audience=audience)
    thought = "Hm. " * 10_000
    first, *rest = calls("find_order", "refund")
    first["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = SIGNATURE
    detail = {"type": "reasoning.text", "index": 0}
    model.scripts = [
        [
            chunk(reasoning_content=thought, reasoning_details=[{**detail, "text": "H"}]),
            chunk(reasoning_content="So", reasoning_details=[{**detail, "text": "m"}]),
            chunk(content="Wait.", reasoning_details=[{**detail, "signature": "sealed"}]),
            first,
            *rest,
        ],
        [*says("Done."), usage(2)],
        says("Bye"),
    ]
    waiting = await chat.ask("Refund 7")
    assert waiting["status"] == "waiting"
    assert "sealed" not in json.dumps(chat.session.state)
    names["shop"].refund.assert_not_awaited()
    await chat.server.restart()
    answer = await respond_as_staff(chat.server, True)
    assert (answer["status"], answer["metadata"]["tokenCount"]) == ("done", 7)
    assert model.requests[0]["tools"][1]["function"]["parameters"]["required"] == ["number"]
    system, _, calling, *_ = model.requests[1]["messages"]
    assert (system["content"], calling["content"]) == ("Be brief.", "Wait.")
    assert calling["reasoning_content"] == thought + "So"
    assert calling["reasoning_details"] == [{**detail, "text": "Hm", "signature": "sealed"}]
    assert [each.get("extra_content") for each in calling["tool_calls"]] == [SIGNATURE, None]
    assert results(model.requests[1]) == ['{"total":"9.50"}', "Paid"]

    names["client"].base_url = f"{model.url}/another"
    await (await chat.server.wire.session("s1")).add_message("user", "Thanks")
    await settled(chat.server)
    calling = model.requests[2]["messages"][2]
    assert calling.keys() == {"role", "content", "tool_calls"}
    assert [(len(each), len(each["id"])) for each in calling["tool_calls"]] == [(3, 9)] * 2


async def test_with_tools_on_offer_a_plain_answers_reasoning_goes_back_too(chat, model):
    model.scripts = [[chunk(reasoning_content="Hm"), *says("Hi")], says("Bye")]
    await chat.ask()
    await chat.ask()
    assert model.requests[1]["messages"][2]["reasoning_content"] == "Hm"


async def test_only_an_explicit_approval_runs_a_call(chat, model, names):
    denials = [False, None, "yes", 1, {"approved": "no"}, {"approved": False, "reason": "Late"}]
    model.scripts = [calls("refund")] * (len(denials) + 2) + [says("Done.")]
    await chat.ask()
    for response in [*denials, {"approved": True, "editedArgs": {"number": 8}}]:
        await respond_as_staff(chat.server, response)
    names["shop"].refund.assert_not_awaited()
    answer = await respond_as_staff(chat.server, {"approved": True})
    names["shop"].refund.assert_awaited_once_with(7, idempotency_key=answer["parts"][-2]["id"])
    *denied, edited, paid = results(model.requests[-1])
    assert all(each.startswith("Staff denied") for each in denied)
    assert (denied[-1], paid) == ("Staff denied this call: Late", "Paid")
    assert edited.startswith("Error: Not run")


async def test_the_model_is_told_that_a_call_that_was_typed_past_still_waits(chat, model):
    model.scripts = [calls("refund"), says("Soon."), says("It is off.")]
    await chat.ask("Refund 7")
    await chat.ask("Any news?")
    await chat.session.stop()
    await chat.ask("And now?")
    [waiting], [stopped] = map(results, model.requests[1:])
    assert "may still run" in waiting
    assert "did not finish" in stopped


async def test_a_round_stays_whole_through_a_crash_in_an_approved_call(chat, model, names):
    started = asyncio.Event()

    async def hang(*args, **more):
        started.set()
        await asyncio.Event().wait()

    model.scripts = [[chunk(reasoning_content="Hm"), *calls("refund", "find_order")]]
    model.scripts += [calls("refund"), says("Done.")]
    shop, waiting = names["shop"], await chat.ask()
    shop.refund.side_effect = hang
    session = await chat.server.wire.session("s1")
    await session.respond(waiting["id"], waiting["parts"][1]["id"], True)
    await asyncio.wait_for(started.wait(), 20)
    shop.refund.side_effect = None
    await chat.server.restart(shutdown_grace=0)
    assert (await settled(chat.server))["id"] != waiting["id"]
    assert (await respond_as_staff(chat.server, False))["status"] == "done"
    before, after = shop.refund.await_args_list
    assert (before, shop.find.await_count) == (after, 1)
    for request in model.requests[1:]:
        calling = request["messages"][2]
        assert (calling["reasoning_content"], len(calling["tool_calls"])) == ("Hm", 2)
        assert results(request)[:2] == ["Paid", '{"total":"9.50"}']


async def test_failed_calls_and_the_round_limit(chat_with, model, names, caplog):
    def book(customer, day: date, schema: str = "plain"):
        if day.year < 2000:
            raise SessionwireError("conflict", "Too early.")
        return f"{customer} {day:%A} {schema} {1 // (day.day - 1)}"

    tools = [partial(book, customer="ada")]
    answer = partial(run, names["client"], model="m", tools=tools, max_rounds=7)
    chat = await chat_with(lambda wire: wire.reply(answer))
    inputs = [{"day": "2030-01-02"}, {"day": "1999-01-02"}, {"day": "2030-01-01"}]
    inputs += [{"day": "2030-01-02", "customer": "bob"}, {"day": 2**60}]
    model.scripts = [calls("book", arguments=json.dumps(each)) for each in inputs]
    model.scripts += [calls("book", arguments="{"), calls("no.such"), model.scripts[0]]
    message = await chat.ask()
    assert [each[:40] for each in results(model.requests[-1])] == [
        "ada Wednesday plain 1",
        "Error: Too early.",
        "Error: The tool failed.",
        "Error: The arguments are wrong. customer",
        "Error: The arguments can't be stored: \"p",
        "Error: The arguments are not a JSON obje",
        'Error: There is no tool "no.such".',
    ]
    assert [request.get("tool_choice") for request in model.requests[-2:]] == [None, "none"]
    assert (message["status"], message["parts"][-1]["state"]) == ("done", "failed")
    assert message["metadata"]["roundLimitReached"]
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(RuntimeError, match="<lambda>"):
        Tool(lambda: None)


async def test_slow_plain_tools_do_not_wait_for_each_other():
    together = threading.Barrier(33, timeout=20)  # asyncio's own pool has 32 threads at most.
    tool = Tool(lambda: together.wait(), name="meet")
    arrivals = await asyncio.gather(*(tool.run(ToolCall("c", "meet", {})) for _ in range(33)))
    assert sorted(arrivals) == list(range(33))


async def test_the_page_runs_one_call_while_another_waits(chat_with, model, names):
    tools = [Tool(names["find_order"], client=True), Tool(names["refund"], approval=True)]
    answer = partial(run, names["client"], model="m", tools=tools, audience="staff")
    chat = await chat_with(lambda wire: wire.reply(answer))
    model.scripts = [calls("find_order", "refund"), says("Done.")]
    finding, refunding = (await chat.ask())["parts"]
    assert (finding["input"], "input" in refunding) == ({"number": 7}, False)
    assert (await chat.respond(finding, True))["status"] == "waiting"
    assert (await chat.respond(refunding, True))["status"] == "done"
    assert results(model.requests[1]) == ["true", "Paid"]
    names["shop"].find.assert_not_awaited()


async def test_a_refused_request_is_sent_again_with_fewer_files(chat, model):
    files = [
        {"id": str(at), "type": "file", "mediaType": kind, "url": f"data:{kind};base64,AA=="}
        for at, kind in enumerate(["image/png", "image/gif", "application/pdf"])
    ]
    model.scripts = [400, says("A dot."), 400, 400, 400]
    assert (await chat.ask("See", parts=files))["content"] == "A dot."
    kinds = [[each["type"] for each in sent["messages"][1]["content"]] for sent in model.requests]
    assert kinds[0] == ["text", "image_url", "image_url", "file"]
    assert kinds[1] == ["text", "image_url", "text", "text"]
    assert ((await chat.ask())["status"], model.scripts) == ("failed", [])


def response(*items, ending="completed", **more):
    events = [{"type": "response.created", "response": {"output": []}}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item": item}
        events.append({"type": "response.output_item.added", **place})
        for piece in [*item.get("summary", ()), *item.get("content", ())]:
            kind = "reasoning_summary_text" if "summary" in item else "output_text"
            events.append({"type": f"response.{kind}.delta", "delta": piece["text"]})
        events.append({"type": "response.output_item.done", **place})
    ended = {"status": ending, "output": list(items), "usage": {"output_tokens": 3}, **more}
    return [*events, {"type": f"response.{ending}", "response": ended}]


async def test_the_responses_api(chat, model, names, caplog):
    caplog.set_level("DEBUG", "sessionwire")
    names["run"] = openai_responses.run
    summary = [{"type": "summary_text", "text": "Hm"}]
    thought = {"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "sealed"}
    content = [{"type": "output_text", "text": "Wait.", "annotations": []}]
    said = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    said |= {"content": content, "phase": "commentary"}
    refund = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "refund"}
    refund["arguments"] = '{"number":7}'
    cut = {"reason": "max_output_tokens"}
    model.scripts = [
        response(thought, said, refund),
        response({**refund, "name": "find_order"}, ending="incomplete", incomplete_details=cut),
        response(ending="failed", error={"message": "Overloaded"}),
    ]
    waiting = await chat.ask("Refund 7")
    assert shown(waiting, "text", "state") == [("Hm",), ("Wait.",), ("awaiting",)]
    assert "sealed" not in json.dumps(chat.session.state)
    answer = await respond_as_staff(chat.server, True)
    output = {"type": "function_call_output", "call_id": "c1", "output": "Paid"}
    assert model.requests[1]["input"][1:] == [thought, said, refund, output]
    assert model.requests[1]["instructions"] == "Be brief."
    assert answer["metadata"].items() >= {"tokenCount": 6, "finishReason": "length"}.items()
    names["shop"].find.assert_not_awaited()
    assert (await chat.ask())["status"] == "failed"
    assert ("Overloaded" in caplog.text, warnings(caplog)) == (True, [])
