"""The dashboard at /admin, as operators and admins use it."""

import os
import re
import shlex
import subprocess
import sys
from uuid import uuid4

import pytest
from playwright.async_api import expect
from starlette.routing import Mount, Router

from harness import SECRET, Tab, make_token
from harness.browser import load_axe
from harness.docs import blocks
from harness.widget import part, stored_text
from sessionwire.server import Identity

pytestmark = pytest.mark.usefixtures("bundled")

MARKUP = '<img src="x" alt="bold"><b>bold</b>'
MASK = "••••••"
STOP_TIME = "() => { const now = performance.now(); performance.now = () => now; }"


@pytest.fixture
async def server(serve):
    return await serve(open=True, sensitive_paths="context.user.email,preferences.address")


@pytest.fixture
async def write(server):
    """Sends an op to any session."""
    peer = await server.peer()
    return lambda session, op, /, **args: Tab(peer, session).op(op, **args)


@pytest.fixture
async def visit(browser):
    """Opens the dashboard. Whatever its policy blocks fails the test."""
    said = []
    browser.on("console", lambda message: said.append(message.text))

    async def visit(url, fragment=""):
        tab = await browser.new_page()
        await tab.goto(f"{url}/admin{fragment}")
        return tab

    yield visit
    assert not [text for text in said if re.search("Content.Security|Trusted", text)]


async def send_all(server, ops):
    peer = await server.peer()
    await peer.send(
        *(
            {"type": "op", "id": uuid4().hex, "session": session, "op": op, "args": args}
            for session, op, args in ops
        )
    )
    for _ in ops:
        assert (await peer.receive())["type"] == "ack"


def documented_token():
    command = shlex.split(blocks("docs/monitoring.md", "sh")[0])[1:]
    environment = os.environ | {"SESSIONWIRE_SECRET": SECRET}
    program = [sys.executable, "-m", "sessionwire.cli", *command]
    return subprocess.check_output(program, env=environment, text=True).strip()


def ids(tab):
    return tab.locator(".rows code")


async def press(tab, name, role="button"):
    await tab.get_by_role(role, name=name, exact=True).press("Enter")


async def warns(tab, words):
    # A session's view has several alerts, and may still be on show.
    await expect(tab.get_by_role("alert").filter(has_text=words)).to_be_visible()


async def sign_in(tab, token):
    await tab.get_by_label("Token").fill(token)
    await tab.keyboard.press("Enter")


async def search(tab, by, text):
    await tab.get_by_label("Search by").select_option(label=by)
    await tab.get_by_label("Search for").fill(text)
    await tab.keyboard.press("Enter")


