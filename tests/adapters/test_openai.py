"""The handlers of docs/adapters.md, on the real `openai` client and a scripted local server."""

import asyncio
import json
import re
from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from adapters.chatting import chat_with_fixture, shown, warnings  # noqa: F401
from adapters.scripted_model import BREAK, HANG, call, chunk, model_fixture, says, usage  # noqa: F401
from harness.docs import blocks
from sessionwire.adapters.openai import pipe, to_messages

ANSWERING, WITH_TOOLS = blocks("docs/adapters.md", "python", "OpenAI-style APIs")
TOOLS = [{"type": "function", "function": {"name": "weather"}}]


async def streamed(chunks):
    for each in chunks:
        yield each


@pytest.fixture
async def names(model):
    """What the page's first block defines."""
    exec(ANSWERING, names := {"wire": SimpleNamespace(reply=lambda handler: handler)})
    async with names["client"]:
        yield names


@pytest.fixture
async def chat(chat_with, names):
    return await chat_with(lambda wire: wire.reply(names["answer"]))


@pytest.fixture
async def tool_chat(chat_with, names):
    names.update(TOOLS=TOOLS, run_tool=AsyncMock(side_effect=lambda name, input: {"got": input}))
    exec(WITH_TOOLS, names)
    return await chat_with(lambda wire: wire.reply(names["answer"]))


async def test_text_token_counts_and_history(chat, model, caplog):
    model.scripts = [[chunk(content="Hi "), *says("there"), usage(2)], says("Bye")]
    answer = await chat.ask("Hello")
    assert (answer["status"], answer["content"]) == ("done", "Hi there")
    assert answer["metadata"].items() >= {"tokenCount": 2, "finishReason": "stop"}.items()
    await chat.ask("Thanks")
    assert model.requests[1]["messages"] == [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi there"},
        {"role": "user", "content": "Thanks"},
    ]
    assert warnings(caplog) == []


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
async def test_reasoning_is_a_part_that_the_history_leaves_out(chat, model, delta):
    model.scripts = [[chunk(**delta), chunk(**delta), *says("Yes")]]
    answer = await chat.ask()
    assert shown(answer, "type", "text") == [("reasoning", "HmHm"), ("text", "Yes")]
    assert to_messages([answer]) == [{"role": "assistant", "content": "Yes"}]


async def test_a_refusal_a_running_total_and_a_second_choice(chat, model):
    other = chunk(index=1, content="Other")
    model.scripts = [[chunk(refusal="No."), usage(1), other, chunk("stop"), usage(3)]]
    answer = await chat.ask()
    assert answer["content"] == "No."
    assert answer["metadata"].items() >= {"tokenCount": 3, "refusal": True}.items()


@pytest.mark.parametrize(
    "fragments",
    [
        [
            call(0, "a", name="weather", arguments='{"ci'),
            call(1, "b", name="time", arguments=""),
            call(0, arguments='ty": "Oslo"}'),
        ],
        [
            call(None, "a", name="weather", arguments='{"city": "Oslo"}'),
            call(None, "b", name="time"),
        ],
        [
            call(0, name="weather"),
            call(0, "a", name="weather", arguments='{"city": "Oslo"}'),
            call(1, "b", name="time"),
        ],
    ],
    ids=["interleaved", "no index", "late id"],
)
async def test_tool_calls_are_run_and_sent_back(tool_chat, model, fragments):
    model.scripts = [
        [chunk(content="Looking."), *fragments, chunk("tool_calls"), usage(5)],
        [*says("Sunny."), usage(2)],
    ]
    answer = await tool_chat.ask("Weather?")
    assert (answer["status"], answer["metadata"]["tokenCount"]) == ("done", 7)
    assert shown(answer, "name", "input", "state", "text") == [
        ("weather", {"city": "Oslo"}, "done"),
        ("time", {}, "done"),
        ("Sunny.",),
    ]
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in [("a", "weather", '{"city":"Oslo"}'), ("b", "time", "{}")]
    ]
    assert model.requests[1]["messages"] == [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": "Looking.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": '{"got":{"city":"Oslo"}}'},
        {"role": "tool", "tool_call_id": "b", "content": '{"got":{}}'},
    ]


