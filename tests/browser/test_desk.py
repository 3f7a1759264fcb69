"""Operators at work: in the widget, and at the dashboard's inbox."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from harness import Tab, make_token
from harness.browser import load_axe
from harness.docs import blocks
from harness.proxy import Proxy
from harness.widget import CHAT, SCRIPT, button, chat, cut_off, part, reconnect, shows

pytestmark = pytest.mark.usefixtures("bundled")

OLGA = make_token("olga", "operator")
AUDIT = """async () => [
  document.documentElement.scrollWidth - innerWidth,
  ...(await axe.run({ resultTypes: ["violations"] })).violations.map(
    ({ id, nodes }) => [id, nodes.map((node) => node.html)])]"""


def reply_box(tab):
    return tab.get_by_role("textbox", name="Message", exact=True)


def note_box(tab):
    return tab.get_by_role("textbox", name="Note for staff only")


async def enter(box, text):
    await box.fill(text)
    await box.press("Enter")


async def sign_in(browser, url, token=OLGA, fragment=""):
    tab = await browser.new_page()
    await tab.goto(f"{url}/admin{fragment}")
    await enter(tab.get_by_label("Token"), token)
    return tab


async def test_a_note_stays_a_note(site, network):
    await site.server.restart(max_message_bytes=4096)
    ada = await site.server.tab("s1", "ada", "user")
    await ada.op("message.add", type="user", content="Hello")
    desk = await chat(site, f'session="s1" url="{network.url}" as="operator"', OLGA)
    await reply_box(desk).fill("Dear Ada")
    await button(desk, "Note").click()
    await note_box(desk).fill("Rude")
    await desk.reload()
    await expect(note_box(desk)).to_have_value("Rude")
    await expect(reply_box(desk)).to_have_count(0)

    await cut_off(network, desk)
    await note_box(desk).press("Enter")
    await desk.reload()
    await expect(part(desk, "note")).to_contain_text("Sending…")
    await reconnect(network, desk)
    await button(part(desk, "note"), "Edit").click()
    await enter(desk.get_by_label("Edit your message"), "Upset")
    await expect(part(desk, "note")).to_contain_text("UpsetEdited")

    long = "x" * 5000
    await enter(note_box(desk), long)
    await button(desk, "Reply").click()
    await expect(reply_box(desk)).to_have_value("Dear Ada")
    await button(desk, "Retry").click()
    unsent = desk.locator("[part~=note][data-status=unsent]")
    await button(unsent, "Edit").click()
    await expect(note_box(desk)).to_be_focused()
    assert await note_box(desk).input_value() == long
    await enter(note_box(desk), "Shorter")
    await button(desk, "Reply").click()
    await expect(reply_box(desk)).to_have_value("Dear Ada")
    await reply_box(desk).press("Enter")
    await shows(["Hello", "Upset", "Shorter", "Dear Ada"], desk)
    await reconnect(network, desk)
    seen = (await site.server.tab("s1", "ada", "user")).state["messages"]
    assert [message["content"] for message in seen] == ["Hello", "Dear Ada"]


async def test_each_side_sees_its_own_conversation(site):
    await site.start(state_message_bytes=128 * 1024, max_message_bytes=64 * 1024)
    customer = await chat(site)
    desk = await chat(site, token=OLGA)
    bot = await site.server.tab()
    await enter(reply_box(customer), "Refund, please")
    await shows(["Refund, please"], desk)
    await bot.op("message.add", type="assistant", messageId="a", streaming=True)
    refund = {"name": "refund", "input": {"sum": "9" * 30_000 + "!"}, "state": "awaiting"}
    for text in "🙂 Hm", "One moment":
        thought = {
            "id": str(len(text)),
            "type": "reasoning",
            "text": "Iffy",
            "audience": "staff",
        }
        await bot.op("message.part", messageId="a", part=thought)
        await bot.op("message.append", messageId="a", text=text)
    for each in [
        {"id": "t", "type": "tool", "audience": "staff", "approval": "staff"} | refund,
        {"id": "s", "type": "score", "risk": 7, "audience": "staff"},
    ]:
        await bot.op("message.part", messageId="a", part=each)
    await bot.op("message.end", messageId="a", status="waiting")
    await expect(part(customer, "tool")).to_contain_text("Waiting for our team's approval")
    await expect(button(customer, "Approve")).to_have_count(0)
    thought = re.compile("^Staff only.*Iffy")
    await expect(part(desk, "bubble").last.locator("> *")).to_have_text(
        [thought, "🙂 Hm", thought, "One moment", re.compile("^Details[^!]*9!"), re.compile("risk")]
    )

    await button(desk, "Take over").dblclick()
    await expect(button(desk, "Hand back")).to_be_visible()
    await expect(part(desk, "to-approval")).to_be_hidden()
    await bot.op("message.add", type="system", messageId="long", content="Line\n" * 60)
    await part(desk, "to-approval").click()
    await expect(button(desk, "Approve")).to_be_in_viewport()
    await bot.op("message.remove", messageId="long")
    await button(desk, "Approve").click()
    await expect(part(desk, "responder")).to_have_text("Approved by olga")
    await expect(part(desk, "to-approval")).to_be_hidden()
    await enter(reply_box(desk), "Done")
    await expect(part(customer, "author")).to_have_text(["Operator"])
    await button(part(customer, "operator"), "Good answer").click()
    await expect(part(desk, "reactions")).to_have_text("ada: Good answer")
    otto = await site.server.tab("s1", "otto", "operator")
    await otto.op("message.add", type="assistant", content="Me too")
    names = ["Visitor (ada)", "Assistant", "You", "Operator (otto)"]
    await expect(part(desk, "author")).to_contain_text(names)
    await expect(part(customer, "operator")).to_have_count(2)
    await expect(part(customer, "staff-only")).to_have_count(0)

    # So much that the first answer's staff parts leave the state before it does.
    large = {"id": "l", "type": "score", "text": "x" * 20_000, "audience": "staff"}
    await bot.op("message.cancel")
    for _ in range(2):
        await bot.op("message.add", type="assistant", content="More", parts=[large])
    assert "a" not in bot.state["staff"]["parts"]
    first = part(desk, "bubble").nth(1).locator("[part=staff-only]")
    await expect(desk.get_by_text("More").first).to_be_visible()
    await expect(first).to_have_count(4)
    await desk.reload()
    await expect(first).to_have_count(4)


async def test_older_notes_show_in_their_place(site):
    await site.start()
    bot, texts = await site.server.tab(), []
    for n in range(160):
        is_note = n % 2 == 0 if n < 100 else n % 10 != 0
        texts.append(f"{'note' if is_note else 'message'} {n}")
        kind = {"type": "system", "audience": "staff"} if is_note else {"type": "user"}
        await bot.op("message.add", content=texts[-1], messageId=f"m{n}", **kind)
    desk = await chat(site, token=OLGA)
    await shows(texts[13:], desk)
    await part(desk, "older").dispatch_event("click")
    await shows(texts, desk)
    await bot.op("message.update", messageId="m2", content="Changed")
    await bot.op("message.remove", messageId="m4")
    await shows([*texts[:2], "Changed", texts[3], *texts[5:]], desk)
    await bot.op("session.clear")
    await shows([], desk)
    noted = f"""async () => {{
      const session = {CHAT}.wire.session("s1");
      const written = session.addNote("Alone");
      const {{ messages, staff }} = session.state;
      await written;
      const kept = await Promise.all([session.history(), session.history({{ notes: true }})]);
      return [messages.length, staff.notes[0].pending, ...kept.map(({{ length }}) => length)];
    }}"""
    assert await desk.evaluate(noted) == [0, True, 0, 1]
    await shows(["Alone"], desk)
    await site.server.wire.erase("s1")
    await shows([], desk)


async def test_nobody_takes_over_from_a_colleague_unawares(site, network):
    bot = await site.server.tab("ada:chat")
    await bot.op("message.add", type="user", content="Hello")
    example = blocks("docs/widget.md", "html")[1].replace("/sync", network.url)
    desk = await site.open(SCRIPT + example.replace("OPERATOR_TOKEN", OLGA))
    await shows(["Hello"], desk)
    await cut_off(network, desk)
    await button(desk, "Take over").click()
    await bot.op("session.update", assignee="otto")
    await reconnect(network, desk)
    await expect(part(desk, "failure")).to_contain_text("Someone else took over")
    await expect(part(desk, "takeover")).to_contain_text("otto is answering")
    await button(desk, "Take over").dblclick()
    await expect(part(desk, "takeover")).to_contain_text("Take it from otto?")
    await expect(button(desk, "Cancel")).to_be_focused()
    await button(desk, "Take it").click()
    await expect(part(desk, "takeover")).to_contain_text("You are answering")
    await expect(part(desk, "failure")).to_have_count(0)


async def test_an_operators_side_lasts_as_long_as_their_sign_in(site, network, browser):
    bot = await site.server.tab()
    await bot.op("message.add", type="system", audience="staff", content="Rude")
    await browser.clock.install()
    desk = await chat(site, f'session="s1" url="{network.url}"', OLGA)
    brief = make_token("olga", "operator", exp=site.server.clock.now() // 1000 + 600)
    await desk.evaluate(f"(t) => {{ window.token = t; {CHAT}.token = () => token }}", brief)
    await reconnect(network, desk)
    await shows(["Rude"], desk)
    await cut_off(network, desk)
    await enter(reply_box(desk), "On it")
    await browser.clock.fast_forward(601_000)
    await shows(["On it"], desk)
    await expect(part(desk, "notice")).to_contain_text("Your sign-in has ended")
    await desk.evaluate("(t) => void (token = t)", OLGA)
    await reconnect(network, desk)
    await shows(["Rude", "On it"], desk)

    await cut_off(network, desk)
    await desk.evaluate("token = 'revoked'")
    network.refusing = False
    await browser.clock.fast_forward(30_000)  # The longest wait before a reconnect.
    await shows([], desk)
    await desk.evaluate("(t) => void (token = t)", make_token("olga", "user", ["s1"]))
    await reconnect(network, desk)
    await shows(["On it"], desk)
    await expect(part(desk, "staff-bar")).to_have_count(0)


async def test_the_inbox_follows_sessions_between_its_filters(serve, browser):
    server = await serve()
    peer = await server.peer()

    async def write(session, op, /, **args):
        await Tab(peer, session).op(op, **args)
        await server.clock.advance(0.25)

    async def lists(name, sessions):
        await desk.get_by_role("link", name=name, exact=True).press("Enter")
        shown = asyncio.create_task(expect(rows.locator("code")).to_have_text(sessions))
        while not shown.done():  # A write of the page may come late, and find the watch paused.
            await server.clock.advance(0.25)
            await asyncio.wait([shown], timeout=0.25)
        await shown

    for session in "abc":
        await write(session, "message.add", type="user", content=f"Help {session}")
    await write("b", "session.update", assignee="otto")
    await browser.clock.install()
    desk = await sign_in(browser, server.url)
    rows = desk.locator(".rows a")
    await lists("Unassigned", ["c", "a"])
    await lists("Waiting", [])
    tool = {"id": "t", "type": "tool", "name": "refund", "state": "awaiting", "approval": "staff"}
    await write("a", "message.add", type="assistant", messageId="m", streaming=True)
    await write("a", "message.part", messageId="m", part=tool | {"audience": "staff"})
    await write("a", "message.end", messageId="m", status="waiting")
    await expect(rows).to_contain_text(["needs approval"])
    await write("c", "message.add", type="system", audience="staff", content="A regular")
    await lists("Unread", ["a", "b", "c"])
    await expect(rows.last).to_contain_text("2 unread")

    await rows.last.press("ArrowUp")
    await desk.keyboard.press("ArrowUp")
    await desk.keyboard.press("Enter")
    await button(desk, "Take over").press("Enter")
    await expect(button(desk, "Hand back")).to_be_visible()
    await lists("Unread", ["b", "c"])
    await lists("Mine", ["a"])
    await button(desk, "Note").press("Enter")
    await enter(note_box(desk), "Checked")
    await expect(part(desk, "note")).to_contain_text("Checked")
    await note_box(desk).fill("And")
    await expect(rows).to_contain_text(["draft"])
    await load_axe(desk)
    for scheme, width in ("light", 1280), ("dark", 320):
        await desk.emulate_media(color_scheme=scheme)
        await desk.set_viewport_size({"width": width, "height": 700})
        assert await desk.evaluate(AUDIT) == [0]
    await button(desk, "Deny").press("Enter")
    await expect(part(desk, "responder")).to_have_text("Denied by olga")
    await button(desk, "Hand back").press("Enter")
    await expect(button(desk, "Take over")).to_be_visible()
    await desk.keyboard.press("Escape")
    await lists("Mine", [])
    await lists("Waiting", [])

    await lists("Unassigned", ["a", "c"])
    await rows.first.hover()
    await write("d", "message.add", type="user", content="Help d")
    await browser.clock.fast_forward(6000)
    await expect(rows.locator("code")).to_have_text(["d", "a", "c"])


async def test_signing_out_asks_nothing_of_an_operator_who_wrote_nothing(site):
    server = await site.start()
    await (await server.tab()).op("message.add", type="user", content="Hello")
    token = make_token("auth0|7", "operator")  # It fits in no id, so it is given a prefix.
    desk = await sign_in(site.browser, server.url, token, "#session=s1")
    await shows(["Hello"], desk)
    await button(desk, "Sign out").click()  # A question would be answered with No.
    await expect(desk.get_by_label("Token")).to_be_visible()


async def test_an_outage_loses_no_reply_and_outlasts_no_token(serve, browser):
    server = await serve()
    bot = await server.tab()
    await bot.op("message.add", type="user", content="Private words")
    await browser.clock.install()
    async with Proxy(server.port) as network:
        token = make_token("olga", "operator", exp=server.clock.now() // 1000 + 600)
        desk = await sign_in(browser, network.url, token, "#session=s1")
        await shows(["Private words"], desk)
        await expect(desk.locator(".rows a")).to_have_count(1)
        await cut_off(network, desk)
        await desk.get_by_role("link", name="Mine").click()
        await expect(desk.get_by_text("Waiting for the server…")).to_be_visible()
        await expect(desk.locator(".rows a")).to_have_count(0)
        await button(desk, "Take over").click()
        questions = []
        desk.once("dialog", lambda dialog: questions.append(dialog.message) or dialog.dismiss())
        async with desk.expect_event("dialog"):
            await button(desk, "Sign out").click()
        assert "what hasn't been sent" in questions[0]
        await enter(reply_box(desk), "On it")
        await browser.clock.fast_forward(601_000)
        await expect(desk.get_by_role("alert")).to_have_text("The token has expired.")
        await expect(desk.get_by_text("Private words")).to_have_count(0)
        network.refusing = False
        await desk.reload()
        await enter(desk.get_by_label("Token"), OLGA)
        await shows(["Private words", "On it"], desk)
        await expect(part(desk, "operator")).to_have_attribute("data-status", "done")
