"""The server among real programs: uvicorn, nginx and curl."""

import asyncio
import json
import os
import re
import socket
import sys

import pytest
from websockets.asyncio.client import connect

from harness import SECRET, Peer, Tab, make_token
from harness.docs import blocks, page
from harness.frames import contents
from harness.http import failure, follow, say
from sessionwire.adapters import ai_sdk
from sessionwire.settings import Settings

APP = f"""
import socket, sys, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from sessionwire.server import Sessionwire

wire = Sessionwire(sys.argv[1], secret={SECRET!r})
app = Starlette(routes=[Mount("/sync", wire)], lifespan=wire.lifespan)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[2]))])
"""


@pytest.fixture
async def mounted(tmp_path):
    """An app under plain uvicorn: its process and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", APP, tmp_path / "app.db", str(fd), pass_fds=[fd]
        )
    yield process, url
    if process.returncode is None:
        process.kill()
    await process.wait()


async def check_sockets_and_events(url, api):
    address, origin = f"{url.replace('http', 'ws')}/v1/ws", url.removesuffix("/sync")
    async with connect(address, origin=origin, proxy=None) as client, follow(api, "a:1") as events:
        tab = Tab(Peer(client), "a:1")
        await tab.peer.ask({"type": "hello", "token": make_token()})
        await tab.subscribe()
        await events.until("ready")
        await api.post("/v1/sessions/a:1/ops", json=say("hi"))
        assert await events.until("event") == [await tab.next_event()]


async def test_mounted_behind_nginx_until_sigterm(mounted, nginx, http):
    process, upstream = mounted
    url = await nginx(upstream, mounted=True)
    api = http(url)
    await check_sockets_and_events(url, api)
    assert (await api.get("/v1/openapi.json")).json()["servers"] == [{"url": "/sync"}]
    assert (await api.get("/v1/nothing")).json()["code"] == "not_found"
    module = await api.get("/v1/client/index.js")
    assert module.headers["content-type"].startswith("text/javascript")

    async with follow(api) as events, asyncio.timeout(20):
        await events.until("ready")
        process.terminate()
        assert [message["code"] for message in await events.until()] == ["unavailable"]
        await process.wait()


async def test_the_native_socket_behind_nginx(server, nginx, http):
    url = await nginx(server.url)
    await check_sockets_and_events(url, http(url))


async def test_nginx_leaves_the_limits_to_the_server(serve, nginx, http):
    def setup(wire):
        ai_sdk.add_routes(wire)

        @wire.reply
        async def answer(session, message):
            await session.add_message("assistant", "Hi")

    server = await serve(setup=setup, max_import_bytes="8MiB")
    url = await nginx(server.url)
    api = http(url, make_token("ops", "admin", ["*", "x" * 20_000]))

    texts = [{"type": "text", "text": text} for text in ("x" * 1_200_000, "Hello")]
    chat = [{"id": f"m{n}", "role": "user", "parts": [text]} for n, text in enumerate(texts)]
    assert '"Hi"' in (await api.post("/v1/ai/chat", json={"id": "chat", "messages": chat})).text

    for _ in range(3):
        await api.post("/v1/sessions/large/ops", json=[say("x" * 250_000)] * 4)
    exported = (await api.get("/v1/sessions/large/export")).content
    assert len(exported) > 3_000_000
    assert (await api.put("/v1/sessions/copy/import", content=exported)).is_success

    # The server's own refusals arrive, though it hasn't read the body.
    for client, refusal in (api, (413, "too_large")), (http(url, None), (401, "unauthorized")):
        assert failure(await client.put("/v1/sessions/s/import", content=exported * 5)) == refusal
    (timeout,) = re.findall(r"proxy_read_timeout (\d+)s;", page("deploy/nginx.conf"))
    assert int(timeout) * 1000 > 2 * max(Settings().heartbeat, Settings().hook_timeout)


async def test_curl_alone(server):
    write, listen = blocks("docs/http.md", "sh")
    env = {"PATH": os.environ["PATH"], "URL": server.url, "TOKEN": make_token()}
    options = {"env": env, "stdout": asyncio.subprocess.PIPE}
    script = await asyncio.create_subprocess_exec("sh", "-ec", write, **options)
    ack, acks, history, listed, read = map(json.loads, (await script.communicate())[0].splitlines())
    assert [answer["seq"] for answer in [ack, *acks]] == [1, 2, 3]
    assert "Go in May." in json.dumps(history)
    assert listed["sessions"][0]["title"] == "Rome"
    assert contents(read["state"]) == ["Rome?", "Go in May."]

    curl = await asyncio.create_subprocess_exec("sh", "-c", f"exec {listen}", **options)
    assert (await curl.stdout.readuntil(b'"ready"')).count(b'"type":"event"') == 3
    await server.stop()
    assert await curl.wait() == 0
