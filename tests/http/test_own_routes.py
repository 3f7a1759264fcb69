"""Routes that an app adds with `wire.add_route`."""

import asyncio

import pytest
from starlette.responses import PlainTextResponse

from harness import make_token
from harness.docs import blocks
from harness.http import failure, say
from sessionwire.protocol import SessionwireError
from sessionwire.server import ConfigurationError, Sessionwire

ADA = make_token("ada", "user", ["ada:*"])


def the_docs_route(wire):
    [example] = [code for code in blocks("docs/embedding.md", "python") if "add_route" in code]
    exec(example, {"wire": wire})


@pytest.fixture
def serving(serve, http):
    """Serves a handler at POST /own, and gives the server and ada's client."""

    async def serving(handler, **settings):
        server = await serve(setup=lambda wire: wire.add_route("post", "/own", handler), **settings)
        return server, http(server.url, ADA)

    return serving


async def test_a_route_acts_as_its_caller_behind_the_apis_guards(serve, http):
    server = await serve(setup=the_docs_route)
    ada = http(server.url, ADA)
    assert failure(await http(server.url, None).post("/wave/ada:1")) == (401, "unauthorized")
    for refused in [
        await ada.post("/wave/bo:1"),
        await ada.post("/wave/ada:1", headers={"Origin": "https://elsewhere.example"}),
        await http(server.url, make_token("bo", "viewer")).post("/wave/ada:1"),
    ]:
        assert failure(refused) == (403, "forbidden")
    assert (await ada.get("/wave/ada:1")).status_code == 405
    assert (await ada.post("/wave/ada:1")).json() == {"messages": 1}
    assert (await ada.get("/v1/sessions/ada:1")).json()["state"]["messages"][0]["by"] == "ada"


async def test_hooks_see_a_routes_ops(serve, http):
    def refuse(op):
        raise SessionwireError("forbidden", f"No waving, {op.who.sub}.")

    server = await serve(setup=lambda wire: (the_docs_route(wire), wire.before("*")(refuse)))
    assert (await http(server.url, ADA).post("/wave/ada:1")).json()["message"] == "No waving, ada."


async def test_each_op_counts_toward_the_rate(serving):
    async def handler(call):
        await call.apply("ada:1", *[say("Hi")] * 5)

    server, ada = await serving(handler, rate=1, burst=3)
    assert failure(await ada.post("/own")) == (429, "rate_limited")
    assert len((await server.wire.session("ada:1")).state["messages"]) == 3


@pytest.mark.parametrize(
    ("result", "status", "text"),
    [(None, 204, ""), ([1], 200, "[1]"), (PlainTextResponse("Made", 201), 201, "Made")],
)
async def test_what_a_handler_returns(serving, result, status, text):
    async def handler(call):
        return result

    response = await (await serving(handler))[1].post("/own")
    assert (response.status_code, response.text) == (status, text)


async def test_a_handlers_fault_is_logged_and_not_shown(serving, caplog):
    async def handler(call):
        if await call.body(10):
            raise KeyError("a secret")
        return object()

    _, ada = await serving(handler)
    assert failure(await ada.post("/own", content="x" * 11)) == (413, "too_large")
    for content, logged in [("x", "a secret"), ("", "TypeError")]:
        response = await ada.post("/own", content=content)
        assert failure(response) == (500, "damaged")
        assert (logged in response.text, logged in caplog.text) == (False, True)


@pytest.mark.parametrize("ending", ["revoked", "expired"])
async def test_a_call_loses_its_rights_with_its_token(serving, http, ending):
    began, go_on = asyncio.Event(), asyncio.Event()

    async def handler(call):
        began.set()
        await go_on.wait()
        await call.apply("s1", say("Hi"))

    server, _ = await serving(handler)
    token = make_token("ada", "user", exp=server.clock.now() // 1000 + 60)
    posting = asyncio.create_task(http(server.url, token).post("/own"))
    await began.wait()
    await (server.wire.revoke("ada") if ending == "revoked" else server.clock.advance(61))
    go_on.set()
    assert failure(await posting) == (401, "unauthorized")


async def test_follow_translates_a_subscription(serving):
    class Types:
        finished = False

        def translate(self, message):
            self.finished = message["type"] == "replied"
            return f"data: {message['type']}\n\n".encode()

    async def handler(call):
        await call.apply("ada:1", say("Hi"))
        return call.follow("ada:1", Types(), {"X-Own": "1"})

    response = await (await serving(handler))[1].post("/own")
    assert response.text.split()[1::2] == ["snapshot", "ready", "replied"]
    assert response.headers["x-own"] == "1"


@pytest.mark.parametrize(
    ("size", "count", "last"), [(1, 70, "message-ended"), (20_000, 3, "error")]
)
async def test_a_translators_replica_counts_by_the_text_that_it_gains(
    serving, monkeypatch, size, count, last
):
    monkeypatch.setattr("sessionwire.transport.accounts.MAX_BACKLOGS", 0.03)

    class Names:
        finished = False

        def translate(self, message):
            name = message.get("name", message["type"])
            self.finished = name in ("message-ended", "error")
            return f"{name}\n".encode()

    async def handler(call):
        return call.follow("ada:1", Names(), {})

    server, ada = await serving(handler, max_backlog_bytes="1MiB")
    tab = await server.tab("ada:1")
    await tab.op("message.add", messageId="m", type="assistant", streaming=True)
    async with ada.stream("POST", "/own") as response:
        for _ in range(count):
            await tab.op("message.append", messageId="m", text="x" * size)
        await tab.op("message.end", messageId="m")
        assert (await response.aread()).split()[-1].decode() == last


async def test_a_route_that_could_not_work_is_refused(tmp_path):
    async def handler(call):
        return None

    wire = Sessionwire(tmp_path / "s.db", open=True)
    wire.add_route("GET", "/own/{a}", handler)
    wire.add_route("POST", "/own/{a}", handler)
    for method, path, cause in [
        ("get", "/own/{a}", "already"),
        ("PUT", "/own/{b}", "already"),
        ("GET", "own", "start with"),
        ("GET", "/v1/sessions/{id}", "API"),
        ("GET", "/v1/openapi.json", "API"),
        ("GET", "/v1/client/own.js", "API"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            wire.add_route(method, path, handler)
    async with wire.lifespan():
        with pytest.raises(ConfigurationError, match="before the server starts"):
            wire.add_route("GET", "/late", handler)


async def test_a_route_never_hides_one_of_the_api(serve, http):
    async def handler(call):
        return "own"

    server = await serve(setup=lambda wire: wire.add_route("GET", "/{rest:path}", handler))
    client = http(server.url)
    assert (await client.get("/anything")).json() == "own"
    assert (await client.get("/v1/sessions")).json()["sessions"] == []
