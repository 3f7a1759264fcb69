"""Handlers run in order, once, under a lease, and again after a crash."""

import asyncio
import contextvars
import sys
import threading

import pytest

from harness import refused
from harness.frames import contents, op, prefer, send_all
from harness.model import Model, ask, settled, until
from harness.stores import WatchedStore
from sessionwire.protocol import SessionwireError
from sessionwire.server import ConfigurationError, Sessionwire

SCHEMA = {"type": "object", "properties": {"email": {"type": "string", "x-sensitive": True}}}


@pytest.fixture
def model():
    return Model()


@pytest.fixture
async def server(serve, model):
    return await serve(setup=lambda wire: wire.reply(model))


async def test_an_answer_outlives_every_tab(server, model, ada):
    question = await ask(ada, "Hi")
    model.say("Hel")
    await until(ada, "message-appended")
    await ada.peer.socket.close()

    reloaded = await server.tab()
    assert contents(reloaded.state) == ["Hi", "Hel"]
    await reloaded.peer.socket.close()
    model.say("lo", None)
    await server.wire.idle("s1")

    answer = (await server.tab()).state["messages"][1]
    assert (answer["content"], answer["status"], answer["replyTo"]) == ("Hello", "done", question)


async def test_questions_are_answered_in_order_each_with_its_own_history(server, model, tab):
    await send_all(await server.peer("ada", "user"), [op("q1"), op("q2"), op("q3"), op("q1")])
    model.say("a1", None, "a2", None, "a3", None)

    assert [text for text, _ in await settled(server, tab)] == ["q1", "q2", "q3", "a1", "a2", "a3"]
    assert [model.asked.get_nowait() for _ in range(3)] == [
        ["q1"],
        ["q1", "a1", "q2"],
        ["q1", "a1", "q2", "a2", "q3"],
    ]


async def test_history_finds_its_question_behind_many_later_ones(server, model):
    await send_all(await server.peer(), [op(f"q{n}") for n in range(70)])
    model.say("a0", None)
    assert [await model.asked.get(), await model.asked.get()] == [["q0"], ["q0", "a0", "q1"]]


async def test_stop_from_any_tab_ends_the_running_and_the_queued(server, model, ada, tab):
    await ask(ada, "q1"), await ask(ada, "q2")
    model.say("a")
    await until(tab, "message-appended")
    await (await server.tab(sub="bo", role="user")).op("message.cancel")

    assert sorted(await settled(server, tab)) == [
        ("a", "cancelled"),
        ("q1", "done"),
        ("q2", "done"),
    ]
    assert (model.ended.get_nowait(), model.ended.empty()) == ("q1", True)
    await ask(ada, "q3")
    model.say("a3", None)
    assert (await settled(server, tab))[-1] == ("a3", "done")


@pytest.mark.parametrize(
    ("name", "args"),
    [("message.cancel", {}), ("session.update", {"assignee": "bo"}), ("session.clear", {})],
)
async def test_a_handler_is_cancelled_before_its_first_token(serve, name, args):
    thinking, outcome = asyncio.Event(), asyncio.Queue()

    async def answer(session, message):
        thinking.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            with pytest.raises(SessionwireError) as refusal:
                await session.add_message("system", "too late")
            outcome.put_nowait(refusal.value.code)

    tab = await (await serve(setup=lambda wire: wire.reply(answer))).tab()
    await ask(tab, "q")
    await thinking.wait()
    await tab.op(name, **args)
    assert await outcome.get() == "conflict"


async def test_a_retry_replaces_the_answer_under_way(server, model, ada):
    question = await ask(ada, "q")
    model.say("old")
    await until(ada, "message-appended")
    await ada.op("message.retry", messageId=question, content="edited")
    await model.ended.get()
    model.say("new", None)
    assert await settled(server, ada) == [("edited", "done"), ("new", "done")]


async def test_a_retry_and_a_switch_leave_the_replies_to_earlier_questions(server, model, ada):
    _, _, third, _ = [await ask(ada, f"q{n}") for n in (1, 2, 3, 4)]
    model.say("a1", None, "a2")
    while ada.state["messages"][-1]["content"] != "a2":
        await ada.next_event()
    await ada.op("message.retry", messageId=third, content="edited")
    await ada.op("message.switch", messageId=third, version=1)  # It moves the open answer.
    model.say(" goes on", None)
    assert sorted(await settled(server, ada)) == [
        (text, "done") for text in ("a1", "a2 goes on", "q1", "q2", "q3", "q4")
    ]


