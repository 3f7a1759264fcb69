"""What every store must do."""

import asyncio
import random
from functools import partial

import pytest

from harness.stores import Notified
from sessionwire.records import (
    ANY_REV,
    Entry,
    Row,
    RowKey,
    RowRange,
    Stored,
    SummaryRow,
    Trim,
    Write,
)
from sessionwire.storage import SqliteStore
from sessionwire.storage.encryption import with_encryption
from sessionwire.storage.postgres import PostgresStore

ALL = 2**40


@pytest.fixture(params=["sqlite", "encrypted", "postgres"])
def make_store(request, tmp_path):
    """Each call gives another handle on the same data."""
    if request.param == "postgres":
        return partial(PostgresStore, request.getfixturevalue("postgres_url"))
    store = SqliteStore(tmp_path / "store.db")
    return lambda: with_encryption(store, "k" * 32) if request.param == "encrypted" else store


@pytest.fixture
async def store(make_store):
    store = make_store()
    await store.open()
    yield store
    await store.close()


async def commit(store, *writes):
    return set(await store.commit(writes, "node"))


def entry(session, rev, **more):
    """The write that makes this revision, with one event at ten times its number."""
    return Write(session, rev - 1, b"e%d" % rev, seq=rev, at=10 * rev, summary=b"s", **more)


async def fill(store, session, revs):
    for rev in revs:
        assert not await commit(store, entry(session, rev))


async def log_revs(store, session):
    return [entry.rev for entry in await store.read_log(session, 0, 0, ALL)]


async def test_an_unknown_session_is_empty(store):
    assert not await commit(store, Write("s", 0))
    assert await store.load("s") == Stored(0, None, None, [])
    assert await store.read_log("s", 0, 0, ALL) == []
    assert await store.read_archive("s", RowRange("message")) == []


async def test_any_bytes_come_back_after_reopening(store):
    body = bytes(range(256)) * 5000
    row = Row("message", "a\x00'é😀", 1, body)
    await commit(store, Write("s", 0, body, 1, 1, body, 1, 5, body, put_rows=[row], sensitive=True))
    await store.close()
    await store.open()

    assert await store.load("s") == Stored(1, 5, Entry(1, body), [])
    assert await store.read_log("s", 0, 0, ALL) == [Entry(1, body)]
    assert await store.read_archive("s", RowKey("message", row.key)) == [row]
    assert await store.read_archive("s", RowKey("message", "a")) == []


async def test_a_wrong_revision_fails_only_its_session(store):
    await commit(store, entry("stale", 1), entry("checked", 1))
    conflicts = await commit(
        store,
        Write("stale", 0, b"lost", checkpoint=b"lost", wake=1),
        Write("checked", 0),
        entry("ahead", 2),
        entry("fine", 1),
    )
    assert conflicts == {"stale", "checked", "ahead"}
    assert await store.load("stale") == Stored(1, None, None, [Entry(1, b"e1")])
    assert [(await store.load(s)).rev for s in ("ahead", "fine")] == [0, 1]


async def test_many_sessions_commit_together(store):
    for rev in (1, 2):
        assert not await commit(store, *[entry(f"s{n}", rev, wake=n) for n in range(333)])
    for n in range(333):
        assert await store.load(f"s{n}") == Stored(2, n, None, [(1, b"e1"), (2, b"e2")])


async def test_load_returns_only_what_the_caller_lacks(store):
    await fill(store, "s", [1, 2])
    await commit(store, Write("s", 2, checkpoint=b"at 2"))
    await fill(store, "s", [3, 4])
    tail = [Entry(3, b"e3"), Entry(4, b"e4")]

    assert await store.load("s", 1) == Stored(4, None, Entry(2, b"at 2"), tail)
    assert await store.load("s", 2) == Stored(4, None, None, tail)
    assert await store.load("s", 3) == Stored(4, None, None, tail[1:])
    assert await store.load("s", 4) == Stored(4, None, None, [])


async def test_the_log_is_read_in_pages(store):
    await fill(store, "s", range(1, 7))
    assert await store.read_log("s", 3, 0, 3) == [(3, b"e3"), (4, b"e4")]
    assert await store.read_log("s", 3, 4, 0) == [(5, b"e5")]
    assert await store.read_log("s", 7, 0, ALL) == []


