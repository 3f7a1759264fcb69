import asyncio
import random
import sqlite3
import stat
from collections import Counter
from contextlib import closing

import pytest

from harness.frames import op
from harness.storage import sql
from sessionwire.records import ANY_REV, Row, Trim, Write
from sessionwire.server import ConfigurationError, Sessionwire
from sessionwire.storage import SqliteStore
from sessionwire.storage.sqlite import scrubbing, session_cache
from sessionwire.storage.sqlite.bulk import Snapshot, dumping
from sessionwire.storage.sqlite.connection import open_read_only


async def start(path):
    async with Sessionwire(path, open=True).lifespan():
        pass


async def test_an_old_library_is_named_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 32, 3))
    with pytest.raises(ConfigurationError, match=r"needs SQLite 3\.33"):
        await start(tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


async def test_a_second_server_is_refused_by_any_name(server, tmp_path):
    (tmp_path / "link.db").symlink_to(server.store)
    for path in (server.store, tmp_path / "link.db"):
        with pytest.raises(ConfigurationError, match="PostgreSQL"):
            await start(path)
    assert (await (await server.peer()).ask(op("a")))["type"] == "ack"


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ("PRAGMA user_version = 99", "format 99"),
        ("PRAGMA application_id = 0", "another program"),
    ],
)
async def test_a_file_that_is_not_ours_to_read_is_left_alone(tmp_path, change, naming):
    path = tmp_path / "store.db"
    await start(path)
    with closing(sqlite3.connect(path)) as db:
        db.execute(change)
    before = path.read_bytes()
    with pytest.raises(ConfigurationError, match=naming):
        await start(path)
    assert path.read_bytes() == before


async def test_a_path_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    (tmp_path / "folder").mkdir()
    for name in ("notes.txt", "folder"):
        with pytest.raises(ConfigurationError, match=name):
            await start(tmp_path / name)


