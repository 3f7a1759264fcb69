"""The client's core: state, verbs and resuming."""

import asyncio
import json
from itertools import pairwise
from pathlib import Path

from harness import make_token
from harness.frames import contents, prefer, send_all
from harness.page import ADA, client, live, until
from sessionwire.protocol.ops import OPS

PATCHES = Path(__file__).parents[1] / "protocol" / "patches.json"


async def test_patches_pass_the_shared_cases_and_change_nothing_in_place(site):
    cases = PATCHES.read_text(encoding="utf-8")
    results = await (await site.open()).evaluate(
        """async text => {
            const { apply } = await import("/v1/client/index.js");
            const cases = JSON.parse(text, (_, value) => Object.freeze(value));
            return JSON.stringify([cases.map((c) => apply(c.state, c.patch)), ({}).admin ?? null]);
        }""",
        cases,
    )
    assert json.loads(results) == [[case["result"] for case in json.loads(cases)], None]


async def test_every_op_has_a_verb_and_the_copy_stays_exact(site):
    page = await live(await client(site, token=make_token()))
    seen = await page.evaluate(
        """async () => {
            const names = [], ended = [];
            session.on("*", (event) => names.push(event.name));
            session.on("message-ended", (event) => ended.push(event.data.status));
            const question = await session.addMessage("user", "q", { metadata: { a: 1 } });
            const reply = { streaming: true, replyTo: question };
            const id = await session.addMessage("assistant", "", reply);
            const form = session.form("f"), cart = session.component("__proto__");
            await Promise.all([
                session.appendText(id, "a"),
                session.setPart(id, { id: "p", type: "tool", name: "t", state: "awaiting" }),
                session.endMessage(id, "waiting"), session.respond(id, "p", true),
                session.resumeMessage(id), session.cancelMessage(id), session.stop(),
                session.react(id, "up"), session.updateMessage(id, "b"), session.removeMessage(id),
                session.retryMessage(question, "q2"), session.switchMessage(question, 1),
                session.markRead(), session.clear(),
                session.addMessage("system", "kept"), session.update({ title: "t" }),
                session.updateContext({ a: 1 }), session.updatePreferences({ a: 1 }),
                form.start("t", { "x-steps": [[], []] }),
                form.set("a.b", 0), form.insert("rows", 1),
                form.remove("rows.0"), form.reset(), form.choose("rows", 2), form.keep(),
                form.step(2), form.submit(), form.fail({ a: "no" }),
                form.complete(7), cart.register("cart", { items: [] }),
                cart.update(undefined, { patch: [["add", ["items"], 1]] }), cart.interact("click"),
                session.recordCommand("qa", "gate", { error: "Red" }), session.activateAgent("dev"),
                session.recordCommand("dev", "fix"), session.undoCommand(),
                session.schedule("timer-a", { after: 1000 }), session.unschedule("timer-a"),
            ]);
            const expect = [[["status"], "idle"]];
            const stale = await form.start("t", {}, { expect }).catch((e) => e.code);
            return {
                count: names.length, ended, stale, state: JSON.stringify(session.state),
                read: [
                    (await session.history()).length,
                    (await session.recentContext()).messages.length,
                    (await form.fetch()).status, cart.current.state.items,
                    (await wire.sessions()).sessions[0].title, (await wire.profile()).id[0],
                    (await session.greeting("dev")).continuingFrom.command,
                    (await wire.workflows()).commands[0].successRate,
                ],
                ops: [...new Set(sent.map((message) => message.op).filter(Boolean))],
            };
        }"""
    )
    tab = await site.server.tab()
    assert (json.loads(seen["state"]), seen["count"]) == (tab.state, tab.seq)
    assert set(seen["ops"]) == OPS.keys()
    assert (seen["ended"], seen["stale"]) == (["waiting", "cancelled", "cancelled"], "conflict")
    assert seen["read"] == [1, 1, "completed", [1], "t", "~", "gate", 0]


