"""The limits per subject, and those on sockets that have had no welcome."""

import asyncio
import json
import socket

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from harness import make_token
from harness.frames import op, prefer, send_all, subscribe, types
from harness.http import failure, follow, say
from harness.peer import Tab
from sessionwire.transport.websocket.uvicorn_socket import UvicornSocket

ADA = make_token("ada", "user")
HELLO = {"type": "hello", "token": ADA}
PING = {"type": "ping"}


@pytest.fixture
async def unread(server):
    """Opens connections whose small receive buffer soon fills up."""
    writers = []

    async def unread(route):
        small = socket.socket()
        small.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        small.connect(("127.0.0.1", server.port))
        reader, writer = await asyncio.open_connection(sock=small)
        writer.write(
            f"GET {route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ADA}\r\n\r\n".encode()
        )
        writers.append(writer)
        return reader, writer

    yield unread
    for writer in writers:
        writer.transport.abort()


async def test_sockets_and_requests_share_one_rate_and_take_turns(serve, path, http):
    server = await serve(path=path, rate=1, burst=2)
    tab, bo = await server.tab(), await server.peer("bo", "user")
    first, second = [await server.peer("ada", "user") for _ in range(2)]
    await first.send(*(op(f"first {n}") for n in range(9)))
    assert types([await first.receive() for _ in range(2)]) == ["ack"] * 2
    await second.send(*(op(f"second {n}") for n in range(9)))
    assert failure(await http(server.url, ADA).get("/v1/sessions/s1")) == (429, "rate_limited")
    assert (await bo.ask(op("bo")))["seq"] == 3

    await tab.sync()
    senders = []
    for _ in range(4):
        await server.clock.advance(1)
        senders.append((await tab.next_event())["id"].split()[0])
    assert senders == ["first", "second"] * 2
    assert await tab.sync() == []


async def test_a_subject_whose_ops_are_costly_is_throttled(serve, path, monkeypatch):
    real_time = [1000.0]
    monkeypatch.setattr("sessionwire.transport.accounts.perf_counter", lambda: real_time[0])

    def analyze(text):
        real_time[0] += 0.2 if text == "costly" else 0
        return None, []

    server = await serve(path=path, analysis=analyze)
    tab = await server.tab()
    first, second, bo = [await server.peer(sub, "user") for sub in ("ada", "ada", "bo")]
    await first.ask(op("costly"))
    await second.send(op("throttled"))
    for n in range(3):
        await bo.ask(op(f"bo {n}"))
    assert len(await tab.sync()) == 4
    real_time[0] += 1
    assert (await second.receive())["seq"] == 5


async def test_connecting_again_brings_no_new_burst(serve, http):
    server = await serve(rate=1, burst=1)
    peer = await server.peer("ada", "user")
    await peer.ask(op("a"))
    await peer.socket.close()
    assert failure(await http(server.url, ADA).get("/v1/sessions/s1")) == (429, "rate_limited")


async def test_a_subject_has_only_so_many_connections(serve, path, http):
    server = await serve(path=path, max_connections=2)
    api, first = http(server.url, ADA), await server.peer("ada", "user")
    async with follow(api):
        assert failure(await api.get("/v1/sessions/s1")) == (429, "rate_limited")
        extra = await server.connect()
        await extra.send(HELLO)
        code, [error] = await extra.closed()
        assert (code, "2 sockets" in error["message"]) == (4429, True)
        for sub, role in [("bo", "user"), *[("backend", "service")] * 3]:
            await server.peer(sub, role)
        await first.socket.close()
        assert (await api.get("/v1/sessions/s1")).is_success


async def test_tabs_share_their_subscriptions_presences_and_watches(serve):
    server = await serve(max_subscriptions=1)
    peers = [await server.peer("ada", "user") for _ in range(5)]
    await Tab(peers[0], "a").subscribe()
    assert (await peers[1].ask(subscribe("b")))["code"] == "too_large"
    await Tab(peers[1], "a").subscribe()

    for n, peer in enumerate(peers):
        present = await peer.ask({"type": "presence", "session": f"p{n}", "data": 1})
        await peer.send(*({"type": "watch", "id": f"{n}"} for n in range(32)))
        watching = [await peer.receive() for _ in range(32)]
        expected = {"too_large"} if n == 4 else {None}
        assert {answer.get("code") for answer in [present, *watching]} == expected


