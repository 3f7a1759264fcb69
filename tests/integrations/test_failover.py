"""A primary with a real synchronous standby, which is stopped and promoted."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from harness.frames import contents, op
from sessionwire.records import Write
from sessionwire.storage import StoreFailed
from sessionwire.storage.postgres import PostgresStore, notifications, pool
from tools.postgres import Postgres

BACKENDS = "FROM pg_stat_activity WHERE application_name = 'sessionwire'"
WAITING = f"{BACKENDS} AND wait_event = 'SyncRep'"


@pytest.fixture
def cluster():
    """Its URL names the standby first."""
    with (
        Postgres(fsync="off", synchronous_standby_names="*") as primary,
        Postgres(primary, fsync="off") as standby,
    ):
        yield (
            primary,
            standby,
            standby.url().replace(f":{standby.port}", f":{standby.port},127.0.0.1:{primary.port}"),
        )


async def until_waiting(server, task):
    while not task.done():
        if await asyncio.to_thread(server.sql, f"SELECT count(*) {WAITING}") != "0":
            return


@pytest.mark.parametrize("ending", ["cancel", "terminate", "restart"])
async def test_a_promotion_loses_nothing_that_was_acknowledged_or_shown(
    cluster, serve, http, ending
):
    primary, standby, url = cluster
    here, there = await serve(url), await serve(url)
    writer, tab = await here.peer(), await there.tab()
    await writer.ask(op("kept"))
    await tab.next_event()

    standby.stop()
    await until_waiting(primary, answer := asyncio.create_task(writer.ask(op("lost"))))
    if ending == "restart":
        primary.stop(crash=True)
        primary.start()
    else:
        primary.sql(f"SELECT pg_{ending}_backend(pid) {WAITING}")
    assert (await answer)["code"] == "unavailable"
    assert primary.sql("SELECT count(*) FROM sessionwire_log") == "2"
    resent = asyncio.create_task((await here.peer()).ask(op("lost")))
    await until_waiting(primary, resent)

    primary.stop(crash=True)
    assert (await resent)["code"] == "unavailable"
    standby.start()
    standby.sql("ALTER SYSTEM SET synchronous_standby_names = ''")
    standby.sql("SELECT pg_promote()")
    while (await http(here.url).get("/readyz")).status_code != 200:
        await asyncio.sleep(0.1)
    writer = await here.peer()
    assert (await writer.ask(op("kept")))["duplicate"]
    assert not (await writer.ask(op("new"))).get("duplicate")
    assert not (await writer.ask(op("lost"))).get("duplicate")

    code, messages = await tab.peer.closed()
    assert (code, [message.get("code") for message in messages]) == (1013, ["unavailable"])
    tab.peer = await there.peer()
    assert (await tab.subscribe(tab.position))["resumed"]
    assert contents(tab.state) == ["kept", "new", "lost"]


async def test_a_node_without_its_standby_holds_few_connections(cluster, monkeypatch):
    """With these timeouts, a few seconds hold the attempts of a minute."""
    primary, standby, url = cluster
    monkeypatch.setattr(pool, "STATEMENT_SECONDS", 1)
    monkeypatch.setattr(notifications, "HEARTBEAT_SECONDS", 0.1)
    store = PostgresStore(url)
    await store.open()
    await store.commit([Write("s", 0, b"entry")], "node")
    standby.stop()

    async def keep_trying(call):
        for n in itertools.count():
            with suppress(StoreFailed):
                await call(f"s{n}")
            await asyncio.sleep(0.05)

    async def commit_under_lock(id):
        async with store.lock(f"l{id}") as locked:
            await locked.commit([Write(f"l{id}", 0, b"entry")], "node")

    calls = [
        lambda id: store.commit([Write(id, 0, b"entry")], "node"),
        commit_under_lock,
        lambda id: store.revoke(id, 1, "node"),
        lambda id: store.notifications.publish(id.encode(), "node"),
        lambda _: store.load("s"),
        lambda _: store.ping(),
    ]
    tasks = [asyncio.create_task(keep_trying(call)) for call in calls]
    counts = []
    for _ in range(20):
        await asyncio.sleep(0.5)
        counts.append(int(await asyncio.to_thread(primary.sql, f"SELECT count(*) {BACKENDS}")))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert int(primary.sql(f"SELECT count(*) {WAITING}")) <= 6
    assert max(counts) <= 30, counts  # Ten in use, and those that were given up moments ago.
    standby.start()
    monkeypatch.undo()
    assert (await store.load("s")).rev == 1
    await store.close()
