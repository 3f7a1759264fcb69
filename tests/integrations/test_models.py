"""The models' adapters, with Anthropic's client and Mistral's validator."""

import json
from functools import partial
from random import Random

import pytest
from anthropic import AsyncAnthropic
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
from mistral_common.tokens.tokenizers.base import TokenizerVersion

from adapters.chatting import chat_with_fixture, shown, warnings  # noqa: F401
from adapters.scripted_model import model_fixture  # noqa: F401
from sessionwire.adapters import anthropic, openai

THINKING = {"type": "thinking", "thinking": "Hm", "signature": "sealed"}
REDACTED = {"type": "redacted_thinking", "data": "sealed too"}
REFUND = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"number": 7}}


def text(words):
    return {"type": "text", "text": words}


def events(reason, *blocks):
    usage = {"input_tokens": 9, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
    made = [{"type": "message_start", "message": message}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        start, deltas = dict(block), []
        for key in ("text", "thinking", "signature"):
            if key in block:
                start[key] = ""
                deltas.append({"type": f"{key}_delta", key: block[key]})
        if "input" in block:
            start["input"] = {}
            deltas += [
                {"type": "input_json_delta", "partial_json": piece}
                for piece in json.dumps(block["input"]).partition(":")
            ]
        made.append({"type": "content_block_start", "index": index, "content_block": start})
        made += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        made.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 4}}
    return [*made, end, {"type": "message_stop"}]


@pytest.fixture
async def client(model):
    async with AsyncAnthropic(base_url=model.url, api_key="unused") as client:
        yield client


async def test_a_tool_loop_with_thinking_an_approval_and_a_pause(chat_with, client, model, caplog):
    paid = []

    def refund(number: int):
        paid.append(number)
        return "Paid"

    tools = [anthropic.Tool(refund, approval=True)]
    answer = partial(anthropic.run, client, model="m", max_tokens=99, system="Hi", tools=tools)
    chat = await chat_with(lambda wire: wire.reply(answer))
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "a"}}
    model.scripts = [
        events("tool_use", THINKING, REDACTED, text("Wait."), REFUND),
        events("pause_turn", text("Looking."), search),
        events("max_tokens", {**REFUND, "id": "toolu_2"}),
        events("end_turn", text("Sorry.")),
    ]
    waiting = await chat.ask("Refund 7")
    assert shown(waiting, "text", "state") == [("Hm",), ("Wait.",), ("awaiting",)]
    assert "sealed" not in json.dumps(chat.session.state)
    session = await chat.server.wire.session("s1")
    await session.add_message("assistant", "One moment.", metadata={"operator": "Sam"})
    await session.add_message("system", "Be kind.")
    await chat.session.respond(waiting["id"], waiting["parts"][-1]["id"], True)
    await chat.answer()
    done = chat.session.state["messages"][1]
    assert (paid, done["parts"][-1]["state"]) == ([7], "failed")
    assert done["metadata"].items() >= {"tokenCount": 12, "finishReason": "length"}.items()
    assert model.requests[2]["system"] == [text("Hi"), text("Be kind.")]
    assert [entry["content"] for entry in model.requests[2]["messages"]] == [
        [text("Refund 7")],
        [THINKING, REDACTED, text("One moment."), text("Wait."), REFUND],
        [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "Paid"}],
        [text("Looking."), search],
    ]
    await session.add_message("user", "Well?")
    assert "web_search" not in json.dumps(anthropic.to_messages(await session.history()))
    assert "sealed" not in json.dumps(openai.to_messages(await session.history()))
    assert ((await chat.answer())["status"], warnings(caplog)) == ("done", [])


async def test_pipe_takes_the_clients_stream_helper(server, client, model, caplog):
    model.scripts = [events("tool_use", THINKING, text("Wait."), REFUND)]
    session = await server.wire.session("s1")
    async with (
        session.stream() as reply,
        client.messages.stream(model="m", max_tokens=9, messages=[]) as stream,
    ):
        [call] = await anthropic.pipe(stream, reply)
    assert (call.input, warnings(caplog)) == ({"number": 7}, [])
    assert anthropic.to_messages([reply.message])[0]["content"] == [THINKING, text("Wait."), REFUND]


def any_message(random, id):
    kind = random.choice(["user", "user", "assistant", "assistant", "system"])
    message = {"id": id, "type": kind, "status": "done", "content": random.choice(["", " ", "Hi"])}
    if kind == "assistant":
        message["status"] = random.choice(["done", "failed", "cancelled", "interrupted"])
        message["parts"] = [any_part(random, f"{id}-{at}") for at in range(random.randrange(4))]
    return message


def any_part(random, id):
    if random.random() < 0.3:
        return {"id": id, "type": random.choice(["text", "reasoning"]), "text": "So"}
    state = random.choice(["running", "awaiting", "responded", "done", "failed"])
    call = {"id": id, "type": "tool", "name": random.choice(["find", "crm.find"]), "state": state}
    return call | random.choice([{}, {"callId": "call_0", "round": random.choice("ab")}])


def test_any_history_is_one_that_providers_accept():
    versions = [TokenizerVersion.v7, TokenizerVersion.v11, TokenizerVersion.v13]
    for seed in range(300):
        random = Random(seed)
        history = [any_message(random, f"m{at}") for at in range(random.randrange(8))]
        question = {"id": "q", "type": "user", "status": "done", "content": "Well?"}
        history.insert(random.randint(0, len(history)), question)
        parts = [any_part(random, f"a-{at}") for at in range(random.randrange(3))]
        history.append(question | {"id": "a", "type": "assistant", "status": "streaming"})
        history[-1] |= {"content": "", "parts": parts}
        messages = openai.to_messages(history, system="Be brief.", provider="mistral")
        request = ChatCompletionRequest.from_openai(messages, model="m")
        for version in versions:
            get_validator(version, ValidationMode.serving).validate_request(request)
        roles = "".join(entry["role"][0] for entry in messages)
        assert roles.startswith("su"), seed
        assert not any(pair in roles for pair in ("uu", "aa", "tu")), seed
        roles = [entry["role"] for entry in anthropic.to_messages(history)]
        assert roles == ["user", *["assistant", "user"] * (len(roles) // 2)], seed
