"""What an op makes the server write, send and hold is in proportion to the op."""

import asyncio
import json
import random

import pytest

from harness import Tab, refused
from harness.frames import op, prefer, send_all
from harness.peer import patched

TEXT = "x" * 100_000


def written(store):
    writes = [write for batch in store.writes for write in batch]
    bodies = [(w.entry, w.summary, w.checkpoint, *(row.body for row in w.put_rows)) for w in writes]
    return sum(len(body or b"") for each in bodies for body in each)


async def checkpoint(server, tab):
    await server.clock.advance(5)
    await tab.sync()


async def archive_a_large_message(tab):
    await tab.op("message.add", type="user", messageId="m", content=TEXT, metadata={"a": 1})
    await tab.op("message.add", type="user", content="newer")


async def oldest(tab):
    return (await tab.query("history"))["messages"][0]


async def test_reactions_do_not_rewrite_a_large_archived_message(serve, store):
    server = await serve(store, state_messages=1)
    tab = await server.tab()
    await archive_a_large_message(tab)
    await checkpoint(server, tab)
    store.writes.clear()
    for n in range(20):
        event = await tab.op("message.react", messageId="m", value=str(n))
        await checkpoint(server, tab)

    assert event["data"] == {"messageId": "m", "patch": [["set", ["reactions", "backend"], "19"]]}
    assert written(store) < len(TEXT)


async def test_a_large_archived_message_reads_as_its_events_say(serve, any_store):
    server = await serve(any_store, state_messages=1)
    ada, bob = [await server.tab(sub=sub, role="user") for sub in ("ada", "bob")]
    await archive_a_large_message(ada)
    message, rng = await oldest(ada), random.Random(3)
    for n in range(60):
        if rng.random() < 0.6:
            value = rng.choice(["+1", "-1", None])
            event = await rng.choice([ada, bob]).op("message.react", messageId="m", value=value)
        else:
            value = rng.choice([n, {f"k{n % 2}": n}, str(n) * 2000, None])
            metadata = {rng.choice("abc"): value}
            event = await ada.op("message.update", messageId="m", metadata=metadata)
        message = patched(message, event["data"]["patch"] if event else [])
        assert await oldest(ada) == message
        if n % 20 == 0:
            await checkpoint(server, ada)
    await server.restart()
    ada = await server.tab(sub="ada", role="user")
    assert await oldest(ada) == message

    await ada.op("message.react", messageId="m", value="last")
    await ada.op("message.remove", messageId="m")
    await archive_a_large_message(ada)
    assert "reactions" not in (await ada.query("history", limit=2))["messages"][0]


async def test_a_large_state_is_checkpointed_only_when_its_log_has_grown(serve, store):
    server = await serve(store)
    tab = await server.tab()
    await tab.op("preferences.update", updates={"large": TEXT})
    await checkpoint(server, tab)
    store.writes.clear()
    for n in range(10):
        await tab.op("preferences.update", updates={"n": n})
        await checkpoint(server, tab)
    assert written(store) < 10_000

    await tab.op("preferences.update", updates={"more": TEXT})
    await checkpoint(server, tab)
    assert not (await store.load("s1")).tail


async def test_a_keystroke_stores_as_much_among_many_forms_as_among_few(serve, store):
    server, stored = await serve(store), []
    for forms in (10, 100):
        peer, schema = await server.peer(), {"properties": {"a": {}}}
        start = {"type": "op", "op": "form.start", "session": f"s{forms}"}
        args = [{"formId": f"f{n}", "formType": "t", "schema": schema} for n in range(forms)]
        await send_all(peer, [start | {"id": each["formId"], "args": each} for each in args])
        tab = await server.tab(f"s{forms}")
        await tab.op("form.set", formId="f0", field="a", value="first")
        store.writes.clear()
        for n in range(5):
            await tab.op("form.set", formId="f0", field="a", value=str(n))
            await tab.op("preferences.update", updates={"n": n})
        stored.append(written(store))
    assert stored[1] < 1.05 * stored[0]
    assert (await server.wire.sessions(prefix="s100"))["sessions"][0]["forms"]["f0"] == 100