@pytest.mark.parametrize("trim", [Trim(200, 0, 0), Trim(0, 200, 0), Trim(0, 0, 2005)])
async def test_trimming_drops_the_oldest_entries(store, trim):
    for rev in range(1, 301):
        await commit(store, entry("s", rev), entry("other", rev))
    await commit(store, Write("s", 300, checkpoint=b"c", trim=trim))
    assert await log_revs(store, "s") == list(range(201, 301))
    assert await log_revs(store, "other") == list(range(1, 301))


async def test_logs_stay_apart_through_trimming_and_reopening(store):
    rng = random.Random(1)
    logs = {session: [] for session in "abc"}
    revs = dict.fromkeys(logs, 0)
    for _ in range(300):
        session, roll = rng.choice("aaabc"), rng.random()
        if roll < 0.1 and revs[session]:
            upto = revs[session] - rng.choice([0, 0, 1, 5])
            await commit(
                store, Write(session, revs[session], checkpoint=b"c", trim=Trim(upto, 0, 0))
            )
            logs[session] = [rev for rev in logs[session] if rev > upto]
        elif roll < 0.15:
            await store.close()
            await store.open()
        else:
            revs[session] += 1
            await commit(store, entry(session, revs[session]))
            logs[session].append(revs[session])
        assert {session: await log_revs(store, session) for session in logs} == logs


async def test_the_archive(store):
    rows = [Row("message", f"m{n}", n, b"four") for n in range(1, 6)]
    form = Row("form", "m1", 1, b"form")
    await commit(store, entry("s", 1, checkpoint=b"c", put_rows=[*rows, form]))

    assert await store.read_archive("s", RowRange("message")) == rows[::-1]
    assert await store.read_archive("s", RowRange("message", after=2, before=5)) == [
        rows[3],
        rows[2],
    ]
    assert await store.read_archive("s", RowRange("message", limit=1)) == [rows[4]]
    assert await store.read_archive("s", RowRange("message", max_bytes=4)) == [rows[4], rows[3]]
    assert await store.read_archive("other", RowRange("message")) == []

    moved = Row("message", "m2", 9, b"new")
    await commit(
        store, entry("s", 2, checkpoint=b"c", put_rows=[moved], delete_rows=[("message", "m1")])
    )
    assert await store.read_archive("s", RowRange("message")) == [moved, *rows[:1:-1]]
    assert await store.read_archive("s", RowKey("form", "m1")) == [form]

    await commit(store, entry("s", 3, checkpoint=b"c", wipe_archive=True, put_rows=[rows[0]]))
    assert await store.read_archive("s", RowRange("message")) == [rows[0]]
    assert await store.read_archive("s", RowRange("form")) == []


async def test_due_sessions_are_claimed_for_a_while(store):
    await commit(store, entry("late", 1, wake=30), entry("b", 1, wake=20), entry("a", 1, wake=10))
    await commit(store, entry("a", 2))

    assert await store.claim_due(9, 100, 10) == []
    assert await store.claim_due(20, 100, 1) == ["a"]
    assert await store.claim_due(20, 100, 10) == ["b"]
    await commit(store, Write("b", 1, wake=500))
    assert set(await store.claim_due(100, 200, 10)) == {"late", "a"}


async def test_other_nodes_hear_of_a_commit(store, make_store):
    heard, other = Notified(), make_store()
    await other.open()
    other.notifications.subscribe("other", heard)
    await commit(store, entry("s", 1), Write("only checked", 0))
    assert await heard.get() == ["s"]
    await store.revoke("ada", 5, "node")
    assert await heard.get() == "ada"
    await other.close()


async def test_the_latest_revocation_counts(store):
    for at in (5, 9, 7):
        await store.revoke("a\x00'é", at, "node")
    assert [await store.revoked_at(sub) for sub in ("a\x00'é", "a")] == [9, None]


@pytest.mark.parametrize("crowd", [0, 5000])
async def test_sessions_are_listed_by_activity(store, crowd):
    await commit(store, *[entry(f"a_old{n}", 1, active=1) for n in range(crowd)])
    active = {"a_1": 30, "a_2": 10, "a_3": 30, "ab": 40, "a_never": 0, "b": 50}
    await commit(store, *[entry(session, 1, active=at) for session, at in active.items()])
    await commit(store, entry("a_1", 2, active=0))

    async def listed(*arguments):
        return [row.session for row in await store.list_sessions(*arguments)]

    assert await listed("", None, 3) == ["b", "ab", "a_3"]
    assert await listed("a_", None, 3) == ["a_3", "a_1", "a_2"]
    assert await listed("a_", (30, "a_3"), 2) == ["a_1", "a_2"]
    assert await listed("A", None, 3) == []
    assert await store.find_sessions(["a_1", "a_never", "c"]) == [
        SummaryRow("a_1", 2, 20, 30, b"s")
    ]


