"""The badge and the list show what the server counts as unread."""

import pytest
from playwright.async_api import expect

from harness.proxy import Proxy
from harness.widget import CHAT, FRAMES, begin, button, chat, cut_off, part, reconnect, shows
from sessionwire.protocol.clock import SystemClock


@pytest.fixture
async def network(site):
    server = await site.start(origins="*", clock=SystemClock())  # Watches pause by the clock.
    async with Proxy(server.port) as proxy:
        yield proxy


async def test_the_badge_covers_every_conversation_and_device(site, network):
    server = site.server
    shown, other = await server.tab("ada:chat"), await server.tab("ada:old")
    await other.op("message.add", type="assistant", content="An **old** answer")
    await begin(shown, content="So far")
    tab = await chat(site, f'launcher conversations url="{network.url}"')
    await button(tab, "Open chat, 2 unread").click()
    await shows(["So far"], tab)
    await tab.evaluate(FRAMES)
    await tab.keyboard.press("Escape")
    await expect(part(tab, "unread")).to_have_text("1")
    await reconnect(network, tab)
    await shown.op("message.append", messageId="a", text=", and more")
    await shown.op("message.end", messageId="a")
    await expect(part(tab, "unread")).to_have_text("2")

    await button(tab, "Open chat, 2 unread").click()
    await tab.evaluate(FRAMES)
    await button(tab, "Conversations").click()
    await shown.op("message.add", type="assistant", content="Behind the list")
    lines = ["Behind the list", "An old answer"]
    await expect(part(tab, "last-message")).to_have_text(lines)
    await expect(part(tab, "count")).to_have_text(["1", "1"])
    await cut_off(network, tab)
    await tab.reload()
    await expect(part(tab, "unread")).to_have_text("2")
    await tab.evaluate(f"""() => {{
      {CHAT}.open = true;
      {CHAT}.shadowRoot.querySelector('[aria-label=Conversations]').click();
    }}""")
    await expect(part(tab, "last-message")).to_have_text(lines)
    await tab.evaluate(f"{CHAT}.open = false")

    await reconnect(network, tab)
    phone = await server.tab("ada:old", "ada", "user")
    await phone.op("session.read", seq=phone.seq)
    await expect(part(tab, "unread")).to_have_text("1")
