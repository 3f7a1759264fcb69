"""`/readyz` says whether writes work, also on a node that has had none to try."""

import asyncio
import resource
import sqlite3
from contextlib import closing

import pytest

from harness import Server
from harness.frames import contents, op
from harness.process import ServerProcess
from harness.server import SECRET
from sessionwire.records import Write
from sessionwire.storage import StoreFailed, readiness
from sessionwire.storage.postgres import PostgresStore, pool

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


async def status(api):
    return (await api.get("/readyz")).status_code


@pytest.fixture
def standby(postgres):
    """Call it with a name that no standby has, or with "" to stop waiting for one."""

    def require(name):
        postgres.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        postgres.sql("SELECT pg_reload_conf()")
        postgres.sql("CHECKPOINT")  # The checkpointer is the one that applies it.

    yield require
    require("")


async def test_a_full_disk_shows_on_an_idle_node_and_after_a_large_write(tmp_path, http):
    async with ServerProcess(tmp_path / "s.db", secret=SECRET) as process:
        api, pid, server = http(process.url), process.process.pid, Server(None)
        server.port = process.port
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
        assert await status(api) == 503

        resource.prlimit(pid, resource.RLIMIT_FSIZE, (200_000, limits[1]))
        peer = await server.peer()
        await peer.send(op("large", content="x" * 240_000))
        assert (await peer.closed())[0] == 1013
        assert await status(api) == 503

        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
        assert await status(api) == 200
        await server.close()


async def test_a_flood_of_probes_makes_one_write_a_second(server, http, monkeypatch):
    api, commits = http(server.url), []
    with closing(sqlite3.connect(server.store)) as db:
        for second in range(4):
            monkeypatch.setattr(readiness, "monotonic", lambda second=second: second)
            versions = set(db.execute("PRAGMA data_version"))
            for _ in range(8):
                assert await status(api) == 200
                versions.update(db.execute("PRAGMA data_version"))
            commits.append(len(versions) - 1)
    assert commits == [3, 1, 1, 1]


async def test_a_missing_privilege_shows_and_a_probe_leaves_nothing(serve, postgres_url, db, http):
    role = await db.fetchval("SELECT current_schema()")
    await db.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA {role} TO {role}")
    api = http((await serve(postgres_url.replace("postgres@", f"{role}@"))).url)
    assert await status(api) == 200
    await db.execute(f"REVOKE INSERT ON sessionwire_log FROM {role}")
    assert await status(api) == 503
    await db.execute(f"GRANT INSERT ON sessionwire_log TO {role}")
    assert await status(api) == 200
    assert not await db.fetch("TABLE sessionwire_sessions")


async def test_a_missing_standby_shows_and_holds_one_connection(
    serve, postgres_url, db, http, standby, monkeypatch
):
    api = http((await serve(postgres_url)).url)
    with monkeypatch.context() as hurried:
        hurried.setattr(readiness, "TIMEOUT_SECONDS", 0.3)
        hurried.setattr(readiness, "INTERVAL_SECONDS", 0)
        standby("nobody")
        for _ in range(3):
            assert await asyncio.gather(*(status(api) for _ in range(5))) == [503] * 5
    assert await db.fetchval(WAITING) <= 1
    standby("")
    assert await status(api) == 200


async def test_a_commit_that_gave_up_on_the_standby_stays_unseen(
    postgres_url, standby, monkeypatch
):
    store = PostgresStore(postgres_url)
    await store.open()
    await store.ping()
    standby("nobody")
    with monkeypatch.context() as hurried, pytest.raises(StoreFailed):
        hurried.setattr(pool, "STATEMENT_SECONDS", 0.3)
        await store.commit([Write("s1", 0, b"entry")], "node")
    for _ in range(20):
        assert (await store.load("s1")).rev == 0
    await store.close()


async def test_a_resent_op_waits_for_the_standby_after_a_restart(
    serve, postgres, postgres_url, standby
):
    async def until_a_commit_waits(answer):
        while not answer.done() and await asyncio.to_thread(postgres.sql, WAITING) == "0":
            pass

    node = await serve(postgres_url)
    writer = await node.peer()
    await writer.ask(op("first"))
    standby("nobody")
    await until_a_commit_waits(answer := asyncio.create_task(writer.ask(op("second"))))
    postgres.stop(crash=True)
    postgres.start()
    assert (await answer)["code"] == "unavailable"

    standby("nobody")
    writer = await node.peer()
    await until_a_commit_waits(answer := asyncio.create_task(writer.ask(op("second"))))
    assert not answer.done()
    standby("")
    assert (await answer)["duplicate"]
    assert contents((await node.tab()).state) == ["first", "second"]