async def test_each_round_is_a_turn_and_no_id_comes_twice(tool_chat, model):
    rounds = [[call(0, id, name="weather"), chunk("tool_calls")] for id in "aba"]
    model.scripts = [*rounds, says("Sunny.")]
    await tool_chat.ask()
    sent = model.requests[3]["messages"]
    assert [entry["role"] for entry in sent] == ["user", *["assistant", "tool"] * 3]
    assert len({entry["tool_call_id"] for entry in sent[2::2]}) == 3


async def test_a_call_is_handed_over_only_after_a_reason_that_says_it_is_whole(server):
    session = await server.wire.session("s1")
    for arguments in ("", "{}"):
        for ending in ("content_filter", "model_length", "new", "length stop", "STOP"):
            chunks = [call(0, "a", name="pay", arguments=arguments), *map(chunk, ending.split())]
            async with session.stream() as reply:
                calls = await pipe(streamed(chunks), reply)
            expected = (1, [("running",)]) if ending == "STOP" else (0, [("failed",)])
            assert (len(calls), shown(reply.message, "state")) == expected


async def test_a_leading_think_block_is_reasoning_however_it_is_split(server):
    session = await server.wire.session("s1")
    for text, content, parts in [
        (" <think>\na<b</think>\n\n<think>", "", [("reasoning", "a<b"), ("text", "<think>")]),
        ("<think>\n\n</think>Hi", "Hi", []),
        ("<think>cut</thi", "", [("reasoning", "cut</thi")]),
        (" <thing>", " <thing>", []),
        ("<thi", "<thi", []),
    ]:
        for size in (1, 3, 5, 100):
            chunks = [chunk(content=text[at : at + size]) for at in range(0, len(text), size)]
            async with session.stream() as reply:
                await pipe(streamed([*chunks, chunk("stop")]), reply)
            assert (reply.message["content"], shown(reply.message, "type", "text")) == (
                content,
                parts,
            )


async def test_a_refused_file_fails_one_answer_only(chat, model):
    model.scripts = [400, says("Hi"), says("Bye")]
    file = {"id": "1", "type": "file", "mediaType": "image/gif", "url": "https://a.example/b.gif"}
    assert (await chat.ask("See", parts=[file]))["status"] == "failed"
    await chat.ask("Well?")
    await chat.ask("Thanks")
    question = "See\n\n[Attached: a file (image/gif) at https://a.example/b.gif]\n\nWell?"
    assert model.requests[2]["messages"][0] == {"role": "user", "content": question}


@pytest.mark.parametrize(
    ("arguments", "finish"), [('{"ci', "length"), ("", "length"), ("[]", "stop")]
)
async def test_a_call_with_bad_arguments_is_not_run(tool_chat, model, names, arguments, finish):
    model.scripts = [[call(0, "a", name="weather", arguments=arguments), chunk(finish)]]
    answer = await tool_chat.ask()
    assert shown(answer, "state", "input") == [("failed", arguments)]
    names["run_tool"].assert_not_awaited()
    request, result = to_messages([answer])
    assert json.loads(request["tool_calls"][0]["function"]["arguments"]) == {"input": arguments}
    assert result["content"] == "Error: The arguments are not a JSON object."


