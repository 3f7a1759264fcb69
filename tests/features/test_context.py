import subprocess
import sys

from harness import refused


async def learned_from(tab, text, **args):
    """The sentiment and the latest search terms after this user message."""
    await tab.op("message.add", type="user", content=text, **args)
    context = tab.state["context"]
    searches = context["business"].get("searchHistory", [{"terms": None}])
    return context["ai"].get("sentiment"), searches[-1]["terms"]


async def test_an_update_merges_at_every_depth_and_sends_only_what_changed(server, tab):
    user = {"name": "Ada", "id": 1, "preferences": {"tags": [1, None], "gone": None}}
    await tab.op("context.update", updates={"user": user, "plan": "free"})
    assert tab.state["context"]["user"]["preferences"] == {"tags": [1, None]}
    await server.clock.advance(1)
    updates = {"user": {"name": "Ada", "id": True, "preferences": {"tags": None}}, "plan": "free"}
    event = await tab.op("context.update", updates=updates)
    assert (event["name"], event["data"]) == ("context-updated", {"keys": ["user"]})
    assert event["patch"] == [
        ["set", ["context", "user", "id"], True],
        ["del", ["context", "user", "preferences", "tags"]],
        ["set", ["context", "session", "lastInteraction"], server.clock.now()],
        ["set", ["context", "session", "interactionCount"], 2],
    ]
    assert await tab.op("context.update", updates=updates) is None


async def test_the_context_keeps_its_shape(tab):
    for naming, updates in [
        ("updates.session", {"session": {"interactionCount": 9}}),
        ("updates.session", {"session": None}),
        ("updates.business", {"business": None}),
        ("updates.ai", {"ai": []}),
        ("cartItems", {"business": {"cartItems": {}}}),
        ("searchHistory", {"business": {"searchHistory": "tea"}}),
        ("topicHistory", {"ai": {"topicHistory": 0}}),
    ]:
        with refused("invalid", naming):
            await tab.op("context.update", updates=updates)
    await tab.op("context.update", updates={"business": {"cartItems": ["tea"]}})
    await tab.op("context.update", updates={"business": {"cartItems": None}})
    assert tab.state["context"]["business"] == {}


async def test_preferences_merge_and_are_no_interaction(ada):
    await ada.op("preferences.update", updates={"theme": "dark", "__proto__": {"size": 1}})
    event = await ada.op("preferences.update", updates={"theme": None, "__proto__": {"font": "a"}})
    assert event["name"] == "preferences-updated"
    assert event["data"] == {"keys": ["theme", "__proto__"]}
    assert ada.state["preferences"] == {"__proto__": {"size": 1, "font": "a"}}
    assert ada.state["context"]["session"]["interactionCount"] == 0
    assert await ada.op("preferences.update", updates={"theme": None}) is None


async def test_a_small_merge_that_would_make_a_huge_patch_is_refused(ada):
    key = "k" * 100_000
    await ada.op("preferences.update", updates={key: {}})
    with refused("too_large", "several ops"):
        await ada.op("preferences.update", updates={key: dict.fromkeys(map(str, range(100)), 0)})


async def test_a_user_message_gives_a_sentiment_and_search_terms(server, ada):
    assert await learned_from(ada, "Is it?") == ("neutral", None)
    assert await learned_from(ada, "I LOVE the red shoes, love them!") == (
        "positive",
        ["love", "red", "shoes"],
    )
    assert ada.state["context"]["business"]["searchHistory"][0]["timestamp"] == server.clock.now()
    parts = [{"id": "p", "type": "text", "text": "n\u2019t good"}]
    assert (await learned_from(ada, "It is", parts=parts))[1] == ["good"]
    assert await learned_from(ada, "It is not good") == ("negative", ["good"])


async def test_only_user_messages_are_analysed(tab):
    await tab.op("message.add", type="assistant", content="Wonderful shoes")
    assert tab.state["context"]["ai"] == tab.state["context"]["business"] == {}


async def test_search_terms_are_ten_words_in_any_script(ada):
    for text, terms in [
        ("Привет МИР, नमस्ते दुनिया 東京 ❤️", ["привет", "мир", "नमस्ते", "दुनिया", "東京"]),
        (" ".join(f"w{n}" for n in range(12)), [f"w{n}" for n in range(10)]),
        ("x" * 5000, ["x" * 64]),
    ]:
        assert (await learned_from(ada, text))[1] == terms


async def test_sentiment_reads_only_the_start_of_a_message(ada):
    for text, sentiment in [
        ("a " * 199 + "awful", "negative"),
        ("a " * 200 + "awful", "neutral"),
        ("x" * 1000 + " awful", "neutral"),
        ("😀", "positive"),
        ("🚗" * 200 + "😀" * 5000, "neutral"),
    ]:
        assert (await learned_from(ada, text))[0] == sentiment


async def test_the_search_history_keeps_twenty(tab):
    async def searches_after(text):
        await learned_from(tab, text)
        return tab.state["context"]["business"]["searchHistory"]

    await tab.op("context.update", updates={"business": {"searchHistory": list(range(30))}})
    assert (await searches_after("tea"))[:-1] == list(range(11, 30))
    assert (await searches_after("cup"))[:-2] == list(range(12, 30))


async def test_an_app_can_replace_the_analysis(serve):
    tab = await (await serve(analysis=lambda text: (text or None, text.split()))).tab()
    assert await learned_from(tab, "the end") == ("the end", ["the", "end"])
    assert await learned_from(tab, "") == ("the end", ["the", "end"])


async def test_a_broken_analysis_is_logged_and_loses_no_message(serve, caplog):
    tab = await (await serve(analysis=lambda text: ("fine", {1 / len(text)}))).tab()
    assert await learned_from(tab, "") == (None, None)
    assert await learned_from(tab, "wrong type") == (None, None)
    assert caplog.text.count("must return (sentiment, terms)") == 2


def test_vader_is_not_loaded_until_it_is_needed():
    script = "import sys, sessionwire.server; sys.exit('vaderSentiment' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
