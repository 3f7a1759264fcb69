"""The docs' examples, and real React and Svelte."""

import subprocess

from playwright.async_api import expect

from harness.docs import ROOT, blocks
from harness.page import client, live

BROWSER = ROOT / "browser"
REACT = blocks("docs/browser.md", "js")[0].replace("sessionwire/react", f"{BROWSER}/react.js")


def bundle(code, *options):
    command = [ROOT / "node_modules/.bin/esbuild", "--bundle", "--log-level=error", *options]
    return subprocess.check_output(command, input=code, text=True, cwd=ROOT)


async def test_the_first_example(site):
    await site.start(open=True)
    page = await site.open(blocks("docs/browser.md", "html")[0])
    await expect(page.get_by_role("listitem")).to_have_text(["Hello"])


async def test_react_hydrates_and_follows_in_strict_mode(site):
    on_server = 'import { renderToString } from "react-dom/server";'
    on_server += "console.log(renderToString(h(Count)));"
    program = bundle(REACT + on_server, "--platform=node")
    html = subprocess.check_output(["node"], input=program, text=True).strip()
    assert html == "<p>0 messages, connecting</p>"

    page = await live(await client(site))
    complaints = []
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    await page.evaluate("session.addMessage('user', 'before')")
    await page.evaluate("html => document.body.innerHTML = `<main>${html}</main>`", html)
    in_page = """
        import { Profiler, StrictMode } from "react";
        import { hydrateRoot } from "react-dom/client";
        window.renders = 0;
        const counted = h(Profiler, { id: "c", onRender: () => renders++ }, h(Count, { wire }));
        hydrateRoot(document.querySelector("main"), h(StrictMode, null, counted));
    """
    await page.add_script_tag(content=bundle(REACT + in_page))
    await expect(page.locator("p")).to_have_text("1 messages, online")

    renders = await page.evaluate("renders")
    await page.evaluate("session.updatePreferences({ a: 1 })")
    await (await site.server.tab()).op("message.add", type="system", content="from elsewhere")
    await expect(page.locator("p")).to_have_text("2 messages, online")
    assert (await page.evaluate("renders") - renders, complaints) == (1, [])


async def test_a_session_is_a_svelte_store(site):
    page = await live(await client(site))
    code = """
        import { derived, get } from "svelte/store";
        const count = derived(session, (state) => state.messages.length);
        window.counts = [get(count)];
        count.subscribe((value) => counts.push(value));
    """
    await page.add_script_tag(content=bundle(code))
    await page.evaluate("session.addMessage('user', 'hi')")
    assert await page.evaluate("counts") == [0, 0, 1]
