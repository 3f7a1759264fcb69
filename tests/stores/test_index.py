"""The filters of the list, and the index behind them."""

import random
from itertools import product

import pytest

from harness import make_token
from harness.frames import send_all
from harness.storage import NEW_KEY, OLD_KEY, command, sql
from sessionwire.kernel.access import ANONYMOUS, Identity
from sessionwire.kernel.readers import reader_key
from sessionwire.protocol.queries import SessionsQuery
from sessionwire.runtime import indexing
from sessionwire.runtime.listing import list_sessions
from sessionwire.storage import SqliteStore
from sessionwire.storage.encryption import with_encryption
from sessionwire.storage.postgres import PostgresStore
from sessionwire.storage.postgres import index as postgres_index
from sessionwire.storage.sqlite import index as sqlite_index

SAM, KIM = "samantha", "kimberly"
ASKING = {"type": "tool", "id": "t", "name": "refund", "state": "awaiting"}
FILTERS = [
    {**label, **assignee, **waiting, **unread}
    for label, assignee, waiting, unread in product(
        [{}, {"label": "refund"}],
        [{}, {"assignee": SAM}, {"unassigned": True}],
        [{}, {"waiting": True}],
        [{}, {"unread": True}],
    )
]


async def work(server, seed, steps):
    """Random work of a desk, which goes on from whatever is stored."""
    chance = random.Random(seed)
    roles = {"ada": "user", SAM: "operator", KIM: "operator", "bot": "service"}
    peers = {sub: await server.peer(sub, role) for sub, role in roles.items()}
    for step in range(steps):
        staff, labels = chance.choice([SAM, KIM]), chance.sample(["refund", "urgent"], step % 3)
        sub, op, args = chance.choice(
            [
                *[("ada", "message.add", {"type": "user", "content": "Hello?"})] * 2,
                *[(chance.choice(["ada", SAM, KIM]), "session.read", {"seq": 999})] * 3,
                (staff, "message.add", {"type": "system", "content": "!", "audience": "staff"}),
                (staff, "session.update", {"assignee": chance.choice([staff, None])}),
                (staff, "session.update", {"labels": labels}),
                ("bot", "message.add", {"type": "assistant", "content": "", "streaming": True}),
            ]
        )
        session, id = f"{chance.choice('ab')}:{chance.randrange(6)}", f"{seed}-{step}"
        ops = [(op, args)]
        if sub == "bot":
            ops = [
                (op, args | {"messageId": id}),
                ("message.part", {"messageId": id, "part": ASKING}),
            ]
            ops.append(("message.end", {"messageId": id, "status": "waiting"}))
        for n, (op, args) in enumerate(ops):
            frame = {"type": "op", "session": session, "id": f"{id}-{n}", "op": op, "args": args}
            assert (answer := await peers[sub].ask(frame))["type"] == "ack", answer
        server.clock.wall += step % 2


async def assert_agrees(server, key):
    """The index gives what a scan gives, and for staff it reads little else."""
    await server.stop()
    is_url = isinstance(server.store, str)
    store = with_encryption((PostgresStore if is_url else SqliteStore)(server.store), key)
    await store.open()
    read, list_rows = [], store.list_sessions

    async def counted(*arguments):
        read.extend(rows := await list_rows(*arguments))
        return rows

    async def pages(who, filters, **options):
        query, found = SessionsQuery(**filters), []
        while query.cursor or not found:
            page = await list_sessions(store, who, query, **options)
            found, query.cursor = [*found, page["sessions"]], page["cursor"]
        return [summary for page in found for summary in page]

    store.list_sessions, seen = counted, set()
    staff = [Identity(SAM, "operator", ["*"]), Identity(KIM, "operator", ["a:*", "b:1"])]
    cases = list(product([*staff, Identity("ada", "user", ["b:*"]), ANONYMOUS], FILTERS))
    try:
        assert await store.list_unindexed(1) == []
        for who, filters in random.Random(key).sample(cases, 48):
            expected = await pages(who, filters, use_index=False)
            read.clear()
            assert await pages(who, filters | {"limit": 3}) == expected, (who, filters)
            if who in staff and "unread" not in filters:
                assert {row.session for row in read} <= {each["session"] for each in expected}
            seen.add(len(expected))
    finally:
        await store.close()
    assert len(seen) > 5
    await server.start()


@pytest.mark.parametrize("is_few", [True, False])
async def test_the_index_follows_all_that_happens_to_a_store(serve, any_store, monkeypatch, is_few):
    monkeypatch.setattr(indexing, "BATCH_SESSIONS", 5)
    for module in () if is_few else (sqlite_index, postgres_index):
        monkeypatch.setattr(module, "MAX_ROWS_TO_SORT", 1)
    server = await serve(any_store)
    await work(server, is_few, 60)
    if is_few:  # It then has plain keys, and keys under each of two encryption keys.
        await server.restart(encryption_key=OLD_KEY)
        await work(server, 2, 15)
    await server.restart(encryption_key=(both := f"{NEW_KEY},{OLD_KEY}"))
    await work(server, 3, 15)
    await server.wire.fork("a:2", to="a:copy")
    await server.wire.erase("a:2")
    await (await server.tab("b:2")).op("session.clear")
    if not is_few:
        await server.stop()
        assert (await command("rekey", "--store", any_store, key=both)).exit_code == 0
        server.settings["encryption_key"] = both = NEW_KEY
        await server.start()
    await assert_agrees(server, both)


async def test_who_has_read_all_reads_no_summary_and_the_files_tell_nothing(
    serve, postgres_url, monkeypatch, http
):
    server = await serve(encryption_key=OLD_KEY)
    ada, sam = await server.peer("ada", "user"), await server.peer(SAM, "operator")
    for peer, op, args in [
        (ada, "message.add", {"type": "user", "content": "Hello?"}),
        (sam, "session.update", {"assignee": SAM, "labels": ["refund"]}),
        (sam, "session.read", {"seq": 9}),
        (ada, "session.read", {"seq": 9}),
    ]:
        frame = {"type": "op", "id": f"{op}{peer is sam}", "op": op, "args": args}
        await send_all(peer, [frame | {"session": f"s{n}"} for n in range(3)])
    await server.wire.fork("s0", to="copy")
    await server.wire.erase("s0")
    assert len(sql(server.store, "SELECT DISTINCT shelf, grp FROM shelves")) == 3
    assert not sql(server.store, "SELECT 1 FROM shelves WHERE id = 's0'")
    for value in (SAM, "refund", reader_key(SAM), reader_key("refund")):
        assert value.encode() not in server.stored_bytes()

    await server.stop()
    assert (await command("migrate", server.store, postgres_url)).exit_code == 0
    server = await serve(postgres_url, clock=server.clock, encryption_key=OLD_KEY)
    read, list_rows = [], postgres_index.list_sessions

    async def counted(*arguments):
        read.extend(rows := await list_rows(*arguments))
        return rows

    monkeypatch.setattr(postgres_index, "list_sessions", counted)
    for sub, query, count in [(SAM, "", 0), (SAM, f"assignee={SAM}", 0), (KIM, "label=refund", 3)]:
        api = http(server.url, make_token(sub, "operator"))
        page = (await api.get(f"/v1/sessions?unread=true&{query}")).json()
        assert len(page["sessions"]) == len(read) == count
    assert "staffReaders" not in page["sessions"][0]
    assert (await api.get("/v1/sessions?unassigned=true&assignee=a")).status_code == 400
