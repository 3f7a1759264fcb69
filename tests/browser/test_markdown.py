"""How the chat widget shows an answer's Markdown."""

from playwright.async_api import expect

from harness.widget import (
    CHAT,
    begin,
    chat,
    part,
    shows,
)


async def test_markup_is_text_and_remote_images_wait_for_permission(site):
    server = await site.start()
    remote = f"http://localhost:{server.port}"  # The same server, by another origin.
    requested = []
    site.browser.on("request", lambda request: requested.append(request.url))
    markup = [
        f'<img src="{remote}/html" onerror="window.ran = 1">',
        f"<style>* {{ background: url({remote}/css) }}</style>",
        f'<code><svg><image href="{remote}/svg"/></svg><script>window.ran = 1</script>',
    ]
    links = (
        "[a](javascript:window.ran=1) [b](JaVa&#115;cript:x) <javascript:x> [c](data:text/html,x)"
    )
    images = f"![shown]({remote}/md) [![d]({remote}/linked)](/) ![e][ref]\n\n[ref]: {remote}/ref"
    parts = [
        {"id": "__proto__", "type": "file", "url": f"{remote}/file", "mediaType": "image/png"},
        {"id": "js", "type": "file", "url": " javascript:window.ran=1", "mediaType": "image/png"},
        {"id": "own", "type": "__proto__"},
        {"id": "t", "type": "tool", "name": markup[0], "state": "__proto__", "input": markup[0]},
        {"id": "deep", "type": "text", "text": ">" * 9000 + " deep"},
        {"id": "slow", "type": "text", "text": "**a* " * 20_000},
        {"id": "blank", "type": "text", "text": "a" + " " * 100_000 + "b"},
    ]
    bot, tab = await server.tab(), await chat(site)
    text = "\n\n".join([*markup, links, images])
    await bot.op("message.add", type="assistant", messageId="__proto__", content=text, parts=parts)
    await bot.op("message.add", type="user", content=text)
    await expect(part(tab, "message")).to_have_count(2)
    for each in markup:
        await expect(part(tab, "text").first).to_contain_text(each)
    await expect(part(tab, "bubble").locator("img, style, script, image")).to_have_count(0)
    await expect(part(tab, "message").first.locator("p.plain")).to_have_count(3)
    addresses = await tab.locator("a").evaluate_all("links => links.map((a) => a.href)")
    assert {f"{remote}/md", f"{remote}/ref", f"{remote}/file"} <= set(addresses)
    assert all(address.startswith("http://") for address in addresses)
    assert await tab.evaluate("window.ran") is None

    await tab.evaluate(f"{CHAT}.setAttribute('remote-images', 'http://localhost:1')")
    await expect(tab.get_by_role("link", name="shown")).to_have_text("shown")
    assert not [url for url in requested if url.startswith(remote)]
    await tab.evaluate(f"{CHAT}.setAttribute('remote-images', '{remote}')")
    await expect(tab.locator("img")).to_have_count(4)


async def test_streamed_markdown_ends_as_if_it_came_whole_and_leaves_its_start_alone(site):
    server = await site.start()
    bot, tab = await server.tab(), await chat(site)
    text = (
        "# Title\r\n\r\nOne **bold**\nline\n\nUnder\n===\n\n1. a\n\n2. b\n   - [x] c\n\n10. d\n\n"
        "```js\nlet a;\n\n\nlet b;\n```\n> q\nlazy\n\n"
        "|a|b|\n|-|-:|\n|1|2|\n\n    in\n\n    dent\n\nEnd"
    )
    await begin(bot, content="Start\n\nand\n\nmore\n\n")
    start = await tab.get_by_text("Start").element_handle()
    for at in range(0, len(text), 4):
        await bot.op("message.append", messageId="a", text=text[at : at + 4])
        await tab.evaluate("new Promise(requestAnimationFrame)")
    await bot.op("message.append", messageId="a", text="\n\n```\n" + "long\n" * 1000)
    block = await part(tab, "code").nth(2).element_handle()
    await bot.op("message.append", messageId="a", text="last")
    await expect(part(tab, "code").last).to_contain_text("last")
    assert await tab.evaluate("nodes => nodes.every((node) => node.isConnected)", [start, block])
    await bot.op("message.end", messageId="a")
    await bot.op("message.add", type="assistant", content=bot.state["messages"][0]["content"])
    await expect(part(tab, "text")).to_have_count(2)
    streamed, whole = await part(tab, "text").evaluate_all("all => all.map((e) => e.innerHTML)")
    assert streamed == whole


async def test_a_screen_reader_hears_answers_without_their_markup(site):
    bot = await (await site.start()).tab()
    await bot.op("message.add", type="system", content="Welcome")
    tab = await chat(site)
    await shows(["Welcome"], tab)
    answer = (
        "# Tea\n**Hot** & [fresh](https://example.com)\n![a cup](/cup.png) `<b>`\n\n"
        "- one\n- two\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```py\n2 * 3\n```"
    )
    too_blank = f"*a*{' ' * 1000}b"
    for type, content, heard in [
        ("assistant", answer, "Assistant: Tea Hot & fresh a cup <b> one two a b 1 2 2 * 3"),
        ("assistant", too_blank, "Assistant: *a* b"),
        ("user", "**as typed**", "Visitor: **as typed**"),
    ]:
        await bot.op("message.add", type=type, content=content)
        await expect(tab.locator("[aria-live=polite] p").last).to_have_text(heard)
