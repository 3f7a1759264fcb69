"""The chat widget, as a visitor uses it."""

import asyncio

from selenium.webdriver import Keys

from harness import make_token
from harness.docs import blocks
from harness.frames import contents, op, send_all
from harness.tabs import WATCH

ADA = make_token("ada", "user", ["s1"])
INPUT, BUBBLE, LOG = "[part=input]", "[part=bubble]", "[part=log]"
HEIGHT = f"all('{INPUT}')[0].offsetHeight"
STRICT = """<meta http-equiv="Content-Security-Policy" content="default-src 'self'; img-src data:;
  require-trusted-types-for 'script'">"""
ANSWER = """**Two** cups:

| tea | price |
|---|--:|
| Green | 4 |

1. Boil
2. Pour
"""


async def chat(site, attributes="", before=""):
    return await site.open(f"""{WATCH}{before}
    <script type="module" src="/v1/client/widget.js"></script><main><h1>Shop</h1>
    <sessionwire-chat session="s1" token="{ADA}" {attributes}></sessionwire-chat></main>""")


async def test_answers_stop_versions_and_an_approval(site):
    tokens = asyncio.Queue()

    def setup(wire):
        @wire.reply
        async def answer(session, message):
            async with session.stream() as reply:
                while token := await tokens.get():
                    await reply.append(token)

    def model_says(*texts):
        for text in texts:
            tokens.put_nowait(text)

    server = await site.start(setup=setup)
    two, one = await chat(site, before=STRICT), await chat(site, before=STRICT)
    await one.type(INPUT, "Tea?", Keys.RETURN)
    model_says(ANSWER[:13])
    await one.shows(f"{BUBBLE} strong", "Two")
    model_says(ANSWER[13:])
    await one.shows(f"{BUBBLE} :is(td, li)", "Green", "4", "Boil", "Pour")
    await one.click("Stop")
    await one.shows("[part=status]", "Stopped")
    await server.wire.idle("s1")
    await one.audit()

    model_says("One cup", None)
    await one.click("Regenerate")
    await one.shows(BUBBLE, "Tea?", "One cup")
    model_says("No", None)
    await one.click("Edit")
    await one.type("[part=editor] textarea", Keys.END, " Milk?", Keys.RETURN)
    await two.shows(BUBBLE, "Tea? Milk?", "No")
    await two.click("Previous version")
    await one.shows(BUBBLE, "Tea?", "One cup")
    await one.shows("[part=versions]", "‹ 2/3 ›")  # noqa: RUF001

    bot = await server.tab()
    call = {"id": "t", "type": "tool", "name": "refund", "input": {"order": 42}}
    parts = [call | {"state": "awaiting"}]
    await bot.op("message.add", type="assistant", messageId="a", streaming=True, parts=parts)
    await bot.op("message.end", messageId="a", status="waiting")
    await two.find("button", "Approve")
    await two.audit()
    await two.click("Approve")
    await one.shows("[part=tool] .state", "Approved")
    await bot.sync()
    assert bot.state["messages"][-1]["parts"][0]["response"] is True


async def test_a_draft_and_an_offline_message_outlast_their_page(site, network):
    tab = await chat(site, f'url="{network.url}"')
    await tab.type(INPUT, "Online", Keys.RETURN)
    await tab.find("[part~=message][data-status=done]")
    one_line = await tab.evaluate(HEIGHT)
    network.refusing = True
    await network.cut()
    await tab.type(INPUT, "Offline", Keys.RETURN, "A", Keys.SHIFT, Keys.RETURN)
    await tab.type(INPUT, "long", Keys.SHIFT, Keys.RETURN)
    await tab.type(INPUT, "draft")

    async def nothing_is_lost():
        await tab.shows(f"{BUBBLE}, {INPUT}", "Online", "Offline", "A\nlong\ndraft")
        await tab.shows("[part=status]", "Sending…")
        await tab.until(f"{HEIGHT} > 2 * {one_line}")

    await nothing_is_lost()
    await tab.reload()
    await nothing_is_lost()
    await tab.close()
    tab = await chat(site, f'url="{network.url}"')
    await nothing_is_lost()

    network.refusing = False
    await tab.until("(dispatchEvent(new Event('online')), !all('[part=status]').length)")
    await tab.click("Send")
    await tab.shows("[data-status=done] > [part=bubble]", "Online", "Offline", "A long draft")
    assert await tab.evaluate(HEIGHT) == one_line
    assert contents((await site.server.tab()).state) == ["Online", "Offline", "A\nlong\ndraft"]


async def test_a_chat_and_its_form_where_websockets_are_blocked(site, network):
    network.treat_websockets("refused")
    bot, tab = await site.server.tab(), await chat(site, f'url="{network.url}"')
    await tab.type(INPUT, "Hello", Keys.RETURN)
    await tab.find("[part~=message][data-status=done]")
    await bot.op("message.add", type="assistant", messageId="a", streaming=True, content="Who")
    await tab.shows(BUBBLE, "Hello", "Who")
    await bot.op("message.append", messageId="a", text=" is it?")
    await tab.shows(BUBBLE, "Hello", "Who is it?")
    schema = {"properties": {"name": {"type": "string"}}}
    await bot.op("form.start", formId="f", formType="f", schema=schema)
    await bot.op("message.add", type="component", content={"type": "form", "formId": "f"})
    await tab.type("[name=name]", "Ada", Keys.RETURN)
    await tab.find("form[data-status=submitted]")
    while bot.state["forms"]["f"]["status"] != "submitted":
        await bot.next_event()
    assert bot.state["forms"]["f"]["data"] == {"name": "Ada"}


async def test_a_reader_stays_put_while_older_messages_load(site):
    """WebKit has no scroll anchoring of its own."""
    server = await site.start()
    await send_all(await server.peer(), [op(f"m{n}", messageId=f"m{n}") for n in range(60)])
    tab = await chat(site)
    await tab.find(BUBBLE, "m59")
    await tab.until(f"all('{LOG}')[0].scrollTop > 0")
    place = f"all('{BUBBLE}', 'm10')[0].getBoundingClientRect().top"
    before = await tab.evaluate(f"(all('{LOG}')[0].scrollTop = 0, {place})")
    await tab.find(BUBBLE, "m0")
    await tab.until(f"Math.abs({place} - {before}) <= 1")


async def test_a_guests_launcher_counts_what_is_unread(site):
    server = await site.start(guests=True)
    html = blocks("docs/widget.md", "html")[0].replace("/sync", "").replace('url=""', "")
    tab = await site.open(f"{WATCH}<main><h1>Shop</h1>{html}</main>")
    await tab.click("Open chat")
    await tab.type(f"{INPUT}:focus", "About tea", Keys.RETURN)
    await tab.find("[part~=message][data-status=done]")
    await tab.type(INPUT, Keys.ESCAPE)
    await tab.find("button:focus", "Open chat")
    bot = await server.tab(await tab.evaluate("all('sessionwire-chat')[0].session"))
    for text in "Green", "Black":
        await bot.op("message.add", type="assistant", content=text)
    await tab.reload()
    await tab.shows("[part=launcher] [part=unread]", "2")
    await tab.audit()
    await tab.click("Open chat, 2 unread")
    await tab.shows(BUBBLE, "About tea", "Green", "Black")
    await tab.click("Conversations")
    await tab.find("[part=conversation]")
    await tab.audit()
    await tab.click("Close chat")
    await tab.find("button", "Open chat")
