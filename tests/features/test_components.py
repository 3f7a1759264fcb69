import pytest

from harness import refused

CART = {"items": ["tea"], "note": "Gift", "address": {"city": "Bath"}}


@pytest.fixture
async def cart(ada):
    """The user's replica of a registered component."""
    await ada.op("component.register", componentId="c", type="cart", state=CART)
    return ada.state["components"]["c"]


async def cleaned_up(tab):
    events = await tab.sync()
    return [e["data"]["componentId"] for e in events if e["name"] == "component-cleaned-up"]


async def test_registering_again_wipes_nothing(server, ada, cart):
    assert ada.events[-1]["name"] == "component-registered"
    assert ada.events[-1]["data"] == {"componentId": "c"}
    assert cart == {
        "id": "c",
        "type": "cart",
        "createdAt": server.clock.now(),
        "state": CART,
        "interactions": [],
        "metrics": {"interactionCount": 0, "errorCount": 0},
    }
    assert await ada.op("component.register", componentId="c", type="cart", state={}) is None
    with refused("conflict", "cart"):
        await ada.op("component.register", componentId="c", type="map")


async def test_an_unknown_component_is_not_found(ada):
    with refused("not_found", "componentId"):
        await ada.op("component.update", componentId="c", updates={})
    with refused("not_found", "componentId"):
        await ada.op("component.interact", componentId="c", type="click")


async def test_an_update_merges_into_the_state(ada, cart):
    updates = {"items": ["tea"], "note": None, "address": {"zip": "BA1"}}
    event = await ada.op("component.update", componentId="c", updates=updates, renderTime=0)
    assert event["name"] == "component-state-updated"
    assert event["data"] == {"componentId": "c", "keys": ["note", "address"]}
    assert cart["state"] == {"items": ["tea"], "address": {"city": "Bath", "zip": "BA1"}}
    assert cart["metrics"]["renderTime"] == 0
    assert await ada.op("component.update", componentId="c", updates=updates, renderTime=0) is None
    assert (await ada.op("component.update", componentId="c", renderTime=1.5))["data"]["keys"] == []
    assert ada.state["context"]["session"]["interactionCount"] == 0


async def test_two_tabs_each_add_to_a_cart(tab, ada, cart):
    await tab.op("component.update", componentId="c", patch=[["add", ["items"], "cup"]])
    await ada.op("component.update", componentId="c", patch=[["add", ["items"], "pot"]])
    assert cart["state"]["items"] == ["tea", "cup", "pot"]


async def test_later_steps_of_a_patch_see_the_earlier_ones(server, ada, cart):
    patch = [
        ["set", ["tags"], []],
        ["add", ["tags"], {"name": "a"}],
        ["add", ["tags", 0, "name"], "b"],
        ["del", ["items", 0]],
        ["set", ["note"], "Gift"],
    ]
    event = await ada.op("component.update", componentId="c", patch=patch)
    assert event["data"]["keys"] == ["tags", "items"]
    assert cart["state"] == CART | {"tags": [{"name": "ab"}], "items": []}
    assert (await server.tab()).state == ada.state

    event = await ada.op("component.update", componentId="c", patch=[["set", [], {"note": "Gift"}]])
    assert event["data"]["keys"] == ["items", "address", "tags"]
    assert cart["state"] == {"note": "Gift"}


async def test_a_patch_that_changes_nothing_makes_no_event(ada, cart):
    for patch in [[], [["add", ["note"], ""]], [["set", ["a"], 1], ["del", ["a"]]]]:
        assert await ada.op("component.update", componentId="c", patch=patch) is None


async def test_a_patch_applies_whole_or_not_at_all(server, ada, cart):
    for code, step in [
        ("conflict", ["set", ["nothing", "a"], 1]),
        ("conflict", ["set", ["items", 2], 1]),
        ("conflict", ["set", ["items", "a"], 1]),
        ("conflict", ["set", ["address", 0], 1]),
        ("conflict", ["set", ["note", 0], "g"]),
        ("conflict", ["add", ["note"], 1]),
        ("conflict", ["add", ["address"], 1]),
        ("conflict", ["add", ["nothing"], 1]),
        ("conflict", ["del", ["nothing"]]),
        ("invalid", []),
        ("invalid", ["move", ["note"], 1]),
        ("invalid", [["set"], ["note"], 1]),
        ("invalid", ["set", ["note"]]),
        ("invalid", ["del", ["note"], 1]),
        ("invalid", ["set", "note", 1]),
        ("invalid", ["del", ["items", -1]]),
        ("invalid", ["del", ["items", False]]),
        ("invalid", ["del", []]),
        ("invalid", ["set", [], []]),
    ]:
        with refused(code, "patch[1]"):
            await ada.op("component.update", componentId="c", patch=[["add", ["items"], 1], step])
    with refused("invalid", "not both"):
        await ada.op("component.update", componentId="c", patch=[], updates={})
    assert (await server.tab()).state["components"]["c"]["state"] == CART


async def test_patches_cannot_dig_a_state_past_the_depth_limit(ada, cart):
    dig = [["set", ["a"] * depth, {}] for depth in range(1, 31)]
    path = ["a"] * 31
    await ada.op("component.update", componentId="c", patch=[*dig, ["set", path, []]])
    await ada.op("component.update", componentId="c", patch=[["add", path, 1]])
    for step in (["add", path, []], ["set", path, [[]]]):
        with refused("invalid", "32 levels"):
            await ada.op("component.update", componentId="c", patch=[step])


