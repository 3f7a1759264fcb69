"""The chat widget, as a visitor uses it."""

import re
import subprocess

from playwright.async_api import expect

from harness import make_token
from harness.browser import load_axe
from harness.docs import ROOT, blocks
from harness.frames import contents, op, send_all
from harness.page import eventually
from harness.proxy import Proxy
from harness.widget import (
    ADA,
    CHAT,
    FRAMES,
    SCRIPT,
    STRICT,
    Model,
    begin,
    button,
    chat,
    cut_off,
    part,
    reconnect,
    say,
    shows,
    soon,
)
from sessionwire.client import SessionwireError
from sessionwire.protocol.clock import SystemClock


async def test_answers_and_stop_across_tabs_and_reloads(site):
    model = Model()
    server = await site.start(setup=model.setup)
    one, two = await chat(site), await chat(site)
    await say(one, "First")
    await shows(["First"], two)
    await say(two, "Second")
    await shows(["First", "Second"], one)
    model.says("One", None, "Two")
    await one.reload()
    await shows(["First", "Second", "One", "Two"], one, two)
    model.says(" and")
    await shows(["First", "Second", "One", "Two and"], one, two)
    await button(one, "Stop").click()
    await expect(part(two, "status").last).to_have_text("Stopped")
    assert [await soon(model.ended), await soon(model.ended)] == ["First", "Second"]

    await say(one, "Third")
    await expect(part(two, "typing")).to_have_text("Waiting for an answer")
    await expect(part(two, "typing")).to_be_visible()
    while await soon(model.started) != "Third":
        pass
    await button(two, "Stop").click()
    assert await soon(model.ended) == "Third"
    await expect(button(one, "Stop")).to_be_hidden()

    await say(one, "Fourth")
    await soon(model.started)
    await one.close()
    await two.close()
    model.says("Four", None)
    await server.wire.idle("s1")
    await shows(["First", "Second", "One", "Two and", "Third", "Fourth", "Four"], await chat(site))


async def test_regenerate_edit_copy_and_thumbs(site):
    model = Model()
    server = await site.start(setup=model.setup)
    one, two = await chat(site), await chat(site)
    model.says("A", None, "B", None, "**C**\n```py\nx < 1\n```", None)
    await say(two, "Why *")
    await button(one, "Regenerate").click()
    await shows(["Why *", "B"], one, two)
    await button(two, "Edit").click()
    await two.get_by_label("Edit your message").fill("How")
    await two.keyboard.press("Enter")
    await shows(["How", "C pyx < 1"], one, two)
    await expect(part(two, "editor")).to_have_count(0)

    await button(one, "Good answer").click()
    await expect(button(two, "Good answer")).to_have_attribute("aria-pressed", "true")
    assert (await server.tab()).state["messages"][-1]["reactions"] == {"ada": "up"}
    await button(two, "Good answer").click()
    await expect(button(one, "Good answer")).to_have_attribute("aria-pressed", "false")

    await site.browser.grant_permissions(["clipboard-read", "clipboard-write"])
    await button(two, "Copy code").click()
    await eventually(two, "navigator.clipboard.readText()", "x < 1".__eq__)
    # As on plain http.
    await two.evaluate("window.board = navigator.clipboard; delete Navigator.prototype.clipboard")
    await button(two, "Copy").last.click()
    assert await two.evaluate("board.readText()") == "**C**\n```py\nx < 1\n```"


