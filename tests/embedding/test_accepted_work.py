"""Accepted work is done, or the person learns that it failed."""

import asyncio
import threading

import pytest

from harness import make_token
from harness.frames import op, prefer, send_all
from harness.model import Model, ask, settled, until
from sessionwire.client import SessionwireError, connect

GENERAL = "Something went wrong with this answer."
SIGNUP = {"properties": {"email": {"x-sensitive": True}, "pin": {"x-secret": True}}}


async def submit(tab):
    data = {"email": "ada@example.com", "pin": "1234"}
    await tab.op("form.start", formId="f", formType="t", schema=SIGNUP, data=data)
    await tab.op("form.submit", formId="f")


async def hang(session, subject):
    await asyncio.Event().wait()


async def pass_time(server, seconds, session="s1"):
    await server.clock.advance(seconds)
    await (await server.tab(session)).sync()


@pytest.mark.parametrize("down_for", [31 * 60, 9 * 86400])
async def test_removal_waits_for_the_handler_and_then_happens(node, down_for):
    read = []

    async def handle(session, event):
        form = session.form("f")
        read.append((form.current["data"]["email"], await form.secrets()))

    crashed = await node(lambda wire: wire.on("form-submitted")(hang))
    await submit(await crashed.tab())
    crashed.store.awake.clear()
    server = await node(lambda wire: wire.on("form-submitted")(handle), later=down_for)
    await server.wire.idle("s1")

    assert read == [("ada@example.com", {"pin": "1234"})]
    tab = await server.tab()
    assert "email" not in tab.state["forms"]["f"]["data"]
    assert await tab.query("secrets", formId="f") == {}


async def test_retention_and_cleaning_up_wait_too(node):
    read = []

    def setup(handler):
        return lambda wire: wire.on("form-completed")(handler)

    async def start_and_hang(session, event):
        await session.update(title="started")
        await hang(session, event)

    crashed = await node(setup(start_and_hang))
    await submit(tab := await crashed.tab())
    await tab.op("form.complete", formId="f")
    await until(tab, "session-updated")
    crashed.store.awake.clear()
    handler = lambda session, event: read.append(session.form("f").current["status"])  # noqa: E731
    server = await node(setup(handler), later=2 * 86400, retention="1d")
    await server.wire.idle("s1")
    assert read == ["completed"]
    assert (await server.tab()).seq == 0


async def test_an_op_that_could_not_be_checked_may_be_sent_again(serve, any_store):
    failures = [ConnectionError()]

    def check(op):
        if failures:
            raise failures.pop()

    server = await serve(any_store, setup=lambda wire: wire.before("message.add")(check))
    peer, order = await server.peer(), op("order-42", "message.add", type="system", content="paid")
    assert (await peer.ask(order))["code"] == "damaged"
    assert (await peer.ask(order))["type"] == "ack"


async def test_awaiting_a_cancelled_task_fails_the_answer(serve):
    async def handler(session, message):
        async with session.stream():
            (lookup := asyncio.create_task(hang(session, message))).cancel()
            await lookup

    server = await serve(setup=lambda wire: wire.reply(handler))
    await ask(tab := await server.tab(), "q")
    assert (await settled(server, tab))[1] == ("", "failed")


async def test_a_form_whose_handler_raises_opens_again(serve, any_store):
    errors = [KeyError("a private detail")]

    async def handle(session, event):
        if errors:
            raise errors.pop()
        await session.form("f").complete(await session.form("f").secrets())

    server = await serve(any_store, setup=lambda wire: wire.on("form-submitted")(handle))
    await submit(ada := await server.tab(sub="ada", role="user"))
    await until(ada, "form-failed")
    form = ada.state["forms"]["f"]
    assert (form["status"], form["data"]["email"]) == ("open", "ada@example.com")
    assert form["validation"]["errors"][""].startswith("Something went wrong")

    await ada.op("form.submit", formId="f")
    await until(ada, "form-completed")
    assert ada.state["forms"]["f"]["submission"]["result"] == {"pin": "1234"}


