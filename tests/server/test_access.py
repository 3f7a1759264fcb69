"""Tokens, roles, grants and origins."""

import asyncio
import threading

import httpx
import jwt
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from harness import SECRET, Peer, Tab, make_token, refused
from harness.frames import op, subscribe
from sessionwire.protocol.errors import SessionwireError
from sessionwire.server import Identity


def hello(token):
    return {"type": "hello", "token": token}


@pytest.mark.parametrize(
    ("token", "naming"),
    [
        (None, "needs a token"),
        ("not.a.token", "well-formed token"),
        ("nonsense", "well-formed token"),
        (make_token(secret="another secret, of 32 bytes or more"), "signature is wrong"),
        (jwt.encode({"sub": "eve", "exp": 2**33, "role": "admin"}, None, "none"), "alg"),
        (jwt.encode({}, SECRET, headers={"crit": ["\ud800"]}), "refused"),
        *((make_token()[:-cut], "not a whole") for cut in (1, 3, 43)),
        (make_token(aud="chat"), "audience is not set"),
        (make_token(exp=None), "exp"),
        (make_token(exp=1), "expired"),
        (make_token(exp="never"), "exp"),
        (make_token(exp=2**33 * 1000), "seconds"),
        (make_token(nbf=2**33), "not valid yet"),
        (make_token(sub=None), "sub"),
        (make_token(sub=""), "sub"),
        (make_token(sub="\ud83d"), "refused"),
        (make_token(role="authenticated"), "set role_claim"),
        (make_token(role=["admin"]), "role"),
        (make_token(sessions=[1]), "sessions"),
    ],
    ids=lambda value: value if value and len(value) < 20 else "",
)
async def test_a_bad_token_ends_the_connection(serve, token, naming):
    server = await serve()
    peer = await server.connect()
    await peer.send(hello(token), op("a"))
    code, [error] = await peer.closed()
    assert (code, error["code"]) == (4401, "unauthorized")
    assert naming in error["message"]
    assert (await server.tab()).seq == 0


async def test_hello_comes_first_and_in_time(server):
    rude, silent = await server.connect(), await server.connect()
    await rude.send(subscribe())
    assert (await rude.closed())[0] == 4401
    await server.clock.advance(10)
    assert (await silent.closed())[0] == 4401


async def test_a_token_can_come_as_a_header(server):
    peer = await server.connect(additional_headers={"Authorization": f"bearer {make_token('bo')}"})
    assert (await peer.ask({"type": "hello"}))["sub"] == "bo"


async def test_expiry_ends_an_open_socket_unless_a_fresh_token_came(server):
    soon = server.clock.now() // 1000 + 60
    lapsing, renewing = await server.peer(exp=soon), await server.peer(exp=soon)
    assert (await renewing.ask(hello(make_token(exp=soon + 60))))["expiresAt"] == (soon + 60) * 1000
    await server.clock.advance(60)

    assert (await lapsing.closed())[0] == 4401
    assert (await renewing.ask(op("a")))["type"] == "ack"


async def test_a_fresh_token_must_be_the_same_subjects(server):
    peer = await server.peer("ada")
    await peer.send(hello(make_token("eve")))
    assert (await peer.closed())[0] == 4401


async def test_a_fresh_token_with_fewer_grants_ends_their_subscriptions(server, tab, ada):
    await ada.peer.send(hello(make_token("ada", "user", ["s2"])))
    *_, error, _ = await ada.peer.until("unsubscribed")
    assert (error["code"], error["session"]) == ("forbidden", "s1")
    await tab.op("message.add", type="system", content="not for ada")
    assert await ada.peer.ask({"type": "ping"}) == {"type": "pong"}


async def test_a_user_reaches_granted_sessions_only(serve):
    server = await serve()
    bo = await server.peer("bo", "user", ["*"])
    ada = await server.peer("ada", "user", ["ada:*", "shared"])
    for peer, session in [
        (ada, "bo:1"),
        (ada, "ada"),
        (ada, "shared2"),
        (bo, ada.welcome["profile"]),
    ]:
        for message in [
            subscribe(session),
            op("a", session=session),
            {"type": "query", "id": "q", "session": session, "query": "history"},
            {"type": "presence", "session": session, "data": {}},
        ]:
            assert (await peer.ask(message))["code"] == "forbidden"
    for session in ["ada:1", "shared", ada.welcome["profile"]]:
        assert (await ada.ask(op("a", session=session)))["type"] == "ack"
    assert (await server.peer("ada")).welcome["profile"] == ada.welcome["profile"]
    assert ada.welcome["profile"].startswith("~")


async def test_roles(serve):
    server = await serve()
    viewer, user = await server.tab(role="viewer"), await server.tab(role="user")
    with refused("forbidden", "role user"):
        await viewer.op("message.add", type="user", content="hi")
    with refused("forbidden", "role service"):
        await user.op("session.clear")
    with refused("forbidden"):
        await user.op("message.add", type="assistant", content="I agree")
    assert await viewer.sync() == []