async def test_a_dead_producer_and_an_approval_that_waits_a_day(site):
    server = await site.start()
    bot, tab = await server.tab(), await chat(site)
    await begin(bot, "dead", content="Half")
    await expect(button(tab, "Stop")).to_be_visible()
    await server.clock.advance(minutes=3)
    await expect(part(tab, "status")).to_have_text("This answer was interrupted.")
    await expect(button(tab, "Stop")).to_be_hidden()

    call = {"id": "t", "type": "tool", "name": "refund", "input": {"order": 42}}
    await begin(bot, parts=[{"id": "r", "type": "reasoning", "text": "Let me see"}])
    await expect(tab.get_by_text("Let me see")).to_be_visible()
    asking = {"state": "awaiting", "interrupt": {"id": "i", "message": "Refund <b>it</b>?"}}
    await bot.op("message.part", messageId="a", part=call | asking)
    await bot.op("message.end", messageId="a", status="waiting")
    await expect(tab.get_by_text("Let me see")).to_be_hidden()
    await expect(tab.get_by_text("Refund <b>it</b>?")).to_be_visible()
    await server.restart(down_for=24 * 3600)
    await expect(part(tab, "notice")).to_contain_text("timed out")
    other, bot = await chat(site), await server.tab()
    await expect(other.get_by_text('"order": 42')).to_be_visible()
    await expect(part(other, "notice")).to_contain_text("timed out")  # Its cache may be older.
    await button(other, "Approve").click()
    await expect(part(other, "notice")).to_contain_text("restored")
    await expect(part(tab, "tool")).to_contain_text("Approved")
    await expect(button(tab, "Deny")).to_be_hidden()
    await bot.op("message.resume", messageId="a")
    assert bot.state["messages"][-1]["parts"][-1]["response"] is True
    await bot.op("message.part", messageId="a", part=call | {"state": "failed", "error": "No card"})
    await expect(part(tab, "tool")).to_contain_text("No card")
    await expect(part(tab, "message")).to_have_count(2)


async def test_typing_drafts_and_taking_over(site):
    server = await site.start()
    bot, tab = await server.tab(), await chat(site)
    operator = await chat(site, 'session="s1" as="operator"', make_token("olga"))
    box = part(tab, "input")
    await box.press_sequentially("one")
    await expect(part(operator, "typing")).to_have_text("Someone is typing")
    await box.press("Shift+Enter")
    ime = await site.browser.new_cdp_session(tab)
    await ime.send(
        "Input.imeSetComposition", {"text": "に", "selectionStart": 1, "selectionEnd": 1}
    )
    await ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    await ime.send("Input.insertText", {"text": "日"})
    await tab.reload()
    await expect(box).to_have_value("one\n日")
    await tab.evaluate(f"token => {CHAT}.token = token", make_token("bob", "user"))
    await expect(box).to_have_value("")
    await tab.evaluate(f"{CHAT}.token = undefined")
    await expect(box).to_have_value("one\n日")
    await box.evaluate("box => { box.value += '\\ud83d' }")
    await box.press("Enter")
    await shows(["one 日\ufffd"], operator)

    await bot.op("session.update", assignee="olga")
    await say(operator, "Olga here")
    await shows(["one 日\ufffd", "Olga here"], tab)
    await expect(part(tab, "notice")).to_have_text("You are talking to a person.")
    await bot.sync()
    last = bot.state["messages"][-1]
    assert (last["type"], last["by"], last.get("replyTo")) == ("assistant", "olga", None)
    await tab.evaluate(f"token => {CHAT}.token = token", make_token("eve", "viewer"))
    await expect(box).to_be_hidden()
    await tab.evaluate(f"token => {CHAT}.token = token", make_token("eve", "user", ["other"]))
    await expect(part(tab, "notice")).to_contain_text("not available")
    await shows([], tab)


async def test_a_refused_message_and_files(site):
    refusals = ["Slow down."]

    def setup(wire):
        @wire.before("message.add")
        async def limit(proposal):
            if refusals:
                raise SessionwireError("forbidden", refusals.pop())

    server = await site.start(setup=setup)
    early = f"""<script>addEventListener("readystatechange", () => {{
      {CHAT}.texts = {{ retry: "Again" }};
      {CHAT}.upload = async (file) => {{
        if (!file.size) throw new Error("It is empty.");
        return {{ url: `/files/${{file.name}}` }};
      }};
    }}, {{ capture: true, once: true }})</script>"""
    tab = await chat(site, before=early)
    files = [
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"abc"},
        {"name": "b.txt", "mimeType": "text/plain", "buffer": b""},
    ]
    await tab.locator("input[type=file]").set_input_files(files)
    chips = ["a.txt", "b.txt could not be uploaded: It is empty."]
    await expect(part(tab, "attachment")).to_have_text(chips)
    await say(tab, "See this")
    await expect(part(tab, "status")).to_have_text("Not sent: Slow down.")
    await tab.reload()
    await button(tab, "Again").click()
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    await expect(tab.get_by_role("link")).to_have_attribute("href", f"{server.url}/files/a.txt")
    [message] = (await server.tab()).state["messages"]
    sent = {"url": "/files/a.txt", "mediaType": "text/plain", "filename": "a.txt", "size": 3}
    assert message["content"] == "See this"
    assert sent.items() <= message["parts"][0].items()


