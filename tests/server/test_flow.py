"""Fast senders, slow readers and dead peers."""

import asyncio
import socket

import pytest

from harness import make_token
from harness.frames import op, prefer, send_all, subscribe, types


def numbered(count):
    return [prefer(f"#w:{n}", n=n) for n in range(1, count + 1)]


async def test_a_user_past_the_rate_is_slowed_and_not_refused(serve, path):
    server = await serve(path=path, rate=10, burst=20, window=30)
    tab, peer = await server.tab(), await server.peer("ada", "user")
    await peer.send(*numbered(50))
    for allowed, more in [(20, 20), (30, 10), (40, 10), (50, 10)]:
        assert types([await peer.receive() for _ in range(more)]) == ["ack"] * more
        await tab.sync()
        assert tab.seq == allowed
        await server.clock.advance(1)


async def test_a_user_past_the_window_is_closed_and_no_later_op_overtakes(serve, path):
    server = await serve(path=path, rate=10, burst=20, window=30)
    peer = await server.peer("ada", "user")
    await peer.send(*numbered(51))
    code, messages = await peer.closed()
    assert (code, messages[-1]["code"]) == (4429, "rate_limited")
    assert messages[-1]["retryAfter"] > 0
    await server.clock.advance(10)
    assert (await server.tab()).state["preferences"] == {"n": 20}


async def test_the_window_counts_bytes_too(serve):
    peer = await (await serve(burst=1, window_bytes=1000)).peer("ada", "user")
    await peer.send(prefer("a", n=1), prefer("b", n="x" * 1000))
    assert (await peer.closed())[0] == 4429


async def test_a_service_is_only_read_more_slowly(serve, path):
    server = await serve(path=path, window=10)
    peer = await server.connect()
    await peer.send({"type": "hello", "token": make_token()}, *[{"type": "ping"}] * 100)
    assert (await send_all(peer, numbered(3000)))[-1]["seq"] == 3000


async def stalled_reader(server):
    small = socket.socket()
    small.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    small.connect(("127.0.0.1", server.port))
    peer = await server.connect(sock=small, compression=None)
    await peer.send({"type": "hello", "token": make_token()}, subscribe())
    await peer.until("ready")
    peer.socket.transport.pause_reading()
    return peer


async def test_a_stalled_reader_is_closed_and_holds_up_nobody(server):
    stalled = await stalled_reader(server)
    writer = await server.peer()
    for n in range(60):
        assert (await writer.ask(prefer(f"id{n}", big=f"{n % 10}" * 200_000)))["type"] == "ack"

    stalled.socket.transport.resume_reading()
    code, events = await stalled.closed()
    assert code == 4408
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len(events) < 40


async def test_a_stalled_reader_does_not_keep_its_socket_after_a_shutdown(serve, monkeypatch):
    monkeypatch.setattr("sessionwire.transport.websocket.asgi.LINGER_SECONDS", 0)
    server = await serve(path="asgi")
    await stalled_reader(server)
    writer = await server.peer()
    for n in range(20):
        await writer.ask(prefer(f"id{n}", big=f"{n % 10}" * 250_000))
    await server.stop()
    async with asyncio.timeout(20):
        await server.uvicorn._wait_tasks_to_complete()


async def test_large_answers_wait_for_the_reader_and_do_not_count_against_it(server, tab):
    await tab.op("message.add", type="system", content="x" * 200_000)
    stalled = await stalled_reader(server)
    query = {"type": "query", "id": "q", "session": "s1", "query": "history"}
    await stalled.send(*[query] * 80, prefer("last", done=True))
    for _ in range(20):
        assert await tab.sync() == []  # Its last op still waits behind the queries.

    stalled.socket.transport.resume_reading()
    assert types(await stalled.until("ack")).count("result") == 80


async def test_a_silent_peer_is_dropped_and_a_quiet_one_is_not(serve):
    server = await serve(heartbeat="150ms")
    quiet, silent = await server.peer(), await server.peer()
    for peer in (quiet, silent):
        await peer.ask({"type": "presence", "session": "s1", "data": {}})
    silent.socket.transport.pause_reading()

    _, gone = await quiet.receive(), await quiet.receive()
    assert gone["left"] == [silent.welcome["connection"]]


async def test_a_shutdown_closes_with_1012(server, tab):
    await server.stop()
    assert await tab.peer.closed() == (1012, [])


@pytest.mark.parametrize("is_loaded", [True, False])
async def test_a_backlog_of_slow_ops_lets_other_sessions_in(serve, is_loaded):
    analyzed, begun = [], asyncio.Event()

    def slow(text):
        analyzed.append(text)
        begun.set()
        server.clock.elapsed += 0.005
        return None, []

    server = await serve(analysis=slow)
    busy, other = await server.peer(), await server.tab("s2")
    if is_loaded:
        await server.tab()
    await busy.send(*(op(f"#w:{n}") for n in range(1, 301)))
    await begun.wait()
    await other.op("message.add", type="user", content="quick")
    assert analyzed.index("quick") < 300
