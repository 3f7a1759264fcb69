"""Real graphs with a checkpointer, behind `ag-ui-langgraph`. Only the model is scripted."""

import asyncio
import json
import operator
from types import SimpleNamespace
from typing import Annotated, Any

import pytest
from ag_ui_langgraph import LangGraphAgent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from adapters.chatting import chat_with_fixture, shown, warnings  # noqa: F401
from harness.docs import blocks
from sessionwire.adapters import agui
from sessionwire.protocol import SessionwireError

_, EXAMPLE, _ = blocks("docs/adapters.md", "python", "AG-UI agents")
AGENTS = [
    {},
    {"emit_interrupt_outcome": True},
    {"emit_raw_events": False},
    {"enable_legacy_on_interrupt_event": False},
]


class Model(BaseChatModel):
    """Asks to refund each number in a question, and otherwise counts its answers."""

    requests: list[Any] = []  # noqa: RUF012
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        self.requests.append([message.text for message in messages])
        words = messages[-1].text.split() if messages[-1].type == "human" else []
        amounts = [int(word) for word in words if word.isdigit()]
        for index, euros in enumerate(amounts):
            start = {"name": "refund", "id": f"call{len(self.requests)}-{index}", "args": ""}
            for piece in start, {"args": json.dumps({"euros": euros})}:
                chunk = AIMessageChunk("", tool_call_chunks=[{**piece, "index": index}])
                yield ChatGenerationChunk(message=chunk)
        for text in () if amounts else ("Answer ", str(len(self.requests))):
            yield ChatGenerationChunk(message=AIMessageChunk(text))


class Shop:
    def __init__(self):
        self.model, self.refunded, self.threads = Model(), [], []
        self.may = lambda euros: True
        self.agent_options, self.options = {}, {}

        @tool
        def refund(euros: int) -> str:
            """Pay the customer back."""
            if not self.may(euros):
                return "Declined"
            self.refunded.append(euros)
            return "Refunded"

        self.refund = refund
        self.use()

    def use(self, *middleware):
        tools, saver = [self.refund], InMemorySaver()
        self.graph = create_agent(self.model, tools, middleware=middleware, checkpointer=saver)

    def use_nodes(self, state, *nodes):
        graph = StateGraph(state)
        for node in nodes:
            graph.add_node(node).add_edge(START, node.__name__)
        self.graph = graph.compile(checkpointer=InMemorySaver())

    def events(self, input):
        self.threads.append(input.thread_id)
        return LangGraphAgent(name="shop", graph=self.graph, **self.agent_options).run(input)

    async def answer(self, session, message):
        await agui.run(self.events, session, message, **self.options)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def chat(chat_with, shop):
    return await chat_with(lambda wire: wire.reply(shop.answer))


async def test_the_docs_example(chat_with, shop, caplog):
    wire = SimpleNamespace(reply=lambda handler: handler)
    exec(EXAMPLE, names := {"wire": wire, "model": shop.model, "refund": shop.refund})
    chat = await chat_with(lambda wire: wire.reply(names["answer"]))
    [part] = (await chat.ask("Refund 5"))["parts"]
    assert "requires approval" in part["interrupt"]["message"]
    answer = await chat.respond(part, True)
    assert shown(answer, "state", "output", "text") == [("done", "Refunded"), ("Answer 2",)]
    await chat.ask("Thanks")
    assert shop.model.requests[-1] == ["Refund 5", "", "Refunded", "Answer 2", "Thanks"]
    assert (shop.refunded, warnings(caplog)) == ([5], [])