async def test_offline(site, network):
    tab = await chat(site, f'session="s1" url="{network.url}"')
    await expect(part(tab, "empty")).to_be_visible()
    network.refusing = True
    await network.cut()
    await expect(part(tab, "notice")).to_contain_text("You are offline")
    await say(tab, "Later")
    await expect(part(tab, "status")).to_have_text("Sending…")
    network.refusing = False
    await tab.evaluate("dispatchEvent(new Event('online'))")
    await expect(part(tab, "notice")).to_have_text("You are back online.")
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    assert contents((await site.server.tab()).state) == ["Later"]


async def test_a_subject_that_fits_in_no_id(site, network):
    token = site.server.wire.token("auth0|123")
    tab = await chat(site, f'conversations url="{network.url}"', token)
    await say(tab, "First")
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    await button(tab, "New conversation").click()
    await say(tab, "Second")
    await shows(["Second"], tab)
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    prefix = (await site.server.peer("auth0|123")).welcome["prefix"]
    ids = [each["session"] for each in (await site.server.wire.sessions(prefix))["sessions"]]
    assert len(ids) == 2
    assert f"{prefix}chat" in ids
    network.refusing = True
    await tab.reload()
    await expect(part(tab, "input")).to_be_editable()


async def test_history_and_a_reader_who_stays_put(site):
    server = await site.start()
    await send_all(await server.peer(), [op(f"m{n}", messageId=f"m{n}") for n in range(80)])
    bot, tab = await server.tab(), await chat(site)
    log, bubbles = part(tab, "log"), part(tab, "bubble")
    await expect(bubbles.last).to_be_in_viewport()
    place = "node => Math.round(node.getBoundingClientRect().top)"
    read = tab.get_by_text("m30", exact=True)
    top = await read.evaluate(f"n => (n.closest('[part=log]').scrollTop = 0, ({place})(n))")
    await expect(bubbles).to_have_count(70)
    await begin(bot, content="More\n\n" * 30)
    await bot.op("message.remove", messageId="m11")
    await bot.op("message.update", messageId="m12", content="changed\n\n\n")
    await expect(bubbles.nth(1)).to_have_text("changed")
    await bot.op("message.update", messageId="m13", content="large", metadata={"a": "x" * 20_000})
    await expect(bubbles.nth(2)).to_have_text("large")
    await bot.op("message.update", messageId="m13", content="m13")
    await tab.evaluate(FRAMES)
    assert abs(await read.evaluate(place) - top) <= 1
    await log.evaluate("log => { log.scrollTop = 0 }")
    older = [f"m{n}" for n in range(11)] + ["changed"] + [f"m{n}" for n in range(13, 80)]
    await shows([*older, "More " * 30], tab)
    await expect(button(tab, "Show older messages")).to_be_hidden()

    await button(tab, "Go to the latest message").click()
    await bot.op("message.append", messageId="a", text="More\n\n" * 30 + "The end")
    await expect(tab.get_by_text("The end")).to_be_in_viewport()
    await bot.op("session.clear")
    await shows([], tab)


async def test_a_reader_stays_put_through_a_snapshot(site, network):
    texts = [f"m{n}" for n in range(100)]
    adds, peer = [op(text, messageId=text) for text in texts], await site.server.peer()
    await send_all(peer, adds[:65])
    tab = await chat(site, f'session="s1" url="{network.url}"')
    await expect(part(tab, "bubble").last).to_be_in_viewport()
    await part(tab, "log").evaluate("log => { log.scrollTop = 0 }")
    await shows(texts[:65], tab)
    read, place = tab.get_by_text("m5", exact=True), "node => node.getBoundingClientRect().top"
    await read.evaluate("node => node.scrollIntoView()")
    top = await read.evaluate(place)

    await cut_off(network, tab)
    await send_all(peer, adds[65:])
    await (await site.server.tab()).op("message.remove", messageId="m2")  # No resuming past this.
    await reconnect(network, tab)
    await shows([text for text in texts if text != "m2"], tab)
    assert abs(await read.evaluate(place) - top) <= 1