async def test_a_new_file_is_private(tmp_path):
    path = tmp_path / "new folder" / "störe?.db"
    await start(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_reader_only_delays_a_purge(server, tab):
    await tab.op("context.update", updates={"user": {"email": "ada@example.com"}})
    with closing(sqlite3.connect(server.store, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM log").fetchall()
        await server.clock.advance(minutes=30)
        assert (await tab.next_event())["name"] == "session-timeout"
    await tab.op("preferences.update", updates={"a": 1})
    assert b"ada@example.com" not in server.stored_bytes()


async def test_revisions_that_only_the_log_knew_are_found_after_a_crash(
    serve, server, tab, tmp_path
):
    await tab.op("session.update", title="first")
    await server.wire.sessions()
    await tab.op("session.update", title="second")
    with closing(sqlite3.connect(server.store)) as db:
        assert db.execute("SELECT seq FROM sessions").fetchall() == [(1,)]
        db.execute("VACUUM INTO ?", (str(tmp_path / "crashed.db"),))
    restarted = await serve(tmp_path / "crashed.db")
    assert (await restarted.tab()).state == tab.state
    assert (await restarted.wire.sessions())["sessions"][0]["title"] == "second"


async def test_a_crash_finds_the_revisions_of_busy_and_quiet_sessions(tmp_path, monkeypatch):
    monkeypatch.setattr(session_cache, "MAX_ENTRIES_TO_RECOVER", 12)
    monkeypatch.setattr(session_cache, "FLUSH_BATCH_ROWS", 4)
    store, rng, revs = SqliteStore(tmp_path / "s.db"), random.Random(5), Counter()
    await store.open()
    for turn in range(60):
        ids = ["busy", f"quiet{rng.randrange(20)}"]
        await store.commit([Write(id, revs[id], b"entry", 1, 1, b"", 1) for id in ids], "node")
        revs.update(ids)
        crashed = tmp_path / f"crashed{turn}.db"
        with closing(sqlite3.connect(tmp_path / "s.db")) as db:
            db.execute("VACUUM INTO ?", (str(crashed),))
        with open_read_only(crashed) as db:
            recovered = Snapshot(db)
            assert {id: (await recovered.load(id)).rev for id in revs} == revs
            [(to_recover,)] = db.execute("SELECT count(*) FROM log, progress WHERE id > entry")
            assert to_recover <= 12
    await store.close()


async def test_a_crash_finds_the_latest_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr(session_cache, "MAX_ENTRIES_TO_RECOVER", 12)
    monkeypatch.setattr(session_cache, "FLUSH_BATCH_ROWS", 4)
    store, rng, revs, latest = SqliteStore(tmp_path / "s.db"), random.Random(5), Counter(), {}
    await store.open()
    for turn in range(80):
        writes = [Write(id, revs[id], b"entry", 1, 1, active=1) for id in rng.sample("abc", 2)]
        for write in writes:
            revs[write.session] += 1
            if not write.rev or rng.random() < 0.15:
                write.summary = latest[write.session] = b"%d" % turn
            if rng.random() < 0.07:
                write.checkpoint, write.trim = b"c", Trim(write.rev + rng.randrange(2), 0, 0)
        await store.commit(writes, "node")
        crashed = tmp_path / f"crashed{turn}.db"
        sql(tmp_path / "s.db", "VACUUM INTO ?", str(crashed))
        with dumping(crashed) as dump:
            assert {r[0]: r[-1] async for rows in dump.batches("sessions") for r in rows} == latest
    await store.close()


async def test_a_commit_goes_between_the_batches_of_a_long_list(tmp_path):
    store, ids = SqliteStore(tmp_path / "s.db"), [f"s{n}" for n in range(2000)]
    await store.open()
    await store.commit([Write(id, 0, b"entry", 1, 1, b"", 1) for id in ids], "node")
    listed, _ = await asyncio.gather(
        store.list_sessions("", None, 3000),
        store.commit([Write("late", 0, b"entry", 1, 1, b"", 1)], "node"),
    )
    assert {row.session for row in listed} == {*ids, "late"}
    await store.close()


def lay_out(path, *pragmas, reserved=0):
    """Make an empty file, as someone might before the server first starts."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("".join(f"PRAGMA {pragma};" for pragma in pragmas) + "VACUUM")
    if reserved:  # No pragma sets it. The second field is where the first page's cells begin.
        page = bytearray(path.read_bytes())
        page[20], page[105:107] = reserved, (len(page) - reserved).to_bytes(2)
        path.write_bytes(page)


@pytest.mark.parametrize(
    ("pragmas", "reserved"),
    [
        ([], 0),
        (["auto_vacuum = FULL"], 0),
        (["page_size = 512", "auto_vacuum = INCREMENTAL"], 0),
        (["page_size = 65536"], 0),
        (["page_size = 1024", "auto_vacuum = FULL"], 32),
    ],
    ids=["default", "auto_vacuum", "small pages", "large pages", "reserved bytes"],
)
async def test_no_byte_of_an_erased_session_is_left_in_a_busy_file(
    tmp_path, monkeypatch, pragmas, reserved
):
    """SQLite moves rows between pages as others come and go, and leaves stale copies."""
    monkeypatch.setattr(scrubbing, "SLICE_BYTES", 65536)
    lay_out(tmp_path / "s.db", *pragmas, reserved=reserved)
    store, rng, revs, last = SqliteStore(tmp_path / "s.db"), random.Random(3), Counter(), {}
    sessions = [f"{rng.choice(['doomed', 'kept'])}{n}" for n in range(300)]

    async def write(among):
        writes = []
        for id in rng.sample(among, 60):
            last[id] = body = b"of-%b" % id.encode() * rng.randrange(1, 40)
            row = Row("message", f"of-{id}-{rng.random()}", revs[id], body)
            trim = Trim(revs[id] - rng.randrange(4), 0, 0)
            writes.append(
                Write(id, revs[id], body, 1, 1, body, 1, None, body, trim, put_rows=[row])
            )
            revs[id] += 1
        assert not await store.commit(writes, "node")

    await store.open()
    for _ in range(40):
        await write(sessions)
    kept = [id for id in sessions if id.startswith("kept")]
    await store.commit(
        [Write(id, ANY_REV, erase=True) for id in sessions if id not in kept], "node"
    )
    clearing = asyncio.create_task(store.scrub())
    for _ in range(5):
        await write(kept)
    await clearing

    assert not any(b"doomed" in path.read_bytes() for path in tmp_path.iterdir())
    assert [(await store.load(id)).checkpoint.body for id in kept] == [last[id] for id in kept]
    await store.close()
    with closing(sqlite3.connect(tmp_path / "s.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("mode", ["FULL", "INCREMENTAL"])
async def test_erasing_leaves_a_file_with_auto_vacuum_sound(serve, tmp_path, mode):
    lay_out(path := tmp_path / "s.db", "page_size = 4096", f"auto_vacuum = {mode}")
    store = SqliteStore(path)
    await store.open()
    for n in range(20):  # Enough for several pointer-map pages, whose first bytes vary.
        await store.commit([Write(f"s{n}-{m}", 0, b"x" * 3000) for m in range(250)], "node")
    await store.close()
    await (await serve(path)).wire.erase("s0-0")
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


async def test_a_sensitive_row_is_padded_by_a_page_of_any_size(serve, tmp_path):
    lay_out(path := tmp_path / "s.db", "page_size = 16384")
    tab = await (await serve(path)).tab()
    await tab.op("context.update", updates={"user": {"email": "ada@example.com"}})
    assert sql(path, "SELECT max(length(pad)) FROM log") == [(16384,)]


async def test_a_sweep_follows_the_purge_of_rows_that_were_not_padded(tmp_path):
    path = tmp_path / "s.db"
    store, rng, revs = SqliteStore(path), random.Random(4), Counter()
    ids = [f"s{n}" for n in range(200)]

    def write(id, text, **more):
        """Every session's archive holds the same keys, so a purge replaces all of its rows."""
        keys = range(4) if more.get("purge") else [rng.randrange(4)]
        rows = [Row("form", str(key), key, text * rng.randrange(1, 90)) for key in keys]
        body = text * rng.randrange(1, 90)
        trim = Trim(revs[id] + 1 if more.get("purge") else revs[id] - rng.randrange(4), 0, 0)
        change = Write(id, revs[id], body, 1, 1, checkpoint=body, trim=trim, put_rows=rows, **more)
        revs[id] += 1
        return change

    await store.open()
    for _ in range(40):
        writes = [write(id, b"secret") for id in rng.sample(ids[::2], 15)]
        writes += [write(id, b"public") for id in rng.sample(ids[1::2], 30)]
        await store.commit(rng.sample(writes, len(writes)), "node")
    await store.commit([write(id, b"-", purge=True) for id in ids[::2]], "node")
    await store.claim_due(0, 0, 1)
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    await store.close()


async def test_a_checkpoint_takes_the_same_work_among_ten_times_the_sessions(tmp_path):
    async def steps(count):
        store, taken = SqliteStore(tmp_path / f"{count}.db"), []
        await store.open()
        fields = {"entry": b"e", "summary": b"s", "seq": 1, "at": 1, "active": 1}
        await store.commit([Write(f"s{n}", 0, **fields) for n in range(count)], "node")
        await store._run(store._database.db.set_progress_handler, lambda: taken.append(1), 1)
        assert not await store.commit([Write("s0", 1, checkpoint=b"c", **fields)], "node")
        count = len(taken)
        await store.close()
        return count

    assert 0 < await steps(500) == await steps(50)
