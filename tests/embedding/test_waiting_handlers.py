"""Handlers that await a person's response hold nothing else up, and go on when it comes."""

import asyncio

import pytest

from harness.model import ask, settled, until
from sessionwire.server import thread_pool


async def approve(tab, index):
    await tab.op(
        "message.respond", messageId=tab.state["messages"][index]["id"], partId="t", value=True
    )


async def ask_for_approval(session):
    async with session.stream() as reply:
        return await reply.response(await reply.tool("refund", id="t", approval=True))


async def test_each_of_several_waiting_handlers_goes_on(serve, any_store):
    calls, refunded = [], []

    async def handler(session, message):
        calls.append(message["content"])
        if message["content"] != "hello" and await ask_for_approval(session):
            refunded.append(message["content"])

    server = await serve(any_store, setup=lambda wire: wire.reply(handler))
    tab = await server.tab(sub="ada", role="user")
    for question in ("first", "second"):
        await ask(tab, question)
        await until(tab, "message-ended")
    await ask(tab, "hello")
    await settled(server, tab)
    for index in (1, 3):
        await approve(tab, index)
    await settled(server, tab)
    assert (calls, refunded) == (["first", "second", "hello"], ["first", "second"])


class Booking:
    def __init__(self):
        self.calls, self.outcomes = 0, asyncio.Queue()

    def setup(self, wire):
        wire.on("form-submitted")(self.book)
        wire.reply(self.answer)

    async def book(self, session, event):
        self.calls += 1
        approved = await ask_for_approval(session)
        await session.form(event.data["formId"]).complete()
        self.outcomes.put_nowait(approved)

    async def answer(self, session, message):
        await session.add_message("assistant", "hi")


async def typed_past_a_booking(node, booking):
    server = await node(booking.setup)
    tab = await server.tab(sub="ada", role="user")
    await tab.op("form.start", formId="f", formType="t", schema={})
    await tab.op("form.submit", formId="f")
    await until(tab, "message-ended")
    await ask(tab, "hello")
    assert (await settled(server, tab))[-1] == ("hi", "done")
    return server, tab


@pytest.mark.parametrize("outcome", [True, None])
async def test_an_events_handler_lets_questions_pass(node, outcome):
    _, tab = await typed_past_a_booking(node, booking := Booking())
    await approve(tab, 0) if outcome else await tab.op("message.cancel")
    assert (await booking.outcomes.get(), booking.calls) == (outcome, 1)


async def test_after_a_restart_the_response_calls_an_events_handler_anew(node):
    server, _ = await typed_past_a_booking(node, Booking())
    await server.stop()
    heir = await node((booking := Booking()).setup)
    await approve(tab := await heir.tab(), 0)
    await until(tab, "message-ended")
    await approve(tab, -1)
    assert (await booking.outcomes.get(), booking.calls) == (True, 1)


async def test_working_on_after_asking_commits_nothing_and_is_drained(serve, any_store):
    asked, notified = asyncio.Event(), asyncio.Event()

    async def handler(session, message):
        async with session.stream() as reply:
            await reply.tool("refund", approval=True)
        asked.set()
        await notified.wait()
        await session.update(title="notified")

    server = await serve(any_store, setup=lambda wire: wire.reply(handler))
    await ask(tab := await server.tab(), "first")
    await asked.wait()
    await ask(tab, "second")
    store = server.wire._store
    before = (await store.load("s1")).rev
    for _ in range(5):
        await tab.sync()
    assert (await store.load("s1")).rev == before

    stopping = asyncio.create_task(server.stop())
    await server.clock.advance(1)
    notified.set()
    await stopping
    await server.start()
    assert (await server.tab()).state["metadata"]["title"] == "notified"


async def test_waiting_threads_block_no_answer(serve, monkeypatch):
    monkeypatch.setattr(thread_pool, "MAX_THREADS", 2)
    monkeypatch.setattr(thread_pool, "MAX_WAITING_THREADS", 3)
    called_with = []

    def handler(session, message):
        called_with.append(message["type"])
        with session.stream() as reply:
            if message["type"] == "user":
                reply.response(reply.tool("refund", id="t", approval=True))

    server = await serve(setup=lambda wire: wire.reply(handler))
    tabs = [await server.tab(f"s{n}", sub=sub, role="user") for n, sub in enumerate("baaa")]
    for tab in tabs:
        await ask(tab, "refund")
        await until(tab, "message-ended")
    for tab in tabs:
        await approve(tab, 1)
        assert (await settled(server, tab))[1][1] == "done"
    assert called_with == ["user"] * 4 + ["assistant"]  # Only the oldest of "a" was cut off.
