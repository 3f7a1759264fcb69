"""The docs' examples, and real React and Svelte."""

import subprocess

from playwright.async_api import expect

from harness.docs import ROOT, blocks
from harness.page import ADA, client, live, until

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


async def test_the_hooks_make_a_whole_chat_and_a_form(site):
    page = await live(await client(site))
    tab, complaints = await site.server.tab(), []
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    for number in range(52):
        await tab.op("message.add", type="system", content=f"old {number}")
    code = blocks("docs/browser.md", "tsx")[0].replace("sessionwire/react", f"{BROWSER}/react.js")
    code += f'import {{ connect }} from "{BROWSER}/index.js"; window.connect = connect;'
    code += """
        import { StrictMode } from "react";
        import { createRoot } from "react-dom/client";
        const root = createRoot(document.body.appendChild(document.createElement("main")));
        window.draw = (session) =>
          root.render(<StrictMode><Chat {...{ session }} /><Lead {...{ session }} /></StrictMode>);
        draw();
    """
    await page.add_script_tag(content=bundle(code, "--loader=tsx", "--jsx=automatic"))
    await expect(page.get_by_label("Message")).to_be_visible()
    await page.evaluate("(token) => draw(connect({ token }).session('s1'))", ADA)
    lines = page.locator("form > p")
    await expect(lines).to_have_count(50)
    await page.get_by_text("Older").click()
    await expect(lines.first).to_have_text("old 0")

    async def enter(label, text):
        await page.get_by_label(label).fill(text)
        await page.keyboard.press("Enter")

    await enter("Message", "x" * 300_000)
    await expect(page.locator("div[role=alert]")).to_contain_text("bytes")
    await enter("Message", "<b>Pay</b>")
    await expect(lines.last).to_have_text("<b>Pay</b>")
    await expect(page.locator("div[role=alert]")).to_be_empty()
    call = {"id": "t", "type": "tool", "name": "pay", "state": "awaiting"}
    await tab.op("message.add", type="assistant", messageId="a", parts=[call], streaming=True)
    await tab.op("message.end", messageId="a", status="waiting")
    await page.get_by_text("Allow pay").click()
    await until(page, "session.state.messages.at(-1).parts[0].response === true")
    await tab.op("message.resume", messageId="a")
    await tab.op("message.append", messageId="a", text="Paying")
    await page.get_by_text("Stop").click()
    await expect(page.get_by_text("Stop")).to_have_count(0)
    await expect(lines.last).to_have_text("Paying")
    await expect(lines).to_have_count(54)

    await page.evaluate("dispatchEvent(new Event('pagehide'))")
    await tab.op("message.remove", messageId="a")  # The page can't resume, and gets a snapshot.
    await page.evaluate("dispatchEvent(new Event('pageshow'))")
    await expect(lines).to_have_count(53)

    await enter("Email", "ada")
    await expect(page.get_by_label("Email")).to_have_attribute("aria-invalid", "true")
    await tab.op("form.set", formId="lead", field="email", value="ada@example.com")
    await expect(page.get_by_label("Email")).to_have_value("ada@example.com")
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator("output")).to_have_text("Thank you.")
    assert complaints == []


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
    await until(page, "counts.length > 2")
    assert await page.evaluate("counts") == [0, 0, 1]
