"""Networks and pages on which WebSockets don't work."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from harness import make_token
from harness.frames import contents
from harness.page import ADA, client, come_back, eventually, go_offline, live, until
from harness.proxy import Proxy
from sessionwire.client import SessionwireError
from sessionwire.kernel.access import Identity

SHOWN = "session.state.messages.map((m) => m.content + (m.pending ? '?' : '')).join(' ')"
NO_SOCKETS = "window.WebSocket = class { constructor() { throw new Error('blocked'); } }"


@pytest.mark.parametrize("upgrades", ["refused", "swallowed", "muted"])
async def test_a_chat_and_a_form_work_through_cuts_and_reloads(site, network, upgrades):
    network.treat_websockets(upgrades)
    tab = await site.server.tab()
    await tab.op("form.start", formId="f", formType="t", schema={"properties": {"city": {}}})
    shared = f'url="{network.url}" token="{ADA}" session="s1"'
    page = await site.open(
        f"""<script type="module" src="/v1/client/widget.js"></script>
        <script type="module" src="/v1/client/forms.js"></script>
        <sessionwire-form {shared} form-id="f"></sessionwire-form>
        <sessionwire-chat {shared}></sessionwire-chat>"""
    )
    bubbles, box = page.locator("[part~=bubble]"), page.locator("sessionwire-chat [part~=input]")
    session = "document.querySelector('sessionwire-form').form?.session"

    await box.fill("one"), await box.press("Enter")
    await page.get_by_label("City").fill("Ro")
    # A write that is still under way could hold back the next, whose ack this test waits for.
    await until(page, f"{session}.state.forms.f.data.city === 'Ro' && !{session}.unsent")
    await tab.op("message.add", type="assistant", content="two")
    await expect(bubbles).to_have_text(["one", "two"])

    network.down.swallow()
    await box.fill("three"), await box.press("Enter")
    await network.down.until_swallowed(b'"ack"')
    network.refusing = True
    await network.cut()
    await page.get_by_label("City").fill("Rome"), await box.focus()
    await page.reload()
    await expect(bubbles).to_have_text(["one", "two", "three"])

    network.refusing = False
    await until(page, f"(dispatchEvent(new Event('online')), {session}?.status === 'live')")
    await until(page, f"!{session}.unsent")
    state = (await site.server.tab()).state
    assert contents(state) == ["one", "two", "three"]
    assert state["forms"]["f"]["data"] == {"city": "Rome"}
    await expect(bubbles).to_have_text(["one", "two", "three"])


async def test_http_keeps_the_sockets_promises_and_gives_way_to_it_again(site, network):
    network.treat_websockets("refused")
    server = site.server
    page = await live(await client(site, url=network.url))
    outcome = await page.evaluate(
        """async () => {
            Object.assign(window, { seen: [], views: new Set() });
            wire.watch("t", (s) => seen.push(`${s.session} ${s.unread ?? s.status}`));
            session.setPresence({ n: 1 });
            const form = session.form("f");
            await form.start("t", {});
            const look = () => views.add(`${session.state.messages.length} ${form.current.data.a}`);
            const writes = [session.addMessage("user", "mine"), form.insert("a", 1)];
            session.subscribe(look);
            await Promise.all(writes);
            look();
            const once = [...views];
            const code = (promise) => promise.catch((error) => error.code);
            return [
                wire.transport, once, session.seq, (await session.history({ limit: 1 })).length,
                await code(session.addMessage("assistant", "forged")),
                await code(session.form("none").fetch()), await code(wire.session("..").ready()),
                await code(wire.session("~bo").ready()),
            ];
        }"""
    )
    assert outcome == ["http", ["1 1"], 3, 1, "forbidden", "not_found", "invalid", "forbidden"]

    # Reading changes a summary, and makes no event.
    await (await server.tab("t1")).op("message.add", type="assistant", content="Hi")
    await until(page, "seen.at(-1) === 't1 1'")
    await page.evaluate("(window.other = wire.session('t1')).op('session.read', { seq: 1 })")
    await until(page, "seen.at(-1) === 't1 0'")
    await server.wire.erase("t1")
    await until(page, "seen.at(-1) === 't1 gone' && other.error?.code === 'gone'")

    await go_offline(network, page)
    await page.evaluate("session.addMessage('user', 'offline'); 0")
    await server.restart()
    await come_back(network, page)
    network.treat_websockets(None)
    await until(page, "wire.transport === 'websocket' && session.status === 'live'")
    assert await page.evaluate(f"[{SHOWN}, readies]") == ["mine offline", [False, True, True]]


async def test_a_socket_that_passes_only_its_welcome_is_left_for_http(site, network):
    network.treat_websockets("welcomed")
    await site.browser.clock.install()
    page = await client(site, url=network.url)
    await until(page, "window.wire?.transport === 'websocket'")
    await page.evaluate("session.addMessage('user', 'one'); 0")
    await page.clock.run_for(6000)
    await until(page, "wire.transport === 'http'")
    await live(page)

    await page.evaluate("window.statuses = []; wire.on('status', (s) => statuses.push(s)); 0")
    await page.clock.fast_forward(10_000)
    await page.evaluate("sent.length = 0; dispatchEvent(new Event('online'))")
    await until(page, "sent.some(({ type }) => type === 'ping')")
    await page.evaluate("session.addMessage('user', 'two')")
    assert await page.evaluate(f"[{SHOWN}, statuses]") == ["one two", []]


async def test_a_body_that_stalls_on_its_way_is_sent_again(site, serve):
    async def stall():
        raise TimeoutError

    def stalling_once(wire):
        stalls = [True]

        async def app(scope, receive, send):
            if scope["path"].endswith("/ops") and stalls and scope["method"] == "POST":
                stalls.clear()
                receive = stall
            await wire(scope, receive, send)

        return app

    await site.browser.add_init_script(NO_SOCKETS)
    page = await client(site, url=(await serve(wrap=stalling_once, origins="*")).url)
    await live(page)
    await page.evaluate("session.addMessage('user', 'one')")
    assert await page.evaluate(f"[{SHOWN}, refusals]") == ["one", []]


async def test_an_op_waits_for_a_slow_hook(site):
    started, decided = asyncio.Event(), asyncio.Event()

    async def review(proposal):
        started.set()
        await decided.wait()
        raise SessionwireError("forbidden", "No.")

    await site.start(setup=lambda wire: wire.before("message.add")(review))
    await site.browser.add_init_script(NO_SOCKETS)
    await site.browser.clock.install()
    page = await live(await client(site))
    await page.evaluate("session.addMessage('user', 'one'); 0")
    await started.wait()
    await page.clock.fast_forward(29_000)
    decided.set()
    await live(page)
    assert await page.evaluate("[refusals, readies]") == [["message.add forbidden"], [False]]


async def test_a_refusal_over_http_leaves_a_slow_socket_its_chance(site, serve):
    refused = asyncio.Event()

    def dropping_the_token(wire):
        async def app(scope, receive, send):
            scope["headers"] = [each for each in scope["headers"] if each[0] != b"authorization"]
            if scope["type"] == "websocket":
                await refused.wait()
            await wire(scope, receive, send)

        return app

    server = await serve(wrap=dropping_the_token, origins="*", path="asgi")
    await site.browser.clock.install()
    async with site.browser.expect_event("requestfinished", lambda done: "welcome" in done.url):
        page = await client(site, url=server.url)
        await page.clock.run_for(2000)
    refused.set()
    await until(page, "wire.status !== 'connecting'")
    assert await page.evaluate("[wire.transport, errors]") == ["websocket", []]

    async with Proxy(server.port) as network:
        network.treat_websockets("swallowed")
        page = await client(site, url=network.url)
        async with asyncio.timeout(20):
            while await page.evaluate("wire.status") != "closed":
                await page.clock.run_for(500)
        assert await page.evaluate("errors") == ["unauthorized"]


async def test_writes_past_the_rate_wait_and_tokens_are_renewed(site):
    server = await site.start(burst=20, rate=20)
    await site.browser.add_init_script(NO_SOCKETS)
    soon = server.clock.now() // 1000 + 3600
    first = make_token("ada", "user", exp=soon)
    page = await live(await client(site, tokens=[first, ADA]))
    fixed = await live(await client(site, token=make_token("bo", "user", exp=soon)))
    await page.evaluate("for (let n = 0; n < 50; n++) session.addMessage('user', `${n}`); 0")
    while await page.evaluate("session.unsent"):
        await server.clock.advance(1)
        await asyncio.sleep(0.1)
    assert contents((await server.tab()).state) == list(map(str, range(50)))
    assert await page.evaluate("[errors, refusals, readies]") == [[], [], [False]]

    await server.clock.advance(hours=1)
    await until(fixed, "wire.status === 'closed' && session.error.code === 'unauthorized'")
    await page.evaluate("session.addMessage('user', 'still here')")


async def test_a_cookie_that_becomes_anothers_sends_nothing_in_their_name(site, serve):
    await site.start()
    other = await serve(
        auth=lambda request, _: Identity(request.cookies["who"], "user", ["*"]),
        origins=site.server.url,
    )
    await site.browser.add_init_script(NO_SOCKETS)
    await site.browser.add_cookies([{"name": "who", "value": "ada", "url": other.url}])
    page = await live(await client(site, url=other.url, token=None))
    await page.evaluate("session.addMessage('user', 'first')")
    await page.evaluate("document.cookie = 'who=bo; path=/'; session.addMessage('user', 'x'); 0")
    await until(page, "wire.status === 'closed'")
    stored = await page.request.get(f"{other.url}/v1/sessions/s1")
    assert contents((await stored.json())["state"]) == ["first"]


async def test_eight_tabs_with_several_sessions_leave_connections_free(site):
    blockers = [
        "<script>delete window.WebSocket</script>",
        '<meta http-equiv="Content-Security-Policy" content="connect-src http:">',
    ]
    script = f"""<script type="module">
        import {{ connect }} from "/v1/client/index.js";
        window.wire = connect({{ token: {json.dumps(ADA)} }});
        await Promise.all(["a", "b", "c"].map((id) => wire.session(id).ready()));
        window.session = wire.session("s1");
    </script>"""
    pages = [await live(await site.open(blocker + script)) for blocker in blockers * 4]
    for number, page in enumerate(pages):
        await page.evaluate(f"session.addMessage('user', '{number}')")
    for page in pages:
        await until(page, f"{SHOWN} === '0 1 2 3 4 5 6 7' && wire.transport === 'http'")
    held = await eventually(pages[0], "navigator.locks.query().then(({ held }) => held.length)")
    assert held <= 2
    assert await pages[0].evaluate("fetch('/healthz').then((response) => response.ok)")


async def test_a_proxy_that_buffers_streams_delays_no_answer(site, nginx):
    server = await site.start(origins="*")
    url = await nginx(server.url, directives="proxy_ignore_headers X-Accel-Buffering;")
    page = await live(await client(site, url=url))
    tab = await server.tab()
    await tab.op("message.add", type="assistant", content="one")
    await until(page, f"{SHOWN} === 'one'")
    await page.evaluate("session.addMessage('user', 'two')")
    assert await page.evaluate(f"[wire.transport, {SHOWN}, readies]") == [
        "http",
        "one two",
        [False],
    ]
    await eventually(page, "navigator.locks.query().then(({ held }) => !held.length)")
