"""A store that any release wrote opens whole. A fixture is never rewritten."""

import gzip
import json
from pathlib import Path

import asyncpg
import pytest

from harness import ManualClock, Tab
from harness.frames import op, prefer, subscribe
from harness.storage import OLD_KEY, sql
from sessionwire.storage.postgres import schema
from sessionwire.storage.sqlite.schema import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_sqlite_file_opens_whole(serve, tmp_path, version):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((FIXTURES / f"sqlite-{version}.db.gz").read_bytes()))
    server = await assert_whole(serve, path, version)
    assert b"@example.com" not in server.stored_bytes()


@pytest.fixture
def published(postgres):
    """Under a publication, PostgreSQL won't change the rows of a table that it can't tell apart."""
    postgres.sql("SET client_min_messages = error; CREATE PUBLICATION everything FOR ALL TABLES")
    yield
    postgres.sql("DROP PUBLICATION everything")


async def test_every_new_table_can_be_published(serve, postgres_url, db, published):
    await serve(postgres_url)
    for (table,) in await db.fetch(
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    ):
        await db.execute(f"DELETE FROM {table} WHERE false")


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION + 1))
async def test_a_postgres_dump_opens_whole(serve, postgres_url, published, version):
    db = await asyncpg.connect(postgres_url)
    await db.execute(
        gzip.decompress((FIXTURES / f"postgres-{version}.sql.gz").read_bytes()).decode()
    )
    await db.close()
    await assert_whole(serve, postgres_url, version)


@pytest.mark.parametrize("key", [None, OLD_KEY])
async def test_the_upgrade_indexes_what_the_last_release_stored(serve, tmp_path, key):
    """Its summaries don't say whether a part is waiting."""
    path = tmp_path / "old.db"
    name = "inbox-encrypted-2.db.gz" if key else "inbox-2.db.gz"
    path.write_bytes(gzip.decompress((FIXTURES / name).read_bytes()))
    clock = ManualClock()
    clock.wall = sql(path, "SELECT max(at) FROM log")[0][0]
    wire = (await serve(path, clock=clock, encryption_key=key)).wire
    for filters, expected in [
        ({"waiting": True, "unassigned": True}, ["asking"]),
        ({"label": "refund"}, ["taken", "asking"]),
        ({"assignee": "sam"}, ["taken"]),
        ({"unread": True}, []),
    ]:
        assert [s["session"] for s in (await wire.sessions(**filters))["sessions"]] == expected
    assert not sql(path, "SELECT id FROM sessions WHERE grp = x''")


async def test_staff_content_of_record_version_3_stays_staffs(serve, tmp_path):
    """It is in a checkpoint and in the tail, and this server lacks its feature `risk`."""
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((FIXTURES / "records-3.db.gz").read_bytes()))
    expected = json.loads((FIXTURES / "records-3.json").read_text(encoding="utf-8"))
    clock = ManualClock()
    clock.wall = expected["staff"]["events"][-1]["at"]
    server = await serve(path, clock=clock)
    for audience, role in [("user", "user"), ("staff", "operator")]:
        tab = await server.tab(role=role)
        assert tab.state == expected[audience]["state"]
        peer = await server.peer(role=role)
        await peer.send(subscribe(after={"seq": 0, "at": 0}) | {"audience": audience})
        assert (await peer.until("ready"))[:-1] == expected[audience]["events"]


async def assert_whole(serve, store, version):
    """It has a checkpoint, a tail, archived rows, a gap in a writer's ids and running timers."""
    contents = f"sqlite-{min(version, 2)}.json"  # Later versions only have more sessions.
    expected = json.loads((FIXTURES / contents).read_text(encoding="utf-8"))
    clock = ManualClock()
    clock.wall = expected["events"][-1]["at"]
    server = await serve(store, clock=clock)

    tab = await server.tab()
    assert tab.state == expected["state"]
    assert await tab.query("history", limit=100) == expected["history"]
    assert await tab.query("form", formId="done") == expected["form"]

    resumed = Tab(await server.peer(), "s1")
    resumed.state = (await server.tab("empty")).state | {"id": "s1"}
    assert (await resumed.subscribe(resumed.position))["resumed"]
    assert (resumed.events, resumed.state) == (expected["events"], expected["state"])

    peer = await server.peer()
    answers = [await peer.ask(op(id)) for id in ("plain", "#old:1", "#old:2", "#old:3")]
    assert [a.get("duplicate") or a["code"] for a in answers] == [True, True, "conflict", True]

    if version >= 2:
        await assert_has_what_version_2_added(server)
    if version >= 3:  # Its last entries have no summary, and SQLite's row is behind its log.
        [listed] = (await server.wire.sessions(prefix="s3"))["sessions"]
        assert (listed["title"], listed["seq"]) == ("Second", 4)
    everyone = (await server.wire.sessions())["sessions"]
    assert (await server.wire.sessions(unassigned=True))["sessions"] == [
        summary for summary in everyone if "assignee" not in summary
    ]
    if version >= 4:  # It is in the index already.
        found = await server.wire.sessions(label="refund", assignee="sam", unread=True)
        assert [summary["session"] for summary in found["sessions"]] == ["s4"]

    await clock.advance(hours=2)
    names = {event["name"] for event in await tab.sync()}
    assert names == {"message-ended", "session-timeout", "component-cleaned-up"}
    return server


async def assert_has_what_version_2_added(server):
    """An archived component, a refused op, and the receipt of an erased profile's op."""
    tab = await server.tab("s2")
    await tab.op("component.register", componentId="cart", type="cart")
    assert tab.state["components"]["cart"]["state"] == {"items": ["tea"]}
    peer = await server.peer()
    early = prefer("early", "s2", n=1) | {"expect": [[["preferences", "open"], True]]}
    assert (await peer.ask(early))["code"] == "conflict"
    assert (await peer.ask(prefer("before", "~erased", n=1)))["duplicate"]
