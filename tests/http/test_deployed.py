"""The server among real programs: uvicorn, nginx and curl."""

import asyncio
import json
import os
import socket
import sys

import pytest
from websockets.asyncio.client import connect

from harness import SECRET, Peer, Tab, make_token
from harness.docs import blocks
from harness.frames import contents
from harness.http import follow, say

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


async def test_curl_alone(server):
    write, listen = blocks("docs/http.md", "sh")
    env = {"PATH": os.environ["PATH"], "URL": server.url, "TOKEN": make_token()}
    options = {"env": env, "stdout": asyncio.subprocess.PIPE}
    script = await asyncio.create_subprocess_exec("sh", "-ec", write, **options)
    ack, acks, history, page, read = map(json.loads, (await script.communicate())[0].splitlines())
    assert [answer["seq"] for answer in [ack, *acks]] == [1, 2, 3]
    assert "Go in May." in json.dumps(history)
    assert page["sessions"][0]["title"] == "Rome"
    assert contents(read["state"]) == ["Rome?", "Go in May."]

    curl = await asyncio.create_subprocess_exec("sh", "-c", f"exec {listen}", **options)
    assert (await curl.stdout.readuntil(b'"ready"')).count(b'"type":"event"') == 3
    await server.stop()
    assert await curl.wait() == 0