async def test_a_late_failure_does_not_reopen_the_next_submission(serve, any_store):
    may_raise, statuses = asyncio.Event(), []

    async def handle(session, event):
        statuses.append(session.form("f").current["status"])
        if len(statuses) == 1:
            await session.form("f").fail({"email": "Taken."})
            await may_raise.wait()
            raise KeyError

    server = await serve(any_store, setup=lambda wire: wire.on("form-submitted")(handle))
    await submit(tab := await server.tab())
    await until(tab, "form-failed")
    await tab.op("form.submit", formId="f")
    may_raise.set()
    await server.wire.idle("s1")
    assert statuses == ["submitted", "submitted"]


async def raises_at_once(session, message):
    raise KeyError("a private detail")


async def explains_at_once(session, message):
    raise SessionwireError("forbidden", "No credit left.")


async def explains_in_the_stream(session, message):
    async with session.stream():
        raise SessionwireError("forbidden", "No credit left.")


def explains_in_a_thread(session, message):
    with session.stream():
        raise SessionwireError("forbidden", "No credit left.")


async def is_refused(session, message):
    await session.remove_message("a private id")


def is_refused_in_a_thread(session, message):
    with session.stream():
        session.remove_message("a private id")


async def leaves_its_stream_open(session, message):
    await session.add_message("assistant", streaming=True)
    raise KeyError


@pytest.mark.parametrize(
    "handler",
    [
        *(raises_at_once, is_refused, is_refused_in_a_thread, leaves_its_stream_open),
        *(explains_at_once, explains_in_the_stream, explains_in_a_thread),
    ],
)
async def test_a_reply_handler_that_raises_leaves_a_failed_message(serve, any_store, handler):
    server = await serve(any_store, setup=lambda wire: wire.reply(handler))
    question = await ask(tab := await server.tab(), "q")
    assert await settled(server, tab) == [("q", "done"), ("", "failed")]
    answer = tab.state["messages"][1]
    text = "No credit left." if handler.__name__.startswith("explains") else GENERAL
    assert (answer["replyTo"], answer["metadata"]["error"]) == (question, text)


async def test_a_failure_after_an_approval_ends_the_message_that_waited(serve, any_store):
    async def answer(session, message):
        if message["type"] != "user":
            raise KeyError
        async with session.stream(message_id="a") as reply:
            await reply.tool("refund", id="t", approval=True)

    server = await serve(any_store, setup=lambda wire: wire.reply(answer))
    await ask(tab := await server.tab(), "q")
    await server.wire.idle("s1")
    await tab.op("message.respond", messageId="a", partId="t", value=True)
    assert await settled(server, tab) == [("q", "done"), ("", "failed")]


async def test_a_stream_after_the_handler_returned_fails_in_the_open(serve, any_store, caplog):
    sessions = []

    async def answer(session, message):
        sessions.append(session)

    server = await serve(any_store, setup=lambda wire: wire.reply(answer))
    await ask(tab := await server.tab(), "q")
    await server.wire.idle("s1")
    with pytest.raises(SessionwireError, match=r"wire\.session"):
        async with sessions[0].stream() as reply:
            await reply.append("too late")
    assert await settled(server, tab) == [("q", "done"), ("", "failed")]
    assert "after it returned" in caplog.text


async def test_a_job_waits_for_a_node_that_has_its_handler(node):
    model, handled = Model(), asyncio.Queue()
    new = await node(lambda wire: wire.on("preferences-updated")(hang))
    await send_all(await new.peer(), [prefer("a", n=1)])
    await new.stop()

    old = await node(lambda wire: wire.reply(model), later=10)
    await ask(tab := await old.tab(), "q")
    assert model.asked.empty()
    await pass_time(old, 30)  # From here on it holds up no later job.
    model.say("a", None)
    await until(tab, "message-ended")
    await old.stop()

    handler = lambda session, event: handled.put_nowait(event.seq)  # noqa: E731
    newer = await node(lambda wire: wire.on("preferences-updated")(handler), later=3600)
    await newer.wire.idle("s1")
    assert (handled.get_nowait(), handled.empty()) == (1, True)


