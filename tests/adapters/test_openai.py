"""The handlers of docs/adapters.md, on the real `openai` client and a scripted local server."""

import asyncio
import json
import re
from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from adapters.chatting import chat_with_fixture, shown, warnings  # noqa: F401
from harness.docs import blocks
from sessionwire.adapters.openai import pipe, to_messages

ANSWERING, WITH_TOOLS = blocks("docs/adapters.md", "python", "OpenAI-style APIs")
BREAK, HANG = object(), object()
TOOLS = [{"type": "function", "function": {"name": "weather"}}]


def chunk(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}


def usage(tokens):
    counts = {"prompt_tokens": 100, "completion_tokens": tokens, "total_tokens": 100 + tokens}
    return {**chunk(), "choices": [], "usage": counts}


def call(index=0, id=None, **function):
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


def says(text):
    return [chunk(role="assistant", content=""), chunk(content=text), chunk("stop")]


class Model:
    """Answers each request with the next script, as server-sent events."""

    def __init__(self):
        self.scripts, self.requests = [], []
        self.hung_up_on = asyncio.Event()

    async def handle(self, reader, writer):
        def send(data):
            event = f"data: {data}\n\n".encode()
            writer.write(b"%x\r\n%s\r\n" % (len(event), event))

        head = await reader.readuntil(b"\r\n\r\n")
        length = int(re.search(rb"content-length: (\d+)", head, re.I)[1])
        self.requests.append(json.loads(await reader.readexactly(length)))
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
            b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        )
        for step in self.scripts.pop(0):
            if step is HANG:
                await reader.read()
                self.hung_up_on.set()
            if step in (HANG, BREAK):
                break
            send(json.dumps(step))
        else:
            send("[DONE]")
            writer.write(b"0\r\n\r\n")
        writer.close()


@pytest.fixture
async def model():
    model = Model()
    async with await asyncio.start_server(model.handle, "127.0.0.1", 0) as server:
        model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        yield model


@pytest.fixture
async def names(model, monkeypatch):
    """What the page's first block defines."""
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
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


async def test_a_call_id_that_comes_again_starts_a_new_turn(tool_chat, model):
    again = [call(0, "call_0", name="weather"), chunk("tool_calls")]
    model.scripts = [again, again, says("Sunny.")]
    await tool_chat.ask()
    roles = [entry["role"] for entry in model.requests[2]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]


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
    assert (result["tool_call_id"], "did not finish" in result["content"]) == ("t", True)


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
