"""A store that fails, and stored data that is damaged."""

import resource
import sqlite3
from contextlib import closing

import httpx
import pytest

from harness import SECRET, Server, ServerProcess, refused
from harness.frames import contents, op, send_all, subscribe


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_failed_commit_acknowledges_nothing_and_a_resend_applies_once(serve, store, when):
    server = await serve(store)
    reader, bystander, writer = await server.tab(), await server.tab("s2"), await server.peer()
    ops = [op(f"#w:{n}") for n in (1, 2, 3)]
    await writer.ask(ops[0]), await reader.sync()
    store.hold()
    await writer.send(ops[1])
    await store.committing.wait()
    await writer.send(ops[2])  # Decided on top of the commit that will fail.
    await writer.ask({"type": "ping"})
    store.failure = when
    store.may_commit.set()

    for peer in (writer, reader.peer):
        code, messages = await peer.closed()
        assert (code, [message["code"] for message in messages]) == (1013, ["unavailable"])
    store.failure = None
    assert await bystander.op("message.add", type="user", content="unharmed")
    await send_all(await server.peer(), ops[1:])
    assert contents((await server.tab()).state) == ["#w:1", "#w:2", "#w:3"]


async def test_a_full_disk_loses_nothing_and_service_returns_by_itself(tmp_path):
    async with (
        ServerProcess(tmp_path / "full.db", secret=SECRET) as process,
        httpx.AsyncClient(base_url=process.url, trust_env=False, verify=False) as http,
    ):
        server = Server(None)
        server.port = process.port
        peer = await server.peer()
        await peer.ask(op("stored"))
        limits = resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))

        await peer.send(op("refused"))
        assert (await peer.closed())[0] == 1013
        assert (await http.get("/readyz")).status_code == 503
        assert (await http.get("/healthz")).status_code == 200

        resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, limits)
        assert (await http.get("/readyz")).status_code == 200
        assert "duplicate" not in await (await server.peer()).ask(op("refused"))
        assert contents((await server.tab()).state) == ["stored", "refused"]
        await server.close()


def rows(db):
    db.text_factory = bytes
    return [db.execute(f"SELECT * FROM {t} WHERE session = 1").fetchall() for t in TABLES]


TABLES = ("log", "checkpoints", "archive")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE checkpoints SET body = replace(body, 'first', 'f1rst') WHERE session = 1",
        "UPDATE checkpoints SET body = x'07' || body WHERE session = 1",
        "UPDATE log SET body = 'garbage' WHERE session = 1",
        "DELETE FROM log WHERE session = 1 AND rev = 2",
    ],
)
async def test_a_damaged_session_is_reported_and_left_as_it_is(serve, damage, caplog):
    server = await serve()
    tab = await server.tab()
    await tab.op("message.add", type="user", content="first")
    await server.clock.advance(5)
    for text in ("second", "third"):
        await tab.op("message.add", type="user", content=text)
    await server.stop()
    with closing(sqlite3.connect(server.store, isolation_level=None)) as db:
        assert db.execute(damage).rowcount
        before = rows(db)
    await server.restart(down_for=48 * 3600)

    peer = await server.peer()
    for message in (subscribe(), op("a"), op("b")):
        assert (await peer.ask(message))["code"] == "damaged"
    assert (await peer.ask(op("a", session="s2")))["type"] == "ack"
    await server.stop()
    with closing(sqlite3.connect(server.store)) as db:
        assert rows(db) == before
    assert caplog.text.count("Session s1 is damaged") == 1


async def test_a_damaged_archive_row_fails_only_what_reads_it(serve):
    server = await serve(state_messages=1)
    await send_all(await server.peer(), [op("a"), op("b")])
    await server.clock.advance(5)
    await (await server.tab()).sync()
    await server.stop()
    with closing(sqlite3.connect(server.store, isolation_level=None)) as db:
        assert db.execute("UPDATE archive SET body = x'01'").rowcount
    tab = await (await server.start()).tab()

    with refused("damaged"):
        await tab.query("history")
    assert await tab.op("message.add", type="user", content="goes on")


async def test_a_fault_in_an_op_fails_it_for_good_and_harms_nothing(serve, monkeypatch, caplog):
    server = await serve()
    peer = await server.peer()
    await peer.ask(op("kept"))
    with monkeypatch.context() as patch:
        patch.setattr("sessionwire.features.chat.transcript.insert", lambda *_: 1 / 0)
        assert (await peer.ask(op("unlucky")))["code"] == "damaged"
    await peer.ask(op("next"))

    assert contents((await server.tab()).state) == ["kept", "next"]
    assert "ZeroDivisionError" in caplog.text