async def test_a_node_without_the_handler_queues_the_job_for_one_that_has_it(node):
    old, model = await node(), Model()
    new = await node(lambda wire: wire.reply(model))
    tab, other = await old.tab(), await new.tab()
    for peer in (tab.peer, other.peer):
        await peer.send(
            {"type": "presence", "session": "s1", "data": {"isNew": peer is other.peer}}
        )
    # That comes in a call that names the node's handlers too.
    while "'isNew': True" not in str(await tab.peer.until("presence")):
        pass
    await ask(tab, "q")
    await pass_time(new, 6)
    model.say("a", None)
    await until(tab, "message-ended")
    assert tab.state["messages"][-1]["content"] == "a"


async def test_a_job_that_no_node_can_run_fails_after_a_day(node, caplog):
    def setup(wire):
        wire.on("form-submitted")(hang)
        wire.reply(hang)

    first = await node(setup)
    await submit(tab := await first.tab())
    await ask(tab, "q")
    await first.stop()
    server = await node(later=10)
    tab = await server.tab()
    await pass_time(server, 86400)
    assert await settled(server, tab) == [("q", "done"), ("", "failed")]
    assert tab.state["forms"]["f"]["status"] == "open"
    assert "no node has had a handler" in caplog.text


async def test_a_job_that_crashes_the_process_uses_up_only_its_own_tries(node):
    started, may_end = asyncio.Queue(), asyncio.Event()

    async def answer(session, message):
        started.put_nowait(session.id)
        await (may_end if session.id == "innocent" else asyncio.Event()).wait()
        await session.add_message("assistant", "a")

    async def start(crashes):
        return await node(lambda wire: wire.reply(answer), later=10 * crashes)

    server = await start(0)
    await send_all(await server.peer(), [op("q", session=id) for id in ("poison", "innocent")])
    for crashes in (1, 2):
        assert {await started.get(), await started.get()} == {"poison", "innocent"}
        server.store.awake.clear()
        server = await start(crashes)
    for crashes in (3, 4):
        while await started.get() == "innocent":  # It has the node to itself, and so it ends.
            may_end.set()
        for session in ("poison", "innocent"):
            await (await server.tab(session)).sync()
        assert started.empty()
        server.store.awake.clear()
        server = await start(crashes)
    may_end.set()

    assert (await settled(server, await server.tab("innocent")))[1:] == [("a", "done")]
    assert (await settled(server, await server.tab("poison")))[1:] == [("", "failed")]


async def test_a_job_that_runs_again_has_the_same_key(node):
    keys = asyncio.Queue()

    async def handle(session, event):
        keys.put_nowait(event.key)
        await asyncio.Event().wait()

    server = await node(lambda wire: wire.on("preferences-updated")(handle))
    async with connect(server.url, token=make_token()) as client:
        session = await client.session("s1")
        events = session.events()
        await session.update_preferences({"n": 1})
        key = (await anext(events)).key
    assert await keys.get() == key
    server.store.awake.clear()
    await node(lambda wire: wire.on("preferences-updated")(handle), later=10)
    assert await keys.get() == key


async def test_unanswered_approvals_block_no_answer(serve, any_store):
    async def answer(session, message):
        async with session.stream() as reply:
            await reply.tool("refund", id="t", approval=True)

    settings = {"max_open_messages": 2, "max_waiting_messages": 4, "state_messages": 2}
    server = await serve(any_store, setup=lambda wire: wire.reply(answer), **settings)
    tab = await server.tab()
    for n in range(6):
        await ask(tab, f"q{n}")
        await server.wire.idle("s1")
    history = (await tab.query("history"))["messages"]
    assert [m["status"] for m in history[1::2]] == ["cancelled"] + ["waiting"] * 5
    assert tab.state["messages"][-2]["content"] == "q5"


async def test_one_users_handlers_leave_room_for_others(serve, any_store):
    running, may_end = [], threading.Event()

    def answer(session, message):
        running.append(session.id)
        if message["by"] == "eve":
            may_end.wait()
        session.add_message("assistant", "a")

    server = await serve(any_store, setup=lambda wire: wire.reply(answer), max_running_jobs=2)
    eve, ada = await server.peer("eve", "user"), await server.tab(sub="ada", role="user")
    try:
        await send_all(eve, [op("q", session=f"e{n}") for n in range(5)])
        while len(running) < 2:
            await ada.sync()
        # Stop ends a job, but its thread goes on, and so it still counts.
        await send_all(eve, [op("stop", "message.cancel", session=id) for id in running])
        await ask(ada, "q")
        assert await settled(server, ada) == [("q", "done"), ("a", "done")]
        assert len(running) == 3
    finally:
        may_end.set()
    await asyncio.gather(*(server.wire.idle(f"e{n}") for n in range(5)))
    assert len(running) == 6