@pytest.mark.parametrize("path", ["native", "asgi", "not uvicorn"])
async def test_tabs_that_keep_to_their_windows_are_only_slowed(serve, path, monkeypatch):
    if path == "not uvicorn":
        monkeypatch.setattr(UvicornSocket, "of_current_task", lambda: None)
    server = await serve(path=path, rate=100, burst=1, window_bytes="128KiB")
    peers = [await server.peer("ada", "user") for _ in range(10)]
    for number, peer in enumerate(peers):
        for n in range(3):
            await peer.send(prefer(f"{number} {n}", text=f"{n:40000}"))

    async def answers(peer):
        return types([await peer.receive() for _ in range(3)])

    answered = asyncio.gather(*map(answers, peers))
    while not answered.done():
        await server.clock.advance(0.01)
    assert answered.result() == [["ack"] * 3] * 10


async def test_a_tab_that_has_to_wait_hears_that_the_server_is_alive(serve, path, monkeypatch):
    monkeypatch.setattr("sessionwire.transport.websocket.inbox.KEEPALIVE_SECONDS", 0)
    peer = await (await serve(path=path, burst=1)).peer("ada", "user")
    await peer.send(op("a"), op("waits"))
    assert (await peer.until("pong"))[-1] == {"type": "pong"}


async def test_a_frame_with_a_flood_of_messages_gets_one_error(server):
    peer = await server.peer("ada", "user")
    await peer.send(*[0] * 500_000)
    code, messages = await peer.closed()
    assert (code, [message["code"] for message in messages]) == (4429, ["rate_limited"])


@pytest.mark.parametrize("frame", ["[0,0,0]", "[]", "{", b"binary", '{"type":"hello","token":[]}'])
async def test_a_first_frame_without_a_hello_closes_the_socket(server, frame):
    peer = await server.connect()
    await peer.socket.send(frame)
    code, [error] = await peer.closed()
    assert (code, error["code"]) == (4401, "unauthorized")


async def test_a_hello_can_have_a_full_frame_and_more_frames_behind_it(server):
    peer = await server.connect()
    large = [prefer(f"large {n}", text=f"{n:250000}") for n in range(4)]
    await peer.send(HELLO, *large)
    for n in range(20):
        await peer.send(op(f"small {n}"))
    text = json.dumps(op("in fragments"))
    await peer.socket.send([text[:9], text[9:20], text[20:]])
    welcome, *acks = [await peer.receive() for _ in range(26)]
    assert (welcome["sub"], [ack["seq"] for ack in acks]) == ("ada", list(range(1, 26)))


