"""While a synchronous standby is missing. tests/integrations/test_failover.py has a real one."""

import asyncio

import pytest

from harness.frames import contents, op
from sessionwire.records import IndexKeys, Row, RowKey, Write
from sessionwire.storage import StoreFailed, readiness
from sessionwire.storage.postgres import PostgresStore, pool

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def standby(postgres):
    """Call it with a name that no standby has, or with "" to stop waiting for one."""

    def require(name):
        postgres.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        postgres.sql("SELECT pg_reload_conf()")
        postgres.sql("CHECKPOINT")  # The checkpointer is the one that applies it.

    yield require
    require("")


@pytest.fixture
async def stores(postgres_url):
    both = PostgresStore(postgres_url), PostgresStore(postgres_url)
    for store in both:
        await store.open()
    yield both
    for store in both:
        await store.close()


async def until_a_commit_waits(postgres, task):
    while not task.done() and await asyncio.to_thread(postgres.sql, WAITING) == "0":
        pass


async def test_a_missing_standby_shows_and_holds_one_connection(
    serve, postgres_url, db, http, standby, monkeypatch
):
    api = http((await serve(postgres_url)).url)
    with monkeypatch.context() as hurried:
        hurried.setattr(readiness, "TIMEOUT_SECONDS", 0.3)
        hurried.setattr(readiness, "INTERVAL_SECONDS", 0)
        standby("nobody")
        for _ in range(3):
            answers = await asyncio.gather(*(api.get("/readyz") for _ in range(5)))
            assert [answer.status_code for answer in answers] == [503] * 5
    waiting = await db.fetch(WAITING.replace("count(*)", "query"))
    assert len(waiting) <= 1, waiting
    standby("")
    assert (await api.get("/readyz")).status_code == 200


async def test_what_may_be_lost_never_waits_for_the_standby(postgres_url, db, standby):
    """This `pg_notify` writes to the log, as the real one does whenever it tidies a page."""
    await db.execute(
        "CREATE TABLE tidied (); CREATE FUNCTION pg_notify(text, text) RETURNS void LANGUAGE sql"
        " AS 'INSERT INTO tidied DEFAULT VALUES; SELECT pg_catalog.pg_notify($1, $2)'"
    )
    store = PostgresStore(f"{postgres_url},pg_catalog")
    await store.open()
    await store.commit([Write("s1", 0, b"entry", 1, 1, b"summary", 1)], "node")
    standby("nobody")
    async with asyncio.timeout(10):
        await store.notifications.publish(b"presence", "node")
        await store.write_index({"s1": IndexKeys(b"group", ())})
    await store.close()


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_a_commit_whose_wait_was_ended_is_neither_acknowledged_nor_read(
    stores, postgres, db, standby, ending
):
    async def end_the_wait(call):
        await until_a_commit_waits(postgres, task := asyncio.create_task(call))
        await db.execute(WAITING.replace("count(*)", f"pg_{ending}_backend(pid)"))
        with pytest.raises(StoreFailed):
            await task

    async def commit_under_lock():
        async with reader.lock("s2") as locked:
            await locked.commit([Write("s2", 0, b"entry")], "node")
            pytest.fail("It would be acknowledged here.")

    writer, reader = stores
    await writer.commit([Write("old", 0, b"entry")], "node")
    async with reader.lock("s2"):
        pass
    standby("nobody")
    row = Row("message", "m1", 1, b"body")
    write = Write("s1", 0, b"entry", 1, 1, b"summary", 1, checkpoint=b"state", put_rows=[row])
    await end_the_wait(writer.commit([write], "node"))
    await end_the_wait(commit_under_lock())
    assert await db.fetchval("SELECT count(*) FROM sessionwire_log") == 3

    assert (await reader.load("old")).rev == 1
    await end_the_wait(reader.load("s1"))
    await end_the_wait(reader.load("vanished", 1))
    await end_the_wait(reader.read_log("s1", 0, 0, 100))
    await end_the_wait(reader.read_archive("s1", RowKey("message", "m1")))
    await end_the_wait(reader.list_sessions("", None, 10))
    await end_the_wait(reader.find_sessions(["s1"]))
    await end_the_wait(reader.find_sessions(["vanished"]))
    standby("")
    assert (await reader.load("s1")).rev == 1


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
    node = await serve(postgres_url)
    writer = await node.peer()
    await writer.ask(op("first"))
    standby("nobody")
    await until_a_commit_waits(postgres, answer := asyncio.create_task(writer.ask(op("second"))))
    postgres.stop(crash=True)
    postgres.start()
    assert (await answer)["code"] == "unavailable"

    standby("nobody")
    writer = await node.peer()
    await until_a_commit_waits(postgres, answer := asyncio.create_task(writer.ask(op("second"))))
    assert not answer.done()
    standby("")
    assert (await answer)["duplicate"]
    assert contents((await node.tab()).state) == ["first", "second"]