async def test_a_summary_that_another_node_changed_is_stored_again(serve, postgres_url):
    here, there = await serve(postgres_url), await serve(postgres_url)
    ours, theirs = await here.tab(), await there.tab()
    for tab, title in (ours, "Ours"), (theirs, "Theirs"), (ours, "Ours"):
        await tab.op("session.update", title=title)
        assert (await here.wire.sessions())["sessions"][0]["title"] == title


async def test_a_long_tail_is_checkpointed_without_waiting(serve, store):
    peer = await (await serve(store)).peer()
    for n in range(20):
        await send_all(peer, [prefer(f"p{n}", large=f"{n:250000}")])
    assert len((await store.load("s1")).tail) < 5


async def test_ops_whose_ids_need_a_lookup_still_share_commits(serve, store, monkeypatch):
    monkeypatch.setattr("sessionwire.kernel.receipts.RECENT", 3)
    server = await serve(store, state_messages=1)
    peer = await server.peer()
    await send_all(peer, [op(f"a{n}", messageId=f"a{n}") for n in range(10)])
    await checkpoint(server, await server.tab())
    store.writes.clear()
    ids = [*(f"b{n}" for n in range(200)), "b0", "a0", "c"]
    acks = await send_all(peer, [op(id, messageId=id) for id in ids])

    assert [ack["id"] for ack in acks if "duplicate" in ack] == ["b0", "a0"]
    assert len(store.writes) < 40


async def test_one_user_cannot_use_up_a_states_memory_for_another(serve, any_store):
    server = await serve(any_store, max_state_memory="2MiB")
    ada = await server.tab(sub="ada", role="user")
    await ada.op("preferences.update", updates={"a": [[]] * 20_000})
    await ada.op("preferences.update", updates={"b": [[]] * 10_000})
    await server.restart()
    ada, bob = [await server.tab(sub=sub, role="user") for sub in ("ada", "bob")]
    with refused("too_large", "memory"):
        await ada.op("preferences.update", updates={"c": [[]] * 10_000})

    assert await bob.op("message.add", type="user", content="Still here.")
    assert await (await server.tab()).op("preferences.update", updates={"d": [[]] * 20_000})
    await ada.op("preferences.update", updates={"a": None, "d": None})
    assert await ada.op("preferences.update", updates={"c": [[]] * 10_000})


async def test_a_subject_past_its_memory_unloads_its_own_sessions(serve, store):
    server = await serve(store, subject_memory="500KB")
    bob = await server.tab("bobs", "bob", "user")
    await bob.op("preferences.update", updates={"large": TEXT})
    ada = await server.peer("ada", "user")
    for n in range(6):
        await send_all(ada, [prefer("a", f"s{n}", large=TEXT)])
    await send_all(ada, [prefer("b", "s5", n=1), prefer("b", "s0", n=1)])
    await bob.sync()

    assert [store.loads.count(id) for id in ("s0", "s5", "bobs")] == [2, 1, 1]


async def test_unloaded_sessions_keep_their_subscribers_and_their_timers(serve, any_store):
    server = await serve(any_store, subject_memory=1, state_messages=1)
    tabs = [await server.tab(f"s{n}", "ada", "user") for n in range(6)]
    ops = [op(f"m{n}", session=f"s{n % 6}", messageId=f"m{n}") for n in range(60)]
    await send_all(await server.peer("ada", "user"), ops)
    await send_all(await server.peer(), [prefer("p", tab.session, n=1) for tab in tabs])
    await server.clock.advance(minutes=31)

    for tab in tabs:
        while tab.state["status"] != "idle":
            await tab.next_event()
        fresh = Tab(await server.peer(), tab.session)
        await fresh.subscribe()
        assert (tab.seq, tab.state) == (12, fresh.state)


