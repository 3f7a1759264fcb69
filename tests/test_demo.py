"""The demo in real Chromium, against a real server process."""

import asyncio
import re
from dataclasses import make_dataclass

import pytest
from playwright.async_api import expect

from harness import SECRET, ServerProcess
from harness.browser import load_axe
from sessionwire.client import connect
from sessionwire.demo import create_app
from sessionwire.server import Sessionwire

# Sends numbered messages, and adds a tea with each, until it is stopped.
START_WRITING = """name => {
    const session = document.querySelector("sessionwire-chat").wire.session("demo");
    window.written = 0;
    window.writing = setInterval(() => {
        session.addMessage("user", `${name} ${window.written++}.`);
        document.querySelector("#featured div").shadowRoot.querySelector("button").click();
    }, 60);
}"""
STOP_WRITING = "() => { clearInterval(window.writing); return window.written; }"


@pytest.fixture
async def demo(tmp_path):
    async with ServerProcess(tmp_path / "demo.db", "--demo") as process:
        yield process


@pytest.fixture
async def page(demo, browser):
    page = await browser.new_page()
    await page.goto(demo.url)
    await expect(page.locator("#status")).to_have_text("Online")
    return page


async def click(scope, name):
    await scope.get_by_role("button", name=name).click()


async def say(page, text):
    await page.locator("#chat").get_by_role("textbox").fill(text)
    await page.keyboard.press("Enter")


async def violations(page):
    await load_axe(page)
    found = (await page.evaluate("axe.run({preload: false})"))["violations"]
    return [(rule["id"], node["target"]) for rule in found for node in rule["nodes"]]


@pytest.mark.extra
async def test_the_assistant_sells_a_tea_and_an_operator_takes_over(page):
    chat = page.locator("#chat sessionwire-chat")
    await expect(page.locator("#answering")).to_have_text("Scripted assistant")
    await click(page, "Recommend a tea")
    await expect(chat.locator("p strong").first).to_have_text("Amber Oolong")
    await expect(chat).to_contain_text("the most forgiving")
    await click(chat, "Add to cart: Amber Oolong")
    await say(page, "BUY one more!")
    await click(chat, "Approve")
    await expect(page.locator("#cart")).to_contain_text("2 \u00d7 Amber Oolong")
    await click(page, "Remove one Amber Oolong")
    await expect(page.locator("#total")).to_have_text("Total €16.00")
    await expect(chat).to_contain_text("in every tab.")

    desk = page.locator("#desk")
    await click(page, "I want a refund")
    await expect(chat).to_contain_text("Waiting for our team's approval")
    await expect(desk).to_contain_text("Their last order was 1042.")
    await click(desk, "Approve")
    await expect(chat).to_contain_text("It is refunded.")
    await expect(chat).not_to_contain_text("1042")

    await click(page, "How do I brew it?")
    await expect(chat.get_by_role("cell", name="70 °C")).to_be_visible()
    await click(page, "Take over")
    await expect(page.locator("#answering")).to_have_text("Operator")
    await desk.get_by_role("textbox").fill("A person here.")
    await page.keyboard.press("Enter")
    await expect(chat).to_contain_text("A person here.")

    await page.emulate_media(color_scheme="dark")
    await page.set_viewport_size({"width": 360, "height": 740})
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    assert await violations(page) == []

    await click(page, "Start over")
    await expect(page.locator("#total")).to_have_text("Your cart is empty.")
    await say(page, "Hello")
    await expect(chat).to_contain_text("I follow a script")


@pytest.mark.extra
async def test_a_form_begun_without_a_network_is_watched_and_confirmed(page):
    form, watched = page.locator("#booking"), page.locator("#operator")
    markup = "<img src=x onerror=alert(1)> Ada"
    await expect(form.get_by_label("Name")).to_be_visible()
    await page.get_by_role("switch").check()
    await expect(page.locator("#status")).to_have_text("Offline")
    await form.get_by_label("Name").fill(markup)
    await click(page, "Add to cart: Spring Sencha")
    await expect(page.locator("#status")).to_have_text("Offline, 2 unsent")
    await page.reload()
    await expect(form.get_by_label("Name")).to_have_value(markup)
    await expect(watched.get_by_label("Name")).to_have_value("")

    await page.get_by_role("switch").uncheck()
    await expect(watched.get_by_label("Name")).to_have_value(markup)
    await expect(page.locator("#total")).to_have_text("Total €12.00")
    await form.get_by_label("Email").fill("ada@example.com")
    await click(form, "Next")
    await form.get_by_label("Sunday").check()
    await form.get_by_label("Guests").fill("2")
    await click(form, "Next")
    await click(form, "Book")
    await expect(watched).to_contain_text("Sunday is fully booked")
    await expect(form).to_contain_text("Step 2 of 3")
    assert await violations(page) == []
    await form.get_by_label("Friday").check()
    await click(form, "Next")
    await click(form, "Book")
    await expect(form).to_contain_text("Your table is booked")
    await expect(page.locator("#log")).to_contain_text("form-completed")


@pytest.mark.extra
async def test_the_demo_goes_on_after_its_session_is_erased(demo, page, http):
    for session in "demo", "demo-2":
        await click(page, "Add to cart: Spring Sencha")
        await expect(page.locator("#status")).to_have_attribute("data-unsent", "0")
        async with page.expect_navigation():
            assert (await http(demo.url, None).delete(f"/v1/sessions/{session}")).is_success
        await expect(page.locator("#total")).to_have_text("Your cart is empty.")
    await say(page, "Hello")
    await expect(page.locator("#chat sessionwire-chat")).to_contain_text("I follow a script")


