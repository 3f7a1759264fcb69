"""Unsent writes and stored copies, across reloads and tabs."""

import json

import pytest

from harness import make_token
from harness.frames import contents, op
from harness.page import client, come_back, eventually, go_offline, live, until

KEY = "crypto.subtle.importKey('raw', new Uint8Array(32), 'AES-GCM', false, ['encrypt', 'decrypt'])"
STORED = "adapters.indexedDbAdapter().read('').then(JSON.stringify)"
SHOWN = "session.state.messages.map((m) => m.content + (m.pending ? '?' : '')).join(' ')"


async def write(page, *texts):
    await page.evaluate("texts => void texts.map((t) => session.addMessage('user', t))", texts)


async def until_stored(page, text, reading=STORED):
    await eventually(page, reading, lambda stored: text in stored)


async def hide(page):
    """As when one switches tabs, which saves the copy."""
    await page.evaluate(
        """Object.defineProperty(document, "hidden", { value: true, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"))"""
    )


@pytest.mark.parametrize(
    "storage",
    [
        "adapters.indexedDbAdapter()",
        "adapters.localStorageAdapter()",
        "adapters.sessionStorageAdapter()",
        "adapters.hybridAdapter()",
        f"adapters.encrypted(adapters.indexedDbAdapter(), {KEY})",
    ],
    ids=["IndexedDB", "localStorage", "sessionStorage", "hybrid", "encrypted"],
)
async def test_writes_survive_reloads_while_offline(site, network, storage):
    page = await live(await client(site, f"window.storage = {storage}", url=network.url))
    reading = "storage.read('').then(JSON.stringify)"
    await page.evaluate("session.addMessage('user', 'online')")
    await go_offline(network, page)
    await hide(page)
    for text, shown in [("first", "online first?"), ("second", "online first? second?")]:
        await write(page, text)
        await until_stored(page, text, reading)
        await page.reload()
        await until(page, f"window.session && {SHOWN} === '{shown}'")
    if "encrypted" in storage:
        assert "first" not in await page.evaluate(STORED)

    await come_back(network, page)
    assert await page.evaluate(f"[{SHOWN}, readies, errors]") == ["online first second", [True], []]
    assert contents((await site.server.tab()).state) == ["online", "first", "second"]
    await eventually(page, reading, lambda stored: "/op/" not in stored)


async def test_the_default_storage_keeps_a_pages_last_writes(site, network):
    async def stuck():
        """A tab whose database takes no more writes, as if the page ended before it could."""
        page = await client(site, url=network.url)
        await until(page, "window.wire?.status === 'offline'")
        await page.evaluate(
            """IDBObjectStore.prototype.put = () => {};
            Object.defineProperty(IDBTransaction.prototype, "oncomplete", { set() {} }); 0"""
        )
        return page

    network.refusing = True
    closed = await stuck()
    await write(closed, "unfinished")
    await closed.evaluate(
        "addEventListener('pagehide', () => (session.addMessage('user', 'last'), wire.close()))"
    )
    await closed.goto("about:blank")
    killed = await stuck()
    await write(killed, "long" * 20_000), await hide(killed), await write(killed, "hidden")
    await killed.evaluate("localStorage.__proto__.setItem = () => {}; wire.close(); 0")

    network.refusing = False
    heir = await live(await client(site, url=network.url))
    await until(heir, "session.state.messages.length === 4 && !session.unsent")
    expected = ["unfinished", "last", "long" * 20_000, "hidden"]
    assert contents((await site.server.tab()).state) == expected
    await until(heir, "!Object.keys(localStorage).join().includes('/op/')")


