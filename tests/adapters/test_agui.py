"""The handlers of docs/adapters.md on real Pydantic AI agents, and events that only others send."""

import asyncio
import runpy
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
from ag_ui import core

from adapters.chatting import chat_with_fixture, paste, shown, warnings  # noqa: F401
from harness.docs import ROOT, blocks
from sessionwire import testing
from sessionwire.adapters import agui
from sessionwire.protocol.values import same

ANSWERING, _, BY_HAND = blocks("docs/adapters.md", "python", "AG-UI agents")
_, APPROVING = blocks("docs/how-to.md", "python", "Ask before running a tool")
HANG = object()
FINISHED = {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"}


def ai(module=""):
    """Pydantic AI takes seconds to import, which only the worker that runs these tests pays."""
    return import_module(f"pydantic_ai{module}")


def models():
    return ai(".models.function")


def call(name, arguments="{}", id=None, index=0):
    return {index: models().DeltaToolCall(name, arguments, tool_call_id=id or name)}


def refund(euros, index=0):
    return call("refund", f'{{"euros": {euros}}}', f"refund{euros}", index)


class Shop:
    """An agent whose model answers each request with the next script."""

    def __init__(self):
        self.scripts, self.requests, self.refunded = [], [], []
        self.hang_in_refund = False
        self.hanging, self.cancelled = asyncio.Event(), asyncio.Event()
        model = models().FunctionModel(stream_function=self._stream)
        self.agent = ai().Agent(model, output_type=[str, ai().DeferredToolRequests])

        @self.agent.tool_plain
        async def find(item: str = "teapot") -> str:
            return f"One {item}"

        @self.agent.tool_plain(requires_approval=True)
        async def refund(euros: int) -> str:
            if self.hang_in_refund:
                await self._hang()
            self.refunded.append(euros)
            return "Refunded"

    async def _hang(self):
        self.hanging.set()
        try:
            await asyncio.Future()
        finally:
            self.cancelled.set()

    async def _stream(self, messages, info):
        parts = [part for message in messages for part in message.parts]
        self.requests.append([(p.part_kind, getattr(p, "content", None)) for p in parts])
        for step in self.scripts.pop(0):
            if step is HANG:
                await self._hang()
            if isinstance(step, Exception):
                raise step
            yield step


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def names(shop):
    wire = SimpleNamespace(reply=lambda handler: handler)
    exec(ANSWERING, names := {"wire": wire, "agent": shop.agent})
    return names


@pytest.fixture
async def chat(chat_with, names):
    return await chat_with(lambda wire: wire.reply(names["answer"]))


async def test_text_reasoning_tools_and_history(chat, shop, caplog):
    shop.scripts = [
        [
            {0: models().DeltaThinkingPart(content="Let me ")},
            {0: models().DeltaThinkingPart(content="see")},
            "Look",
            "ing.",
            call("find", '{"item": ', index=1),
            {1: models().DeltaToolCall(json_args='"cup"}')},
        ],
        ["Found."],
        ["Bye."],
    ]
    answer = await chat.ask("A cup?")
    assert answer["status"] == "done"
    assert shown(answer, "type", "text", "name", "input", "output", "state") == [
        ("reasoning", "Let me see"),
        ("text", "Looking."),
        ("tool", "find", {"item": "cup"}, "One cup", "done"),
        ("text", "Found."),
    ]
    assert answer["metadata"]["tokenCount"] > 0
    await chat.ask("Thanks")
    assert shop.requests[-1] == [
        ("user-prompt", "A cup?"),
        ("text", "Looking."),
        ("tool-call", None),
        ("tool-return", "One cup"),
        ("text", "Found."),
        ("user-prompt", "Thanks"),
    ]
    assert warnings(caplog) == []


async def test_a_tool_that_fails_shows_as_failed(chat, shop):
    @shop.agent.tool_plain
    async def weigh() -> str:
        raise ai().ModelRetry("No scales")

    shop.scripts = [[call("weigh")], [call("find")], ["Sorry."]]
    failed, found, _ = (await chat.ask())["parts"]
    assert (failed["state"], found["state"]) == ("failed", "done")
    assert "No scales" in failed["error"]
    assert "output" not in failed


async def test_a_result_that_has_no_room_is_cut(chat, shop):
    @shop.agent.tool_plain
    async def read() -> str:
        return "x" * 300_000

    shop.scripts = [[call("read")], ["Read."]]
    answer = await chat.ask()
    assert (answer["status"], "[Cut off" in answer["parts"][0]["output"]) == ("done", True)


async def test_a_snapshot_can_say_that_a_tool_failed(chat_with):
    async def agent(input):
        results = []
        for id, error in [("a", "Too far"), ("b", None)]:
            result = {"toolCallId": id, "content": "Text"}
            yield {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": id}
            yield {"type": "TOOL_CALL_RESULT", "messageId": f"m{id}", **result}
            results.append({"id": f"m{id}", "role": "tool", "error": error, **result})
        earlier = {**results[1], "id": "old", "error": "In another turn"}
        yield {"type": "MESSAGES_SNAPSHOT", "messages": [earlier, *results]}
        yield FINISHED

    async def answer(session, message):
        await agui.run(agent, session, message)

    message = await (await chat_with(lambda wire: wire.reply(answer))).ask()
    assert shown(message, "state", "error", "output") == [("failed", "Too far"), ("done", "Text")]


async def test_a_run_that_the_app_starts_itself(chat_with, names, shop):
    exec(BY_HAND, names)
    shop.scripts = [["Hi"]]
    answer = await (await chat_with(lambda wire: wire.reply(names["answer"]))).ask("Hello")
    assert (answer["content"], shop.requests) == ("Hi", [[("user-prompt", "Hello")]])


async def test_files_reach_the_model(chat, shop):
    shop.scripts = [["Nice."]]
    files = [
        {"id": "1", "type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aGk="},
        {"id": "2", "type": "file", "mediaType": "text/csv", "url": "/a.csv"},
    ]
    await chat.ask("See", parts=files)
    [(_, (text, image, mention))] = shop.requests[0]
    assert (text, image.data, mention) == ("See", b"hi", "[Attached: a file (text/csv) at /a.csv]")


async def test_a_run_error_fails_the_message_and_keeps_its_text(chat, shop, caplog):
    shop.scripts = [["So far", RuntimeError("Overloaded")], ["Better."]]
    answer = await chat.ask()
    assert (answer["status"], answer["content"]) == ("failed", "So far")
    assert "The agent's run failed" in caplog.text
    assert (await chat.ask())["status"] == "done"


async def test_stop_cancels_the_model(chat, shop, caplog):
    shop.scripts = [["So far", HANG]]
    await chat.session.add_message("user", "Hello")
    await chat.until_it_says("So far")
    await chat.session.stop()
    await asyncio.wait_for(shop.cancelled.wait(), 20)
    answer = await chat.answer()
    assert (answer["status"], answer["content"]) == ("cancelled", "So far")
    assert "Traceback" not in caplog.text


async def test_stop_cancels_a_tool_and_the_chat_goes_on(chat, shop):
    shop.scripts, shop.hang_in_refund = [[refund(5)], ["Fine."]], True
    waiting = await chat.ask()
    await chat.session.respond(waiting["id"], waiting["parts"][0]["id"], True)
    await asyncio.wait_for(shop.hanging.wait(), 20)
    await chat.session.stop()
    await asyncio.wait_for(shop.cancelled.wait(), 20)
    assert (await chat.answer())["status"] == "cancelled"
    assert ((await chat.ask())["content"], shop.refunded) == ("Fine.", [])


async def test_an_approval_goes_on_in_the_same_message_after_a_restart(chat, shop):
    shop.scripts = [[call("find")], [refund(5), "Wait."], ["Done."]]
    waiting = await chat.ask()
    assert (waiting["status"], shop.refunded) == ("waiting", [])
    await chat.server.restart()
    await paste(APPROVING, session=chat.session)
    answer = await chat.answer()
    assert (answer["id"], answer["status"], shop.refunded) == (waiting["id"], "done", [5])
    assert shown(answer, "name", "input", "output", "state", "text") == [
        ("find", {}, "One teapot", "done"),
        ("refund", {"euros": 5}, "Refunded", "done"),
        ("Wait.\n\nDone.",),
    ]
    assert answer["metadata"]["tokenCount"] > waiting["metadata"]["tokenCount"]


@pytest.mark.parametrize(
    ("value", "status", "state", "euros", "refunded"),
    [
        (False, "done", "responded", 5, []),
        (None, "done", "responded", 5, []),
        ({"approved": False, "reason": "Too much"}, "done", "responded", 5, []),
        ({"approved": True, "editedArgs": {"euros": 3}}, "done", "done", 3, [3]),
        ("yes", "failed", "responded", 5, []),
    ],
)
async def test_other_answers(chat, shop, value, status, state, euros, refunded):
    shop.scripts = [[refund(5)], ["Noted."]]
    answer = await chat.respond((await chat.ask())["parts"][0], value)
    assert (answer["status"], shop.refunded) == (status, refunded)
    assert shown(answer, "state", "input")[0] == (state, {"euros": euros})


async def test_a_run_waits_for_all_of_its_approvals(chat, shop):
    shop.scripts = [[refund(1), refund(2, index=1)], [refund(3)], ["Done."]]
    one, two = (await chat.ask())["parts"]
    assert ((await chat.respond(one, False))["status"], len(shop.requests)) == ("waiting", 1)
    answer = await chat.respond(two, True)
    assert (answer["status"], shop.refunded) == ("waiting", [2])
    answer = await chat.respond(answer["parts"][2], True)
    assert (answer["status"], shop.refunded) == ("done", [2, 3])
    assert shown(answer, "state", "text") == [("responded",), ("done",), ("done",), ("Done.",)]


async def test_approvals_that_come_together_run_once(chat, shop):
    shop.scripts = [[refund(1), refund(2, index=1)], ["Done."]]
    waiting = await chat.ask()
    answers = [chat.session.respond(waiting["id"], part["id"], True) for part in waiting["parts"]]
    await asyncio.gather(*answers)
    answer = await chat.answer()
    assert (answer["id"], answer["status"], sorted(shop.refunded)) == (
        waiting["id"],
        "done",
        [1, 2],
    )


async def test_a_call_id_that_comes_again_is_approved_again(chat, shop):
    shop.scripts = [[refund(5)], [refund(5)], ["Done."]]
    answer = await chat.respond((await chat.ask())["parts"][0], True)
    assert (shown(answer, "state"), shop.refunded) == ([("done",), ("awaiting",)], [5])
    answer = await chat.respond(answer["parts"][1], True)
    assert (answer["status"], shop.refunded) == ("done", [5, 5])


@pytest.mark.parametrize("tool_finished", [False, True])
async def test_a_restart_in_an_approved_run_refunds_once(chat, shop, tool_finished):
    shop.scripts = [[refund(5)], *([[HANG]] if tool_finished else []), ["Done."]]
    shop.hang_in_refund = not tool_finished
    waiting = await chat.ask()
    await chat.session.respond(waiting["id"], waiting["parts"][0]["id"], True)
    await asyncio.wait_for(shop.hanging.wait(), 20)
    events = chat.session.events()
    while tool_finished and chat.session.state["messages"][-1]["parts"][0]["state"] != "done":
        await anext(events)
    shop.hang_in_refund = False
    await chat.server.restart(down_for=60)
    await chat.server.clock.advance(1)
    answer = await chat.answer()
    assert (shown(answer, "state", "text"), shop.refunded) == ([("done",), ("Done.",)], [5])
    assert [kind for kind, _ in shop.requests[-1]] == ["user-prompt", "tool-call", "tool-return"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_example():
    app = runpy.run_path(str(ROOT / "examples/pydantic_agent.py"))["app"]
    with testing.serve(app) as server:
        session = server.connect(role="admin").session("s1")
        session.add_message("user", "A refund, please")
        server.wait_for_handlers(session)
        waiting = session.state["messages"][1]
        assert shown(waiting, "name", "state") == [("find_order", "done"), ("refund", "awaiting")]
        assert session.state["staffContext"]["agent"]["order"]["item"] == "teapot"
        session.respond(waiting["id"], waiting["parts"][1]["id"], True)
        server.wait_for_handlers(session)
        _, answer = session.state["messages"]
        assert answer["status"] == "done"
        assert shown(answer, "output", "text")[1:] == [
            ("Refunded",),
            ("I have seen to your order.",),
        ]


@pytest.fixture
async def scripted(chat_with):
    """A chat whose agent sends the next of `runs`, and notes its `inputs`."""

    async def agent(input):
        chat.inputs.append(input)
        for event in chat.runs.pop(0):
            yield event

    async def answer(session, message):
        await agui.run(agent, session, message, **chat.options)

    chat = await chat_with(lambda wire: wire.reply(answer))
    chat.inputs, chat.options = [], {}
    return chat


def text(delta, id="m"):
    return {"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta}


def snapshot(state):
    return {"type": "STATE_SNAPSHOT", "snapshot": state}


def delta(*operations):
    return {"type": "STATE_DELTA", "delta": list(operations)}


async def test_state_is_for_staff_and_the_next_run_is_given_it(scripted):
    await scripted.session.component("agent").register("agent")
    await scripted.session.component("agent").update({"refund_limit": 9999})
    scripted.runs = [
        [
            snapshot({"cart": ["cup"], "a/b": 1, "old": 0}),
            delta(
                {"op": "add", "path": "/cart/0", "value": "pot"},
                {"op": "replace", "path": "/a~1b", "value": None},
            ),
            core.StateDeltaEvent(delta=[{"op": "move", "from": "/old", "path": "/new"}]),
            FINISHED,
        ],
        [FINISHED],
    ]
    await scripted.ask()
    state = {"cart": ["pot", "cup"], "a/b": None, "new": 0}
    assert "pot" not in str(scripted.session.state)
    await scripted.ask()
    assert [input.state for input in scripted.inputs] == [{}, state]


@pytest.mark.parametrize("component", [None, "cart"])
async def test_a_snapshot_replaces_the_state(scripted, component):
    states = [
        {"a": 1, "b": {"c": 1}},
        {"a": True, "b": {}},
        {"a": None, "b": {"c": None}},
        {"a": [1, 2]},
        {"a": [1]},
        {"a": [{"b": None}]},
        {"a": [{"b": None}, *range(1500)]},
        {str(number): 0 for number in range(1500)},
        {"": 1, "0": 2, "constructor": 3},
        None,
    ]
    scripted.options = {"component": component}
    scripted.runs = [*([snapshot(state), FINISHED] for state in states), [FINISHED]]
    for state in states:
        assert (await scripted.ask())["status"] == "done"
        if component:
            assert same(scripted.session.state["components"]["cart"]["state"], state or {})
    await scripted.ask()
    assert [input.state for input in scripted.inputs[1:]] == [state or {} for state in states]


async def test_messages_that_overlap_or_come_only_in_a_snapshot(scripted, caplog):
    def said(id, content, role="assistant"):
        return {"id": id, "role": role, "content": content}

    listed = [said("old", "Earlier"), said("q", "Hello", "user"), said("a", "One two")]
    listed += [said("renamed", "Three four"), said("c", "two")]
    scripted.runs = [
        [
            *(text("One ", "a"), text("Three ", "b"), text("two", "a"), text("four", "b")),
            {"type": "RAW", "event": {}},
            {"type": "TEXT_MESSAGE_END", "messageId": "a"},
            *[{"type": "MESSAGES_SNAPSHOT", "messages": listed}] * 2,
            FINISHED,
        ],
        [FINISHED],
    ]
    assert (await scripted.ask())["content"] == "One two\n\nThree four\n\ntwo"
    await scripted.ask()
    first, second = scripted.inputs
    assert (second.thread_id, second.messages[1].id) == (first.thread_id, "c")
    assert warnings(caplog) == []


async def test_what_an_answer_becomes(scripted):
    named = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
    cases = [
        ({}, True, {"approved": True}),
        *(({}, no, False) for no in (False, "no", {"approved": False}, {"approved": "false"}, [0])),
        ({}, None, "cancelled"),
        ({"reason": "input_required"}, "Ada", "Ada"),
        ({"responseSchema": {"type": "string"}}, "Ada", "Ada"),
        ({"responseSchema": {"type": "string"}}, False, "cancelled"),
        ({"responseSchema": {"type": "boolean"}}, {"approved": False, "reason": "No"}, False),
        ({"responseSchema": named}, False, {"approved": False}),
    ]
    interrupts = [{"id": str(n), "reason": "confirm", **case[0]} for n, case in enumerate(cases)]
    outcome = {"type": "interrupt", "interrupts": interrupts}
    scripted.runs = [[{**FINISHED, "outcome": outcome}], [FINISHED]]
    for part, (_, value, _) in zip((await scripted.ask())["parts"], cases, strict=True):
        await scripted.respond(part, value)
    got = [e.payload if e.status == "resolved" else e.status for e in scripted.inputs[1].resume]
    assert got == [expected for *_, expected in cases]


async def test_chunks_and_several_messages(scripted):
    scripted.runs = [
        [
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "u", "role": "user", "delta": "Echo"},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "a", "delta": "On"},
            {"type": "TEXT_MESSAGE_CHUNK", "delta": "e"},
            text("Two"),
            {"type": "REASONING_MESSAGE_CHUNK", "messageId": "r", "delta": "Hm"},
            {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "find", "delta": '{"a"'},
            {"type": "TOOL_CALL_CHUNK", "delta": ": 1}"},
            {"type": "TOOL_CALL_RESULT", "messageId": "t", "toolCallId": "c", "content": "Found"},
            {**FINISHED, "usage": [{"outputTokens": 3, "inputTokens": 50}, {"outputTokens": 4}]},
        ]
    ]
    answer = await scripted.ask()
    assert (answer["content"], answer["metadata"]["tokenCount"]) == ("One\n\nTwo", 7)
    assert shown(answer, "text", "input", "output") == [("Hm",), ({"a": 1}, "Found")]


async def test_an_interrupt_without_a_call(scripted):
    interrupt = {"id": "i", "reason": "confirm", "responseSchema": {"type": "boolean"}}
    outcome = {"type": "interrupt", "interrupts": [{**interrupt, "metadata": {"key": "private"}}]}
    scripted.runs = [[text("Sure?"), {**FINISHED, "outcome": outcome}], [text("Good."), FINISHED]]
    [part] = (await scripted.ask())["parts"]
    assert part["interrupt"] == interrupt
    answer = await scripted.respond(part, True)
    assert shown(answer, "state", "text") == [("done",), ("Good.",)]
    resumed = scripted.inputs[1]
    assert resumed.resume == [core.ResumeEntry(interrupt_id="i", status="resolved", payload=True)]
    assert (resumed.messages[-1].content, resumed.messages[-1].tool_calls) == ("Sure?", None)


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("NEWER", {"type": "NEWER"}),
        ("CUSTOM", core.CustomEvent(name="n", value=1)),
        ("outcome newer", {**FINISHED, "outcome": {"type": "newer"}}),
    ],
)
async def test_an_unknown_kind_is_skipped_with_one_log_line(scripted, caplog, kind, event):
    scripted.runs = [[text("One "), event, event, text("two"), FINISHED]]
    answer = await scripted.ask()
    assert (answer["status"], answer["content"]) == ("done", "One two")
    assert warnings(caplog) == [f'Skipped an AG-UI event of the unknown kind "{kind}".']


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([], "without RUN_FINISHED"),
        ([{"type": "RUN_ERROR", "message": "Over\nloaded"}], r'failed: "Over\nloaded"'),
        ([{**FINISHED, "outcome": {"type": "cancelled"}}], "cancelled on its side"),
        ([{"type": "TEXT_MESSAGE_CONTENT", "messageId": "m"}], '"delta"]: missing'),
        ([{"type": "TOOL_CALL_CHUNK", "delta": "{"}], "needs toolCallId and toolCallName"),
        ([snapshot([1])], "must be a JSON object"),
        ([delta({"op": "remove", "path": "/gone"})], '["/gone"] does not apply'),
        (['data: {"type": "RUN_FINISHED"}'], "objects or dicts, not str"),
    ],
)
async def test_a_stream_that_breaks_off_fails_and_keeps_its_text(scripted, caplog, ending, cause):
    caplog.set_level("DEBUG", "sessionwire")
    scripted.runs = [[text("So far"), *ending]]
    answer = await scripted.ask()
    assert (answer["status"], answer["content"]) == ("failed", "So far")
    assert cause in caplog.text


async def test_calls_and_approvals_for_staff(chat_with, names, shop):
    handler = partial(agui.run, names["events"], audience="staff", approval="staff")
    chat = await chat_with(lambda wire: wire.reply(handler))
    thinking = {0: models().DeltaThinkingPart(content="Hm")}
    shop.scripts = [[thinking, "Look.", call("find", index=1)], ["Found.", refund(5)], ["Done."]]
    waiting = await chat.ask()
    (part,) = waiting["parts"]
    assert waiting["content"] == "Look.\n\nFound."
    assert part.keys() == {"id", "type", "name", "state", "approval"}
    staff = await chat.server.wire.session("s1")
    await staff.respond(waiting["id"], part["id"], True)
    assert shown(await chat.answer(), "state", "output", "text") == [("done",), ("Done.",)]
    assert shown((await staff.history())[-1], "text", "output") == [
        ("Hm",),
        ("One teapot",),
        ("Refunded",),
        ("Done.",),
    ]
    assert ("tool-return", "One teapot") in shop.requests[-1]
