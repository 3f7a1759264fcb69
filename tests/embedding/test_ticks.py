"""Handlers' tokens are buffered, and all streams send theirs on one tick."""

import asyncio
import threading

import pytest

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.state import message_text
from sessionwire.runtime import ticker
from sessionwire.storage import SqliteStore


@pytest.fixture
def no_tick(monkeypatch):
    for name in ("MIN_SECONDS", "MAX_SECONDS"):
        monkeypatch.setattr(ticker, name, 3600)


async def shown(tab, text):
    while not any(message_text(message) == text for message in tab.state["messages"]):
        await tab.next_event()


def appended(tab):
    return [e["patch"][0][2] for e in tab.events if e["name"] == "message-appended"]


async def test_the_first_token_a_part_and_the_end_need_no_tick(server, tab, no_tick):
    session = await server.wire.session("s1")
    async with session.stream() as reply:
        await reply.reason("Hm")
        await reply.reason(", well")
        await reply.append("One")
        await shown(tab, "One")
        for token in " two", " \ud83d", "\ude00":
            await reply.append(token)
        await reply.tool("look", id="t")
        await reply.append(" three")
        await shown(tab, "One two 😀 three")
        await reply.append(" four")
        await session.update(title="After four")
        await reply.append(" five")
    await tab.sync()
    assert appended(tab) == ["Hm, well", "One", " two 😀", " three", " four", " five"]
    assert [event["name"] for event in tab.events[-4:]] == [
        *("message-appended", "session-updated", "message-appended", "message-ended")
    ]


async def test_buffered_text_comes_before_a_later_append_text(server, no_tick):
    session = await server.wire.session("s1")
    async with session.stream() as reply:
        await reply.append("1")
        await session.history()
        await reply.append("2")
        await session.append_text(reply.id, "3")
    assert session.state["messages"][0]["content"] == "123"


async def test_all_streams_share_a_commit(serve, tmp_path):
    class Counting(SqliteStore):
        async def commit(self, writes, node):
            batches.append([w.session for w in writes if b" two three" in (w.entry or b"")])
            return await super().commit(writes, node)

    batches, ids, barrier, done = [], ["s1", "s2", "s3"], asyncio.Barrier(3), asyncio.Event()

    async def answer(session, message):
        async with session.stream() as reply:
            await reply.append("One")
            await session.history()
            await barrier.wait()
            await reply.append(" two")
            await reply.append(" three")
            await done.wait()

    server = await serve(Counting(tmp_path / "s.db"), setup=lambda wire: wire.reply(answer))
    tabs = [await server.tab(id) for id in ids]
    for tab in tabs:
        await tab.op("message.add", type="user", content="Count")
    for tab in tabs:
        await shown(tab, "One two three")
    done.set()
    assert [sorted(batch) for batch in batches if batch] == [ids]


async def test_more_streams_than_a_batch_all_get_their_turn(server, tab, monkeypatch):
    monkeypatch.setattr(ticker, "BATCH", 2)
    session = await server.wire.session("s1")

    async def write(name, seen):
        async with session.stream() as reply:
            await reply.append(name)
            await started.wait()
            await reply.append("!")
            await seen.wait()

    started, seen = asyncio.Barrier(5), asyncio.Event()
    writers = asyncio.gather(*(write(name, seen) for name in "abcde"))
    for name in "abcde":
        await shown(tab, f"{name}!")
    seen.set()
    await writers


async def test_a_plain_handler_appends_without_the_loop_and_hears_a_stop(serve, no_tick):
    may_go_on, has_appended, is_stopped = (threading.Event() for _ in range(3))
    after_the_stop = []

    def answer(session, message):
        with session.stream() as reply:
            reply.append("One")
            may_go_on.wait(20)
            for _ in range(100):
                reply.append(".")
            has_appended.set()
            is_stopped.wait(20)
            reply.append("late")
            after_the_stop.append("went on")
        after_the_stop.append(reply.status)

    server = await serve(setup=lambda wire: wire.reply(answer))
    tab = await server.tab()
    await tab.op("message.add", type="user", content="Count")
    await shown(tab, "One")
    may_go_on.set()
    assert has_appended.wait(20)  # This blocks the event loop.
    await tab.op("message.cancel")
    is_stopped.set()
    while not after_the_stop:
        await tab.sync()
    assert after_the_stop == ["cancelled"]


async def test_the_buffer_is_bounded_and_a_refusal_raises(serve, no_tick):
    server = await serve(max_op_bytes=1000, max_message_bytes=5000)
    session, count = await server.wire.session("s1"), 0
    with pytest.raises(SessionwireError, match="too_large"):
        async with session.stream() as reply:
            while count < 100_000:  # It never gives the event loop a turn by itself.
                await reply.append("x")
                count += 1
    assert count < 6000 and reply.status == "failed"