@pytest.mark.parametrize(
    ("kind", "unknown"),
    [
        ("audio", [chunk(audio={"data": "AA"})] * 2),
        ("ping", [{"type": "ping"}] * 2),
        ("image", [chunk(content=[{"type": "image"}])] * 2),
        (
            "custom",
            [
                chunk(tool_calls=[{"index": 0, "id": "a", "type": "custom", "custom": {}}]),
                chunk(tool_calls=[{"index": 0, "custom": {"input": "x"}}]),
            ],
        ),
    ],
)
async def test_an_unknown_kind_is_skipped_with_one_log_line(chat, model, caplog, kind, unknown):
    model.scripts = [[chunk(content="One "), *unknown, *says("two")]]
    answer = await chat.ask()
    assert (answer["status"], answer["content"], shown(answer)) == ("done", "One two", [])
    assert warnings(caplog) == [f'Skipped a chunk of the unknown kind "{kind}".']


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([BREAK], "incomplete chunked read"),
        ([], "without a finish_reason"),
        ([{"error": {"message": "Overloaded"}}], "Overloaded"),
        ([chunk("error")], 'ended with "error"'),
    ],
)
async def test_a_stream_that_breaks_off_fails_and_keeps_its_text(
    chat, model, caplog, ending, cause
):
    caplog.set_level("DEBUG", "sessionwire")
    model.scripts = [[chunk(content="So far"), call(0, "a", name="weather"), *ending]]
    answer = await chat.ask()
    assert (answer["status"], answer["content"], shown(answer)) == ("failed", "So far", [])
    assert cause in caplog.text


async def test_stop_hangs_up_on_the_model(chat, model, caplog):
    model.scripts = [[chunk(content="So far"), HANG]]
    await chat.session.add_message("user", "Hello")
    await chat.until_it_says("So far")
    await chat.session.stop()
    await asyncio.wait_for(model.hung_up_on.wait(), 20)
    answer = await chat.answer()
    assert (answer["status"], answer["content"]) == ("cancelled", "So far")
    assert "Traceback" not in caplog.text


async def test_dicts_and_their_errors(server):
    async def chunks():
        yield chunk(content="So far")
        yield {"error": {"message": "Over\nloaded"}}

    session = await server.wire.session("s1")
    with pytest.raises(Exception, match=re.escape(r'The model failed: "Over\nloaded"')):
        async with session.stream() as reply:
            await pipe(chunks(), reply)
    assert (reply.status, session.state["messages"][0]["content"]) == ("failed", "So far")


async def test_files_and_unfinished_calls_in_the_history(server):
    image, pdf = "data:image/png;base64,AA==", "data:application/pdf;base64,AA=="
    files = [
        {"id": "1", "type": "file", "mediaType": "image/png", "url": image},
        {"id": "2", "type": "file", "mediaType": "application/pdf", "url": pdf},
        {"id": "3", "type": "file", "mediaType": "text/csv", "url": "/a.csv", "filename": "a.csv"},
    ]
    session = await server.wire.session("s1")
    await session.add_message("system", "Be brief.")
    await session.add_message("user", "See", parts=files)
    async with session.stream() as reply:
        await reply.tool("read", id="t")
        await session.stop()
    system, user, _, result = to_messages(await session.history())
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"] == [
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": image}},
        {"type": "file", "file": {"filename": "file.pdf", "file_data": pdf}},
        {"type": "text", "text": "[Attached: a.csv (text/csv) at /a.csv]"},
    ]
    assert "did not finish" in result["content"]


def test_the_model_is_told_why_a_call_was_denied():
    response = {"approved": False, "reason": "Too much"}
    call = {"id": "t", "type": "tool", "name": "pay", "state": "responded", "response": response}
    message = {"id": "a", "type": "assistant", "status": "done", "content": "", "parts": [call]}
    assert to_messages([message])[-1]["content"] == "The user denied this call: Too much"


async def test_the_model_reads_what_is_for_staff_in_its_place(tool_chat, names, model):
    names["pipe"] = partial(pipe, audience="staff")
    asking = [call(0, "c1", name="weather", arguments='{"city": "Oslo"}'), chunk("tool_calls")]
    model.scripts = [[chunk(reasoning="Hm"), chunk(content="Wait."), *asking], says("Cold.")]
    answer = await tool_chat.ask()
    assert (answer["content"], shown(answer)) == ("Wait.\n\nCold.", [])
    model.scripts = [says("Bye")]
    await tool_chat.ask()
    _, calling, result, last, _ = model.requests[2]["messages"]
    assert model.requests[1]["messages"][1:] == [calling, result]
    assert (calling["content"], last["content"]) == ("Wait.", "\n\nCold.")
    assert "Oslo" in result["content"]