async def test_a_user_has_handlers_in_only_so_many_large_sessions(serve, any_store):
    may_return = asyncio.Event()

    def setup(wire):
        @wire.reply
        async def answer(session, message):
            await may_return.wait()

    server = await serve(any_store, setup=setup, subject_memory="4MiB")
    first, second, small = [await server.tab(id, "ada", "user") for id in ("s1", "s2", "s3")]
    for tab in first, second:
        await tab.op("preferences.update", updates={"a": [[]] * 20_000})
    await first.op("message.add", type="user", content="?")
    with refused("too_large", "handlers"):
        await second.op("message.add", type="user", content="?")

    assert await small.op("message.add", type="user", content="?")
    assert await (await server.tab("s2", "bob", "user")).op("message.add", type="user", content="?")
    may_return.set()


@pytest.mark.parametrize("seed", range(3))
async def test_a_patch_is_judged_by_what_it_would_do(serve, seed):
    tab, rng = await (await serve(max_state_bytes=2000)).tab(), random.Random(seed)
    state = {"a": [[0], 0, 0, [0]], "b": [0, 1, 0, 1], "c": ""}
    await tab.op("component.register", componentId="c", type="t", state=state)

    def any_step():
        key, value = rng.choice("ab"), rng.choice([0, 1, True, [0]])
        place = [key, rng.randrange(5)]
        steps = ["set", place, value], ["add", [key], value], ["del", place], ["add", place, 0]
        return rng.choices([*steps, ["add", ["c"], rng.choice(["", "é"])]], [3, 3, 4, 1, 1])[0]

    for _ in range(120):
        patch = json.loads(json.dumps([any_step() for _ in range(rng.randrange(1, 6))]))
        try:
            after = patched(json.loads(json.dumps(state)), patch)
        except (LookupError, TypeError):
            after = None
        if after is None or any(isinstance(item, int) for item in _added_to(state, patch)):
            with refused("conflict"):
                await tab.op("component.update", componentId="c", patch=patch)
            continue
        event = await tab.op("component.update", componentId="c", patch=patch)
        changed = {key for key in state if json.dumps(state[key]) != json.dumps(after[key])}
        assert set(event["data"]["keys"] if event else ()) == changed
        state = after

    await tab.op("preferences.update", updates={"rest": ""})
    room = 2000 - len(json.dumps(tab.state, separators=(",", ":"), ensure_ascii=False).encode())
    with refused("too_large", "2001"):
        await tab.op("preferences.update", updates={"rest": "x" * (room + 1)})


def _added_to(state, patch):
    """The test's own `patched` would add numbers up, where the protocol refuses."""
    for n, (kind, path, *_) in enumerate(patch):
        if kind == "add" and len(path) == 2:
            yield patched(json.loads(json.dumps(state)), patch[:n])[path[0]][path[1]]


async def test_a_patch_may_not_move_list_items_without_end(tab):
    await tab.op("component.register", componentId="c", type="t", state={"l": [0] * 100_000})
    with refused("too_large", "move"):
        await tab.op("component.update", componentId="c", patch=[["del", ["l", 0]]] * 600)
    from_the_end = [["del", ["l", 99_999 - n]] for n in range(600)]
    assert await tab.op("component.update", componentId="c", patch=from_the_end)


async def test_the_next_title_is_found_among_large_archived_messages(serve):
    tab = await (await serve(state_messages=1)).tab()
    for n in range(9):
        await tab.op("message.add", type="user", messageId=f"m{n}", content=f"{n}{TEXT}")
    await tab.op("message.remove", messageId="m0")
    await tab.peer.send({"type": "query", "id": "q", "query": "sessions"})
    [listed] = (await tab.peer.until("result"))[-1]["value"]["sessions"]
    assert listed["title"].startswith("1x")


async def test_an_unloaded_session_hears_of_another_nodes_writes_and_erases(serve, postgres_url):
    here, there = await serve(postgres_url, subject_memory=1), await serve(postgres_url)
    tabs = [await here.tab(f"s{n}", "ada", "user") for n in range(3)]
    for tab in tabs:
        await tab.op("preferences.update", updates={"n": 0})
    await send_all(await there.peer(), [prefer("p", tab.session, n=1) for tab in tabs])
    for tab in tabs:
        await tab.next_event()
        assert tab.state["preferences"] == {"n": 1}

    for tab in tabs:
        await there.wire.erase(tab.session)
        assert (await tab.peer.until("error"))[-1]["code"] == "gone"