async def test_an_approval_that_outlasts_a_switch_can_still_fail(serve):
    async def answer(session, message):
        if message["type"] != "user":
            raise SessionwireError("conflict", "The bank is closed.")
        async with session.stream(message_id=f"to {message['content']}") as reply:
            if message["id"] == "q1":
                await reply.tool("refund", approval=True)

    server = await serve(setup=lambda wire: wire.reply(answer))
    ada = await server.tab(sub="ada", role="user")
    await send_all(await server.peer("ada", "user"), [op(id, messageId=id) for id in ("q1", "q2")])
    await settled(server, ada)
    await ada.op("message.retry", messageId="q2", content="edited")
    await ada.op("message.switch", messageId="q2", version=1)
    waiting = ada.state["messages"][2]
    await ada.op("message.respond", messageId="to q1", partId=waiting["parts"][0]["id"], value=True)
    await settled(server, ada)
    assert ada.state["messages"][2].get("metadata", {}).get("error") == "The bank is closed."


async def test_a_late_stop_spares_the_questions_asked_since(server, model, ada):
    await ask(ada, "q1")
    model.say("a1")
    await until(ada, "message-appended")
    await ask(ada, "q2")
    seen = ada.seq
    await ask(ada, "q3")
    await ada.op("message.cancel", seen=seen)
    await model.ended.get()
    model.say("a3", None)
    assert [text for text, _ in await settled(server, ada)] == ["q1", "a1", "q2", "q3", "a3"]
    assert [m["status"] for m in ada.state["messages"][1::3]] == ["cancelled", "done"]


async def test_a_handler_that_raises_is_logged_and_not_run_again(serve, caplog):
    calls = []

    def setup(wire):
        @wire.reply
        async def answer(session, message):
            calls.append(message["content"])
            async with session.stream() as reply:
                await reply.append("so far")
                raise ValueError("the model is down")

    server = await serve(setup=setup)
    tab = await server.tab()
    await ask(tab, "q")
    assert await settled(server, tab) == [("q", "done"), ("so far", "failed")]
    await server.restart(down_for=60)
    await server.wire.idle("s1")
    assert calls == ["q"]
    assert "the model is down" in caplog.text


async def test_a_shutdown_interrupts_an_answer_and_the_next_start_gives_it_anew(server, model, tab):
    await ask(tab, "q")
    for _ in range(5):  # More often than a crash is forgiven.
        assert await model.asked.get() == ["q"]
        await server.restart()
    model.say("whole", None)
    statuses = await settled(server, await server.tab())
    assert statuses == [("q", "done"), *[("", "interrupted")] * 5, ("whole", "done")]


async def test_another_node_takes_over_and_the_frozen_one_cannot_write(node):
    first, second = Model(), Model()
    frozen = await node(lambda wire: wire.reply(first))
    tab = await frozen.tab()
    await ask(tab, "q")
    first.say("old")
    await until(tab, "message-appended")
    frozen.store.awake.clear()
    first.say(" and stale")

    heir = await node(lambda wire: wire.reply(second), later=8)
    assert await second.asked.get() == ["q"]  # With no client asking.
    frozen.store.awake.set()
    assert await first.ended.get() == "q"
    second.say("new", None)
    assert (await settled(heir, tab))[1:] == [("old", "interrupted"), ("new", "done")]


async def test_a_lease_is_renewed_while_its_handler_lives(node):
    first, second = Model(), Model()
    holder = await node(lambda wire: wire.reply(first))
    tab = await holder.tab()
    await ask(tab, "q")
    await first.asked.get()
    other = await node(lambda wire: wire.reply(second), later=3)
    for _ in range(10):
        await holder.clock.advance(2), await other.clock.advance(2)
        await tab.sync(), await (await other.tab()).sync()
    first.say("slow", None)
    assert (await settled(holder, tab))[1:] == [("slow", "done")]


async def test_a_job_that_keeps_crashing_runs_again_three_times(node, caplog):
    runs = asyncio.Queue()

    def setup(wire):
        @wire.on("preferences-updated")
        async def handle(session, event):
            runs.put_nowait(event.seq)
            if event.seq == 1:
                await asyncio.Event().wait()

    server = await node(setup)
    await send_all(await server.peer(), [prefer("a", n=1), prefer("b", n=2)])
    for crash in range(1, 5):
        assert await runs.get() == 1
        server.store.awake.clear()
        server = await node(setup, later=10 * crash)
    assert await runs.get() == 2
    assert "cut off too often" in caplog.text


