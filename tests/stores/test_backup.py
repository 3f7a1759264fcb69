"""`sessionwire backup` and `sessionwire check`, and the page about them."""

import asyncio
import json
import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness.docs import blocks
from harness.frames import contents, op, send_all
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
from sessionwire.server import ConfigurationError
from sessionwire.storage.sqlite import backup


@pytest.fixture
async def filled(server):
    await fill(server, "s1")
    return server


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "copy ?#%.db"


async def findings(path, key=None):
    result = await command("check", path, "--json", key=key)
    found = json.loads(result.stdout)
    assert result.exit_code == (0 if found["ok"] else 1)
    return found


async def test_a_backup_is_one_moment_of_a_busy_store(filled, serve, copy, monkeypatch):
    monkeypatch.setattr(backup, "STEPS_PER_REPORT", 100)
    loop, peer, added = asyncio.get_running_loop(), await filled.peer(), []

    def commit_meanwhile(done, total):
        added.append(f"later{len(added)}")
        asyncio.run_coroutine_threadsafe(send_all(peer, [op(added[-1])]), loop).result()

    await asyncio.to_thread(backup.back_up, filled.store, copy, commit_meanwhile)
    assert list(copy.parent.iterdir()) == [copy]
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert (await findings(copy))["ok"]
    assert list(copy.parent.iterdir()) == [copy]

    whole = contents(await history(filled, "s1"))
    restored = contents(await history(await serve(copy), "s1"))
    assert 60 <= len(restored) < len(whole) - 1
    assert restored == whole[: len(restored)]


async def test_an_encrypted_store_is_copied_without_its_key_but_checked_with_it(serve, copy):
    server = await serve(encryption_key=OLD_KEY)
    await fill(server, "s1")
    assert (await command("backup", copy, "--store", server.store)).exit_code == 0
    assert PRIVATE.encode() not in copy.read_bytes()
    assert_refused(await command("check", copy), "is encrypted")
    assert_refused(await command("check", copy, key=NEW_KEY), "not this store's key")
    assert (await findings(copy, OLD_KEY))["sessions"] == 1


async def test_a_backup_replaces_nothing(filled, copy):
    def take_the_name(done, total):
        copy.write_text("mine")

    with pytest.raises(ConfigurationError, match="exists already"):
        backup.back_up(filled.store, copy, take_the_name)
    for target in (copy, filled.store):
        assert_refused(await command("backup", target, "--store", filled.store), "exists already")
    assert [path.read_text() for path in copy.parent.iterdir()] == ["mine"]

    copy.rename(f"{copy}-wal")
    assert_refused(await command("backup", copy, "--store", filled.store), "-wal exists already")


async def test_an_interrupted_backup_leaves_no_file(filled, copy, monkeypatch):
    monkeypatch.setattr(backup, "STEPS_PER_REPORT", 100)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backup.back_up(filled.store, copy, interrupt)
    assert not list(copy.parent.iterdir())


async def test_a_backup_that_doesnt_fit_leaves_no_file(filled, copy):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    arguments = [sys.executable, "-Bm", "sessionwire.cli", "backup", copy, "--store", filled.store]
    result = subprocess.run(arguments, preexec_fn=limit_files, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "No backup was written" in result.stderr
    assert not list(copy.parent.iterdir())


async def test_bad_arguments_are_named(server, tmp_path, copy):
    sql(other := tmp_path / "other.db", "CREATE TABLE t (a)")
    for store, naming in [
        (tmp_path / "none.db", "no store"),
        (tmp_path, "no store"),
        (other, "not a sessionwire store"),
        ("~no-such-user/a.db", "no home folder"),
    ]:
        assert_refused(await command("backup", copy, "--store", store), naming)
        assert_refused(await command("check", "--store", store), naming)
    assert_refused(await command("check", other, "--store", server.store), "not both")
    assert_refused(await command("backup", copy / "a.db", "--store", server.store), "no folder")
    assert_refused(await command("backup", "~monday.db", "--store", server.store), "put ./")
    assert_refused(await command("backup", f"{copy}-wal", "--store", server.store), "SQLite uses")
    assert not [*tmp_path.glob("none*"), *copy.parent.iterdir()]


@pytest.mark.parametrize("key", [None, OLD_KEY], ids=["plain", "encrypted"])
async def test_check_names_each_damaged_session(serve, key):
    server = await serve(encryption_key=key)
    broken = {f"{table}-{name}": (table, name) for table, name in RECORDS}
    for session in [*broken, "sound", "erased", "gap"]:
        await fill(server, session)
    await server.wire.erase("erased")
    live = await findings(server.store, key)
    assert live == {"ok": True, "sessions": 8, "faults": [], "damaged": []}

    await server.stop()
    sql(server.store, f"DELETE FROM log WHERE id = (SELECT max(id) FROM log WHERE {of('gap')})")
    for session, (table, name) in broken.items():
        flip_a_bit(server.store, session, table, name)
    before = server.store.read_bytes()

    found = await findings(server.store, key)
    assert {damage["session"] for damage in found["damaged"]} == {*broken, "gap"}
    result = await command("check", "--store", server.store, key=key)
    assert result.exit_code == 1
    assert "Session gap is damaged: its log lacks revision" in result.stdout
    assert server.store.read_bytes() == before


async def test_check_finds_a_damaged_file(filled, copy):
    await command("backup", copy, "--store", filled.store)
    whole = copy.read_bytes()
    [(page,)] = sql(copy, "SELECT rootpage FROM sqlite_master WHERE name = 'sessions_by_wake'")
    lost_page = whole[: (page - 1) * 4096] + bytes(4096) + whole[page * 4096 :]
    for damaged in (lost_page, whole[:-8192], b"not a database" * 100):
        copy.write_bytes(damaged)
        assert (await findings(copy))["faults"]


async def test_the_documented_findings(filled):
    await fill(filled, "s2")
    await filled.stop()
    flip_a_bit(filled.store, "s1", "checkpoints", "body")
    assert await findings(filled.store) == json.loads(blocks("docs/storage.md", "json")[0])


async def test_the_documented_commands(serve, tmp_path):
    server = await serve(tmp_path / "sessionwire.db")
    await fill(server, "s1")
    before = await history(server, "s1")
    await server.stop()

    script = "".join(blocks("docs/storage.md", "sh", "Encryption"))
    script += "".join(blocks("docs/storage.md", "sh", "SQLite"))
    script += 'echo "$SESSIONWIRE_ENCRYPTION_KEY"'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["sh", "-ec", script], env=os.environ | {"PATH": path}, cwd=tmp_path, text=True
    )
    await server.restart(encryption_key=printed.splitlines()[-1])
    assert await history(server, "s1") == before
    assert PRIVATE.encode() not in server.stored_bytes()