@pytest.mark.parametrize(
    ("settings", "origin", "allowed"),
    [
        ({}, "OWN", True),
        ({}, "https://evil.example", False),
        ({}, "http://127.0.0.1:1", False),
        ({}, "null", False),
        ({}, "http://[", False),
        ({"origins": "HTTPS://App.example:443/, http://b.example"}, "https://app.example", True),
        ({"origins": "https://app.example"}, "http://app.example", False),
        ({"open": True}, "http://localhost:5173", True),
        ({"open": True}, "http://localhost.evil.example", False),
        ({"open": True, "origins": "*"}, "https://evil.example", False),
        ({"open": True}, "null", False),
    ],
)
async def test_origins(serve, path, settings, origin, allowed):
    server = await serve(path=path, **settings)
    try:
        await server.connect(origin=origin.replace("OWN", server.url))
        status = 101
    except InvalidStatus as refusal:
        status = refusal.response.status_code
    assert status == (101 if allowed else 403)


async def test_an_open_server_makes_everyone_an_admin_on_loopback_only(serve, path):
    server = await serve(path=path, open=True)
    peer = await server.connect()
    welcome = await peer.ask({"type": "hello"})
    assert (welcome["sub"], welcome["role"]) == ("anonymous", "admin")
    await Tab(peer, "any").subscribe()

    upgrade = {
        "Host": "rebound.example",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
        "Sec-WebSocket-Version": "13",
    }
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        assert (await http.get(f"{server.url}/v1/ws", headers=upgrade)).status_code == 403


async def test_revocation_ends_open_sockets_and_a_fresh_token_loses_nothing(server, tab, ada):
    await server.wire.revoke("ada")
    missed = await tab.op("message.add", type="system", content="later")
    code, [error] = await ada.peer.closed()
    assert (code, error["code"]) == (4401, "unauthorized")

    await server.clock.advance(1)
    fresh = await server.peer("ada", "user", iat=server.clock.now() // 1000)
    assert await fresh.ask(subscribe(after=ada.position)) == missed


async def test_a_revocation_during_hello_counts_and_then_the_app_decides(serve, path):
    asked, may_answer = asyncio.Event(), asyncio.Event()

    async def auth(request, token):
        asked.set()
        await may_answer.wait()
        return Identity("ada")

    server = await serve(path=path, auth=auth)
    peer = await server.connect()
    await peer.send(hello(None))
    await asked.wait()
    await server.wire.revoke("ada")
    may_answer.set()
    assert (await peer.receive())["code"] == "unauthorized"
    assert (await server.peer()).welcome["sub"] == "ada"


async def test_the_apps_function_sees_the_request(serve, path, http):
    seen = []

    def auth(request, token):
        assert threading.current_thread() is not threading.main_thread()
        seen.append((request.cookies, request.url.query, request.client.host, token))
        return Identity(request.headers["x-name"])

    server = await serve(path=path, auth=auth)
    headers = {"Cookie": "sid=7", "X-Name": "ada", "X-Forwarded-For": "192.0.2.1"}
    url = f"ws://127.0.0.1:{server.port}/v1/ws?prefix=a"
    async with connect(url, additional_headers=headers, proxy=None) as socket:
        assert (await Peer(socket).ask(hello("t")))["sub"] == "ada"
    assert (await http(server.url, "t").get("/v1/sessions?prefix=a", headers=headers)).is_success
    assert seen == [({"sid": "7"}, "prefix=a", "192.0.2.1", "t")] * 2


async def banned(request, token):
    raise SessionwireError("forbidden", "You are banned.")


@pytest.mark.parametrize(
    ("auth", "code", "logged"),
    [
        (lambda request, token: None, "unauthorized", ""),
        (lambda request, token: Identity("ada", expires_at=1), "unauthorized", ""),
        (banned, "forbidden", ""),
        (lambda request, token: {}[token], "unavailable", "KeyError"),
        (lambda request, token: token, "unavailable", "returned a str"),
    ],
)
async def test_the_apps_function_refuses_or_fails(serve, caplog, auth, code, logged):
    caplog.set_level("ERROR")
    peer = await (await serve(auth=auth)).connect()
    assert (await peer.ask(hello(make_token())))["code"] == code
    assert logged in caplog.text and make_token() not in caplog.text


async def test_a_refused_hello_closes_the_socket_whatever_its_code(serve):
    server = await serve(auth=banned)
    peer = await server.connect()
    await peer.send(hello(None))
    assert (await peer.closed())[0] == 4401


async def test_an_apps_function_that_hangs_is_unavailable(serve):
    server = await serve(auth=lambda request, token: asyncio.Event().wait(), hello_timeout="50ms")
    peer = await server.connect()
    await peer.send(hello(None))
    assert (await peer.closed())[0] == 1013
