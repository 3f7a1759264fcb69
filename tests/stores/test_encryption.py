"""Encryption at rest, and changing its keys."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import ManualClock, Refused
from harness.frames import contents
from harness.storage import (
    NEW_KEY,
    OLD_KEY,
    PRIVATE,
    RECORDS,
    assert_refused,
    command,
    fill,
    flip_a_bit,
    history,
    of,
    sql,
)
from harness.stores import Notified
from sessionwire.records import Row, RowRange, Write
from sessionwire.server import ConfigurationError, Sessionwire
from sessionwire.storage import SqliteStore
from sessionwire.storage.encryption import with_encryption
from sessionwire.storage.keys import Keys
from sessionwire.storage.sqlite.rekey import rekey

FIXTURES = Path(__file__).with_name("fixtures")
BOTH = f"{NEW_KEY},{OLD_KEY}"


async def start(path, key):
    async with Sessionwire(path, open=True, encryption_key=key).lifespan():
        pass


def records(path):
    found = [row for table, name in RECORDS for row in sql(path, f"SELECT {name} FROM {table}")]
    return [record for (record,) in found if record]


@pytest.fixture
async def encrypted(serve):
    server = await serve(encryption_key=OLD_KEY)
    await fill(server, "s1")
    return server


async def test_content_never_reaches_the_files(encrypted):
    before, listed = await history(encrypted, "s1"), await encrypted.wire.sessions()
    assert listed["sessions"][0]["title"] == f"{PRIVATE} 0"
    assert PRIVATE.encode() not in encrypted.stored_bytes()

    await encrypted.restart(encryption_key=f" {OLD_KEY[:20]}\r\n{OLD_KEY[20:]} ,\n")
    assert (await history(encrypted, "s1"), await encrypted.wire.sessions()) == (before, listed)


async def test_a_store_from_an_earlier_release_opens(serve, tmp_path):
    """It has plain records, and records under each of two keys."""
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((FIXTURES / "encrypted-1.db.gz").read_bytes()))
    clock = ManualClock()
    clock.wall = sql(path, "SELECT max(at) FROM log")[0][0]
    server = await serve(path, clock=clock, encryption_key=BOTH)

    for session in ("plain", "old", "new"):
        messages = await history(server, session)
        assert contents(messages) == [f"{PRIVATE} {n}" for n in range(6)]
    assert [s["title"] for s in (await server.wire.sessions())["sessions"]] == [f"{PRIVATE} 0"] * 3
    assert json.loads((await command("check", path, "--json", key=BOTH)).stdout)["ok"]


@pytest.mark.parametrize(
    ("key", "naming"),
    [
        (None, "is encrypted"),
        ("x" * 32, "not this store's key"),
        (NEW_KEY, "sessionwire rekey"),
        (OLD_KEY, "still needs"),
        (f"{'x' * 32},{NEW_KEY}", "still needs"),
        (f"{BOTH},short-secret", "Key 3"),
        (" ,\n", "holds no key"),
    ],
)
async def test_keys_that_dont_fit_refuse_to_start_and_harm_nothing(tmp_path, key, naming):
    path = tmp_path / "store.db"
    await start(path, OLD_KEY)
    await start(path, BOTH)
    before = path.read_bytes()

    with pytest.raises(ConfigurationError, match=naming) as refusal:
        await start(path, key)
    for hidden in (OLD_KEY[:8], NEW_KEY[:8], "xxxxxxxx", "short-secret", "\n"):
        assert hidden not in str(refusal.value)
    assert path.read_bytes() == before
    await start(path, BOTH)


async def test_without_a_key_the_stores_own_method_commits(tmp_path):
    store = SqliteStore(tmp_path / "store.db")
    assert with_encryption(store, None).commit == store.commit


async def test_a_record_from_another_session_is_damage(encrypted):
    await fill(encrypted, "s2")
    await encrypted.stop()
    for table, name in (("checkpoints", "body"), ("sessions", "summary")):
        other = f"SELECT {name} FROM {table} WHERE {of('s1', table)}"
        sql(encrypted.store, f"UPDATE {table} SET {name} = ({other}) WHERE {of('s2', table)}")
    await encrypted.start()

    with pytest.raises(Refused, match="damaged"):
        await encrypted.tab("s2")
    listed = (await encrypted.wire.sessions())["sessions"]
    assert {s["session"]: s["status"] for s in listed} == {"s1": "active", "s2": "damaged"}


async def test_equal_records_share_no_nonce_and_pages_ignore_the_envelope(tmp_path):
    store = with_encryption(SqliteStore(tmp_path / "store.db"), OLD_KEY)
    await store.open()
    rows = [Row("message", f"m{n}", n, b"same") for n in range(100)]
    await store.commit(
        [Write("s", 0, b"same", 1, 1, b"same", checkpoint=b"same", put_rows=rows)], "node"
    )
    async with store.lock("s") as locked:
        await locked.commit([Write("s", 1, b"same", 2, 2, b"same")], "node")

    assert await store.read_archive("s", RowRange("message", max_bytes=200)) == rows[:48:-1]
    assert await store.read_log("s", 0, 0, 4) == [(1, b"same"), (2, b"same")]
    await store.close()
    stored = set(records(tmp_path / "store.db"))
    assert len({record[9:29] for record in stored}) == len(stored) == 105


@pytest.mark.parametrize(
    ("old", "both"), [(None, NEW_KEY), (OLD_KEY, BOTH)], ids=["plain", "encrypted"]
)
async def test_rekey_leaves_no_old_bytes_and_retires_the_old_key(serve, old, both):
    server = await serve(encryption_key=old)
    await fill(server, "s0", 200)
    before = await history(server, "s0")
    traces = {record[:9] for record in records(server.store)} if old else {PRIVATE.encode()}
    await server.restart(encryption_key=both)
    assert await history(server, "s0") == before
    await fill(server, "later")
    await server.stop()
    with closing(sqlite3.connect(server.store, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")  # As when SQLite moves a row to another page.
        db.execute("INSERT INTO revocations VALUES (?, 0)", (b"-" * 99 + min(traces),))
        db.execute("DELETE FROM revocations WHERE at = 0")

    assert (await command("rekey", "--store", server.store, key=both)).exit_code == 0
    assert not any(trace in server.stored_bytes() for trace in traces)
    assert (await command("check", server.store, key=NEW_KEY)).exit_code == 0
    with pytest.raises(ConfigurationError):
        await start(server.store, old)
    await server.restart(encryption_key=NEW_KEY)
    assert await history(server, "s0") == before


async def test_rekey_can_be_cut_off_after_any_batch(encrypted, tmp_path):
    await encrypted.stop()
    crashes = []

    def keep_the_files_as_they_are(done, total):
        folder = shutil.copytree(encrypted.store.parent, tmp_path / f"crash{len(crashes)}")
        crashes.append(folder / encrypted.store.name)

    rekey(encrypted.store, Keys(BOTH), keep_the_files_as_they_are)
    assert len(crashes) == len(RECORDS)
    for path in crashes:
        for too_few in (OLD_KEY, NEW_KEY):
            assert_refused(await command("check", path, key=too_few), "still needs")
        assert (await command("check", path, key=BOTH)).exit_code == 0
        assert (await command("rekey", "--store", path, key=BOTH)).exit_code == 0
        assert (await command("check", path, key=NEW_KEY)).exit_code == 0


async def test_rekey_says_what_is_in_its_way(encrypted, tmp_path):
    async def attempt(key=BOTH, path=encrypted.store):
        return await command("rekey", "--store", path, key=key)

    await fill(encrypted, "s2")
    assert_refused(await attempt(), "in use")
    await encrypted.stop()
    assert_refused(await attempt(None), "SESSIONWIRE_ENCRYPTION_KEY")
    assert_refused(await attempt(NEW_KEY), "not this store's key")
    assert_refused(await attempt(path=tmp_path / "none.db"), "no store")
    assert not list(tmp_path.glob("none*"))

    flip_a_bit(encrypted.store, "s2", "archive", "body")
    assert_refused(await attempt(), "damaged: s2.")
    await encrypted.restart(encryption_key=BOTH)
    await encrypted.wire.erase("s2")
    await encrypted.stop()

    with closing(sqlite3.connect(encrypted.store, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM log").fetchall()
        assert_refused(await attempt(), "Another program is reading")
    with pytest.raises(ConfigurationError, match="still needs"):
        await start(encrypted.store, NEW_KEY)
    assert (await attempt()).exit_code == 0
    assert (await command("check", encrypted.store, key=NEW_KEY)).exit_code == 0


async def test_a_published_message_is_encrypted_on_its_way(tmp_path):
    plain = SqliteStore(tmp_path / "store.db")
    store = with_encryption(plain, OLD_KEY)
    with_key, without_key = Notified(), Notified()
    store.notifications.subscribe("with key", with_key)
    plain.notifications.subscribe("without key", without_key)
    await store.notifications.publish(b"who is typing", "node")
    assert with_key.get_nowait() == ("node", b"who is typing")
    assert b"typing" not in without_key.get_nowait()[1]
