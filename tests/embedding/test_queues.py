"""Handlers with retries and queues of their own, and erase handlers."""

import asyncio
import threading

import pytest

from harness.docs import blocks
from harness.model import Model, ask, settled, until
from harness.peer import refused
from sessionwire.server import Sessionwire
from sessionwire.settings import ConfigurationError


class Crm:
    """A handler that raises a number of times, or hangs while `is_up` is clear."""

    def __init__(self, failures=0):
        self.failures, self.events, self.is_up = failures, [], asyncio.Event()
        self.is_up.set()

    async def __call__(self, *arguments):
        self.events.append(arguments[-1])
        await self.is_up.wait()
        if len(self.events) <= self.failures:
            raise ConnectionError

    async def called(self, times):
        await eventually(lambda: len(self.events) >= times)
        assert len(self.events) == times


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


async def quiet(tab):
    """Each round trip lets a job take a step: its start, its handlers' session, its end."""
    for _ in range(6):
        await tab.sync()


async def wait(server, tab, seconds):
    await quiet(tab)
    server.clock.skip(seconds)
    await quiet(tab)


def failures(tab):
    return [event["data"] for event in tab.events if event["name"] == "job-failed"]


async def echo(session, message):
    await session.add_message("assistant", message["content"])


async def test_retries_grow_are_stored_keep_their_order_and_end_in_job_failed(serve, any_store):
    crm, once, other = Crm(failures=4), Crm(), Crm(failures=1)

    def setup(wire):
        wire.on("session-updated", queue="crm")(once)
        wire.on("session-updated", queue="crm", retries=3)(crm)
        wire.on("session-updated", queue="mail", retries=1)(other)

    server = await serve(any_store, setup=setup)
    tab = await server.tab()
    for title in "ab":
        await tab.op("session.update", title=title)
    for tries, delay in enumerate([1, 2, 4], 1):
        await crm.called(tries)
        await wait(server, tab, delay - 0.001)
        assert len(crm.events) == tries
        await server.restart()
        await wait(server, tab := await server.tab(), 0.001)
    await settled(server, tab)
    assert [[e.seq for e in each.events] for each in (crm, once, other)] == [
        [1, 1, 1, 1, 2],
        [1, 2],
        [1, 1, 2],
    ]
    assert len({event.key for event in crm.events}) == 2
    assert failures(tab) == [{"name": "session-updated", "seq": 1, "queue": "crm"}]


async def test_a_stuck_queue_holds_up_no_answer_and_refuses_no_message(serve):
    stuck = threading.Event()

    def setup(wire):
        wire.reply(lambda session, message: session.add_message("assistant", "a"))
        wire.on("message-added", "form-submitted", queue="crm")(lambda *_: stuck.wait(20))

    server = await serve(setup=setup, max_jobs=2, max_running_jobs=1)
    ada, staff = await server.tab(sub="ada", role="user"), await server.tab()
    try:
        for _ in range(2):
            await ask(ada, "q")
            await until(ada, "message-added")
        await ada.op("form.start", formId="f", formType="t")
        with refused("too_large", "jobs"):  # Nobody would ever process it.
            await ada.op("form.submit", formId="f")
    finally:
        stuck.set()
    assert len(await settled(server, staff)) == 4
    assert [each["queue"] for each in failures(staff)] == ["crm", "crm"]
    await ada.sync()
    assert not failures(ada)


async def test_the_documented_crm_call_cannot_loop(serve):
    crm = Crm(failures=100)

    async def save_to_crm(*_, **named):
        await crm(named["idempotency_key"])

    def setup(wire):
        code = blocks("docs/embedding.md", "python", "Retries and queues")[0]
        exec(code, {"wire": wire, "save_to_crm": save_to_crm})

    server = await serve(setup=setup)
    await ask(tab := await server.tab(), "q")
    for _ in range(12):
        await wait(server, tab, 16)
    await settled(server, tab)
    assert len(tab.state["staff"]["notes"]) == 1
    assert (len(failures(tab)), len(crm.events), len(set(crm.events))) == (2, 12, 2)


async def test_a_job_outlives_its_node_and_a_move_to_another_queue(node):
    before, after = [Crm(), Crm()], [Crm(), Crm(), Crm()]

    def first(wire):
        for handler, queue in zip(before, ["replies", "crm"], strict=True):
            wire.on("session-updated", queue=queue)(handler)

    def second(wire):
        for handler, queue in zip(after, ["crm", "mail", "sales"], strict=True):
            wire.on("session-updated", queue=queue)(handler)

    for handler in before:
        handler.is_up.clear()
    crashed = await node(first)
    await (await crashed.tab()).op("session.update", title="a")
    for handler in before:
        await handler.called(1)
    crashed.store.awake.clear()
    await (await node(second, later=60)).wire.idle("s1")
    assert [[event.key for event in each.events] for each in after] == [
        [before[0].events[0].key]
    ] * 3