async def test_the_page_has_a_strict_policy_and_no_other_address(server, http):
    client = http(server.url, None)
    policy = (await client.get("/admin")).headers["Content-Security-Policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    assert (await client.get("/admin/")).headers["Location"] == "../admin"
    for folder in "/admin", "/v1/client/dashboard":
        for name in "index.html", "index.html/", "INDEX.HTML", "missing.js":
            assert (await client.get(f"{folder}/{name}")).json()["code"] == "not_found"
    assert (await client.get("/v1/client/dashboard/")).json()["code"] == "not_found"


async def test_only_staffs_token_gets_in_and_only_its_tab_keeps_it(serve, visit, browser):
    server = await serve(wrap=lambda wire: Router([Mount("/a/b", wire)]), path="asgi")
    await (await server.wire.session("s1")).add_message("user", "Private words")
    token, urls = documented_token(), []
    browser.on("request", lambda request: urls.append(request.url))
    tab = await visit(f"{server.url}/a/b", "/#session=s1")
    await sign_in(tab, "nonsense")
    await warns(tab, "it is not a whole, well-formed token")
    await sign_in(tab, make_token())
    await warns(tab, "is for operators and admins. You are backend, with the role service.")
    await sign_in(tab, f' "Bearer {token[:40]} {token[40:]}" ')
    await expect(part(tab, "message")).to_contain_text("Private words")
    await tab.reload()
    await expect(part(tab, "message")).to_contain_text("Private words")
    await expect(tab.get_by_role("link", name="Load")).to_have_count(0)
    await part(tab, "input").fill("Half a thought")
    assert token in await tab.evaluate("Object.values(sessionStorage)")
    stored = await stored_text(tab, "/a/b")
    assert stored.count(token) == 1
    assert "Private words" not in stored
    assert all(url.startswith(f"{server.url}/a/b/") and token not in url for url in urls)

    tab.once("dialog", lambda dialog: dialog.accept())
    await press(tab, "Sign out")
    await expect(tab.get_by_label("Token")).to_be_focused()
    assert token not in await stored_text(tab, "/a/b")
    await sign_in(tab, make_token("root", "admin", exp=server.clock.now() // 1000 + 600))
    await expect(part(tab, "message")).to_be_visible()
    await expect(part(tab, "input")).to_have_value("")
    await server.clock.advance(601)
    await warns(tab, "The token has expired.")
    assert "Private words" not in await tab.content()


async def test_the_apps_cookie_is_enough(serve, visit, browser):
    server = await serve(auth=lambda request, _: Identity("ada", request.cookies["role"], ["*"]))
    await browser.add_cookies([{"name": "role", "value": "viewer", "url": server.url}])
    tab = await visit(server.url)
    await warns(tab, "with the role viewer")
    await browser.add_cookies([{"name": "role", "value": "admin", "url": server.url}])
    await tab.goto(f"{server.url}/admin/#view=load")
    await expect(tile(tab, "Connections")).to_have_text(re.compile("[1-9]"))


async def test_the_list_follows_changes_but_holds_still_under_the_keyboard(server, write, visit):
    picture = {"id": "p", "type": "file", "mediaType": "image/png", "url": f"{server.url}/x.png"}
    await write("a", "message.add", type="user", content=MARKUP, parts=[picture])
    await write("b", "session.update", labels=[MARKUP])
    tab = await visit(server.url, "#session=a")
    await expect(ids(tab)).to_have_text(["b", "a"])
    await expect(tab.locator(".rows b")).to_have_text(["b", MARKUP])
    await expect(part(tab, "text")).to_have_text(MARKUP)
    assert await tab.locator("main img").count() == 0

    await tab.evaluate(STOP_TIME)  # The list holds still for five seconds only.
    await tab.get_by_role("button", name="Search").press("Tab")
    await server.clock.advance(0.25)
    await write("a", "session.update", title="Renamed")
    await server.clock.advance(0.25)
    await expect(tab.locator(".rows b")).to_have_text(["b", "Renamed"])
    await tab.keyboard.press("Enter")
    await expect(tab.get_by_role("heading", name="b", exact=True)).to_be_focused()
    await expect(ids(tab)).to_have_text(["a", "b"])

    await server.wire.erase("b")
    await server.clock.advance(0.25)
    await expect(ids(tab)).to_have_text(["a"])
    await warns(tab, "This session was erased.")
    await tab.goto(f"{server.url}/admin#session=not+an+id")
    await warns(tab, "A session id is")


async def test_searching_and_paging_miss_nothing(server, visit):
    def sessions(numbers):
        return [
            (f"s{n:03}", "session.update", {"title": f"Trip {n}", "labels": [f"by{n % 50}"]})
            for n in numbers
        ]

    def named(first, last):
        return [f"s{n:03}" for n in range(first, last - 1, -1)]

    await send_all(server, sessions(range(60)))
    tab = await visit(server.url)
    await expect(ids(tab)).to_have_text(named(59, 10))
    await server.clock.advance(1)
    await send_all(server, sessions(range(60, 120)))
    await server.clock.advance(1)
    await expect(ids(tab).first).not_to_have_text("s059")
    await expect(ids(tab)).to_have_count(50)
    await press(tab, "Older")
    await expect(ids(tab)).to_have_text(named(69, 20))

    account = tab.locator(".list [role=status]")
    await search(tab, "Id prefix", "s11")
    await expect(ids(tab)).to_have_text(named(119, 110))
    await search(tab, "Label", "by7")
    await expect(ids(tab)).to_have_text(["s107", "s057", "s007"])
    await expect(account).to_have_text("Searched all sessions for the label “by7”.")
    await search(tab, "Title", "RIP")
    await expect(account).to_contain_text("Searched only the 50 most recent titles for “RIP”.")
    await press(tab, "Older")
    await expect(ids(tab)).to_have_text(named(69, 20))
    await press(tab, "Older")
    await expect(account).to_have_text("Searched all 120 titles for “RIP”.")
    await press(tab, "Newer")
    await expect(ids(tab)).to_have_text(named(69, 20))


async def test_history_has_no_gap_behind_an_open_message(server, write, visit):
    await write("s1", "message.add", type="assistant", content="m0", messageId="0", streaming=True)
    said = [{"type": "user", "content": f"m{n}", "messageId": str(n)} for n in range(1, 110)]
    await send_all(server, [("s1", "message.add", args) for args in said])
    tab = await visit(server.url, "#session=s1")
    texts = part(tab, "text")
    await expect(texts).to_have_text([f"m{n}" for n in (0, *range(61, 110))])
    await expect(texts.last).to_be_in_viewport()
    # What comes and goes while the reader is further back leaves no hole.
    await write("s1", "message.end", messageId="0")
    await press(tab, "Show older messages")
    await expect(texts.nth(1)).not_to_have_text("m61")
    await write("s1", "message.update", messageId="60", content="Edited")
    later = [{"type": "user", "content": f"m{n}"} for n in range(110, 170)]
    await send_all(server, [("s1", "message.add", args) for args in later])
    while await part(tab, "older").is_visible():
        await part(tab, "older").dispatch_event("click")
    await expect(texts).to_have_text(["Edited" if n == 60 else f"m{n}" for n in range(170)])

    await press(tab, "Events", "link")
    await send_all(server, [("s1", "context.update", {"updates": {"n": n}}) for n in range(50)])
    await expect(tab.locator(".events code").first).to_have_text("#222")
    await expect(tab.locator(".events details")).to_have_count(100)


async def test_sensitive_values_are_masked_in_every_tab(server, write, visit):
    text, hidden = {"type": "string"}, {"type": "string", "x-sensitive": True}
    person = {"type": "object", "properties": {"name": text, "ssn": hidden}}
    fields = {
        "city": text,
        "pin": hidden,
        "card": {"type": "string", "x-secret": True},
        "owner": {"$ref": "#/$defs/person"},
        "drivers": {"type": "array", "items": {"$ref": "#/$defs/person"}},
        "notes": {"type": "object", "additionalProperties": text, "x-sensitive": True},
    }
    schema = {"type": "object", "properties": fields, "$defs": {"person": person}}
    whole = {"type": "object", "properties": {"ailment": text}, "x-sensitive": True}
    tab = await visit(server.url, "#session=s1&tab=events")
    await expect(tab.get_by_text("never written")).to_be_visible()

    async def form(op, id="f", **args):
        await write("s1", f"form.{op}", formId=id, **args)

    await form("start", formType="t", schema=schema, data={"pin": "HUSH", "city": "Rome"})
    await form("set", field="pin", value="HUSH, longer")
    await form("set", field="card", value="HUSH")
    await form("set", field="drivers", value={"ssn": {"x": "HUSH"}})
    await form("set", field="drivers", value=None)
    for rows in 1, 2:  # A draft of the wrong shape, which then grows.
        await form("set", field="owner", value=[{"ssn": "HUSH" * 20}] * rows)
    await form("set", field="owner", value={"name": "Ada", "ssn": "HUSH"})
    for name in "Bo", "Cy":
        await form("insert", field="drivers", value={"name": name, "ssn": "HUSH"})
    await form("set", field="notes.HUSH", value="HUSH")
    await form("submit")
    await form("fail", errors={"city": "HUSH is wrong"}, result={"echo": "HUSH"})
    await form("start", "g", formType="t", schema=whole, data={"ailment": "HUSH"})
    await form("start", "g", formType="t", schema=whole | {"x-sensitive": False})
    await write("s1", "context.update", updates={"user": {"name": "Di", "email": "HUSH"}})
    await write("s1", "context.update", updates={"user": {"email": "HUSH again"}})
    await write("s1", "preferences.update", updates={"address": {"street": "HUSH"}})
    await write("s1", "preferences.update", updates={"address": {"HUSH": 1}, "theme": "sepia"})

    for name, shown in {
        "Events": ["sepia", "Rome", "Ada", "Cy", "Di", f'set forms.f.data.pin "{MASK}"'],
        "Forms": ["Rome", "Ada", "Cy", f"ailment{MASK}"],
        "Context": ["Di", "sepia", f'"email": "{MASK}"'],
    }.items():
        await press(tab, name, "link")
        for words in shown:
            await expect(tab.get_by_role("group", name=name)).to_contain_text(words)
        assert not re.findall(".{0,60}HUSH", await tab.content())


def tile(tab, title):
    return tab.locator(".card", has=tab.get_by_role("heading", name=title)).locator(".figure b")


async def test_load_is_shown_as_rates(server, visit, browser):
    await browser.clock.install(time=0)
    await browser.clock.pause_at(1)
    tab = await visit(server.url, "#view=load")
    await expect(tile(tab, "Connections")).to_have_text("1")
    await expect(tile(tab, "Ops applied")).to_have_text("–")  # noqa: RUF001
    for ops, rate in (10, "5"), (3, "1.5"):
        add = {"type": "system", "content": "Hi"}
        await send_all(server, [(f"s{ops}", "message.add", add)] * ops)
        await browser.clock.run_for(2000)
        await expect(tile(tab, "Ops applied")).to_have_text(rate)
    await expect(tab.locator(".tiles .card").first).to_contain_text("peak 5")
    assert "–" not in await tab.locator(".figure b").all_inner_texts()  # noqa: RUF001


async def test_workflows_and_axe_in_every_view(server, write, visit):
    for session in "s1", "s2":
        for agent, command in ("qa", "review"), ("dev", MARKUP), ("qa", "gate"):
            success = (session, command) != ("s2", "gate")
            await write(session, "command.record", agent=agent, command=command, success=success)
    tab = await visit(server.url, "#view=workflows")
    await expect(tab.locator(".arrow title")).to_have_count(2)
    arrows = await tab.locator(".arrow title").all_text_contents()
    assert sorted(arrows) == ["@dev to @qa: 2", "@qa to @dev: 2"]
    await expect(tab.locator(".step", has_text="gate").first).to_have_text("@qa gate 50%")
    await expect(tab.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()

    await load_axe(tab)
    audit = """async () => [
      document.documentElement.scrollWidth - innerWidth,
      ...(await axe.run({ resultTypes: ["violations"] })).violations.map(
        ({ id, nodes }) => [id, nodes.map((node) => node.html)])]"""
    assert await tab.evaluate(audit) == [0]
    await tab.evaluate("location.hash = 'session=s1'")
    await expect(tab.get_by_text("No messages.")).to_be_visible()
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    await write("s1", "form.start", formId="f", formType="t", schema=schema, data={"city": "Rome"})
    await write("s1", "component.register", componentId="cart", type="cart", state={"tea": 1})
    await write("s1", "message.add", type="user", content="Long" * 99)
    for place, words, scheme, width in [
        ("session=s1", "LongLong", "light", 1200),
        ("session=s1&tab=forms", "Rome", "dark", 320),
        ("session=s1&tab=components", '"tea": 1', "light", 320),
        ("session=s1&tab=workflow", "now @qa", "dark", 1200),
        ("session=s1&tab=events", "form-started", "dark", 320),
        ("view=load", "Memory", "dark", 320),
    ]:
        await tab.emulate_media(color_scheme=scheme)
        await tab.set_viewport_size({"width": width, "height": 700})
        await tab.evaluate("place => { location.hash = place }", place)
        await expect(tab.locator(".panel, .tiles").filter(has_text=words)).to_be_visible()
        assert await tab.evaluate(audit) == [0], place
