"""Text that the server doesn't have stays until the person decides."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from harness import make_token
from harness.frames import contents
from harness.page import eventually
from harness.proxy import Proxy
from harness.widget import (
    ADA,
    CHAT,
    SCRIPT,
    button,
    chat,
    cut_off,
    part,
    reconnect,
    say,
    shows,
    stored_script,
    stored_text,
)
from sessionwire.client import SessionwireError

MANUAL_UPLOADS = f"""() => {{
  window.uploads = {{}};
  {CHAT}.upload = ({{ name }}) => new Promise((done, fail) => (uploads[name] = {{ done, fail }}));
}}"""


async def attach(tab, name):
    file = {"name": name, "mimeType": "text/plain", "buffer": b"abc"}
    await tab.locator("input[type=file]").set_input_files(file)


async def until_stored(bot, count):
    await bot.sync()
    while len(bot.state["messages"]) < count:
        await bot.next_event()


async def choose(tab, text):
    await button(tab, "Conversations").click()
    await part(tab, "conversation").filter(has_text=text).click()


async def test_what_is_written_before_anyone_is_signed_in_is_kept(site):
    server = await site.start(origins="*")
    async with Proxy(server.port) as network:
        network.refusing = True
        html = f"""<sessionwire-chat session="s1" url="{network.url}"></sessionwire-chat><script>
          const isUp = () => fetch("{network.url}/healthz", {{ mode: "no-cors" }});
          {CHAT}.token = () => isUp().then(() => "{ADA}");
        </script>{SCRIPT}"""
        tab = await site.open(html)
        await say(tab, "In a closed tab")
        await part(tab, "input").fill("A draft")
        await tab.close()
        tab = await site.open(html)
        await expect(part(tab, "input")).to_have_value("A draft")
        await part(tab, "input").press("Enter")
        await say(tab, "Next")
        await tab.reload()
        await shows(["A draft", "Next", "In a closed tab"], tab)
        await reconnect(network, tab)
        await tab.reload()
        await reconnect(network, tab)
        statuses = ["", "", "Not sent: The page was closed first."]
        await expect(part(tab, "status")).to_have_text(statuses)
        assert contents((await server.tab()).state) == ["A draft", "Next"]

        await cut_off(network)
        await tab.reload()
        await say(tab, "Not for the next person")
        await eventually(tab, stored_script(), lambda stored: "next person" in stored)
        await tab.evaluate(f"{CHAT}.wire.close({{ forget: true }})")
        assert "next person" not in await stored_text(tab)


async def test_what_is_written_before_sign_in_goes_to_the_apps_own_storage(site):
    tab = await site.open(f"""<sessionwire-chat session="s1"></sessionwire-chat>
      <script type="module">
        import {{ connect }} from "/v1/client/index.js";
        import {{ sessionStorageAdapter }} from "/v1/client/storage.js";
        const token = () => new Promise(() => {{}});
        {CHAT}.wire = connect({{ token, storage: sessionStorageAdapter() }});
      </script>{SCRIPT}""")
    await part(tab, "input").fill("For this tab")
    await tab.reload()
    await expect(part(tab, "input")).to_have_value("For this tab")
    assert "this tab" not in await tab.evaluate("JSON.stringify(localStorage)")


async def test_a_message_that_waited_for_weeks_or_was_refused_elsewhere_stays(site, network):
    attributes = f'conversations url="{network.url}"'
    tab = await chat(site, attributes)
    await reconnect(network, tab)
    await cut_off(network, tab)
    for text in "Old", "Older":
        await say(tab, text)
    await expect(part(tab, "status")).to_have_text(["Sending…"] * 2)
    await tab.close()

    later = "<script>const now = Date.now; Date.now = () => now() + 40 * 24 * 3600e3</script>"
    token = make_token("ada", "user", ["ada:*"])
    no_chat = await site.open(f"""{later}<script type="module">
      import {{ connect }} from "/v1/client/index.js";
      window.wire = connect({{ url: "{network.url}", token: "{token}" }});
      wire.on("refused", () => (window.refused = true));
    </script>""")
    await no_chat.wait_for_function("window.refused")
    await no_chat.evaluate("wire.close()")
    tab, other = [await chat(site, attributes, before=later) for _ in range(2)]
    note = "Not sent: There was no connection for a day."
    await expect(part(other, "status")).to_have_text([note, note])
    await reconnect(network, tab)
    await button(tab, "New conversation").click()
    await choose(tab, "Not sent: Old")
    await button(tab, "Edit").last.click()
    await expect(part(tab, "input")).to_have_value("Older")
    await button(tab, "Retry").click()
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    await reconnect(network, other)
    await shows(["Old"], other)
    await expect(button(other, "Discard")).to_have_count(0)


async def test_drafts_are_each_tabs_own_and_can_be_found_again(site):
    one = await chat(site, "conversations")
    await part(one, "input").fill("In the first")
    two = await chat(site, "conversations")
    await part(two, "input").fill("In the second")
    await button(one, "New conversation").click()
    await part(one, "input").fill("A new topic")
    await choose(one, "Draft: In the")
    await expect(part(one, "input")).to_have_value("In the first")
    await one.close()
    await expect(part(two, "input")).to_have_value("In the second")
    await choose(two, "Draft: A new topic")
    await expect(part(two, "input")).to_have_value("A new topic")
    await choose(two, "Draft: In the")
    await expect(part(two, "input")).to_have_value("In the first\nIn the second")


async def test_uploads_go_on_in_another_conversation_and_enter_waits_for_them(site):
    server = await site.start()
    bot, tab = await server.tab("ada:chat"), await chat(site, "conversations")
    await tab.evaluate(MANUAL_UPLOADS)
    await attach(tab, "a.txt")
    await say(tab, "With a")
    await say(tab, "Behind it")
    await attach(tab, "b.txt")
    await say(tab, "With b")
    statuses = ["Uploading a.txt…", "Sending…", "Uploading b.txt…"]
    await expect(part(tab, "status")).to_have_text(statuses)
    await attach(tab, "c.txt")
    await attach(tab, "d.txt")
    await button(tab, "New conversation").click()
    await tab.evaluate("uploads['a.txt'].done({url: '/a'}); uploads['b.txt'].fail('Too big.')")
    await choose(tab, "Not sent: With b")
    await expect(part(tab, "status").last).to_contain_text("b.txt could not be uploaded: Too big.")
    await part(tab, "input").fill("Newer")
    await tab.evaluate("uploads['c.txt'].done({url: '/c'})")
    await expect(part(tab, "attachment")).to_have_text(["c.txt", "Uploading d.txt…"])
    await tab.reload()
    chips = ["c.txt", "d.txt was not uploaded. Attach it again."]
    await expect(part(tab, "attachment")).to_have_text(chips)
    await expect(part(tab, "input")).to_have_value("Newer")
    await until_stored(bot, 2)
    assert contents(bot.state) == ["With a", "Behind it"]
    assert bot.state["messages"][0]["parts"][0]["url"] == "/a"


@pytest.mark.parametrize("ending", ["forget", "erase"])
async def test_signing_out_or_an_erase_leaves_no_word(site, ending):
    def refuse(proposal):
        if proposal.who.sub == "ada":
            raise SessionwireError("forbidden", "Not now.")

    server = await site.start(setup=lambda wire: wire.before("message.add")(refuse))
    await (await server.tab()).op("message.add", type="system", content="Hi")
    tab = await chat(site)
    await say(tab, "my secret")
    await expect(part(tab, "status").last).to_have_text("Not sent: Not now.")
    await part(tab, "input").fill("my address")
    await eventually(tab, stored_script(), lambda stored: "my secret" in stored)
    if ending == "forget":
        await tab.evaluate(f"{CHAT}.wire.close({{ forget: true }})")
    else:
        await server.wire.erase("s1")
    await expect(part(tab, "composer")).to_be_hidden()
    await shows([], tab)
    if ending == "forget":
        await expect(part(tab, "notice")).to_have_text("You are signed out.")
    await eventually(tab, stored_script(), lambda stored: "my " not in stored)


@pytest.mark.parametrize("version", [1, 2])
async def test_what_each_format_stored_opens(site, version):
    tab = await site.open()
    text = (Path(__file__).parent / f"widget-storage-{version}.json").read_text(encoding="utf-8")
    url = site.server.url
    areas = json.loads(text.replace("ENCODED", quote(url, safe="")).replace("SERVER", url))
    await tab.evaluate(
        """async (areas) => {
          const { indexedDbAdapter } = await import("/v1/client/storage.js");
          await indexedDbAdapter().write(Object.entries(areas.indexedDB ?? {}));
          Object.assign(sessionStorage, areas.sessionStorage);
        }""",
        areas,
    )
    element = f'<sessionwire-chat session="s1" token="{ADA}"></sessionwire-chat>'
    await tab.evaluate("html => (document.body.innerHTML = html)", element)
    await tab.add_script_tag(url="/v1/client/widget.js", type="module")
    await expect(part(tab, "input")).to_have_value("A draft")
    await expect(part(tab, "attachment")).to_have_text("a.txt")
    await expect(part(tab, "status")).to_have_text("Not sent: Slow down.")
    await button(tab, "Retry").click()
    await expect(part(tab, "message")).to_have_attribute("data-status", "done")
    assert contents((await site.server.tab()).state) == ["Refused"]


async def test_a_failed_upload_is_retried_and_a_hung_one_holds_up_nothing_once_discarded(site):
    server = await site.start()
    bot, tab, other = await server.tab(), await chat(site), await chat(site)
    await tab.evaluate(MANUAL_UPLOADS)
    await attach(tab, "a.txt")
    await say(tab, "With a")
    await tab.evaluate("uploads['a.txt'].fail('Busy.')")
    await expect(button(other, "Send without the file")).to_be_visible()
    await button(tab, "Retry").click()
    await expect(part(other, "message")).to_have_count(0)
    await tab.evaluate("uploads['a.txt'].done({url: '/a'})")
    await attach(tab, "hung.txt")
    await say(tab, "Hung")
    await say(tab, "Behind it")
    await button(tab, "Discard").first.click()
    for name in "b", "c":
        await attach(tab, f"{name}.txt")
        await say(tab, f"With {name}")
    await tab.reload()
    await button(tab, "Discard").first.dblclick()
    await expect(part(tab, "status").last).to_contain_text("c.txt was not uploaded")
    await until_stored(bot, 2)
    assert contents(bot.state) == ["With a", "Behind it"] and bot.state["messages"][0]["parts"]