async def test_a_handler_that_waits_for_a_person_holds_nothing_up(serve, any_store):
    async def answer(session, message):
        async with session.stream() as reply:
            await reply.response(await reply.tool("refund", approval=True))

    settings = {"max_running_jobs": 1, "shutdown_grace": "1h"}
    server = await serve(any_store, setup=lambda wire: wire.reply(answer), **settings)
    for session in ("s1", "s2"):
        await ask(ada := await server.tab(session, "ada", "user"), "q")
        await until(ada, "message-ended")
    await server.clock.advance(minutes=30)
    await ada.sync()
    assert (ada.state["status"], ada.state["messages"][1]["status"]) == ("idle", "waiting")
    await server.stop()


class Approving:
    """It awaits its approvals in place, and notes each call."""

    def __init__(self):
        self.calls, self.ended, self.give_up = [], asyncio.Queue(), asyncio.Event()

    async def __call__(self, session, message):
        self.calls.append(message["content"] or message["type"])
        try:
            async with session.stream() as reply:
                if message["content"] == "refund":
                    response = reply.response(await reply.tool("refund", id="t", approval=True))
                    waits = [asyncio.ensure_future(w) for w in (response, self.give_up.wait())]
                    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                    waits[0].cancel(), waits[1].cancel()
                    await reply.append("approved" if waits[0] in done else "gave up")
                else:
                    await reply.append("answered")
        finally:
            self.ended.put_nowait(message["content"])


async def typed_past_an_approval(node):
    bot = Approving()
    server = await node(lambda wire: wire.reply(bot))
    await ask(ada := await server.tab(sub="ada", role="user"), "refund")
    await until(ada, "message-ended")
    await ask(ada, "hello")
    assert (await settled(server, ada))[1::2] == [("", "waiting"), ("answered", "done")]
    assert bot.ended.get_nowait() == "hello"
    return server, bot, ada, {"messageId": ada.state["messages"][1]["id"], "partId": "t"}


def last_words(tab):
    message = tab.state["messages"][1]
    return message["parts"][-1].get("text"), message["status"]


@pytest.mark.parametrize("through", ["the same node", "another node"])
async def test_an_approval_awaited_in_place_blocks_no_later_question(node, through):
    server, bot, ada, part = await typed_past_an_approval(node)
    other = server if through == "the same node" else await node(lambda wire: wire.reply(bot))
    await (await other.tab()).op("message.respond", **part, value=True)
    await settled(server, ada)
    assert (last_words(ada), bot.calls) == (("approved", "done"), ["refund", "hello"])


async def test_a_handler_that_gave_way_can_stop_waiting(node):
    server, bot, ada, _ = await typed_past_an_approval(node)
    bot.give_up.set()
    await bot.ended.get()
    await settled(server, ada)
    assert last_words(ada) == ("gave up", "waiting")


async def test_stop_cancels_a_handler_that_gave_way(node):
    _, bot, ada, _ = await typed_past_an_approval(node)
    await ada.op("message.cancel")
    assert await bot.ended.get() == "refund"


@pytest.mark.parametrize("ending", ["crash", "shutdown"])
async def test_without_its_node_the_response_calls_the_handler_anew(node, ending):
    server, _, _, part = await typed_past_an_approval(node)
    await server.stop() if ending == "shutdown" else server.store.awake.clear()
    bot = Approving()
    heir = await node(lambda wire: wire.reply(bot))
    await (tab := await heir.tab()).op("message.respond", **part, value=True)
    if ending == "crash":
        await pass_time(heir, 6)
    await settled(heir, tab)
    assert (last_words(tab), bot.calls) == (("answered", "done"), ["assistant"])