@pytest.mark.parametrize("fragments", [1, 3])
async def test_a_users_frame_past_a_mebibyte_closes_the_socket(server, fragments):
    peer = await server.peer("ada", "user")
    await peer.socket.send(json.dumps(PING).ljust(2**20))
    assert await peer.receive() == {"type": "pong"}
    with pytest.raises(ConnectionClosed):
        await peer.socket.send([" " * (1_200_000 // fragments)] * fragments)
        await peer.receive()
    assert await peer.closed() == (1009, [])


async def test_compression_is_declined(server):
    peer = await server.connect(compression="deflate")
    assert "Sec-WebSocket-Extensions" not in peer.socket.response.headers


async def test_unfinished_first_frames_make_room_for_a_newcomer(server):
    peers = [await server.connect() for _ in range(20)]
    for peer in peers:
        peer.socket.transport.write(b"\x81\xff" + (2**20).to_bytes(8) + bytes(2**20))
    await asyncio.wait(
        [asyncio.ensure_future(peer.socket.wait_closed()) for peer in peers],
        return_when=asyncio.FIRST_COMPLETED,
        timeout=20,
    )
    assert any(peer.socket.close_code for peer in peers)
    assert (await (await server.peer("ada", "user")).ask(op("a")))["type"] == "ack"


async def test_the_oldest_silent_socket_makes_room_for_a_newcomer(server, monkeypatch):
    monkeypatch.setattr("sessionwire.transport.accounts.MAX_UNAUTHENTICATED", 2)
    known = await server.peer("ada", "user")
    oldest, newer, newest = [await server.connect() for _ in range(3)]
    await oldest.closed()
    assert types([await newer.ask(HELLO), await newest.ask(HELLO)]) == ["welcome"] * 2
    assert await known.ask(PING) == {"type": "pong"}


@pytest.mark.parametrize("path", ["native"])
@pytest.mark.parametrize("route", ["/v1/sessions/s1", "/v1/sessions/s1/events"])
async def test_unread_states_hold_up_only_their_subjects_reads(server, unread, http, route):
    filling = [prefer(f"{n}", **{f"{n}": "x" * 250_000}) for n in range(60)]
    service = await server.peer()
    for each in filling:
        await send_all(service, [each])
    connections = [await unread(route) for _ in range(8)]
    statuses = {asyncio.ensure_future(reader.readline()): w for reader, w in connections}
    while sum(status.done() for status in statuses) < 3:
        await asyncio.wait([s for s in statuses if not s.done()], return_when="FIRST_COMPLETED")

    ada, bo = http(server.url, ADA), http(server.url, make_token("bo", "user"))
    assert (await ada.post("/v1/sessions/s2/ops", json=say("a"))).is_success
    for _ in range(2):
        assert len((await bo.get("/v1/sessions/s1")).content) > 15_000_000
    assert sum(status.done() for status in statuses) < 7

    for status in asyncio.as_completed(statuses, timeout=20):
        assert b" 200 " in await status
        for done in [status for status in statuses if status.done()]:
            statuses[done].transport.abort()


@pytest.mark.parametrize("role", ["user", "service"])
async def test_readers_that_lag_share_one_backlog(serve, path, monkeypatch, role):
    monkeypatch.setattr("sessionwire.transport.accounts.MAX_BACKLOGS", 0.5)
    server = await serve(path=path, max_backlog_bytes="10MiB")
    readers = [await server.tab(sub="ada", role=role) for _ in range(3)]
    for reader in readers:
        reader.peer.socket.transport.pause_reading()
    writer = await server.peer()
    for n in range(40):
        await writer.ask(prefer(f"{n}", big=f"{n:250000}"))

    async def outcome(peer):
        peer.socket.transport.resume_reading()
        try:
            while (await peer.receive())["seq"] < 40:
                pass
        except ConnectionClosed:
            return peer.socket.close_code

    assert (4408 in [await outcome(reader.peer) for reader in readers]) == (role == "user")


async def test_a_response_that_is_not_read_gives_up_its_place(serve, http, monkeypatch, caplog):
    monkeypatch.setattr("sessionwire.transport.uvicorn_internals.LINGER_SECONDS", 0)

    async def large(call):
        return "x" * 20_000_000

    server = await serve(
        heartbeat="50ms", max_connections=1, setup=lambda wire: wire.add_route("GET", "/own", large)
    )
    ada = http(server.url, ADA)
    async with asyncio.timeout(20), ada.stream("GET", "/own") as stalled:
        while not (await ada.get("/v1/sessions/s1")).is_success:
            await server.clock.advance(1)
        with pytest.raises(httpx.TransportError):
            await stalled.aread()
    assert "ERROR" not in caplog.text


async def test_a_slow_body_does_not_outlast_its_token(server):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    body = json.dumps(say("late")).encode()
    writer.write(
        b"POST /v1/sessions/s1/ops HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %b\r\n"
        b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % (ADA.encode(), len(body))
    )
    assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
    await server.wire.revoke("ada")
    writer.write(body)
    assert b" 401 " in await reader.readline()
    writer.close()


async def test_a_body_without_a_token_is_not_waited_for(server):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b"POST /v1/sessions/s1/ops HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n[")
    assert b" 401 " in await asyncio.wait_for(reader.readline(), 20)
    writer.close()
