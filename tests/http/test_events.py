"""Server-sent events."""

import asyncio
import socket

import pytest

from harness import make_token
from harness.frames import types
from harness.http import Events, failure, follow
from harness.peer import patched


async def test_follow_and_resume(server, http, tab):
    api = http(server.url)
    async with follow(api) as events:
        snapshot, _ = await events.until("ready")
        assert events.last_id == "0:0"
        event = await tab.op("message.add", type="user", content='a\n\ndata: "},{"')
        assert await events.until("event") == [event]
    assert events.last_id == f"1:{event['at']}"
    assert patched(None, snapshot["patch"] + event["patch"]) == tab.state

    missed = [await tab.op("message.add", type="user", content=text) for text in "bc"]
    async with follow(api, after=events.last_id) as events:
        *caught_up, ready = await events.until("ready")
    assert (caught_up, ready["resumed"]) == (missed, True)
    async with follow(api, after="99:99") as events:
        assert types(await events.until("ready")) == ["snapshot", "ready"]


async def test_a_made_up_position_is_refused_and_head_ends(server, http):
    api, path = http(server.url), "/v1/sessions/s1/events"
    assert failure(await api.get(path, headers={"Last-Event-ID": "7"})) == (400, "invalid")
    assert (await api.head(path)).headers["content-type"].startswith("text/event-stream")


async def test_a_poll_ends_once_it_has_caught_up(server, http, tab):
    api, path = http(server.url, make_token("ada", "user")), "/v1/sessions/s1/events?follow="
    event = await tab.op("message.add", type="user", content="a")
    response = await api.get(path + "false", headers={"Last-Event-ID": "0:0"})
    first, ready = await Events(response).until()
    assert (first, ready["type"], response.headers.get("connection")) == (event, "ready", None)
    assert failure(await api.get(path + "no")) == (400, "invalid")
    assert (await api.get(path + "false&team=a&team=b")).status_code == 200  # For an app's `auth`.
    assert failure(await api.get(path + "false&follow=true")) == (400, "invalid")


async def test_the_welcome_is_the_sockets_and_a_request_can_name_its_subject(server, http):
    api = http(server.url, make_token("adä", "user"))
    welcome = (await api.get("/v1/welcome", headers={"Sessionwire-Subject": "ad%C3%A4"})).json()
    assert (welcome["sub"], welcome["role"], welcome["now"]) == ("adä", "user", server.clock.now())
    assert welcome["limits"]["window"] == 2000
    other = await api.get("/v1/welcome", headers={"Sessionwire-Subject": "bo"})
    assert failure(other) == (401, "unauthorized")


async def test_a_quiet_stream_gets_comments(server, http):
    async with follow(http(server.url)) as events:
        await events.until("ready")
        await server.clock.advance(25)
        assert [await anext(events.lines) for _ in range(2)] == ["", ": keep-alive"]


@pytest.mark.parametrize("cause", ["expired", "revoked", "shutting down"])
async def test_the_last_message_says_why_it_ends(server, http, cause):
    token = make_token("ada", "user", exp=server.clock.now() // 1000 + 60)
    async with follow(http(server.url, token)) as events:
        await events.until("ready")
        await {
            "expired": lambda: server.clock.advance(60),
            "revoked": lambda: server.wire.revoke("ada"),
            "shutting down": server.stop,
        }[cause]()
        [error] = await events.until()
    assert cause in error["message"]


async def test_a_stalled_reader_is_cut_off_and_holds_nobody_up(serve):
    server = await serve(max_backlog_bytes="64KiB")
    tab = await server.tab()
    stalled = socket.socket()
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    stalled.connect(("127.0.0.1", server.port))
    reader, writer = await asyncio.open_connection(sock=stalled)
    writer.write(
        b"GET /v1/sessions/s1/events HTTP/1.1\r\nHost: localhost\r\n"
        b"Authorization: Bearer %b\r\n\r\n" % make_token().encode()
    )
    await reader.readuntil(b'"ready"')
    for n in range(50):
        await tab.op("preferences.update", updates={"big": f"{n:200000}"})
    async with asyncio.timeout(20):
        assert (await reader.read()).count(b'"type":"event"') < 50
    writer.close()


async def test_a_user_has_only_so_many_streams(serve, http):
    server = await serve(max_subscriptions=1)
    ada, bo = (http(server.url, make_token(sub, "user")) for sub in ("ada", "bo"))
    service, path = http(server.url), "/v1/sessions/s2/events"
    async with follow(ada), follow(bo), follow(service), follow(service):
        assert [(await ada.head(path)).status_code for _ in range(2)] == [413, 413]
    async with asyncio.timeout(20):
        while not (await ada.head(path)).is_success:
            await server.clock.advance(1)  # Refills her rate.