async def test_tokens_are_batched_to_frames_and_the_rest_of_the_state_is_shared(site):
    page = await live(await client(site))
    producer = await site.server.tab()
    await producer.op("message.add", type="user", content="q")
    await producer.op("message.add", type="assistant", messageId="m", streaming=True)
    await until(page, "session.seq === 2")
    await page.evaluate("window.states = []; session.subscribe((state) => states.push(state)); 0")
    await page.evaluate("window.start = performance.now()")
    token = {"type": "op", "session": "s1", "op": "message.append"}
    args = {"messageId": "m", "text": "x"}
    await send_all(
        await site.server.peer(), [token | {"id": str(n), "args": args} for n in range(400)]
    )
    await until(page, "states.at(-1).messages[1].content.length === 400")

    assert await page.evaluate(
        """() => {
            const [first, last] = [states[0], states.at(-1)];
            const frames = Math.max(40, 3 + (performance.now() - start) / 16);
            return [states.length < frames, first.messages[1].content, first.forms === last.forms,
                    first.messages[0] === last.messages[0], last === session.state];
        }"""
    ) == [True, "", True, True, True]


async def test_own_writes_show_at_once_and_roll_back_if_refused(site):
    page = await live(await client(site))
    outcome = await page.evaluate(
        """async () => {
            const form = session.form("f");
            await form.start("t", { properties: { rows: { type: "array" }, a: {} } });
            const look = () => [
                session.state.messages.map((m) => [m.content, m.by, m.pending ?? false]),
                form.current.data, form.current.pending ?? [],
            ];
            const writes = [
                session.addMessage("user", "mine"), session.addMessage("assistant", "forged"),
                form.insert("rows", "x"), form.insert("rows", "y"), form.remove("rows.0"),
                form.set("a.b", 1), form.set("unknown", 1),
            ];
            const atOnce = look();
            await Promise.allSettled(writes);
            return [atOnce, look(), refusals.sort()];
        }"""
    )
    data = {"rows": ["y"], "a": {"b": 1}}
    assert outcome == [
        [
            [["mine", "ada", True], ["forged", "ada", True]],
            data | {"unknown": 1},
            ["rows", "rows.0", "a.b", "unknown"],
        ],
        [[["mine", "ada", False]], data, []],
        ["form.set invalid", "message.add forbidden"],
    ]


async def test_a_bad_write_fails_alone_and_is_never_sent(site):
    page = await live(await client(site))
    codes = await page.evaluate(
        """async () => {
            const loop = {}; loop.loop = loop;
            const bad = [NaN, 2 ** 60, 1n, "\\ud83d", { "\\ud83d": 1 }, loop, "x".repeat(2 ** 18)];
            const writes = [...bad, "😀"].map((a) => session.updatePreferences({ a }));
            return Promise.all(writes.map((write) => write.then(() => "ok", (e) => e.code)));
        }"""
    )
    assert codes == ["invalid"] * 6 + ["too_large", "ok"]
    assert await page.evaluate("[refusals.length, sent.filter((m) => m.op).length]") == [7, 1]


async def test_a_lost_ack_and_a_silent_network_double_nothing(site, network):
    await site.browser.clock.install()
    page = await live(await client(site, url=network.url))
    network.down.swallow()
    await page.evaluate("window.written = session.addMessage('user', 'once'); 0")
    await network.down.until_swallowed(b'"ack"')
    await page.clock.fast_forward(25_000)
    await network.down.until_swallowed(b'"pong"')
    await page.clock.fast_forward(10_000)
    assert await page.evaluate("[wire.status, session.status]") == ["offline", "stored"]

    await network.cut()
    await site.server.restart()
    await page.evaluate("dispatchEvent(new Event('online')); written")
    assert await page.evaluate("session.state.messages.map((m) => m.content)") == ["once"]
    assert contents((await site.server.tab()).state) == ["once"]
    assert await page.evaluate("readies") == [False, True]


