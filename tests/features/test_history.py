import random

import pytest

from harness import refused


@pytest.fixture
async def server(serve):
    return await serve(state_messages=3, analysis=False)


async def say(tab, *ids, **args):
    for message_id in ids:
        args = {"type": "user", **args}
        await tab.op("message.add", **{"messageId": message_id, "content": message_id, **args})


def ids(holder):
    return "".join(message["id"] for message in holder["messages"])


async def page(tab, **args):
    value = await tab.query("history", **args)
    return ids(value), value["more"]


async def test_the_event_that_adds_the_51st_message_archives_the_oldest(serve):
    tab = await (await serve()).tab()
    await say(tab, *map(str, range(50)))
    assert len(tab.state["messages"]) == 50
    await say(tab, "50")
    assert tab.seq == tab.state["metadata"]["messageCount"] == 51
    assert [message["id"] for message in tab.state["messages"]] == list(map(str, range(1, 51)))
    assert await tab.query("history") == {"messages": tab.state["messages"], "more": True}
    assert await page(tab, before="1") == ("0", False)


async def test_large_messages_leave_the_state_sooner(serve):
    tab = await (await serve(state_message_bytes=3500)).tab()
    await say(tab, *"abcd", content="x" * 1000)
    assert ids(tab.state) == "bcd"
    await say(tab, "e", type="assistant", streaming=True)
    await tab.op("message.append", messageId="e", text="x" * 2000)
    assert ids(tab.state) == "bcde"  # A token is one step, so the ending makes the room.
    await tab.op("message.end", messageId="e")
    assert ids(tab.state) == "de"
    await tab.op("message.update", messageId="d", content="x" * 2000)
    assert ids(tab.state) == "d"
    assert await page(tab) == ("abcde", False)


async def test_history_pages_back_through_a_restart(server, tab):
    await say(tab, *"abcdefg")
    await server.restart()
    tab = await server.tab()
    assert await page(tab, limit=2) == ("fg", True)
    assert await page(tab, limit=3, before="f") == ("cde", True)
    assert await page(tab, limit=2, before="c") == ("ab", False)
    assert await page(tab, before="a") == ("", False)
    assert await page(tab, limit=2**53) == ("abcdefg", False)
    with refused("not_found", "before"):
        await tab.query("history", before="z")


async def test_a_page_ends_early_rather_than_outgrow_a_frame(tab):
    await say(tab, *"abcdefghi", content="x" * 250_000)
    assert await page(tab) == ("fghi", True)
    assert await page(tab, before="f") == ("bcde", True)
    assert await page(tab, before="b") == ("a", False)


async def test_an_open_message_stays_in_the_state_and_keeps_its_place_in_history(tab):
    await say(tab, "a")
    await say(tab, "B", type="assistant", streaming=True)
    await say(tab, *"cdef")
    assert ids(tab.state) == "Bef"
    assert await page(tab, limit=3) == ("def", True)
    assert await page(tab, before="d") == ("aBc", False)
    await tab.op("message.end", messageId="B")
    await say(tab, "g")
    assert ids(tab.state) == "efg"
    assert await page(tab) == ("aBcdefg", False)


async def test_a_retry_removes_later_messages_from_the_archive_too(tab):
    await say(tab, "a")
    await say(tab, "B", type="assistant", streaming=True)
    await say(tab, *"cdef")
    with refused("conflict", "left the state"):
        await tab.op("message.retry", messageId="c")
    await tab.op("message.retry", messageId="B")
    assert tab.state["metadata"]["messageCount"] == 2
    assert await page(tab) == ("aB", False)


