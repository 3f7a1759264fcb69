import asyncio
import ssl
from contextlib import closing
from datetime import datetime
from functools import partial
from ipaddress import ip_address

import pytest
import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from uvicorn.server import ServerState
from websockets.asyncio.server import serve

from harness import ManualClock, make_token
from harness.proxy import Proxy
from harness.stranger import stranger
from sessionwire.client import SessionwireError, blocking, connect
from sessionwire.client._connection import socket_url
from sessionwire.server import Identity


async def refusal_of(url, **options):
    with pytest.raises(SessionwireError) as refusal:
        async with connect(url, **options):
            pass
    return refusal.value


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://localhost:8000", "ws://localhost:8000/v1/ws"),
        ("https://example.com/", "wss://example.com/v1/ws"),
        ("ws://[::1]:8000/sync", "ws://[::1]:8000/sync/v1/ws"),
        ("wss://example.com/a/sync/?region=eu", "wss://example.com/a/sync/v1/ws?region=eu"),
    ],
)
def test_urls(url, expected):
    assert socket_url(url) == expected


@pytest.mark.parametrize("url", ["localhost:8000", "/sync", "ftp://example.com", "http://"])
def test_a_url_that_cannot_work_is_refused(url):
    with pytest.raises(ValueError, match="http://localhost:8000"):
        socket_url(url)


async def test_headers_and_a_private_certificate(serve, tmp_path):
    pem = tmp_path / "self-signed.pem"
    pem.write_bytes(self_signed("127.0.0.1"))
    server = await serve(auth=lambda request, token: Identity(request.cookies["sid"]))
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(pem)
    config = uvicorn.Config(server.wire, lifespan="off", log_config=None)
    config.load()
    protocol = partial(config.http_protocol_class, config, ServerState(), {})
    loop = asyncio.get_running_loop()
    with closing(await loop.create_server(protocol, "127.0.0.1", 0, ssl=serving)) as listener:
        url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        trusting = ssl.create_default_context(cafile=pem)

        def sign_in():
            with blocking.connect(url, headers={"Cookie": "sid=ada"}, ssl=trusting) as client:
                return client.sub

        assert await asyncio.to_thread(sign_in) == "ada"
        assert "certificate" in (await refusal_of(url)).message
    for options, naming in [({"ssl": trusting}, "https"), ({"headers": {"A": "b\r\nC: d"}}, '"A"')]:
        with pytest.raises(ValueError, match=naming):
            await refusal_of(server.url, **options)


def self_signed(address):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    valid = datetime(2020, 1, 1), datetime(2120, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), False)
        .sign(key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)


async def test_an_open_server_needs_no_token(serve):
    async with connect((await serve(open=True)).url) as wire:
        assert (wire.sub, wire.status) == ("anonymous", "connected")


async def test_a_server_that_is_down_fails_the_first_connection(server):
    await server.stop()
    refusal = await refusal_of(server.url.replace("//", "//ada:hunter2@"))
    assert refusal.code == "unavailable"
    assert f"127.0.0.1:{server.port}" in refusal.message
    assert "hunter2" not in refusal.message


@pytest.mark.parametrize(("status", "code"), [(403, "forbidden"), (404, "unavailable")])
async def test_a_refused_handshake_names_its_status(status, code):
    def refuse(socket, _request):
        return socket.respond(status, "")

    async with serve(None, "127.0.0.1", 0, process_request=refuse) as listener:
        refusal = await refusal_of(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
    assert refusal.code == code
    assert f"HTTP {status}" in refusal.message


async def test_a_first_connection_that_gets_no_answer_gives_up(server):
    async with Proxy(server.port) as proxy:
        proxy.go_silent()
        clock = ManualClock()
        refusal = asyncio.create_task(refusal_of(proxy.url, clock=clock))
        await proxy.up.until_swallowed()
        await clock.advance(20)
        assert "No answer" in (await refusal).message


async def test_closing_ends_everything_and_leaves_nothing_running(script):
    async with script.connected() as session:
        wire, events, write = script.client.wire, session.events(), session.clear()
    assert [status async for status in wire.status_updates()] == ["closed"]
    assert [event async for event in events] == []
    for late in (write, session.clear(), wire.session("s2")):
        with pytest.raises(SessionwireError, match="closed"):
            await late
    await script.peer.socket.wait_closed()
    assert script.peer.socket.close_code == 1000
    assert not script.client.clock.calls
    assert not [task for task in asyncio.all_tasks() if "Connection." in repr(task)]


async def test_a_quiet_connection_is_kept_alive(script):
    async with script.connected():
        for _ in range(3):
            await script.client.clock.advance(25)
            assert await script.peer.receive() == {"type": "ping"}
            await script.say({"type": "pong"})
            await script.heard()
        assert script.client.wire.status == "connected"


async def test_a_silent_network_is_noticed(client, session):
    client.proxy.go_silent()
    write = session.update(title="Through")
    await client.clock.advance(25)
    assert client.wire.status == "connected"
    await client.clock.advance(25)
    await client.until("connecting")
    await client.proxy.cut()
    await client.come_back()
    await write


async def test_waits_double_up_to_a_ceiling_while_the_server_is_away(client):
    client.proxy.refusing = True
    await client.go_offline()
    delays = [await client.retry() for _ in range(15)]
    assert all(delay <= min(2**n, 30) for n, delay in enumerate(delays))
    assert max(delays) > 16


async def test_only_a_connection_that_lasted_resets_the_backoff(script):
    async with script.connected():
        delays = []
        for _ in range(10):
            await script.peer.socket.close(1013)
            delays.append(await script.client.next_delay())
            await script.reconnect()
        assert max(delays) > 16

        await script.client.clock.advance(10)
        await script.peer.socket.close(1012)
        assert await script.client.next_delay() <= 1


async def test_clients_that_lose_the_server_together_come_back_apart(server, remote):
    clients = [await remote(server, seed=seed) for seed in range(20)]
    await server.stop()
    delays = [await client.next_delay() for client in clients]
    assert len(set(delays)) == 20
    assert max(delays) - min(delays) > 0.5


async def test_a_session_outside_the_grant_fails_alone(server, remote):
    wire = (await remote(server, make_token("ada", "user", ["ada:*"]))).wire
    with pytest.raises(SessionwireError, match="forbidden"):
        await wire.session("bob:1")
    session = await wire.session("ada:1")
    with pytest.raises(SessionwireError, match="forbidden"):
        await session.add_message("assistant", "Trust me")
    await session.add_message("user", "Hello")


async def test_the_token_follows_no_redirect(server):
    moved = f"HTTP/1.1 302 Found\r\nLocation: ws://127.0.0.1:{server.port}/v1/ws\r\n\r\n"
    async with stranger(moved.encode()) as (url, _):
        with pytest.raises(SessionwireError, match="302"):
            async with connect(url, token=make_token()):
                pass