async def test_a_network_that_returns_during_a_failing_attempt_is_tried_at_once(site):
    page = await live(await client(site, tokens=[ADA]))
    await page.evaluate(
        """() => {
            Math.random = () => 1000; // Any backoff would outlast the test.
            tokens.unshift(Promise.reject(new Error("No network")));
            for (const name of ["pagehide", "pageshow", "online"]) dispatchEvent(new Event(name));
        }"""
    )
    await until(page, "readies.length === 2")
    assert await page.evaluate("errors") == ["unavailable"]


async def test_half_a_snapshot_never_shows(site, network):
    page = await live(await client(site, url=network.url))
    await page.evaluate("session.addMessage('user', 'old')")
    network.refusing = True
    await network.cut()
    tab = await site.server.tab()
    await send_all(await site.server.peer(), [prefer(f"#w:{n + 1}", n=n) for n in range(1001)])
    for n in range(25):
        await tab.op("message.add", type="system", content=f"{n % 10}" * 200_000)
    await page.evaluate(
        "window.shown = new Set(); session.subscribe((s) => shown.add(s.messages.length)); 0"
    )
    network.down.cut_after(2_500_000)
    network.refusing = False

    await until(page, "(dispatchEvent(new Event('online')), shown.has(26))")
    assert await page.evaluate("[...shown]") == [1, 26]


async def test_leaving_and_joining_quickly_applies_each_event_once(site):
    page = await live(await client(site))
    texts = await page.evaluate(
        """async () => {
            for (const text of "abc") {
                wire.session("s1").addMessage("user", text);
                await 0; await 0;
                wire.leave("s1");
            }
            const again = await wire.session("s1").ready();
            await again.addMessage("user", "d");
            return [again.state.messages.map((m) => m.content), session.status];
        }"""
    )
    assert texts == [list("abcd"), "ended"]


async def test_it_backs_off_with_jitter_from_a_server_that_accepts_and_closes(site):
    page = await site.open()
    await page.clock.install()
    await page.clock.pause_at(2 * 10**9)
    await page.evaluate(
        """async () => {
            const { connect } = await import("/v1/client/index.js");
            const { memoryAdapter } = await import("/v1/client/storage.js");
            window.tries = [];
            let seed = 1;
            Math.random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
            class Flaky {
                constructor() {
                    tries.push(performance.now());
                    queueMicrotask(() => {
                        const data = '[{"type":"welcome","sub":"a","heartbeat":25000}]';
                        this.onmessage({ data });
                        this.onclose();
                    });
                }
                close() {}
            }
            window.start = performance.now();
            connect({ WebSocket: Flaky, storage: memoryAdapter() });
        }"""
    )
    await page.clock.run_for(300_000)
    tries = await page.evaluate("tries")
    waits = [later - earlier for earlier, later in pairwise(tries)]

    assert 10 < len(waits) < 40
    assert all(wait <= min(1000 * 2**n, 30_000) + 1 for n, wait in enumerate(waits))
    assert len({round(wait) for wait in waits[5:]}) > 5


async def test_a_token_function_is_asked_again_and_a_fixed_token_is_not_retried(site):
    server = await site.start()
    soon = server.clock.now() // 1000 + 3600
    first, second = make_token("ada", "user", exp=soon), make_token("ada", "user")
    fixed = await live(await client(site, token=first))
    fresh = await live(await client(site, tokens=[first, second]))
    await server.clock.advance(hours=1)

    await until(fixed, "wire.status === 'closed' && session.error.code === 'unauthorized'")
    await fresh.evaluate("session.addMessage('user', 'still here')")
    assert await fresh.evaluate("sent.filter((m) => m.token).map((m) => m.token)") == [
        first,
        second,
    ]