async def test_a_journaled_write_never_undoes_a_later_one(site):
    read = await (await site.open()).evaluate(
        """async () => {
            const { hybridAdapter, memoryAdapter } = await import("/v1/client/storage.js");
            const main = memoryAdapter(), open = hybridAdapter(main), long = "x".repeat(2 ** 17);
            await open.write([["deleted", "0"]]);
            const dead = hybridAdapter({ write: () => new Promise(() => {}) });
            dead.write([["a", "old"], ["b", "old"], ["c", "kept"], ["deleted", null]]);
            const writes = [open.write([["a", "new"]]), open.write([["b", long]])];
            const read = await hybridAdapter(main).read("");
            await Promise.all(writes);
            return [read, await main.read("")].map((entries) =>
                entries.map(([key, value]) => key + value.slice(0, 4)).sort().join());
        }"""
    )
    assert read == ["anew,bxxxx,ckept"] * 2


async def test_forgetting_leaves_nothing_of_a_guest_in_any_tab(site):
    await site.start(guests=True)
    script = """<script type="module">
        import { connect } from "/v1/client/index.js";
        import { guestToken } from "/v1/client/guest.js";
        window.adapters = await import("/v1/client/storage.js");
        window.wire = connect({ token: guestToken("/") });
        wire.on("error", ({ code }) => (window.error = code));
        await wire.profile();
        window.session = wire.session(`${wire.sub}:1`);
    </script>"""
    leaving, other, cached = [await live(await site.open(script)) for _ in range(3)]
    transition = "name => dispatchEvent(new PageTransitionEvent(name, { persisted: true }))"
    await cached.evaluate(transition, "pagehide")
    await other.evaluate("session.addMessage('user', 'private')")
    await hide(other), await until_stored(other, "/state/")
    await leaving.evaluate(
        """const server = encodeURIComponent(wire.url);
        localStorage[`parked:sessionwire/1/${server}/${wire.sub}/chat/draft`] = '1 "private"';
        session.addMessage("user", "unsent");
        wire.close({ forget: true })"""
    )
    while not await other.evaluate("session.addMessage('user', 'more').then(() => window.error)"):
        pass
    await hide(other)
    await until(other, "localStorage.length + sessionStorage.length === 0")
    await cached.evaluate(transition, "pageshow")
    late = "session.addMessage('user', 'after Back').catch(({ message }) => message)"
    assert "Connect anew" in await cached.evaluate(late)
    await hide(cached)
    await until_stored(other, "true", f"{STORED}.then((text) => String(text === '[]'))")
    await until(other, "Object.keys(localStorage).every((key) => key.includes('/1/guest/'))")


async def test_an_open_tab_sends_a_closed_ones_writes_before_its_own(site, network):
    closing, staying = [await live(await client(site, url=network.url)) for _ in range(2)]
    await go_offline(network, closing, staying)
    await write(closing, "a1", "a2")
    await until(staying, f"{SHOWN} === 'a1? a2?'")
    await closing.close()
    await write(staying, "b1")
    await come_back(network, staying)
    assert contents((await site.server.tab()).state) == ["a1", "a2", "b1"]


async def test_a_duplicated_tab_loses_and_doubles_nothing(site, network):
    page = await live(await client(site, "adapters.sessionStorageAdapter()", url=network.url))
    await go_offline(network, page)
    await write(page, "both")
    async with site.browser.expect_page() as opened:
        await page.evaluate("void open(location.href)")  # This copies sessionStorage.
    twin = await opened.value
    await until(twin, f"window.session && {SHOWN} === 'both?'")
    await write(page, "original"), await write(twin, "twin")
    await come_back(network, page, twin)
    assert sorted(contents((await site.server.tab()).state)) == ["both", "original", "twin"]


async def test_a_frozen_or_cached_tab_holds_up_nobody_and_catches_up(site):
    sleeper, other = [await live(await client(site)) for _ in range(2)]
    devtools = await site.browser.new_cdp_session(sleeper)
    await devtools.send("Page.setWebLifecycleState", {"state": "frozen"})
    await other.evaluate("session.addMessage('user', 'frozen')")
    await devtools.send("Page.setWebLifecycleState", {"state": "active"})
    await until(sleeper, f"{SHOWN} === 'frozen'")

    # Playwright turns the back-forward cache off, so its events are played by hand.
    await sleeper.evaluate(
        "dispatchEvent(new PageTransitionEvent('pagehide', { persisted: true }))"
    )
    await other.evaluate("session.addMessage('user', 'cached')")
    assert await sleeper.evaluate(f"[wire.status, {SHOWN}]") == ["offline", "frozen"]
    await sleeper.evaluate(
        "dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))"
    )
    await until(sleeper, f"{SHOWN} === 'frozen cached'")


