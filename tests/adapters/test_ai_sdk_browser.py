"""The real `useChat` in Chromium, set up as docs/adapters.md says."""

import json
import subprocess

import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route, Router

from adapters.ai_sdk_bot import Bot, stored
from harness.docs import ROOT, blocks
from harness.page import ADA, until
from sessionwire.adapters import ai_sdk

APP = """
import { validateUIMessages } from "ai";
import { createElement as h } from "react";
import { createRoot } from "react-dom/client";

const headers = { Authorization: `Bearer ${%s}` };
const messages = await loadMessages("s1", headers);
if (messages.length) await validateUIMessages({ messages });

// `useChat` begins by asking for an answer to resume. The reply undoes what a page did before it.
const realFetch = fetch;
window.fetch = async (url, options) => {
  const response = await realFetch(url, options);
  if (url.includes("/stream?")) setTimeout(() => (window.hasResumed = true));
  return response;
};

const showPart = (part) =>
  part.toolCallId
    ? `${part.type} ${part.state} ${JSON.stringify(part.output ?? part.errorText) ?? ""}`.trim()
    : part.type === "text" ? part.text : `${part.type} ${part.text ?? part.url ?? part.data ?? ""}`;

function App() {
  window.chat = (location.search ? useWeatherChat : useSessionChat)("s1", headers, messages);
  return [
    ...chat.messages.map((m) => h("li", { key: m.id }, m.parts.map(showPart).join("|"))),
    h("output", { key: "status" }, chat.error?.message ?? chat.status),
  ];
}
createRoot(document.querySelector("main")).render(h(App));
"""
PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<main></main><script type="module" src="/app.js"></script>"""
ANSWER = """(says) => chat.messages.flatMap((message) => message.parts)
    .filter((part) => part.state === "approval-requested")
    .forEach(({ approval }, n) => chat.addToolApprovalResponse({ ...approval, approved: says[n] }))