async def test_a_guests_launcher_and_conversations(site):
    server = await site.start(guests=True, clock=SystemClock())  # Watches pause by the clock.
    html = blocks("docs/widget.md", "html")[0].replace("/sync", "").replace('url=""', "")
    one, two = await site.open(html), await site.open(html)
    await button(two, "Open chat").press("Enter")
    await expect(part(two, "input")).to_be_focused()
    await two.keyboard.type("About tea\n")
    await expect(part(two, "message")).to_have_attribute("data-status", "done")
    await two.keyboard.press("Escape")
    await expect(button(two, "Open chat")).to_be_focused()
    bot = await server.tab(await two.evaluate(f"{CHAT}.session"))
    for text in "Green", "Black":
        await bot.op("message.add", type="assistant", content=text)
    await expect(button(one, "Open chat, 2 unread")).to_have_text("2")
    await button(two, "Open chat, 2 unread").click()
    await expect(button(one, "Open chat")).to_be_visible()

    await button(two, "New conversation").click()
    await say(two, "About cups")
    await shows(["About cups"], two)
    await expect(part(two, "message")).to_have_attribute("data-status", "done")
    await two.reload()
    await button(two, "Open chat").click()
    await shows(["About cups"], two)
    await button(two, "Conversations").click()
    await expect(part(two, "conversation")).to_have_count(2)
    await part(two, "conversation").filter(has_text="About tea").click()
    await shows(["About tea", "Green", "Black"], two)


async def test_a_launcher_that_opens_before_its_guest_is_known_keeps_the_keyboard(site):
    server = await site.start(guests=True, origins="*")
    async with Proxy(server.port) as network:
        network.refusing = True
        element = f'<sessionwire-chat guest launcher url="{network.url}"></sessionwire-chat>'
        waits, moves_on = [await site.open(f"<input>{SCRIPT}{element}") for _ in range(2)]
        for tab in waits, moves_on:
            await button(tab, "Open chat").press("Enter")
        await moves_on.locator("body > input").focus()
        network.refusing = False
        for tab in waits, moves_on:
            await tab.evaluate("dispatchEvent(new Event('online'))")
            await expect(part(tab, "input")).to_be_visible()
        await expect(part(waits, "input")).to_be_focused()
        await expect(moves_on.locator("body > input")).to_be_focused()


async def test_tab_reaches_close_in_a_full_screen_panel_without_an_input(site, network):
    network.refusing = True
    tab = await site.open(f'{SCRIPT}<sessionwire-chat launcher url="{network.url}">')
    await tab.set_viewport_size({"width": 360, "height": 600})
    await button(tab, "Open chat").press("Enter")
    for key in "Tab", "Shift+Tab":
        await tab.keyboard.press(key)
        await expect(part(tab, "header").get_by_label("Close chat")).to_be_focused()


async def test_the_readmes_page_with_the_documented_theme_and_properties(site):
    await site.start()
    await site.browser.route("**/chat-token", lambda route: route.fulfill(body=ADA))
    await site.browser.route("**/files", lambda route: route.fulfill(json={"url": "/files/1"}))
    html = blocks("README.md", "python")[0].split('"""')[1].replace("/sync", "")
    html = html.replace('url=""', 'heading="Shop"')  # Without one there is no header to style.
    [css], [properties, _] = blocks("docs/widget.md", "css"), blocks("docs/widget.md", "js")
    tab = await site.open(f'{html}<style>{css}</style><script type="module">{properties}</script>')
    await expect(part(tab, "empty")).to_be_visible()
    await expect(part(tab, "input")).to_have_attribute("placeholder", "Schreib uns…")
    await expect(part(tab, "header")).to_have_css("background-color", "rgb(240, 253, 250)")
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"abc"}
    await tab.locator("input[type=file]").set_input_files(file)
    await expect(part(tab, "attachment")).to_have_text("a.txt")
    await say(tab, "Hello")
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    await expect(part(tab, "bubble")).to_have_css("background-color", "rgb(15, 118, 110)")
    [message] = (await site.server.tab()).state["messages"]
    assert (message["by"], message["parts"][0]["url"]) == ("ada", "/files/1")