async def test_an_edit_of_an_archived_message_carries_it(server, tab, ada):
    await say(ada, *"abcd")
    updated = await ada.op("message.update", messageId="a", content="edited")
    assert updated["patch"] == []
    assert updated["data"]["message"]["content"] == "edited"
    reacted = await tab.op("message.react", messageId="a", value="+1")
    assert reacted["data"] == {
        "messageId": "a",
        "message": updated["data"]["message"] | {"reactions": {"backend": "+1"}},
    }
    assert (await ada.query("history"))["messages"][0] == reacted["data"]["message"]
    bob = await server.tab(sub="bob", role="user")
    with refused("forbidden"):
        await bob.op("message.remove", messageId="a")
    await ada.op("message.remove", messageId="a")
    assert ada.state["metadata"]["messageCount"] == 3
    assert await page(ada) == ("bcd", False)


async def test_an_archived_message_is_still_known(tab):
    await say(tab, *"abcd")
    with refused("conflict", "taken"):
        await say(tab, "a")
    with refused("conflict", "is done"):
        await tab.op("message.append", messageId="a", text="x")
    assert await tab.op("message.end", messageId="a") is None
    await say(tab, "e", type="assistant", replyTo="a")
    await tab.op("message.cancel")
    with refused("conflict", "stopped"):
        await say(tab, "f", type="assistant", replyTo="a")


async def test_history_agrees_with_a_plain_list_under_random_ops(tab):
    chance, expected = random.Random(1), []
    for n in range(250):
        held = [message["id"] for message in tab.state["messages"]]
        op = chance.choices(["add", "end", "remove", "retry"], [10, 3, 2, 1])[0] if held else "add"
        if op == "add":
            expected.append(f"{n},")
            await say(tab, expected[-1], streaming=chance.random() < 0.2)
        else:
            target = chance.choice(expected if op == "remove" else held)
            await tab.op(f"message.{op}", messageId=target)
            if op == "remove":
                expected.remove(target)
            elif op == "retry":
                del expected[expected.index(target) + 1 :]
        end, limit = chance.randint(0, len(expected)), chance.randint(1, 8)
        before = {"before": expected[end]} if end < len(expected) else {}
        wanted = "".join(expected[:end][-limit:])
        assert await page(tab, limit=limit, **before) == (wanted, end > limit)


async def test_recent_context_is_text_for_a_prompt(server, tab):
    assert await tab.query("recentContext") == {
        "messages": [],
        "currentContext": {"cartItemCount": 0},
    }
    parts = [
        {"id": "r", "type": "reasoning", "text": "Hm."},
        {"id": "t", "type": "text", "text": "lo"},
    ]
    await say(tab, *"abcdefghi")
    await tab.op("message.add", type="assistant", content="Hel", parts=parts)
    await tab.op("message.add", type="component", content={"type": "cart", "summary": "2 items"})
    await tab.op("message.add", type="component", content={"type": "map"})
    business = {"lastProductViewed": "tea", "cartItems": ["tea", "cup"]}
    await tab.op("context.update", updates={"user": {"name": "Ada"}, "business": business})

    value = await tab.query("recentContext")
    assert value["currentContext"] == {
        "user": {"name": "Ada"},
        "lastProduct": "tea",
        "cartItemCount": 2,
    }
    texts = [message["content"] for message in value["messages"]]
    assert texts == [*"cdefghi", "Hello", "[cart: 2 items]", "[map]"]
    assert (await tab.query("recentContext", count=1))["messages"] == [
        {"type": "component", "content": "[map]", "timestamp": server.clock.now()}
    ]
    assert (await tab.query("recentContext", count=0))["messages"] == []


async def test_recent_context_cuts_long_text_between_graphemes(tab):
    for text, shown in [
        ("x" * 200, "x" * 200),
        ("x" * 201, "x" * 200 + "..."),
        ("x" * 198 + "👩\u200d👩\u200d👧", "x" * 198 + "..."),
        ("x" * 199 + "e\u0301", "x" * 199 + "..."),
        ("x" * 198 + "🇫🇷🇩🇪", "x" * 198 + "🇫🇷..."),
    ]:
        await tab.op("message.add", type="user", content=text)
        assert (await tab.query("recentContext", count=1))["messages"][0]["content"] == shown
