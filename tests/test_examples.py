"""The examples run as their readers run them: as processes, on real sockets."""

import asyncio
import os
import re
import runpy
import shlex
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT
from functools import partial

import pytest
from playwright.async_api import expect

from examples import support_desk
from examples.support_desk import stand_ins
from harness import SECRET, ManualClock, make_token
from harness.docs import ROOT
from harness.widget import button, part, say
from sessionwire.client import connect
from sessionwire.protocol.clock import SystemClock
from sessionwire.server import Sessionwire

ENDLESS = "word " * 10_000
"""A question that the scripted model takes minutes to repeat."""


@pytest.fixture
async def run(tmp_path):
    """Starts commands in an empty folder, and kills what is left of them after the test."""
    processes = []

    async def run(command, **variables):
        program, *arguments = shlex.split(command)
        module = [] if program == "python" else ["-m", program]
        process = await asyncio.create_subprocess_exec(
            *[sys.executable, *module, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT), "UVICORN_PORT": "0"} | variables,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
        )
        processes.append(process)
        return process

    yield run
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def printed(process, pattern):
    """Reads on to the next line that matches."""
    seen = ""
    while not (match := re.search(pattern, line := (await process.stdout.readline()).decode())):
        assert line, f"it ended without printing {pattern!r}:\n{seen}"
        seen += line
    return match


async def listening_port(uvicorn):
    return (await printed(uvicorn, r"running on http://127\.0\.0\.1:(\d+)"))[1]


async def message(session, index, status="done"):
    """The text of the message at this index, once it has the status."""
    events = session.events()
    while status not in [found["status"] for found in session.state["messages"][index:][:1]]:
        await anext(events)
    return session.state["messages"][index]["content"]


@pytest.fixture
async def chat_url(run):
    return f"http://127.0.0.1:{await listening_port(await run('uvicorn examples.chat:app'))}/sync"


async def test_the_chat_answers_in_every_tab(chat_url):
    async with connect(chat_url) as one, connect(chat_url) as other:
        tabs = [await one.session("s1"), await other.session("s1")]
        await tabs[0].add_message("user", "Hello there")
        assert [await message(tab, 1) for tab in tabs] == ["You said: Hello there"] * 2


async def test_the_support_desk(run, browser):
    settings = {"SESSIONWIRE_SECRET": SECRET, "SESSIONWIRE_RETRY_DELAY": "10ms"}
    start = re.search("uvicorn .*", support_desk.__doc__)[0]
    url = f"http://127.0.0.1:{await listening_port(await run(start, **settings))}"
    customer, operator, received = await browser.new_page(), await browser.new_page(), []
    customer.on("websocket", lambda socket: socket.on("framereceived", received.append))
    await customer.goto(url)
    await say(customer, "Refund order 1042, please")
    await expect(part(customer, "tool")).to_contain_text("Waiting for our team's approval")

    await operator.goto(f"{url}/sync/admin")
    await operator.get_by_label("Token").fill(make_token("grace", "operator"))
    await operator.keyboard.press("Enter")
    await operator.get_by_role("link", name="Refund order 1042").click()
    await expect(part(operator, "log")).to_contain_text("Refunds need a person's approval.")
    await say(operator, "Let me look.")
    await expect(part(customer, "log")).to_contain_text("Let me look.")
    await button(operator, "Approve").click()
    await expect(part(customer, "log")).to_contain_text("It is refunded.")
    await say(customer, "A person, please")
    await expect(part(operator, "note")).to_contain_text("The customer wants a person.")
    await button(operator, "Take over").click()
    await expect(button(operator, "Hand back")).to_be_visible()
    await say(customer, "What else can you do?")
    await expect(part(operator, "log")).to_contain_text("What else can you do?")
    await button(operator, "Hand back").click()
    await expect(part(customer, "log")).to_contain_text("I can refund an order")
    assert received
    assert not re.search("need a person|wants a person|to the card", str(received))


async def test_the_support_desk_reminds_once_and_retries_its_crm(tmp_path, monkeypatch):
    clock = ManualClock()
    on_test_clock = partial(Sessionwire, secret=SECRET, clock=clock)
    monkeypatch.setattr("sessionwire.server.Sessionwire", on_test_clock)
    monkeypatch.chdir(tmp_path)
    wire = runpy.run_module("examples.support_desk.app")["wire"]
    async with wire.lifespan():
        session = await wire.session("s1")
        await session.add_message("user", "Refund 7")
        await wire.idle("s1")
        asked = session.state["messages"][-1]
        await session.add_message("assistant", "A colleague here. Let me see.")
        await session.respond(asked["id"], asked["parts"][-1]["id"], False)
        for seconds in 2, 2, 600, 600:
            await clock.advance(seconds)
            await session.history()
        await wire.idle("s1")
        assert [*stand_ins.tickets.values()] == ["server decided on a refund in s1."]
        assert not stand_ins.refunds
        assert session.state["messages"][1]["status"] == "done"
        said = [message["content"] for message in await session.history()]
        assert said[3:] == ["Is there anything else we can do for you?"]


async def test_a_worker_answers_old_and_new_questions_and_heeds_stop(serve, run):
    server = await serve(clock=SystemClock())
    async with connect(server.url, token=make_token("ada", "user", ["ada:*"])) as client:
        old, new = await client.session("ada:old"), await client.session("ada:new")
        first = await old.add_message("user", "Hello")
        await old.add_message("user", "Anyone?")
        await (await server.wire.session(old.id)).add_message("assistant", "Hi", reply_to=first)
        await run(f"python -m examples.worker {server.url}", SESSIONWIRE_TOKEN=make_token())
        assert await message(old, 3) == "You said: Anyone?"

        await new.add_message("user", ENDLESS)
        await message(new, 1, "streaming")
        await new.stop()
        await new.add_message("user", "Shorter")
        assert await message(new, 3) == "You said: Shorter"
        assert len(old.state["messages"]) == 4


async def test_of_two_equal_bids_the_first_wins_in_both_tabs(run, browser):
    server = await run("uvicorn examples.auction:app")
    url = f"http://127.0.0.1:{await listening_port(server)}"
    tabs = {"Ada": await browser.new_page(), "<b>Bo</b>": await browser.new_page()}
    for name, tab in tabs.items():
        await tab.goto(url)
        await tab.get_by_label("Your name").fill(name)
    ada, bo = tabs.values()
    await bo.get_by_role("button", name="Bid €5").click()
    await expect(ada.get_by_role("status")).to_have_text("<b>Bo</b> leads with €5")

    server.send_signal(signal.SIGSTOP)
    for name, tab in tabs.items():
        await tab.get_by_role("button", name="Bid €10").click()
        await expect(tab.get_by_role("status")).to_have_text(f"{name} leads with €10")
    server.send_signal(signal.SIGCONT)
    async with connect(f"{url}/sync") as client:
        session = await client.session("teapot")
        events = session.events()
        while session.state["auction"]["price"] < 10:
            await anext(events)
        winner = session.state["auction"]["leader"]
    for name, tab in tabs.items():
        await expect(tab.get_by_role("status")).to_have_text(f"{winner} leads with €10")
        refusal = "" if name == winner else f"Too late: {winner} bid €10."
        await expect(tab.get_by_role("alert", include_hidden=True)).to_have_text(refusal)