async def press(page, name, times):
    """All in one tick, so that no answer can come in between."""
    button = page.get_by_role("button", name=name)
    await button.evaluate("(button, times) => { while (times--) button.click(); }", times)


@pytest.mark.extra
async def test_every_press_on_the_cart_counts_once_and_shows_at_once(demo, browser, page):
    other = await browser.new_page()
    await other.goto(demo.url)
    await expect(other.locator("#status")).to_have_text("Online")

    async def totals_are(*totals):
        for tab, tins in zip((page, other), totals, strict=True):
            text = f"Total €{12 * tins}.00" if tins else "Your cart is empty."
            await expect(tab.locator("#total")).to_have_text(text)

    async def reconnect():
        await page.get_by_role("switch").uncheck()
        await expect(page.locator("#status")).to_have_attribute("data-unsent", "0")

    add, remove = "Add to cart: Spring Sencha", "Remove one Spring Sencha"
    await asyncio.gather(press(page, add, 6), press(other, add, 6))
    await totals_are(12, 12)
    await asyncio.gather(press(page, remove, 2), press(other, remove, 2))
    await totals_are(8, 8)

    await page.get_by_role("switch").check()
    await press(page, remove, 3)
    await totals_are(5, 8)
    await reconnect()
    await totals_are(5, 5)

    for resetting, meanwhile in (page, (0, 5)), (other, (3, 0)):
        await page.get_by_role("switch").check()
        await press(page, add, 2)
        await click(resetting, "Start over")
        await totals_are(*meanwhile)
        await click(page, add)
        await reconnect()
        await totals_are(1, 1)


@pytest.mark.extra
async def test_a_killed_server_loses_and_doubles_nothing(demo, browser, page):
    await click(page, "Take over")  # Or the assistant would answer every message.
    async with browser.expect_page() as opened:
        await page.get_by_role("link", name="Open a second tab").click()
    tabs = {"ada": page, "bob": await opened.value}
    await expect(tabs["bob"].locator("#answering")).to_have_text("Operator")
    for name, page in tabs.items():
        await page.evaluate(START_WRITING, name)
    await expect(tabs["ada"].locator("#chat sessionwire-chat")).to_contain_text("bob 5.")

    await demo.kill()
    for page in tabs.values():
        await expect(page.locator("#status")).to_contain_text("unsent")
    await tabs["ada"].locator("#booking").get_by_label("Name").fill("Typed while it was down")
    await demo.start()
    for page in tabs.values():
        await page.evaluate("dispatchEvent(new Event('online'))")  # Skips the backoff.
        await expect(page.locator("#status")).to_have_text("Online")

    written = {name: await page.evaluate(STOP_WRITING) for name, page in tabs.items()}
    total = sum(written.values())
    for page in tabs.values():
        await expect(page.locator("#cart li span").first).to_have_text(
            f"{total} \u00d7 Spring Sencha"
        )
    async with connect(demo.url) as client:
        session = await client.session("demo")
        stored = [message["content"] for message in await session.history(limit=2 * total)]
    for name, page in tabs.items():
        own = [text for text in stored if text.startswith(name)]
        assert own == [f"{name} {n}." for n in range(written[name])]
        shown = page.locator("#chat sessionwire-chat").get_by_text(re.compile(r"^(ada|bob) \d+\.$"))
        await expect(shown.last).to_have_text(stored[-1])
        assert (await shown.all_text_contents())[-50:] == stored[-50:]
        name_field = page.locator("#booking").get_by_label("Name")
        await expect(name_field).to_have_value("Typed while it was down")


@pytest.mark.parametrize(
    ("has_its_own", "answers"), [(False, [["given"], ["given"]]), (True, [["own"], ["own"]])]
)
async def test_another_reply_handler_can_answer(tmp_path, has_its_own, answers):
    def saying(text):
        async def reply(session, message):
            await session.add_message("assistant", text)

        return reply

    wire = Sessionwire(tmp_path / "demo.db", open=True)
    if has_its_own:
        wire.reply(saying("own"))
        wire.feature("cart", make_dataclass("OwnCart", []))
    create_app(wire, reply=saying("given"), assistant="A model")
    async with wire.lifespan():
        for session_id, expected in zip(("demo", "other"), answers, strict=True):
            session = await wire.session(session_id)
            await session.add_message("user", "Hello")
            await wire.idle(session_id)
            assert [message["content"] for message in await session.history()][1:] == expected


async def test_an_approval_adds_one_tin_however_often_its_handler_runs(tmp_path):
    wire = Sessionwire(tmp_path / "demo.db", open=True)
    create_app(wire)
    async with wire.lifespan():
        session = await wire.session("demo")
        for approval in "first", "first", "second":
            await session.op("cart.add_approved", {"product": "oolong", "approval": approval})
        assert session.state["cart"]["tins"] == {"oolong": 2}


async def test_the_page_says_when_the_server_wants_a_token(tmp_path, browser):
    async with ServerProcess(tmp_path / "demo.db", "--demo", secret=SECRET) as demo:
        page = await browser.new_page()
        await page.goto(demo.url)
        await expect(page.locator("#problem")).to_contain_text("wants a token")