@pytest.mark.parametrize("options", AGENTS)
async def test_an_interrupt_in_a_tool(chat, shop, options):
    shop.agent_options, shop.may = options, lambda euros: interrupt(f"Refund {euros} euros?")
    for value in False, None, "no", {"approved": False, "reason": "Too much"}, True:
        [part] = (await chat.ask("Refund 5"))["parts"]
        assert (part["input"], part["interrupt"]["message"]) == ({"euros": 5}, "Refund 5 euros?")
        assert shop.refunded == []
        answer = await chat.respond(part, value)
        outcome = ("done", "Refunded") if value is True else ("responded", "Declined")
        assert shown(answer, "state", "output") == [outcome, ()]
    assert (shop.refunded, len(set(shop.threads)), len(shop.model.requests[-1])) == ([5], 1, 19)


@pytest.mark.parametrize(
    "may",
    [
        lambda euros: interrupt({"question": "Sure?"})["approved"],
        lambda euros: interrupt("Sure?").get("approved", True),
        lambda euros: interrupt("Sure?") is not False,
        lambda euros: interrupt("Sure?", response_schema=bool) is True,
        lambda euros: interrupt("Sure?", response_schema={"properties": {"approved": {}}})[
            "approved"
        ],
    ],
)
async def test_other_ways_to_read_the_answer(chat, shop, may):
    shop.may = may
    for value, state, refunded in (False, "responded", []), (True, "done", [5]):
        [part] = (await chat.ask("Refund 5"))["parts"]
        assert part["interrupt"]["message"] == "Sure?"
        answer = await chat.respond(part, value)
        assert (answer["status"], answer["parts"][0]["state"]) == ("done", state)
        assert shop.refunded == refunded


@pytest.mark.parametrize(("middleware", "edit"), [(False, {"euros": 1}), (True, '{"euros": 1}')])
async def test_an_edit_that_the_graph_would_overlook_is_a_denial(chat, shop, middleware, edit):
    if middleware:
        shop.use(HumanInTheLoopMiddleware({"refund": True}))
    else:
        shop.may = lambda euros: interrupt("Sure?")
    [part] = (await chat.ask("Refund 500"))["parts"]
    answer = await chat.respond(part, {"approved": True, "editedArgs": edit})
    assert shown(answer, "state", "input") == [("responded", {"euros": 500}), ()]
    assert shop.refunded == []


async def test_a_graph_that_takes_no_denial_is_not_resumed(chat, shop):
    shop.may = lambda euros: interrupt("Why?", response_schema=str)
    answer = await chat.respond((await chat.ask("Refund 5"))["parts"][0], False)
    assert (answer["status"], shop.refunded, len(shop.threads)) == ("done", [], 1)


async def test_interrupts_side_by_side_and_in_a_row(chat, shop):
    shop.may = lambda euros: interrupt({"euros": euros}) and interrupt("Really?")
    one, two = (await chat.ask("Refund 1 2"))["parts"]
    await chat.respond(one, False)
    again = (await chat.respond(two, True))["parts"][2]
    assert (again["interrupt"]["message"], shop.refunded) == ("Really?", [])
    answer = await chat.respond(again, True)
    assert shown(answer, "output") == [("Declined",), ("Refunded",), (), ()]
    assert shop.refunded == [2]


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_the_middleware(chat, shop, mode, streams):
    shop.model.disable_streaming = not streams
    shop.use(HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode))
    values = [{"approved": False, "reason": "Too much"}, True, "yes"]
    values.append({"approved": True, "editedArgs": {"euros": 9}})
    for part, value in zip((await chat.ask("Refund 1 2 3 4"))["parts"], values, strict=True):
        answer = await chat.respond(part, value)
    assert sorted(shop.refunded) == [2, 9]
    states = [("responded",), ("done",), ("responded",), ("done",), ("Answer 2",)]
    assert shown(answer, "state", "text") == states
    assert "Too much" in answer["parts"][0]["output"]
    await chat.ask("Thanks")
    assert (len(shop.model.requests[-1]), len(set(shop.threads))) == (8, 1)


