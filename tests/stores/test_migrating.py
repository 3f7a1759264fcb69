"""`migrate`, and the other commands on PostgreSQL."""

import asyncio
import json
from pathlib import Path

import asyncpg
import pytest

from harness.cli import environment
from harness.docs import blocks
from harness.frames import op, send_all
from harness.peer import Tab, refused
from harness.storage import (
    NEW_KEY,
    OLD_KEY,
    PRIVATE,
    assert_refused,
    command,
    fill,
    history,
    sql,
)
from tools.postgres import program


async def run(*arguments, key=None):
    result = await command(*arguments, key=key)
    assert result.exit_code == 0, result.output
    return result.output


async def ask(url, statement):
    db = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await db.fetch(statement)]
    finally:
        await db.close()


async def stopped_store(serve, **settings):
    server = await serve(**settings)
    await fill(server, "s1")
    await server.stop()
    return server


@pytest.mark.parametrize("key", [None, OLD_KEY], ids=["plain", "encrypted"])
async def test_there_and_back_again(serve, postgres_url, tmp_path, key):
    server = await serve(encryption_key=key)
    await fill(server, "s1")
    position = (await server.tab()).position
    await fill(server, "erased")
    await server.wire.erase("erased")
    token = server.wire.token("zoë", sessions=["s1"])
    await server.clock.advance(2)
    await server.wire.revoke("zoë")

    for n, target in enumerate([postgres_url, tmp_path / "back.db"]):
        peer = await server.peer()
        for count in range(3):
            [ack] = await send_all(peer, [op(f"m{n}-{count}")])
        await send_all(peer, [op("a", session=f"stream{n}", type="assistant", streaming=True)])
        state, listed = (await server.tab()).state, await server.wire.sessions()
        messages = await history(server, "s1")
        await server.stop()
        assert f"Sessions: {3 + n}." in await run("migrate", server.store, target)
        assert "is sound" in await run("check", target, key=key)
        server = await serve(target, encryption_key=key, clock=server.clock)

        assert await server.wire.sessions() == listed
        tab = Tab(await server.peer(), "s1")
        tab.state = state
        await tab.peer.send({"type": "subscribe", "session": "s1", "after": position})
        *events, ready = await tab.peer.until("ready")
        assert ready["resumed"] and len(events) == 3 * (n + 1)
        assert (await server.tab()).state == state
        assert await history(server, "s1") == messages
        [again] = await send_all(await server.peer(), [op(f"m{n}-2")])
        assert again["seq"] == ack["seq"]
        with refused("gone"):
            await server.tab("erased")
        hello = await (await server.connect()).ask({"type": "hello", "token": token})
        assert hello["code"] == "unauthorized"
        await server.clock.advance(125)
        async with asyncio.timeout(20):  # Nobody opens this session, so only its wake time can.
            while (await server.wire.sessions(f"stream{n}"))["sessions"][0]["seq"] == 1:
                await server.clock.advance(1)
    if key:
        assert_refused(await command("check", target), "is encrypted")


async def test_migrate_refuses(serve, postgres, postgres_url, tmp_path):
    file, new = await serve(), tmp_path / "new.db"
    await fill(file, "s1")
    assert_refused(await command("migrate", file.store, postgres_url), "in use")
    await file.stop()
    assert_refused(await command("migrate", postgres_url, new), "no store")
    node = await serve(postgres_url)
    assert_refused(await command("migrate", file.store, postgres_url), "in use")
    assert_refused(await command("migrate", postgres_url, new), "in use")
    assert_refused(await command("rekey", "--store", postgres_url, key=NEW_KEY), "in use")
    await node.stop()
    await run("migrate", file.store, postgres_url)

    secret = postgres.url("absent").replace("postgres@", "postgres:hunter2@")
    for source, target, naming in [
        (file.store, postgres_url, "not empty"),
        (postgres_url, file.store, "not empty"),
        (new, postgres_url, "no store"),
        (file.store, new, "One of FROM and TO"),
        (secret, secret, "One of FROM and TO"),
        (secret, "", "can't be empty"),
        (file.store, secret, '"absent" does not exist'),
        (postgres_url, secret.replace("://", ":/"), "start with postgresql://"),
        (secret.partition("://")[2], postgres_url, "start with postgresql://"),
    ]:
        assert_refused(result := await command("migrate", source, target), naming)
        assert "hunter2" not in result.output
    assert_refused(await command("backup", new, "--store", secret), "pg_dump")
    assert not new.exists()