async def test_a_queue_streams_and_waits_for_a_person_beside_a_reply(serve):
    model, responses = Model(), []

    async def confirm(session, event):
        async with session.stream(message_id=f"m{event.seq}") as reply:
            await reply.part({"id": "p", "type": "confirm", "state": "awaiting"})
            responses.append(await reply.response("p"))

    def setup(wire):
        wire.reply(model)
        wire.on("context-updated", queue="crm")(confirm)

    server = await serve(setup=setup)
    await ask(tab := await server.tab(), "q")
    await model.asked.get()
    ids = [f"m{(await tab.op('context.update', updates={'n': n}))['seq']}" for n in (1, 2)]
    while [m["status"] for m in tab.state["messages"]].count("waiting") < 2:
        await tab.next_event()
    model.say("a", None)
    await until(tab, "message-ended")
    for id in reversed(ids):
        await tab.op("message.respond", messageId=id, partId="p", value=id)
    assert await settled(server, tab) == [("q", "done"), ("a", "done"), *[("", "done")] * 2]
    assert (responses, model.asked.empty()) == (ids[::-1], True)


async def test_a_form_reopens_only_after_its_other_jobs(serve):
    slow = Crm()
    slow.is_up.clear()

    def setup(wire):
        wire.on("form-submitted")(slow)
        wire.on("form-submitted", queue="crm")(Crm(failures=1))

    tab = await (await serve(setup=setup)).tab()
    await tab.op("form.start", formId="f", formType="t")
    await tab.op("form.submit", formId="f")
    await until(tab, "job-failed")
    assert tab.state["forms"]["f"]["status"] == "submitted"
    slow.is_up.set()
    await until(tab, "form-failed")


async def test_a_retry_holds_sensitive_values_for_a_day_at_most(serve):
    register = lambda wire: wire.on("context-updated", queue="crm", retries=99)(Crm(99))  # noqa: E731
    server = await serve(setup=register)
    await (tab := await server.tab()).op("context.update", updates={"user": {"email": "a@b.c"}})
    await wait(server, tab, 86_399)
    assert tab.state["context"]["user"] == {"email": "a@b.c"}
    await wait(server, tab, 1)
    assert (tab.state["status"], tab.state["context"]["user"]) == ("idle", {})


async def test_a_repeating_timer_piles_up_no_jobs_and_keeps_no_session_awake(serve):
    slow, quick, turns = Crm(), Crm(), asyncio.Semaphore(0)

    async def handler(session, event):
        await slow(event)
        await turns.acquire()

    def setup(wire):
        wire.on("timer-a", queue="slow")(handler)
        wire.on("timer-a")(quick)

    server = await serve(setup=setup, idle_timeout=5.5)
    await ask(tab := await server.tab(), "q")
    await tab.op("timer.set", key="a", name="timer-a", after=1000, every=1000)
    for turn in range(1, 9):
        await wait(server, tab, 1)
        await quick.called(turn)
        if turn >= 6:
            turns.release()
    await quiet(tab)
    assert tab.state["status"] == "idle"
    for _ in range(9):
        turns.release()
    await server.wire.idle("s1")
    assert len(slow.events) == 4


async def test_a_timer_waits_for_a_node_that_has_its_handler(serve):
    crm = Crm()
    server = await serve(setup=(setup := lambda wire: wire.on("timer-a", queue="crm")(crm)))
    await (await server.tab()).op("timer.set", key="a", name="timer-a", after=1000)
    server.setup = None
    await server.restart(down_for=1)
    assert (await server.tab()).seq == 1
    server.setup = setup
    await server.restart()
    await server.wire.idle("s1")
    assert len(crm.events) == 1


async def test_erase_handlers_run_after_every_erase_until_they_succeed(node):
    hung, flaky, erased = Crm(), Crm(failures=1), []
    hung.is_up.clear()

    def setup(wire):
        wire.on_erase(flaky)
        wire.on_erase(erased.append)

    crashed = await node(lambda wire: wire.on_erase(hung), retention=100)
    await ask(await crashed.tab(), "q")
    crashed.clock.skip(100)
    await ask(await crashed.tab(), "The id is in use again.")
    await crashed.clock.advance(0.1)
    await hung.called(1)
    crashed.store.awake.clear()

    server = await node(setup, later=110)
    async with asyncio.timeout(20):
        while len(flaky.events) < 2:
            await server.clock.advance(0.5)
            await asyncio.sleep(0.005)
    assert (erased, (await server.tab()).seq) == (["s1"], 1)
    await server.wire.erase("s1")
    await server.wire.idle("s1")
    assert (erased, flaky.events) == (["s1"] * 2, ["s1"] * 3)
    assert (await server.wire.sessions())["sessions"] == []


async def test_the_documented_erase_handler_leaves_no_trace(serve, tmp_path):
    (folder := tmp_path / "uploads" / "forget-me").mkdir(parents=True)
    code = blocks("docs/embedding.md", "python", "After an erase")[0]
    names = {"UPLOADS": folder.parent}
    server = await serve(setup=lambda wire: exec(code, names | {"wire": wire}), retention=100)
    await ask(await server.tab("forget-me"), "q")
    await server.clock.advance(100)
    async with asyncio.timeout(20):
        while folder.exists() or b"forget-me" in server.stored_bytes():
            await server.clock.advance(30)
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("option", [{"retries": -1}, {"retries": True}, {"queue": "a b"}])
def test_wrong_options(option):
    with pytest.raises(ConfigurationError, match=next(iter(option))):
        Sessionwire(open=True).on("message-added", **option)