async def test_interactions_are_recorded_and_counted(server, ada, cart):
    await server.clock.advance(1)
    now = server.clock.now()
    event = await ada.op("component.interact", componentId="c", type="click", data=0)
    assert event["name"] == "component-interaction"
    assert event["data"] == {"componentId": "c", "type": "click"}
    await ada.op("component.interact", componentId="c", type="error")
    assert cart["interactions"] == [
        {"type": "click", "timestamp": now, "data": 0},
        {"type": "error", "timestamp": now},
    ]
    assert cart["metrics"] == {"interactionCount": 2, "errorCount": 1}
    assert cart["lastInteraction"] == ada.state["context"]["session"]["lastInteraction"] == now
    assert ada.state["context"]["session"]["interactionCount"] == 2


async def test_past_100_interactions_the_newest_50_stay_however_large(ada, cart):
    for n in range(101):
        assert len(cart["interactions"]) == n
        await ada.op("component.interact", componentId="c", type=str(n), data="x" * 20_000)
    assert [int(each["type"]) for each in cart["interactions"]] == list(range(51, 101))
    assert cart["metrics"]["interactionCount"] == 101


async def test_a_component_message_registers_its_component(tab, cart):
    content = {"type": "cart", "componentId": "c"}
    await tab.op("message.add", type="component", content=content, messageId="a")
    assert tab.state["components"]["c"]["state"] == CART
    with refused("conflict", "cart"):
        await tab.op("message.add", type="component", content={"type": "map", "componentId": "c"})
    assert tab.state["messages"][0]["metadata"] == {"componentType": "cart"}
    await tab.op("message.update", messageId="a", content={"type": "map", "componentId": "m"})
    assert tab.state["messages"][0]["metadata"] == {"componentType": "map"}
    assert tab.state["components"]["m"]["type"] == "map"


async def test_the_number_of_components_is_limited(serve):
    tab = await (await serve(max_components=1)).tab()
    await tab.op("message.add", type="component", content={"type": "map", "componentId": "a"})
    assert await tab.op("component.register", componentId="a", type="map") is None
    with refused("too_large", "components"):
        await tab.op("component.register", componentId="b", type="map")
    with refused("too_large", "components"):
        await tab.op("message.add", type="component", content={"type": "map", "componentId": "b"})


async def test_a_component_is_cleaned_up_an_hour_after_its_last_use(server, ada):
    for name in ("unused", "updated", "clicked", "kept"):
        await ada.op("component.register", componentId=name, type="t", keep=name == "kept")
    await server.clock.advance(minutes=20)
    await ada.op("component.update", componentId="updated", updates={"a": 1})
    await ada.op("component.interact", componentId="clicked", type="click")
    await ada.op("component.interact", componentId="kept", type="click")
    await server.clock.advance(minutes=39)
    assert await cleaned_up(ada) == []
    await server.clock.advance(minutes=1)
    assert await cleaned_up(ada) == ["unused"]
    await server.clock.advance(minutes=20)
    assert await cleaned_up(ada) == ["updated", "clicked"]
    await server.clock.advance(hours=48)
    await ada.sync()
    assert list(ada.state["components"]) == ["kept"]


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("message.add", {"type": "user"}),
        ("message.remove", {"messageId": "a"}),
        ("message.update", {"messageId": "a", "content": {"type": "map"}}),
    ],
)
async def test_a_component_stays_for_as_long_as_a_message_shows_it(serve, op, args):
    server = await serve(state_messages=1)
    tab = await server.tab()
    content = {"type": "map", "componentId": "m"}
    await tab.op("message.add", type="component", content=content, messageId="a")
    await server.clock.advance(hours=2)
    assert await cleaned_up(tab) == []
    await tab.op(op, **args)
    await tab.sync()
    assert tab.state["components"] == {}


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("component.register", {"componentId": "c", "type": "cart", "state": {}}),
        ("component.update", {"componentId": "c", "updates": {}}),
        ("component.update", {"componentId": "c", "expect": [[["components", "c", "id"], "c"]]}),
        ("component.interact", {"componentId": "c", "type": "click"}),
        ("message.add", {"type": "component", "content": {"type": "cart", "componentId": "c"}}),
    ],
)
async def test_any_op_brings_a_cleaned_up_component_back_whole(serve, any_store, name, args):
    server = await serve(any_store)
    tab = await server.tab()
    await tab.op("component.register", componentId="c", type="cart", state=CART)
    await tab.op("component.interact", componentId="c", type="click")
    before = tab.state["components"]["c"]["interactions"]
    await server.clock.advance(hours=1)
    assert (await cleaned_up(tab), tab.state["components"]) == (["c"], {})
    await server.wire.fork("s1", to="s2")
    await server.restart()

    for tab in (await server.tab(), await server.tab("s2")):
        assert await tab.op(name, **args)
        component = tab.state["components"]["c"]
        assert (component["state"], component["interactions"][:1]) == (CART, before)


async def test_a_component_too_large_for_an_event_stays_in_the_state(serve):
    server = await serve(max_event_bytes=2000)
    tab = await server.tab()
    await tab.op("component.register", componentId="c", type="cart", state={"a": "x" * 900})
    await tab.op("component.update", componentId="c", updates={"b": "x" * 1200})
    await server.clock.advance(hours=3)
    assert await cleaned_up(tab) == []
    await tab.op("component.update", componentId="c", updates={"b": None, "a": 1})
    await server.clock.advance(hours=1)
    assert await cleaned_up(tab) == ["c"]