async def test_components_and_a_form(site):
    server = await site.start()
    bot, tab = await server.tab(), await chat(site)
    schema = {"type": "object", "properties": {"name": {"type": "string", "title": "Your name"}}}
    await bot.op("form.start", formId="lead", formType="lead", schema=schema)
    for content in (
        {"type": "product", "componentId": "tea", "name": "Tea", "summary": "A product"},
        {"type": "constructor"},
        {"type": "form", "formId": "lead"},
    ):
        await bot.op("message.add", type="component", content=content)
    await expect(part(tab, "embed").nth(0)).to_have_text("A product")
    await expect(part(tab, "embed").nth(1)).to_have_text("constructor")
    example = blocks("docs/widget.md", "js")[1].replace("/sync", "")
    await tab.add_script_tag(content=example, type="module")
    await button(tab, "Tea: 0 in the cart").click()
    await expect(button(tab, "Tea: 1 in the cart")).to_be_focused()
    await tab.get_by_label("Your name").fill("Ada")
    while bot.state["forms"]["lead"]["data"] != {"name": "Ada"}:
        await bot.next_event()


async def test_axe_finds_nothing_under_a_strict_policy(site):
    server = await site.start()
    bot = await server.tab("ada:chat")
    rich = "### Hi\n\n[link](/) `code`\n\n> quote\n\n- [x] a\n\n|a|\n|-|\n|1|\n\n```\n" + "x" * 200
    tool = {"type": "tool", "name": "refund", "input": {"order": 1}}
    parts = [tool | {"id": state, "state": state} for state in ("failed", "awaiting")]
    await (await server.tab("ada:chat", "ada", "user")).op("message.add", type="user", content="Q")
    await bot.op("message.add", type="system", content="Welcome")
    await bot.op("message.add", type="assistant", content=rich)
    await begin(bot, parts=[*parts, {"id": "r", "type": "reasoning", "text": "Hm"}])
    violations = []
    site.browser.on("console", lambda message: violations.append(message.text))
    tab = await chat(site, "launcher open conversations", before=STRICT)
    await tab.set_viewport_size({"width": 360, "height": 1100})
    await button(tab, "Approve").wait_for()
    assert await part(tab, "panel").bounding_box() == {"x": 0, "y": 0, "width": 360, "height": 1100}
    assert await part(tab, "log").evaluate("log => log.scrollWidth === log.clientWidth")
    await bot.op("message.add", type="assistant", content="News")
    await expect(tab.locator("[aria-live=polite]")).to_contain_text("Assistant: News")
    assert not violations

    await button(tab, "Conversations").press("Shift+Tab")
    await expect(button(tab, "Stop")).to_be_focused()
    await tab.keyboard.press("Tab")  # Round to the start of the panel, which covers the page.
    await expect(button(tab, "Conversations")).to_be_focused()

    await load_axe(tab)
    audit = """async () => (await axe.run()).violations.map(
      ({ id, nodes }) => [id, nodes.map((node) => node.html)])"""
    backgrounds = set()
    for scheme in "light", "dark":
        await tab.emulate_media(color_scheme=scheme)
        backgrounds.add(await part(tab, "panel").evaluate("e => getComputedStyle(e).background"))
        assert await tab.evaluate(audit) == []
    assert len(backgrounds) == 2
    await tab.set_viewport_size({"width": 800, "height": 600})
    await button(tab, "Conversations").click()
    await part(tab, "conversation").wait_for()
    assert await tab.evaluate(audit) == []
    await tab.set_viewport_size({"width": 360, "height": 600})
    await button(tab, "Conversations").press("Shift+Tab")
    await expect(part(tab, "conversation")).to_be_focused()


def test_it_imports_under_node():
    script = "console.log(Object.keys(await import('./widget.js')).join())"
    folder = ROOT / "browser"
    names = subprocess.check_output(["node", "--input-type=module", "-e", script], cwd=folder)
    assert names.strip() == b"SessionwireChat,registerComponent"