async def test_an_empty_summary_leaves_the_stored_one(store):
    await commit(store, entry("s", 1, active=1))
    await commit(store, Write("s", 1, b"e", 2, 2, b"second"))
    await commit(store, Write("s", 2, b"e", 3, 3, checkpoint=b"c", trim=Trim(3, 0, 0)))
    await commit(store, Write("s", 3, b"e", 4, 4))
    assert await store.find_sessions(["s"]) == [SummaryRow("s", 4, 4, 1, b"second")]


async def test_the_holder_of_a_lock_commits_first(store):
    await fill(store, "s", [1])
    async with store.lock("s") as locked:
        rival = asyncio.create_task(commit(store, entry("s", 2)))
        assert (await locked.load("s")).rev == 1
        assert not await commit(locked, Write("s", 1, b"holder"))
    assert await rival == {"s"}


async def test_erasing_drops_everything_of_one_session(store, make_store):
    heard, other = Notified(), make_store()
    for session in ("s", "kept"):
        row = Row("message", "m", 1, b"old")
        await commit(store, entry(session, 1, active=1, wake=5, checkpoint=b"c", put_rows=[row]))
        await fill(store, session, range(2, 5))
    await other.open()
    other.notifications.subscribe("other", heard)
    assert await commit(store, Write("s", 3, erase=True)) == {"s"}
    assert not await commit(store, Write("s", 4, erase=True))
    assert await heard.get() == {"erased": ["s"]}
    await other.close()
    await store.scrub()

    assert await store.load("s") == Stored(0, None, None, [])
    assert await store.claim_due(10, 20, 10) == ["kept"]
    await fill(store, "s", [1])
    assert (await log_revs(store, "s"), await log_revs(store, "kept")) == ([1], [1, 2, 3, 4])
    assert await store.read_archive("s", RowRange("message")) == []
    assert len(await store.read_archive("kept", RowRange("message"))) == 1


@pytest.mark.parametrize("revs", [0, 3])
async def test_a_mark_is_the_next_revision_and_is_not_listed(store, revs):
    for rev in range(1, revs + 1):
        await commit(store, entry("s", rev, active=1))
    assert not await commit(store, Write("s", ANY_REV, erase=True, checkpoint=b"mark", wake=9))
    assert await store.load("s") == Stored(revs + 1, 9, Entry(revs + 1, b"mark"), [])
    assert await store.list_sessions("", None, 10) == await store.find_sessions(["s"]) == []
    assert await commit(store, entry("s", revs + 1)) == {"s"}


async def test_metadata(store):
    assert await store.read_metadata("n") is None
    await store.write_metadata("n", b"old"), await store.write_metadata("n", b"\x00new")
    assert await store.read_metadata("n") == b"\x00new"


async def test_a_revision_of_an_earlier_incarnation_is_a_conflict(store):
    await commit(store, entry("s", 1, incarnation=7))
    await commit(store, Write("s", 1, erase=True, incarnation=7))
    await commit(store, entry("s", 1, incarnation=8))
    assert await commit(store, entry("s", 2, incarnation=7)) == {"s"}
    assert await commit(store, Write("s", 1, incarnation=7)) == {"s"}
    assert (await store.load("s")).incarnation == 8


async def test_a_notification_of_any_size_reaches_the_other_nodes(store, make_store):
    heard, other, message = Notified(), make_store(), b"\0" * 100_000
    await other.open()
    other.notifications.subscribe("other", heard)
    await store.notifications.publish(message, "node")
    assert await heard.get() == ("node", message)
    ids = {f"{n:0128}" for n in range(200)}
    await commit(store, *(entry(id, 1) for id in ids))
    while ids:
        ids -= set(await heard.get())
    await store.revoke("a \0é", 5, "node")
    assert (await heard.get(), await other.revoked_at("a \0é")) == ("a \0é", 5)
    assert await store.list_sessions("\0", None, 1) == await store.find_sessions(["\0"]) == []
    await other.close()