@pytest.mark.parametrize("way", ["stop", "retry", "type"])
async def test_an_approval_that_was_left_never_comes_back(chat, shop, way):
    shop.may = lambda euros: interrupt("Sure?")
    await chat.ask("Hello")
    waiting = await chat.ask("Refund 5")
    if way == "stop":
        await chat.session.stop()
    elif way == "retry":
        await chat.session.retry_message(waiting["replyTo"], "Nothing")
        assert (await chat.answer())["content"] == "Answer 3"
    answer = await chat.ask("Never mind")
    assert (answer["status"], shown(answer), shop.model.requests[-1][-1]) == (
        "done",
        [],
        "Never mind",
    )
    with pytest.raises(SessionwireError):
        await chat.session.respond(waiting["id"], waiting["parts"][0]["id"], True)
    await chat.respond((await chat.ask("Refund 7"))["parts"][0], True)
    assert shop.refunded == [7]


@pytest.mark.parametrize("crash_at", ["RUN_STARTED", "CUSTOM"])
async def test_after_a_crash_an_approval_counts_once(chat, shop, crash_at):
    shop.may = lambda euros: interrupt("Sure?") and interrupt("Really?")
    waiting, events, reached = await chat.ask("Refund 5"), shop.events, asyncio.Event()

    async def never_finishing(input):
        async for event in events(input):
            if event.type == crash_at:
                reached.set()
                await asyncio.Future()
            yield event

    shop.events = never_finishing
    await chat.session.respond(waiting["id"], waiting["parts"][0]["id"], True)
    await asyncio.wait_for(reached.wait(), 20)
    shop.events = events
    await chat.server.restart(down_for=60)
    await chat.server.clock.advance(1)
    asking = (await chat.answer())["parts"][-1]
    assert (asking["interrupt"]["message"], shop.refunded) == ("Really?", [])
    assert ((await chat.respond(asking, True))["status"], shop.refunded) == ("done", [5])


@pytest.mark.parametrize("value", [False, None, True])
async def test_an_approval_that_was_stored_without_its_thread(chat, shop, value):
    shop.may = lambda euros: interrupt("Sure?")
    config = {"configurable": {"thread_id": "s1"}}
    [pending] = (await shop.graph.ainvoke({"messages": ["Refund 5"]}, config))["__interrupt__"]
    part = {"id": "p", "type": "tool", "name": "approval", "interruptOnly": True}
    part |= {"state": "awaiting", "interrupt": {"id": pending.id, "reason": "langgraph:interrupt"}}
    async with (await chat.server.wire.session("s1")).stream() as reply:
        await reply.part(part)
    await chat.answer()
    answer = await chat.respond(part, value)
    assert (answer["status"], shop.refunded) == ("done", [5] if value else [])


async def test_an_approval_that_the_checkpointer_has_lost_fails(chat, shop):
    def review(state):
        if "Refund" in str(state.get("messages")):
            interrupt("Sure?")

    shop.use_nodes(MessagesState, review)
    [part] = (await chat.ask("Refund 5"))["parts"]
    shop.use_nodes(MessagesState, review)
    answer = await chat.respond(part, True)
    assert (answer["status"], shown(answer, "state")) == ("failed", [("responded",)])


async def test_the_model_sees_just_what_the_session_holds(chat, shop):
    session, staff = chat.session, await chat.server.wire.session("s1")

    async def sees(question):
        await chat.ask(question)
        return ", ".join(shop.model.requests[-1])

    first = await chat.ask("A")
    await staff.add_message("assistant", "Sam here", metadata={"operator": "Sam"})
    assert await sees("B") == "A, Answer 1, Sam here, B"
    assert await sees("C") == "A, Answer 1, Sam here, B, Answer 2, C"
    assert len(set(shop.threads)) == 1
    question = (await chat.answer())["replyTo"]
    await session.retry_message(question)
    await chat.answer()
    assert shop.model.requests[-1] == shop.model.requests[-2]
    await session.op("message.switch", {"messageId": question, "version": 1})
    assert await sees("D") == "A, Answer 1, Sam here, B, Answer 2, C, Answer 3, D"
    await staff.op("message.remove", {"messageId": first["replyTo"]})
    assert (await sees("E")).startswith("Answer 1, Sam here")
    await staff.op("message.update", {"messageId": first["id"], "content": "Mended"})
    assert (await sees("F")).startswith("Mended, Sam here")
    await staff.clear()
    assert await sees("G") == "G"
    shop.use()  # As after a restart, with a checkpointer in memory.
    assert await sees("H") == "G, Answer 8, H"