async def test_a_reply_that_has_ended_is_not_given_again(node):
    calls, answered = [], asyncio.Event()

    async def answer(session, message):
        calls.append(message["content"])
        await session.add_message("assistant", "a")
        answered.set()
        await asyncio.Event().wait()

    server = await node(lambda wire: wire.reply(answer))
    await ask(await server.tab(), "q")
    await answered.wait()
    server.store.awake.clear()
    await (await node(lambda wire: wire.reply(answer), later=10)).wire.idle("s1")
    assert calls == ["q"]


async def test_a_handler_rides_out_a_failing_store(serve, model, tmp_path):
    store = WatchedStore(tmp_path / "flaky.db")
    server = await serve(store, setup=lambda wire: wire.reply(model))
    tab = await server.tab()
    await ask(tab, "q")
    await model.asked.get()
    store.failure = "after"
    model.say("once", None)
    await tab.peer.closed()
    store.failure = None
    await server.clock.advance(1)
    assert await settled(server, await server.tab()) == [("q", "done"), ("once", "done")]


async def test_a_tool_can_take_ten_minutes(server, model, tab):
    await ask(tab, "q")
    await model.asked.get()
    for _ in range(30):
        await server.clock.advance(20)
        await tab.sync()
    model.say("found it", None)
    assert (await settled(server, tab))[1:] == [("found it", "done")]


@pytest.mark.parametrize("eager", [False, True])
async def test_an_approval_can_wait_a_day_and_a_restart(serve, eager):
    may_end = asyncio.Event()

    async def answer(session, message):
        async with session.stream() as reply:
            if message["type"] == "user":
                await reply.tool("refund", {"amount": 5}, id="t", approval=True)
                await may_end.wait()
            else:
                await reply.tool_result("t", {"approved": message["parts"][0]["response"]})
                await reply.append(f"{len(await session.history())} messages")

    server = await serve(setup=lambda wire: wire.reply(answer))
    ada = await server.tab(sub="ada", role="user")
    await ask(ada, "q")
    await until(ada, "message-updated")
    if not eager:
        may_end.set()
        assert (await settled(server, ada))[1] == ("", "waiting")
        await server.restart(down_for=24 * 3600)
        ada = await server.tab(sub="ada", role="user")
    await ada.op(
        "message.respond", messageId=ada.state["messages"][1]["id"], partId="t", value=True
    )
    may_end.set()

    assert await settled(server, ada) == [("q", "done"), ("", "done")]
    tool, text = ada.state["messages"][1]["parts"]
    assert (tool["output"], text["text"]) == ({"approved": True}, "2 messages")


async def test_an_approval_that_comes_while_another_is_handled_gets_its_own_run(serve):
    called, may_go = asyncio.Event(), asyncio.Event()

    async def answer(session, message):
        if message["type"] != "user":
            called.set()
            await may_go.wait()
        async with session.stream() as reply:
            for id in "ab" if message["type"] == "user" else "":
                await reply.tool("refund", id=id, approval=True)
            for part in message.get("parts", []):
                if part["state"] == "responded":
                    await reply.tool_result(part["id"])

    server = await serve(setup=lambda wire: wire.reply(answer))
    tab = await server.tab()
    await ask(tab, "q")
    await settled(server, tab)
    for id in "ab":
        await tab.op(
            "message.respond", messageId=tab.state["messages"][1]["id"], partId=id, value=1
        )
        await called.wait()
    may_go.set()
    assert (await settled(server, tab))[1:] == [("", "done")]
    assert [part["state"] for part in tab.state["messages"][1]["parts"]] == ["done", "done"]


@pytest.mark.parametrize("waits_in_place", [False, True])
async def test_an_approved_tool_that_was_cut_off_is_finished_in_a_new_message(
    serve, waits_in_place
):
    calls = asyncio.Queue()

    async def answer(session, message):
        async with session.stream() as reply:
            if message["type"] == "user":
                await reply.tool("refund", id="t", approval=True)
                if not waits_in_place:
                    return
                await reply.response("t")
            calls.put_nowait(message["status"])
            if message["status"] != "interrupted":
                await asyncio.Event().wait()
            await reply.tool_result("t", "paid")
            await reply.append("Done.")

    server = await serve(setup=lambda wire: wire.reply(answer))
    tab = await server.tab()
    await ask(tab, "q")
    await until(tab, "message-ended")
    await tab.op("message.respond", messageId=tab.state["messages"][1]["id"], partId="t", value=1)
    await calls.get()
    await server.restart(down_for=1)
    assert await calls.get() == "interrupted"
    tab = await server.tab()
    assert (await settled(server, tab))[1:] == [("", "interrupted"), ("", "done")]
    tool, text = tab.state["messages"][2]["parts"]
    assert (tool["response"], tool["output"], text["text"]) == (1, "paid", "Done.")