async def test_a_token_is_renewed_in_time_on_a_device_whose_clock_is_behind(site):
    now = (await site.start()).clock.now() // 1000
    await site.browser.clock.install(time=now - 86_400)
    tokens = [make_token("ada", "user", exp=now + 3600), ADA]
    page = await live(await client(site, tokens=tokens))
    await page.clock.fast_forward("50:00")

    await until(page, "sent.filter((m) => m.token).length === 2")
    await page.evaluate("session.history()")
    assert await page.evaluate("readies") == [False]


async def test_presence_watching_and_guests(site):
    await site.start(guests=True)
    ada, bo = [await live(await client(site, token=t)) for t in (ADA, make_token("bo", "user"))]
    await bo.evaluate("window.titles = []; wire.watch('s', (s) => titles.push(s.title)); 0")
    for page in (ada, bo):
        await page.evaluate("session.setPresence({ n: 1 }); session.setPresence({ n: 2 })")
    await until(bo, "Object.keys(session.presence).length === 2")
    await ada.evaluate("session.addMessage('user', 'Hello')")
    await until(bo, "titles.includes('Hello')")
    await ada.close()
    await until(bo, "Object.keys(session.presence).join() === wire.connectionId")
    assert await bo.evaluate("sent.filter((m) => m.type === 'presence').length") == 1

    as_guest = """async (url) => {
        const { connect } = await import("/v1/client/index.js");
        const { guestToken } = await import("/v1/client/guest.js");
        const guest = connect({ url, token: guestToken(url) });
        await guest.profile();
        return guest.sub;
    }"""
    other = await site.open()
    socket_url = site.server.url.replace("http", "ws")
    subjects = await asyncio.gather(
        bo.evaluate(as_guest, "/"), other.evaluate(as_guest, socket_url)
    )
    assert subjects[0] == subjects[1] != "bo"


async def test_a_watch_tells_of_an_erasure(site):
    page = await live(await client(site, token=make_token()))
    await page.evaluate("window.seen = []; wire.watch('t', (s) => seen.push(s)); wire.sessions()")
    await (await site.server.tab("t1")).op("agent.activate", agent="qa")
    await until(page, "seen[0]?.currentAgent === 'qa'")
    await site.server.wire.erase("t1")
    await site.server.clock.advance(1)
    await until(page, "seen.length === 2")
    assert await page.evaluate("[seen[1].session, seen[1].status]") == ["t1", "gone"]


async def test_an_event_tells_how_many_writes_are_unsent(site):
    page = await live(await client(site))
    counts = await page.evaluate(
        """async () => {
            const counts = [];
            session.on("unsent", (count) => counts.push(count));
            await session.update({ title: "t" });
            await session.history();
            await session.updateMessage("missing", "refused").catch(() => {});
            await session.history();
            return counts;
        }"""
    )
    assert counts == [1, 0, 1, 0]


async def test_a_user_erases_their_session_on_either_transport(site):
    await site.start(users_may_erase=True)
    await (await site.server.tab("theirs")).op("session.update", title="Not hers")
    page = await site.open()
    outcomes = await page.evaluate(
        """async (token) => {
            const { connect } = await import("/v1/client/core/wire.js");
            const blocked = class { constructor() { throw new Error("blocked"); } };
            const outcomes = [];
            for (const [id, socket] of [["s1", WebSocket], ["s2", blocked]]) {
                const wire = connect({ token, WebSocket: socket });
                const session = wire.session(id);
                await session.update({ title: "Hers" });
                const refusal = await wire.erase("theirs").catch((error) => error.code);
                await wire.erase(id);
                outcomes.push([wire.transport, refusal, session.error?.code]);
                await wire.close();
            }
            return outcomes;
        }""",
        make_token("ada", "user"),
    )
    assert outcomes == [["websocket", "forbidden", "gone"], ["http", "forbidden", "gone"]]
    assert [s["session"] for s in (await site.server.wire.sessions())["sessions"]] == ["theirs"]