async def test_a_failed_migration_leaves_the_target_empty(serve, postgres_url, tmp_path):
    file = (await stopped_store(serve)).store
    sql(file, "INSERT INTO notes VALUES ('no' || char(0), x'')")  # PostgreSQL's text refuses it.
    assert_refused(await command("migrate", file, postgres_url), "didn't finish")
    assert await ask(postgres_url, "SELECT to_regclass('sessionwire_sessions')") == [(None,)]
    sql(file, "DELETE FROM notes")
    await run("migrate", file, postgres_url)

    await ask(postgres_url, "ALTER TABLE sessionwire_log ALTER body DROP NOT NULL")
    await ask(postgres_url, "UPDATE sessionwire_log SET body = NULL")
    assert_refused(await command("migrate", postgres_url, tmp_path / "new.db"), "didn't finish")
    assert sql(tmp_path / "new.db", "SELECT count(*) FROM sessions") == [(0,)]


@pytest.mark.parametrize(
    ("key", "given", "padded"),
    [(None, None, ["form"]), (OLD_KEY, OLD_KEY, ["form"]), (OLD_KEY, None, ["chat", "form"])],
    ids=["plain", "with its key", "without its key"],
)
async def test_sensitive_values_stay_scrubbable(serve, postgres_url, tmp_path, key, given, padded):
    server = await serve(postgres_url, encryption_key=key)
    await (await server.tab("chat")).op("message.add", type="user", content="Hello")
    form = await server.tab("form")
    schema = {"type": "object", "properties": {"pin": {"type": "string", "x-sensitive": True}}}
    await form.op("form.start", formId="f", formType="card", schema=schema, data={"pin": "1234"})
    await server.stop()
    await run("migrate", postgres_url, file := tmp_path / "new.db", key=given)
    found = "SELECT DISTINCT s.id FROM log JOIN sessions s ON key = session WHERE length(pad) > 1"
    assert sorted(id for (id,) in sql(file, found)) == padded


async def test_rekey_and_check_on_postgresql(serve, postgres_url):
    server = await stopped_store(serve)
    await run("migrate", server.store, postgres_url)
    await run("rekey", "--store", postgres_url, key=OLD_KEY)
    assert PRIVATE not in str(await ask(postgres_url, "SELECT body FROM sessionwire_archive"))
    await run("rekey", "--store", postgres_url, key=f"{NEW_KEY},{OLD_KEY}")
    assert_refused(await command("check", postgres_url, key=OLD_KEY), "not this store's key")
    node = await serve(postgres_url, encryption_key=NEW_KEY, clock=server.clock)
    assert f"{PRIVATE} 0" in str(await history(node, "s1"))
    assert "The PostgreSQL store is sound" in await run("check", postgres_url, key=NEW_KEY)
    await node.stop()

    await ask(postgres_url, "UPDATE sessionwire_archive SET body = body || 'x'::bytea")
    await ask(postgres_url, "INSERT INTO sessionwire_log VALUES ('nobody', 1, 1, 1, '')")
    found = json.loads((await command("check", postgres_url, "--json", key=NEW_KEY)).output)
    assert [damage["session"] for damage in found["damaged"]] == ["s1"]
    assert found["faults"] == ["sessionwire_log has rows of no session: 1"]
    both = f"{OLD_KEY},{NEW_KEY}"
    assert_refused(await command("rekey", "--store", postgres_url, key=both), "damaged: s1.")
    assert_refused(await command("check", postgres_url, key=OLD_KEY), "still needs")


async def test_rekey_outlasts_a_servers_statement_timeout(serve, postgres_url):
    await run("migrate", (await stopped_store(serve)).store, postgres_url)
    await ask(
        postgres_url,
        "CREATE FUNCTION patient() RETURNS boolean RETURN"
        " current_setting('statement_timeout') = '0'",
    )
    await ask(postgres_url, "ALTER TABLE sessionwire_log ADD CHECK (patient()) NOT VALID")
    await run("rekey", "--store", f"{postgres_url}&statement_timeout=5s", key=OLD_KEY)


async def test_the_documented_move_and_backup(serve, postgres, tmp_path):
    server = await stopped_store(serve)
    server.store.rename(tmp_path / "sessionwire.db")
    variables = environment("")
    variables["PATH"] += f":{Path(program('pg_dump')).parent}"
    for name in ("DATABASE", "RESTORED"):
        postgres.sql(f"CREATE DATABASE {name}")
        variables[name] = postgres.url(name.lower())
    headings = "Moving a store", "PostgreSQL"
    script = "".join(blocks("docs/storage.md", "sh", heading)[0] for heading in headings)
    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, cwd=tmp_path, env=variables)
    assert await shell.wait() == 0
    restored = await serve(variables["RESTORED"], clock=server.clock)
    assert f"{PRIVATE} 0" in str(await history(restored, "s1"))
