"""Edits and regenerated answers keep what they replace, and mean what they meant when pressed."""

from itertools import count

import pytest
from playwright.async_api import expect

from harness import make_token
from harness.frames import contents
from harness.widget import begin, button, chat, cut_off, part, reconnect, say, shows

CALL = {"id": "t", "type": "tool", "name": "refund", "input": {"euros": 42}, "state": "awaiting"}


@pytest.fixture
async def remote(site, network):
    """Opens a tab whose network can be cut."""
    return lambda: chat(site, f'session="s1" url="{network.url}"')


async def ask(server, *questions):
    """Each is Ada's, and gets an answer in capitals."""
    bot, ada = await server.tab(), await server.tab("s1", "ada", "user")
    for text in questions:
        await ada.op("message.add", type="user", messageId=text, content=text)
        await bot.op("message.add", type="assistant", content=text.upper(), replyTo=text)
    return bot, ada


async def edit(tab, number, text):
    await button(tab, "Edit").nth(number).click()
    await tab.get_by_label("Edit your message").fill(text)


async def test_an_edit_keeps_the_old_line_and_a_viewer_can_read_it(site):
    numbers = count(1)

    async def answer(session, message):
        await session.add_message("assistant", f"A{next(numbers)}")

    server = await site.start(setup=lambda wire: wire.reply(answer))
    one, two = await chat(site), await chat(site)
    await say(one, "Helo")
    await shows(["Helo", "A1"], one)
    await say(one, "More")
    await shows(["Helo", "A1", "More", "A2"], one, two)
    seq = (await server.tab()).seq
    await edit(one, 0, "Helo ")
    await one.keyboard.press("Enter")
    await expect(button(one, "Edit").first).to_be_focused()
    assert (await server.tab()).seq == seq

    await edit(two, 1, "More tea")
    await two.reload()
    await expect(two.get_by_label("Edit your message")).to_have_value("More tea")
    await edit(one, 0, "Hello")
    await one.keyboard.press("Enter")
    await shows(["Hello", "A3", "More tea"], one, two)
    await expect(part(two, "status").last).to_contain_text("Not sent: The message that you were")
    await button(one, "Discard").click()
    await button(two, "Regenerate").click()
    await shows(["Hello", "A4"], one, two)
    await expect(part(one, "versions")).to_have_text("\u2039 3/3 \u203a")
    for shown in ["Hello", "A3"], ["Helo", "A1", "More", "A2"]:
        await button(one, "Previous version").click()
        await shows(shown, one, two)

    viewer = await chat(site, token=make_token("eve", "viewer"))
    await button(viewer, "Next version").click()
    await expect(part(viewer, "preview").locator("[part=bubble]")).to_have_text(["Hello", "A3"])
    assert contents((await server.tab()).state) == ["Helo", "A1", "More", "A2"]


async def test_a_tool_that_ran_stays_in_sight_and_is_not_offered_again_unremarked(site):
    bot, _ = await ask(await site.start(), "q")
    await begin(bot, parts=[CALL], replyTo="q")
    tab = await chat(site)
    await button(tab, "Approve").click()
    await expect(part(tab, "tool")).to_contain_text("Approved")
    await bot.op("message.part", messageId="a", part=CALL | {"state": "done", "response": True})
    await bot.op("message.end", messageId="a")
    await button(tab, "Regenerate").click()
    await expect(part(tab, "earlier-tools")).to_contain_text("not undone:refundDone")
    await begin(bot, "b", parts=[CALL], replyTo="q")
    await expect(part(tab, "tool").last).to_contain_text("Approving runs it again.")