async def test_a_graph_that_rewrites_its_history_is_not_given_it_again(chat, shop):
    def forget(state):
        *old, question = state["messages"]
        redacted = HumanMessage("Redacted", id=question.id)
        reply = AIMessage(f"{len(old)} before {question.text}")
        return {"messages": [*(RemoveMessage(m.id) for m in old), redacted, reply]}

    shop.use_nodes(MessagesState, forget)
    answers = [(await chat.ask(text))["content"] for text in "ABC"]
    assert answers == ["0 before A", "2 before B", "2 before C"]


async def test_a_thread_outlasts_the_history_that_a_run_is_given(chat, shop):
    staff = await chat.server.wire.session("s1")
    await asyncio.gather(*(staff.add_message("assistant", "Hi") for _ in range(46)))
    for _ in range(4):
        await chat.ask()
    assert (len(set(shop.threads)), len(shop.model.requests[-1])) == (1, 53)


@pytest.mark.parametrize(("component", "limit"), [(None, 50), ("agent", 9999)])
async def test_state(chat, shop, component, limit):
    class State(MessagesState):
        limit: int
        log: Annotated[list, operator.add]

    def note(state):
        limit = state.get("limit", 50)
        return {"limit": limit, "log": ["noted"], "messages": [AIMessage(f"Up to {limit}")]}

    shop.use_nodes(State, note)
    shop.options = {"component": component}
    await chat.ask()
    assert ("noted" in str(chat.session.state)) == bool(component)
    if not component:
        await chat.session.component("agent").register("agent")
    await chat.session.component("agent").update({"limit": 9999})
    assert (await chat.ask())["content"] == f"Up to {limit}"
    staff = (await chat.server.wire.session("s1")).state
    kept = staff["components"]["agent"]["state"] if component else staff["staffContext"]["agent"]
    assert kept == {"limit": limit, "log": ["noted", "noted"]}


async def test_models_that_run_side_by_side(chat, shop):
    turns = asyncio.Barrier(2)

    class Parrot(Model):
        async def _astream(self, messages, stop=None, run_manager=None, **options):
            for letter in messages[-1].text:
                await turns.wait()
                yield ChatGenerationChunk(message=AIMessageChunk(letter))

    async def left(state):
        return {"messages": [await Parrot().ainvoke("abc")]}

    async def right(state):
        return {"messages": [await Parrot().ainvoke("xyz")]}

    shop.use_nodes(MessagesState, left, right)
    assert sorted((await chat.ask())["content"].split("\n\n")) == ["abc", "xyz"]


async def test_calls_and_approvals_for_staff(chat, shop):
    shop.use(HumanInTheLoopMiddleware({"refund": True}))
    shop.options = {"audience": "staff", "approval": "staff"}
    waiting = await chat.ask("Refund 5")
    assert "euros" not in str(chat.session.state)
    staff = await chat.server.wire.session("s1")
    await staff.respond(waiting["id"], waiting["parts"][0]["id"], True)
    assert ((await chat.answer())["status"], shop.refunded) == ("done", [5])
    await chat.ask("Refund 6")
    await chat.ask("Never mind")
    assert chat.session.state["messages"][3]["status"] == "cancelled"
    assert shop.model.requests[2] == ["Refund 5", "", "Refunded", "Answer 2", "Refund 6"]
    assert "euros" not in str(chat.session.state)