"""
# The server sends a POST's answer to its end and notices nothing, but the page gets only a part.
LOSSY_NETWORK = """() => {
  const real = fetch;
  window.fetch = async (url, options) => {
    const response = await real(url, options);
    if (options.method !== "POST") return response;
    window.isLosing = false;
    const start = async (stream) => {
      window.cut = (isQuiet) =>
        isQuiet ? stream.close() : stream.error(new TypeError("network error"));
      for await (const chunk of response.body) if (!isLosing) stream.enqueue(chunk);
    };
    return new Response(new ReadableStream({ start: (stream) => void start(stream) }), response);
  };
}"""


@pytest.fixture(scope="module")
def script():
    code = "".join(blocks("docs/adapters.md", "js")) + APP % json.dumps(ADA)
    command = [ROOT / "node_modules/.bin/esbuild", "--bundle", "--minify", "--format=esm"]
    return subprocess.check_output([*command, "--log-level=error"], input=code.encode(), cwd=ROOT)


@pytest.fixture
def start(serve, script):
    def wrap(wire):
        app = Response(script, media_type="text/javascript")
        return Router([Route("/", HTMLResponse(PAGE)), Route("/app.js", app), Mount("/sync", wire)])

    return lambda setup: serve(setup=setup, wrap=wrap)


@pytest.fixture
def bot():
    return Bot()


@pytest.fixture
async def server(start, bot):
    return await start(bot.setup)


@pytest.fixture
async def page(server, browser):
    return await open_tab(browser, server)


async def open_tab(browser, server):
    page = await browser.new_page()
    await page.goto(server.url)
    await until(page, "window.hasResumed")
    return page


async def send(page, text, **more):
    await page.evaluate("(message) => void chat.sendMessage(message)", {"text": text, **more})


async def shows(page, *messages, status="ready"):
    await until(page, "window.hasResumed")
    await expect(page.locator("li, output")).to_have_text([*messages, status])


async def test_send_regenerate_edit_and_load_the_history(page, server):
    await send(page, "<b>Hello</b>")
    await shows(page, "<b>Hello</b>", "1: <b>Hello</b>")
    await page.evaluate("chat.regenerate()")
    await shows(page, "<b>Hello</b>", "2: <b>Hello</b>")
    await page.evaluate("chat.regenerate({ messageId: chat.messages[1].id })")
    await send(page, "More")
    await shows(page, "<b>Hello</b>", "3: <b>Hello</b>", "More", "4: More")

    await page.reload()
    await shows(page, "<b>Hello</b>", "3: <b>Hello</b>", "More", "4: More")
    await send(page, "Bye", messageId=await page.evaluate("chat.messages[0].id"))
    await shows(page, "Bye", "5: Bye")
    assert await stored(server) == [("Bye", "done"), ("5: Bye", "done")]
    assert await page.evaluate("chat.messages[1].metadata.versions") == 4
    await page.evaluate("chat.switchVersion(chat.messages[0].id, 3)")
    await shows(page, "<b>Hello</b>", "3: <b>Hello</b>", "More", "4: More")


async def test_every_kind_of_part_is_the_same_live_and_from_the_history(page):
    parts = [
        "reasoning Hmm",
        'tool-look output-available {"found":2}',
        'tool-leap output-error "Too far"',
        "data-count 2",
        "file /a.png",
        "Done",
        "step-start ",
        "And more",
    ]
    await send(page, "rich")
    await shows(page, "rich", "|".join(parts))
    await page.reload()
    await shows(page, "rich", "|".join(parts))


async def test_approvals_go_on_in_the_same_message_even_after_a_reload(page, server):
    asked = "May I? 🍵|tool-refund approval-requested|tool-refund approval-requested"
    await send(page, "refund a b")
    await shows(page, "refund a b", asked)
    await page.reload()
    await shows(page, "refund a b", asked)
    await page.evaluate(ANSWER, [True, False])
    settled = 'May I? 🍵|tool-refund output-available "paid"|tool-refund output-denied|Settled'
    await shows(page, "refund a b", settled)
    await page.reload()
    await shows(page, "refund a b", settled)
    assert [status for _, status in await stored(server)] == ["done", "done"]


async def test_a_handler_that_waits_for_its_approval_is_resumed_too(page, bot):
    await send(page, "hold")
    await shows(page, "hold", "May I?|tool-refund approval-requested")
    await page.evaluate(ANSWER, [True])
    await shows(page, "hold", "May I?|tool-refund output-available true", status="streaming")
    await page.reload()
    await shows(page, "hold", "May I?|tool-refund output-available true", status="streaming")
    bot.go_on.set()
    await shows(page, "hold", "May I?|tool-refund output-available true|Settled")


async def test_a_reload_resumes_and_no_disconnect_cancels(page, browser, server, bot):
    await send(page, "slow")
    await shows(page, "slow", "One 🍵", status="streaming")
    await page.reload()
    await shows(page, "slow", "One 🍵", status="streaming")
    await page.close()
    other = await open_tab(browser, server)
    await shows(other, "slow", "One 🍵", status="streaming")
    bot.go_on.set()
    await shows(other, "slow", "One 🍵 two")
    assert await stored(server) == [("slow", "done"), ("One 🍵 two", "done")]


async def test_an_answer_that_ends_during_a_drop_is_completed(page, server, bot):
    await page.evaluate(LOSSY_NETWORK)
    for asked, is_quiet in enumerate([False, True], 1):
        bot.go_on.clear()
        before = ["slow", "One 🍵 two"] * (asked - 1) + ["slow"]
        await send(page, "slow")
        await shows(page, *before, "One 🍵", status="streaming")
        await page.evaluate("isLosing = true")
        bot.go_on.set()
        await server.wire.idle("s1")
        await page.evaluate("(isQuiet) => cut(isQuiet)", is_quiet)
        if not is_quiet:
            await shows(page, *before, "One 🍵", status="network error")
            await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await shows(page, *before, "One 🍵 two")


async def test_the_pages_body_and_its_own_tool_reach_the_handler(start, browser):
    [example] = blocks("docs/adapters.md", "python", "Read the `body`, and run a tool in the page")

    def setup(wire):
        ai_sdk.add_routes(wire)
        exec(example, {"wire": wire, "ai_sdk": ai_sdk})

    server = await start(setup)
    page, posts = await open_tab(browser, server), []
    await send(page, "Warm?")  # This page has no such tool, and sends no body.
    await shows(page, "Warm?", "tool-locate input-available")
    await server.restart()
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    await page.goto(f"{server.url}?weather")
    answer = 'tool-locate output-available "Oslo"|It is %s in Oslo.'
    await shows(page, "Warm?", answer % "68 °F")
    await page.evaluate("chat.regenerate({ body: { units: 'si' } })")
    await shows(page, "Warm?", answer % "20 °C")
    await page.reload()
    await shows(page, "Warm?", answer % "20 °C")
    assert len(posts) == 3


async def test_stop_in_one_tab_ends_the_answer_in_both(page, browser, server):
    await send(page, "slow")
    await shows(page, "slow", "One 🍵", status="streaming")
    other = await open_tab(browser, server)
    await shows(other, "slow", "One 🍵", status="streaming")
    await other.evaluate("chat.stop().then(() => {})")
    await shows(other, "slow", "One 🍵")
    await page.bring_to_front()
    await shows(page, "slow", "One 🍵")
    assert await page.evaluate("chat.messages[1].metadata.status") == "cancelled"
    assert await stored(server) == [("slow", "done"), ("One 🍵", "cancelled")]
    await page.evaluate("chat.regenerate(), 0")
    await shows(page, "slow", "One 🍵", status="streaming")


async def test_a_failed_answer_keeps_its_text_and_the_chat_goes_on(page):
    await send(page, "fail")
    await shows(page, "fail", "So far", status="Something went wrong with this answer.")
    await send(page, "Again")
    await shows(page, "fail", "So far", "Again", "2: Again")


async def test_the_pages_server_stores_an_attached_file(start, browser):
    saved = []

    async def save(data, media_type):
        saved.append((data, media_type))
        return "/files/1"

    async def answer(session, message):
        await session.add_message("assistant", f"Got {message['parts'][0]['filename']}")

    def setup(wire):
        example = blocks("docs/adapters.md", "python", "Vercel's AI SDK")[0]
        exec(example, {"wire": wire, "save": save})
        wire.reply(answer)

    page = await open_tab(browser, await start(setup))
    await page.evaluate("""() => {
        const picked = new DataTransfer();
        picked.items.add(new File([new Uint8Array(400_000)], "big.png", { type: "image/png" }));
        return chat.sendMessage({ text: "Look", files: picked.files });
    }""")
    await page.reload()
    await shows(page, "file /files/1|Look", "Got big.png")
    assert saved == [(bytes(400_000), "image/png")]
