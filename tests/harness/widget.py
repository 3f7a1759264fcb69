"""Opens the chat widget, and acts in it as a visitor does."""

import asyncio

from playwright.async_api import expect

from harness import make_token

ADA = make_token("ada", "user", ["s1", "ada:*"])
SCRIPT = '<script type="module" src="/v1/client/widget.js"></script>'
CHAT = "document.querySelector('sessionwire-chat')"
STRICT = (
    """<meta http-equiv="Content-Security-Policy" content="default-src 'self'; img-src data:">"""
)
FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


async def chat(site, attributes='session="s1"', token=ADA, before=""):
    element = f'<sessionwire-chat token="{token}" {attributes}></sessionwire-chat>'
    return await site.open(f"{before}{SCRIPT}<main><h1>Shop</h1>{element}</main>")


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def part(tab, name):
    return tab.locator(f"[part~={name}]")


async def say(tab, text):
    await part(tab, "input").fill(text)
    await part(tab, "input").press("Enter")


async def shows(texts, *tabs):
    for tab in tabs:
        await expect(part(tab, "bubble")).to_have_text(texts)


async def begin(bot, id="a", **args):
    await bot.op("message.add", type="assistant", messageId=id, streaming=True, **args)


class Model:
    """A reply handler that says what the test hands it, up to a None."""

    def __init__(self):
        self.tokens, self.started, self.ended = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()

    def setup(self, wire):
        @wire.reply
        async def answer(session, message):
            self.started.put_nowait(message["content"])
            try:
                token = await self.tokens.get()
                async with session.stream() as reply:
                    while token:
                        await reply.append(token)
                        token = await self.tokens.get()
            finally:
                self.ended.put_nowait(message["content"])

    def says(self, *tokens):
        for token in tokens:
            self.tokens.put_nowait(token)


async def soon(queue):
    return await asyncio.wait_for(queue.get(), 20)


async def cut_off(network, *tabs):
    network.refusing = True
    await network.cut()
    for tab in tabs:
        await expect(part(tab, "notice")).to_contain_text("You are offline")


async def reconnect(network, *tabs):
    """Returns once nothing is waiting to be sent."""
    network.refusing = False
    session = f"{CHAT}.wire.session({CHAT}.session)"
    done = f"{CHAT}.session && {session}.status === 'live' && !{session}.unsent"
    wake = f"{CHAT}.wire.status === 'online' || dispatchEvent(new Event('online'))"
    for tab in tabs:
        await tab.wait_for_function(f"{CHAT}.wire && ({wake}, {done})", polling=20)


def stored_script(prefix=""):
    """It reads all that the site has in the browser."""
    return f"""async () => JSON.stringify([localStorage, sessionStorage,
      await (await import("{prefix}/v1/client/storage.js")).indexedDbAdapter().read("")])"""


async def stored_text(tab, prefix=""):
    return await tab.evaluate(stored_script(prefix))