async def test_thousands_of_queued_writes_keep_within_the_rate(site, network):
    # On a busy machine, IndexedDB can take longer over so many than the client waits for a read.
    page = await live(await client(site, "adapters.localStorageAdapter()", url=network.url))
    await go_offline(network, page)
    await write(page, *map(str, range(2100)))  # Past two full bursts.
    network.refusing = False
    await until(page, "(dispatchEvent(new Event('online')), wire.status === 'online')")
    while unsent := await page.evaluate("session.unsent"):
        await site.server.clock.advance(10)  # Enough for one more burst.
        # A busy machine needs more than the usual patience for a whole burst.
        sent = f"session.unsent <= {max(unsent - 900, 0)}"
        await page.wait_for_function(sent, polling=10, timeout=60_000)

    history = (await (await site.server.tab()).query("history", limit=2100))["messages"]
    assert [message["content"] for message in history] == list(map(str, range(2100)))
    assert await page.evaluate("errors") == []


@pytest.mark.parametrize(
    "sabotage",
    [
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked'); } })",
        """for (let n = 2 ** 22, i = 0; n; )
            try { localStorage[i++] = 'x'.repeat(n) } catch { n >>= 1 }""",
        """const server = encodeURIComponent(location.origin);
        for (const name of ['op/1', 'state/s1/'])
            localStorage[`sessionwire/1/${server}/ada/${name}`] = '5 {'""",
    ],
    ids=["blocked", "full", "corrupt"],
)
async def test_it_works_without_storage_and_says_so(site, sabotage):
    # Nor is there what plain http lacks.
    plain_http = "delete Crypto.prototype.randomUUID; delete Crypto.prototype.subtle;"
    await site.browser.add_init_script(f"{plain_http} if (location.port) {{ {sabotage} }}")
    page = await live(await client(site, "adapters.localStorageAdapter()"))
    await page.evaluate("session.addMessage('user', 'works')")
    assert await page.evaluate(f"[{SHOWN}, ...new Set(errors)]") == ["works", "storage"]


async def test_the_next_person_sees_and_sends_nothing_of_the_first(site, network):
    ada = await live(await client(site, url=network.url))
    await ada.evaluate("session.addMessage('user', 'private')")
    await go_offline(network, ada)
    await write(ada, "queued")
    await hide(ada), await until_stored(ada, "queued"), await until_stored(ada, "/state/")
    await ada.close()

    bo = await client(site, url=network.url, token=make_token("bo", "user", ["other"]))
    await until(bo, "window.wire?.status === 'offline'")
    assert await bo.evaluate(f"{STORED}.then(() => {SHOWN})") == ""
    network.refusing = False
    await bo.evaluate("wire.session('other').addMessage('user', 'mine')")
    assert "queued" not in await bo.evaluate("JSON.stringify(sent)")

    # A page that believes Ada is still signed in finds out before it sends anything.
    stale = await client(site, url=network.url, subject="ada", token=make_token("bo", "user"))
    await until(stale, "window.wire?.status === 'closed'")
    assert await stale.evaluate(f"[{SHOWN}, sent.length]") == ["", 1]

    ada = await client(site, url=network.url)
    await until(ada, f"window.session && {SHOWN} === 'private queued'")
    await ada.evaluate("wire.close({ forget: true })")
    assert "/ada/" not in await ada.evaluate(STORED)