async def test_an_operator_is_told_apart_from_the_bot(site):
    bot = await (await site.start()).tab()
    tab = await chat(site)
    heard = tab.locator("[aria-live=polite] p").last
    await say(tab, "Help")
    await button(tab, "Edit").wait_for()
    await bot.op("message.add", type="assistant", content="Beep")
    await expect(button(tab, "Regenerate")).to_be_visible()
    await bot.op("message.add", type="assistant", content="Hi", metadata={"operator": "<i>Bo"})
    await expect(heard).to_have_text("<i>Bo: Hi")
    desk = await chat(site, 'session="s1" as="operator"', make_token("olga"))
    await say(desk, "Hello")
    await expect(heard).to_have_text("Operator: Hello")
    await tab.reload()
    await shows(["Help", "Beep", "Hi", "Hello"], tab)
    await expect(part(tab, "operator").locator("[part=author]")).to_have_text(["<i>Bo", "Operator"])
    assert (await part(tab, "author").first.bounding_box())["width"] > 10
    await expect(button(tab, "Regenerate")).to_have_count(0)


async def test_a_denied_tool_says_so_however_it_was_answered(site):
    tab = await chat(site)
    bot = await site.server.tab()
    cases = [
        ("responded", {"approved": False, "reason": "No"}, "Denied"),
        ("responded", {"approved": True}, "Approved"),
        ("failed", False, "Denied"),
        ("failed", True, "Failed"),
    ]
    parts = [
        {"id": str(id), "type": "tool", "name": "refund", "state": state, "response": response}
        for id, (state, response, _) in enumerate(cases)
    ]
    await begin(bot, parts=parts)
    await expect(part(tab, "tool").locator(".state")).to_have_text([text for *_, text in cases])


async def test_a_failed_handler_is_explained_in_the_apps_words_or_the_pages(site):
    async def answer(session, message):
        if message["content"] == "Pay":
            raise SessionwireError("forbidden", "No <b>credit</b> left.")
        raise KeyError("a private detail")

    await site.start(setup=lambda wire: wire.reply(answer))
    tab = await chat(site)
    await tab.evaluate(f"{CHAT}.texts = {{failed: 'Das ging schief.'}}")
    await say(tab, "Pay")
    await expect(tab.get_by_text("No <b>credit</b> left.", exact=True)).to_be_visible()
    await say(tab, "Other")
    await expect(tab.get_by_text("Das ging schief.", exact=True).first).to_be_visible()


async def test_a_long_conversation_is_few_tab_stops_and_the_page_gets_no_typed_keys(site):
    bot = await (await site.start()).tab()
    for number in range(12):
        await bot.op("message.add", type="assistant", content=f"[link {number}](/{number})")
    shortcut = "addEventListener('keydown', (e) => e.key === '/' && e.preventDefault())"
    tab = await chat(site, before=f"<script>{shortcut}</script>")
    await expect(part(tab, "message")).to_have_count(12)
    await part(tab, "log").focus()
    for _ in range(4 * 4 + 1):  # The last four have a link and three buttons each.
        await tab.keyboard.press("Tab")
    await tab.keyboard.type("and/or")
    await expect(part(tab, "input")).to_have_value("and/or")
    await part(tab, "log").focus()
    for key in *["ArrowUp"] * 5, "Tab":
        await tab.keyboard.press(key)
    await expect(tab.get_by_role("link", name="link 7")).to_be_focused()


async def test_staff_see_their_parts_where_they_came_in_the_text(site):
    bot = await (await site.start()).tab()
    await begin(bot)
    for n, text in enumerate(["One 🍵", "Two", "Three"]):
        aside = {"id": f"p{n}", "type": "text", "text": f"Aside {n}", "audience": "staff"}
        await bot.op("message.part", messageId="a", part=aside)
        await bot.op("message.append", messageId="a", text=text)
    tab = await chat(site, 'session="s1" as="operator"', make_token("sam", "operator"))
    await expect(part(tab, "message")).to_contain_text(
        re.compile(r"Aside 0.*One 🍵.*Aside 1.*Two.*Aside 2.*Three", re.DOTALL)
    )