async def test_an_offline_regenerate_or_stop_spares_what_came_later(site, network, remote):
    bot, ada = await ask(site.server, "one")
    tab = await remote()
    await shows(["one", "ONE"], tab)
    await cut_off(network, tab)
    await button(tab, "Regenerate").click()
    await tab.reload()
    await expect(part(tab, "status").first).to_have_text("Asking again…")
    await ada.op("message.add", type="user", messageId="two", content="two")
    await begin(bot, content="T", replyTo="two")
    await reconnect(network, tab)
    await shows(["one", "ONE", "two", "T"], tab)
    await expect(part(tab, "failure")).to_contain_text("not regenerated: The conversation has")

    await cut_off(network, tab)
    await button(tab, "Stop").click()
    await expect(part(tab, "failure")).to_have_count(0)
    await expect(part(tab, "notice")).to_contain_text("Stopping…")
    await bot.op("message.end", messageId="a")
    await ada.op("message.add", type="user", messageId="three", content="three")
    await begin(bot, "b", replyTo="three")
    await reconnect(network, tab)
    await bot.op("message.append", messageId="b", text="goes on")
    await expect(part(tab, "bubble").last).to_have_text("goes on")


async def test_an_offline_edit_waits_and_can_be_cancelled(site, network, remote):
    bot, _ = await ask(site.server, "one")
    tab = await remote()
    await shows(["one", "ONE"], tab)
    for text, expected in ("dropped", ["one", "ONE"]), ("kept", ["kept"]):
        await cut_off(network, tab)
        await edit(tab, 0, text)
        await button(tab, "Save").click()
        await tab.reload()
        await expect(part(tab, "editor")).to_contain_text("when you are back online")
        if text == "dropped":
            await button(tab, "Cancel").click()
        await reconnect(network, tab)
        await expect(part(tab, "editor")).to_have_count(0)
        await reconnect(network, tab)  # The edit is sent only after the first return.
        await bot.sync()
        assert contents(bot.state) == expected


async def test_an_offline_approval_is_of_what_was_shown(site, network, remote):
    bot, ada = await ask(site.server, "q")
    await begin(bot, parts=[CALL, CALL | {"id": "u"}])
    tab = await remote()
    await expect(button(tab, "Approve")).to_have_count(2)
    await cut_off(network, tab)
    await button(tab, "Approve").first.click()
    await tab.reload()
    await expect(part(tab, "tool").first).to_contain_text("Approving…")
    await ada.op("message.respond", messageId="a", partId="t", value=True)
    await reconnect(network, tab)
    await expect(part(tab, "tool").first).to_contain_text("Approved")
    await expect(part(tab, "failure")).to_have_count(0)

    await cut_off(network, tab)
    await button(tab, "Approve").click()
    await bot.op("message.part", messageId="a", part=CALL | {"id": "u", "input": {"euros": 999}})
    await reconnect(network, tab)
    await expect(part(tab, "failure")).to_contain_text("Your choice was not applied: That request")
    await expect(button(tab, "Approve")).to_be_visible()


async def test_a_waiting_edit_keeps_its_place_and_its_kind(site, network):
    bot, _ = await ask(site.server, "one")
    tab = await chat(site, f'session="s1" conversations url="{network.url}"')
    await shows(["one", "ONE"], tab)

    async def save_offline(text):
        await cut_off(network, tab)
        await edit(tab, 0, text)
        await tab.keyboard.press("Escape")
        await button(tab, "Edit").first.click()
        await button(tab, "Save").click()

    await save_offline("two")
    await say(tab, "more")
    await reconnect(network, tab)
    await shows(["two", "more"], tab)

    await save_offline("three")
    await button(tab, "New conversation").click()
    await tab.reload()
    await reconnect(network, tab)
    while contents(bot.state) != ["three"]:
        await bot.next_event()

    await tab.evaluate("sessionStorage.clear()")
    await tab.reload()
    await reconnect(network, tab)
    await shows(["three"], tab)
    await save_offline("four")
    await bot.op("session.update", assignee="olga")
    await bot.op("message.add", type="assistant", content="On three", metadata={"operator": True})
    await reconnect(network, tab)
    await expect(part(tab, "editor")).to_contain_text("Your edit was not saved")
    await bot.op("session.update", assignee=None)
    await button(tab, "Save").click()
    await shows(["four", "On three"], tab)
