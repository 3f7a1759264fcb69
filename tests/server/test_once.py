"""An op applies once, however late it is sent again and whatever others wrote meanwhile."""

import asyncio
import shutil

import pytest

from harness import Tab, refused
from harness.frames import contents, op, prefer, send_all
from harness.http import say
from sessionwire.protocol import SessionwireError


@pytest.fixture
async def server(serve, any_store):
    return await serve(any_store)


@pytest.fixture
def few_receipts(monkeypatch):
    """So that a handful of ops move the older receipts to the archive."""
    monkeypatch.setattr("sessionwire.kernel.receipts.RECENT", 3)


async def outcome(peer, message):
    answer = await peer.ask(message)
    return answer.get("code") or ("duplicate" if "duplicate" in answer else "applied")


async def others_write(server, session="s1", count=5):
    ids = [f"{server.clock.elapsed}-{n}" for n in range(count)]
    ops = [prefer(id, session) for each in ids for id in (each, f"#{each}:1")]
    await send_all(await server.peer("crowd"), ops)


async def nothing(server):
    pass


async def restart(server):
    await server.restart()


async def checkpoint_and_restart(server):
    await server.clock.advance(5)
    await (await server.tab()).sync()
    await server.restart()


async def clear(server):
    await (await server.tab()).op("session.clear")
    await checkpoint_and_restart(server)


def only_if_open(id, **updates):
    return prefer(id, **updates or {"n": 1}) | {"expect": [[["preferences", "open"], True]]}


@pytest.mark.parametrize("gap", [nothing, restart, checkpoint_and_restart, clear])
async def test_an_old_op_gets_the_answer_that_it_got(server, few_receipts, gap):
    ops = [op("order-42"), only_if_open("early"), op("#tab:1"), only_if_open("#tab:2")]
    ada = await server.peer("ada", "user")
    assert [await outcome(ada, each) for each in ops] == ["applied", "conflict"] * 2
    await (await server.tab()).op("preferences.update", updates={"open": True})
    await others_write(server)
    await gap(server)

    ada = await server.peer("ada", "user")
    assert [await outcome(ada, each) for each in ops] == ["duplicate", "conflict"] * 2
    assert await outcome(ada, op("#tab:3")) == "applied"
    await server.restart()  # The writer came back from the archive, and the log has to say so.
    ada = await server.peer("ada", "user")
    assert [await outcome(ada, op(f"#tab:{n}")) for n in (1, 3)] == ["duplicate"] * 2
    state = (await server.tab()).state
    assert state["preferences"] == {"open": True}
    assert contents(state) == (["#tab:3"] if gap is clear else ["order-42", "#tab:1", "#tab:3"])


async def test_thousands_of_other_ids_push_none_out(server, http):
    api = http(server.url)
    first = (await api.post("/v1/sessions/s1/ops", json=say("paid", id="order-42"))).json()
    await api.post("/v1/sessions/s1/ops", json=[say("no id")] * 1001)
    await others_write(server, count=501)
    again = (await api.post("/v1/sessions/s1/ops", json=say("paid", id="order-42"))).json()
    assert (first.get("duplicate"), again["duplicate"], again["seq"]) == (None, True, 1002)


async def test_runs_of_handlers_push_none_out(serve, any_store, few_receipts):
    async def answer(session, message):
        await session.add_message("assistant", "Yes")

    server = await serve(any_store, setup=lambda wire: wire.reply(answer))
    ada = await server.peer("ada", "user")
    await send_all(ada, [op("#old-tab:1"), *(op(f"#new-tab:{n}") for n in range(1, 6))])
    await server.wire.idle("s1")
    assert await outcome(ada, op("#old-tab:1")) == "duplicate"


async def test_a_lost_refusal_comes_again_in_its_own_words(serve, any_store):
    verdicts = ["You have no credit left."]

    def hook(op):
        if verdicts:
            raise SessionwireError("forbidden", verdicts.pop())

    server = await serve(any_store, setup=lambda wire: wire.before("message.add")(hook))
    first = await (await server.peer()).ask(op("#tab:1"))
    await server.restart()
    assert await (await server.peer()).ask(op("#tab:1")) == first
    assert first["message"] == "You have no credit left."


async def test_a_corrected_op_may_take_a_refused_ones_plain_id(server):
    peer = await server.peer()
    assert [await outcome(peer, only_if_open("a", n=n)) for n in (1, 2)] == ["conflict"] * 2
    await peer.ask(prefer("b", open=True))
    outcomes = [await outcome(peer, only_if_open("a", n=n)) for n in (1, 2, 3, 1)]
    assert outcomes == ["conflict", "conflict", "applied", "duplicate"]


async def test_a_skipped_number_is_never_acknowledged(server):
    peer = await server.peer()
    await send_all(peer, [prefer(f"#w:{2 * n}", last=n) for n in range(1, 120)])
    assert {await outcome(peer, op(f"#w:{n}")) for n in range(1, 238, 2)} == {"conflict"}
    assert await outcome(peer, op("#w:200")) == "duplicate"


@pytest.mark.parametrize("ending", ["a profile's erase", "an erase", "retention"])
async def test_a_resend_does_not_bring_erased_data_back(serve, any_store, few_receipts, ending):
    server = await serve(any_store, retention="7d" if ending == "retention" else None)
    ada = await server.peer("ada", "user")
    session = ada.welcome["profile"] if ending == "a profile's erase" else "s1"
    ops = [prefer(id, session, address="1 Main St") for id in ("plain", "#tab:1")]
    await send_all(ada, ops)
    await others_write(server, session)

    for life in range(2):
        if ending != "retention":
            await server.wire.erase(session)
        await server.restart(down_for=40 * 86400)
        ada = await server.peer("ada", "user")
        assert [await outcome(ada, each) for each in ops] == ["duplicate"] * 2
        assert await outcome(ada, prefer(f"new {life}", session, life=life)) == "applied"
        await server.restart()
        assert await outcome(await server.peer("ada", "user"), ops[0]) == "duplicate"
        tab = Tab(await server.peer(), session)
        await tab.subscribe()
        assert tab.state["preferences"] == {"life": life}


async def test_a_session_of_refusals_alone_expires_too(serve):
    server = await serve(retention="1d")
    await (await server.peer()).ask(only_if_open("a") | {"session": "never-started"})
    await server.clock.advance(hours=24)
    async with asyncio.timeout(20):
        while b"never-started" in server.stored_bytes():
            await server.clock.advance(1)
            await server.wire.sessions()


async def test_no_id_or_key_comes_again_after_a_restore(serve, tmp_path):
    keys = []

    def setup(wire):
        wire.on("message-added")(lambda session, event: keys.append(event.key))

    async def add():
        tab = await server.tab()
        await tab.peer.send(op("same id"))
        event = (await tab.peer.until("event"))[-1]
        await server.wire.idle("s1")
        return tab, event

    server = await serve(setup=setup)
    await server.stop()
    shutil.copy(server.store, tmp_path / "backup")
    await server.start()
    _, lost = await add()
    await server.stop()
    shutil.copy(tmp_path / "backup", server.store)
    await server.start()
    _, second = await add()

    assert (lost["seq"], lost["at"]) == (second["seq"], second["at"])
    assert len(set(keys)) == 2
    with refused("not_found"):
        await (await server.tab()).op("message.remove", **lost["data"])