async def awaits_a_cancelled_task(session, event):
    task = asyncio.create_task(asyncio.Event().wait())
    task.cancel()
    await task


@pytest.mark.parametrize("handler", [awaits_a_cancelled_task, lambda session, event: sys.exit(1)])
async def test_a_stray_cancellation_or_exit_is_a_failure_like_any_other(serve, caplog, handler):
    seen = []

    def setup(wire):
        wire.on("message-added")(handler)
        wire.on("message-added")(lambda session, event: seen.append(event.seq))

    server = await serve(setup=setup)
    await ask(await server.tab(), "q")
    await server.wire.idle("s1")
    assert seen == [1]
    assert "A handler failed" in caplog.text


async def test_busy_handlers_leave_threads_for_hooks(serve, monkeypatch):
    monkeypatch.setattr("sessionwire.server.thread_pool.MAX_THREADS", 1)
    began, may_end, hooked = threading.Event(), threading.Event(), []

    def setup(wire):
        wire.before("message.cancel")(lambda op: hooked.append(op.name))
        wire.reply(lambda session, message: (began.set(), may_end.wait()))

    tab = await (await serve(setup=setup)).tab()
    try:
        await ask(tab, "q")
        await asyncio.to_thread(began.wait, 20)
        await tab.op("message.cancel")
        assert hooked == ["message.cancel"]
    finally:
        may_end.set()


async def test_event_handlers_get_their_event_and_one_failure_spares_the_rest(serve):
    seen = []

    def setup(wire):
        wire.on("message-added")(lambda session, event: 1 / 0)

        @wire.on("message-added", "message-ended")
        def in_a_thread(session, event):
            seen.append((event.name, event.seq, event.by, event.patch))
            session.update_preferences({"last": event.seq})

    server = await serve(setup=setup)
    tab = await server.tab()
    added = await tab.op("message.add", type="assistant", streaming=True)
    await settled(server, tab)
    await server.clock.advance(minutes=2)
    await settled(server, tab)

    assert seen[0] == ("message-added", 1, "backend", added["patch"])
    assert seen[1][:3] == ("message-ended", 4, None)  # After a job-failed.
    assert tab.state["preferences"] == {"last": 4}


async def test_queued_events_survive_clearing_and_a_hung_handler_keeps_values_for_a_day(serve):
    may_go, patches = asyncio.Event(), []

    def setup(wire):
        @wire.on("form-progress", "preferences-updated")
        async def handle(session, event):
            await may_go.wait()
            patches.append((event.name, event.patch))

    server = await serve(setup=setup, max_jobs=2)
    tab = await server.tab()
    await tab.op("preferences.update", updates={"a": 1})
    await tab.op("form.start", formId="f", formType="t", schema=SCHEMA)
    await tab.op("form.set", formId="f", field="email", value="ada@example.com")
    with refused("too_large", "jobs"):
        await tab.op("preferences.update", updates={"a": 2})
    await tab.op("session.clear")
    await server.clock.advance(hours=24)
    await tab.sync()

    assert b"ada@example.com" not in server.stored_bytes()
    may_go.set()
    await server.wire.idle("s1")
    assert patches[1] == ("form-progress", [])


async def test_a_server_with_no_handlers_leaves_jobs_for_one_that_has(server, model, tab):
    await ask(tab, "q")
    await model.asked.get()
    setup, server.setup = server.setup, None
    await server.restart(down_for=60)
    await (await server.tab()).sync()
    server.setup = setup
    await server.restart(down_for=60)
    assert await model.asked.get() == ["q"]


async def test_a_handler_does_not_inherit_a_requests_context(serve):
    user, seen = contextvars.ContextVar("user", default="nobody"), []

    async def answer(session, message):
        seen.append(user.get())

    server = await serve(setup=lambda wire: wire.reply(answer))
    user.set("ada")
    await (await server.wire.session("s1")).add_message("user", "q")
    await server.wire.idle("s1")
    assert seen == ["nobody"]


def test_mistakes_show_when_registering():
    wire = Sessionwire(open=True)
    with pytest.raises(ConfigurationError, match="form-submitted"):
        wire.on("form.submit")
    with pytest.raises(ConfigurationError, match="takes names"):
        wire.before(lambda op: None)
    with pytest.raises(TypeError, match="session, message"):
        wire.reply(lambda message: None)
    with pytest.raises(TypeError, match=r"session\.stream"):
        wire.reply(lambda session, message: (yield))
    wire.reply(lambda session, message: None)
    with pytest.raises(TypeError, match="already"):
        wire.reply(lambda session, message: None)