async def test_sensitive_values_and_what_depends_on_them_are_never_stored(site, network):
    page = await live(await client(site, url=network.url, token=make_token("ada")))
    person = {"properties": {"ssn": {"anyOf": [{"$ref": "#/$defs/Id"}]}, "name": {}}}
    schema = {
        "$defs": {"Id": {"x-sensitive": True}},
        "properties": {"city": {}, "people": {"type": "array", "items": person}},
    }
    await page.evaluate(
        """async (schema) => {
            window.form = session.form("f");
            await form.start("t", schema, { data: { people: [{ ssn: "hush 1" }] } });
            await session.updateContext({ user: { email: "hush 2" } });
        }""",
        schema,
    )
    await go_offline(network, page)
    await page.evaluate(
        """form.set("people.0.ssn", "hush 3"); form.insert("people", { ssn: "hush 4" });
        session.form("unknown yet").set("a", "hush 5"); form.submit();
        const marked = { "x-sensitive": true }, draft7 = session.form("draft 7");
        draft7.start("t", {
            properties: { a: {}, pins: { items: [{}], additionalItems: marked } },
            dependencies: { a: { properties: { b: marked } } },
        });
        draft7.set("b", "hush 7"); draft7.set("pins", ["", "hush 8"]);
        session.updateContext({ user: { email: "hush 6" } });
        session.addMessage("user", "after"); 0"""
    )
    await hide(page), await until_stored(page, "after"), await until_stored(page, "/state/")
    stored = await page.evaluate(STORED)
    assert [word for word in ("hush", "form.submit") if word in stored] == []

    # Another tab sends what is stored, and that costs the first tab none of its own.
    await page.evaluate("dispatchEvent(new Event('pagehide'))")
    network.refusing = False
    other = await live(await client(site, url=network.url, token=make_token("ada")))
    assert await other.evaluate("sent.find((m) => m.type === 'subscribe')") == {
        "type": "subscribe",
        "session": "s1",
    }
    await page.evaluate("dispatchEvent(new Event('pageshow'))")
    form = json.loads(await (await live(page)).evaluate("JSON.stringify(form.current)"))
    assert form["status"] == "submitted"
    assert form["data"] == {"people": [{"ssn": "hush 3"}, {"ssn": "hush 4"}]}


async def test_what_version_1_stored_is_still_read(site):
    """Never rewrite this. A new format gets a test of its own."""
    message = {"id": "m", "type": "user", "content": "painted", "timestamp": 1, "status": "done"}
    state = {"id": "s1", "messages": [message], "forms": {}, "components": {}}
    args = {"type": "user", "content": "queued", "messageId": "q"}
    entries = {
        "state/s1/": {"state": state, "position": {"seq": 1, "at": 1}},
        "op/1798234342000-2t9mn65n4wjd50-000000000": op("#2t9mn65n4wjd50:1", **args),
    }
    page = await site.open()
    await page.evaluate(
        """entries => {
            for (const [name, value] of Object.entries(entries)) {
                const key = `sessionwire/1/${encodeURIComponent("http://127.0.0.1:1")}/ada/${name}`;
                localStorage[key] = `${Date.now()} ${JSON.stringify(value)}`;
            }
        }""",
        entries,
    )
    await site.browser.add_init_script("window.WebSocket = class { close() {} }")
    page = await client(site, "adapters.localStorageAdapter()", url="http://127.0.0.1:1")
    await until(page, f"window.session && {SHOWN} === 'painted queued?'")
    assert await page.evaluate("session.seq") == 1


async def test_after_a_day_the_copy_is_dropped_and_unsent_writes_are_reported(site, network):
    await site.browser.clock.install()
    page = await live(await client(site, url=network.url))
    await page.evaluate("session.addMessage('user', 'old')")
    await go_offline(network, page)
    await write(page, "stale")
    await hide(page), await until_stored(page, "stale"), await until_stored(page, "/state/")
    await page.close()
    await site.browser.clock.fast_forward("24:01:00")

    page = await client(site, url=network.url)
    await until(page, "window.refusals?.join() === 'message.add expired'")
    assert await page.evaluate(f"[{SHOWN}, session.status]") == ["", "loading"]
    await page.clock.fast_forward(15_000)
    kinds = f"{STORED}.then((text) => JSON.parse(text).map(([key]) => key.split('/')[4]))"
    await until_stored(page, "[refused]", f"{kinds}.then((kinds) => `[${{kinds}}]`)")
