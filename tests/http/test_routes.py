"""Reading and writing over HTTP."""

import asyncio
import json

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from harness import make_token
from harness.frames import contents
from harness.http import failure, say
from harness.stores import WatchedStore

OPS = "/v1/sessions/s1/ops"


@pytest.fixture
def api(server, http):
    return http(server.url)


def outcomes(response):
    assert response.status_code == 200
    return [answer.get("code", "ack") for answer in response.json()]


async def test_ops_apply_once_with_an_id_and_each_time_without(api, tab):
    for op in [say("a", id="1"), say("a", id="1"), say("b"), say("b")]:
        assert (await api.post(OPS, json=op)).json()["type"] == "ack"
    await tab.sync()
    assert contents(tab.state) == ["a", "b", "b"]
    read = (await api.get("/v1/sessions/s1")).json()
    assert read == {"session": "s1", **tab.position, "state": tab.state}


async def test_a_refused_op_fails_alone_in_a_long_array(api):
    counts = [{"op": "preferences.update", "args": {"updates": {"n": n}}} for n in range(600)]
    ops = [7, say("x", expect=[[["status"], "idle"]]), *counts]
    assert outcomes(await api.post(OPS, json=ops)) == ["invalid", "conflict", *["ack"] * 600]
    assert (await api.get("/v1/sessions/s1")).json()["state"]["preferences"] == {"n": 599}


async def test_nothing_applies_after_a_store_failure(serve, http, tmp_path):
    class FailsOnce(WatchedStore):
        async def commit(self, writes, node):
            try:
                return await super().commit(writes, node)
            finally:
                self.failure = None

    store = FailsOnce(tmp_path / "s.db")
    api = http((await serve(store)).url)
    store.failure = "before"
    response = await api.post(OPS, json=[say("a")] * 600)
    assert outcomes(response) == ["unavailable"] * 600
    assert response.headers["retry-after"] == "1"
    assert (await api.get("/v1/sessions/s1")).json()["seq"] == 0


async def test_users_have_a_rate_and_services_none(serve, http):
    server = await serve(rate=1, burst=2)
    ada, service = http(server.url, make_token("ada", "user")), http(server.url)
    assert outcomes(await ada.post(OPS, json=[say("a")] * 3)) == ["ack", "ack", "rate_limited"]
    response = await ada.get("/v1/sessions/s1")
    assert (*failure(response), response.headers["retry-after"]) == (429, "rate_limited", "1")
    assert outcomes(await service.post(OPS, json=[say("a")] * 3)) == ["ack"] * 3
    await server.clock.advance(1)
    assert (await ada.get("/v1/sessions/s1")).json()["seq"] == 5


async def test_bad_bodies(api):
    deep = {
        "op": "preferences.update",
        "args": {"updates": json.loads('{"a":' * 40 + "1" + "}" * 40)},
    }
    for body, status, naming in [
        ("", 400, "JSON"),
        ('{"op": NaN}', 400, "JSON"),
        (say("\ud83d"), 400, "JSON"),
        ("[" * 500 + "]" * 500, 400, "deeply"),
        (deep, 400, "deeply"),
        (say("a", session="s2"), 400, "session"),
        (say("a", id=""), 400, "id"),
        ({"op": "nothing"}, 400, "message.add"),
        ({"op": "message.remove", "args": {"messageId": "none"}}, 404, "none"),
        (say("a" * 300_000), 413, "limit"),
        ([0] * 2001, 413, "2000"),
    ]:
        response = await api.post(OPS, content=body if type(body) is str else json.dumps(body))
        assert (response.status_code, naming in response.json()["message"]) == (status, True), body


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 2000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * 0x100001,
    ],
    ids=["declared", "chunked"],
)
async def test_a_large_body_is_refused_before_its_end(server, rest):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b"POST /v1/sessions/s1/ops HTTP/1.1\r\nHost: localhost\r\n" + rest)
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_bad_paths_and_methods(api):
    for path, expected in [
        ("/v1/nothing", (404, "not_found")),
        ("/v1/sessions/s1/", (404, "not_found")),
        (OPS, (405, "invalid")),
        ("/v1/sessions/a%20b", (400, "invalid")),
        ("/v1/sessions/s1%0A", (400, "invalid")),
        ("/v1/sessions/s1/queries/nothing", (400, "invalid")),
        ("/v1/sessions/s1/queries/sessions", (400, "invalid")),
        ("/v1/sessions/s1/queries/history?limit=many", (400, "invalid")),
        ("/v1/sessions?limit=1&limit=2", (400, "invalid")),
        ("/v1/sessions?colour=red", (400, "invalid")),
        ("/v1/sessions/s1/queries/form?formId=7", (404, "not_found")),
    ]:
        assert failure(await api.get(path)) == expected, path


async def test_unusual_session_ids(api):
    for session, written in [(".", "%2E"), ("..", "%2E%2E"), ("a:b@c~", "a:b@c~"), ("~:", "~%3A")]:
        await api.post(f"/v1/sessions/{written}/ops", json=say("a"))
        read = (await api.get(f"/v1/sessions/{written}")).json()
        assert (read["session"], read["seq"]) == (session, 1)


async def test_queries_and_pages(server, api, tab):
    for session in ["s1", "s1", "s2", "t1"]:
        await api.post(f"/v1/sessions/{session}/ops", json=say("a"))
        await server.clock.advance(1)
    history = await api.get("/v1/sessions/s1/queries/history?limit=1")
    assert history.json() == await tab.query("history", limit=1)
    first = (await api.get("/v1/sessions?prefix=s&limit=1")).json()
    second = (await api.get(f"/v1/sessions?prefix=s&cursor={first['cursor']}")).json()
    assert [s["session"] for s in first["sessions"] + second["sessions"]] == ["s2", "s1"]
    blank = await api.get("/v1/sessions?prefix=&label=&cursor=&limit=")
    assert blank.json() == (await api.get("/v1/sessions")).json()
    completed = await api.get("/v1/sessions/s1/queries/completedForms?cursor=5")
    assert completed.json() == await tab.query("completedForms", cursor=5)
    assert len((await api.get("/v1/sessions?limit=02")).json()["sessions"]) == 2
    for spelling, count in [("True", 0), ("1", 0), ("FALSE", 3), ("+false", 3)]:
        waiting = await api.get(f"/v1/sessions?waiting={spelling}&limit=+9")
        assert len(waiting.json()["sessions"]) == count


async def test_the_openapi_document_is_valid_and_true(api):
    document = (await api.get("/v1/openapi.json")).json()
    OpenAPIV31SpecValidator(document).validate()

    def validator(part):
        schema = part["content"]["application/json"]["schema"]
        return Draft202012Validator(schema | {"components": document["components"]})

    post = document["paths"]["/v1/sessions/{session}/ops"]["post"]
    assert validator(post["requestBody"]).is_valid([say("a")])
    assert not validator(post["requestBody"]).is_valid({"op": "message.add", "args": {"x": 1}})
    validator(post["responses"]["200"]).validate((await api.post(OPS, json=[say("a"), 1])).json())
    for path in ["/v1/sessions", "/v1/sessions/{session}", "/readyz"]:
        answer = (await api.get(path.format(session="s1"))).json()
        validator(document["paths"][path]["get"]["responses"]["200"]).validate(answer)
