"""Two tabs act at random, through cuts and reloads, and lose no word, written or read."""

import json
import random
import re
from itertools import count

import pytest
from playwright.async_api import expect

from harness.extra import seeds
from harness.proxy import Proxy
from harness.widget import CHAT, chat, reconnect
from sessionwire.client import SessionwireError

STEPS = 45
WORD = re.compile(r"\b[wa]\d+\b")

# One call for each step keeps the test quick. It uses only what a person could see and press.
ACT = f"""([action, word, choice]) => {{
  const root = {CHAT}.shadowRoot;
  const pick = (selector, name) => {{
    const found = [...root.querySelectorAll(selector)].filter((each) => each.checkVisibility() &&
      !each.readOnly && (!name || (each.ariaLabel ?? each.textContent) === name));
    return found[Math.floor(choice * found.length)];
  }};
  const type = (box) => box && (box.value += ` ${{word}}`, box.dispatchEvent(new Event("input")));
  let typed = false;
  if (action === "type" || action === "Send") typed = type(pick("[part=input]"));
  if (action !== "type") pick("button", action)?.click();
  if (action === "Edit") typed = type(pick("[part=editor] textarea"));
  return typed;
}}"""
ON_SHOW = f"""() => [...{CHAT}.shadowRoot.querySelectorAll("[part=bubble], textarea")]
  .map((each) => each.value ?? each.textContent).join(" ")"""
PRESSES = {
    "type": 2,
    "Send": 6,
    "Edit": 4,
    "Save": 4,
    "Regenerate": 2,
    "Retry": 1,
    "Stop": 1,
    "Previous version": 2,
    "Next version": 1,
}
EVENTS = {"cut": 1, "silence": 1, "heal": 3, "reload": 2, "reopen": 1, "refuse": 1}


@pytest.mark.parametrize("seed", seeds(1, 2))
async def test_no_word_is_lost_or_doubled(site, seed):
    rng, numbers, refusals, words = random.Random(seed), count(), [], set()

    def setup(wire):
        @wire.reply
        async def answer(session, message):
            async with session.stream() as reply:
                await reply.append(f"a{next(numbers)}")

        @wire.before("message.add", "message.retry")
        async def refuse(proposal):
            if refusals:
                raise SessionwireError("forbidden", refusals.pop())

    server = await site.start(setup=setup, origins="*")
    async with Proxy(server.port) as network:
        attributes = f'session="s1" url="{network.url}"'
        tabs = [await chat(site, attributes) for _ in range(2)]
        await reconnect(network, *tabs)
        weights = PRESSES | EVENTS
        for action in rng.choices(list(weights), list(weights.values()), k=STEPS):
            at, word, choice = rng.randrange(2), f"w{next(numbers)}", rng.random()
            words |= set(WORD.findall(await tabs[at].evaluate(ON_SHOW)))
            if action in PRESSES:
                if await tabs[at].evaluate(ACT, [action, word, choice]):
                    words.add(word)
            elif action == "cut":
                network.refusing = True
                await network.cut()
            elif action == "silence":
                network.down.swallow()
            elif action == "heal":
                await network.cut()
                await reconnect(network, *tabs)
            elif action == "refuse":
                refusals.append("Not now.")
            elif action == "reload":
                await tabs[at].reload()
            else:
                await tabs[at].close()
                tabs[at] = await chat(site, attributes)

        for _ in range(2):  # An edit that waited is sent on the first return.
            await network.cut()
            await reconnect(network, *tabs)
            await server.wire.idle("s1")
        exported = await server.wire.export_session("s1")
        missing = words - set(WORD.findall(json.dumps(exported)))
        for tab in tabs * 1000:  # A tab that has just opened may still be reading its storage.
            if not (missing := missing - set(WORD.findall(await tab.evaluate(ON_SHOW)))):
                break
        assert not missing
        line = [message["content"] for message in exported["messages"]]
        assert len(set(filter(None, line))) == len(list(filter(None, line)))
        for tab in tabs:
            stored = "[part~=message]:not([data-status=unsent], [part=preview] *)"
            await expect(tab.locator(f"{stored} > [part=bubble]")).to_have_text(line)
            await expect(tab.locator("[data-status=pending]")).to_have_count(0)
