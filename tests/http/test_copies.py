"""Export, import and fork."""

import copy
import json
from pathlib import Path

import pytest

from harness import make_token, refused
from harness.docs import blocks
from harness.frames import contents
from harness.http import failure

FIXTURE = Path(__file__).with_name("export-1.json")
SCHEMA = {
    "properties": {"name": {"type": "string"}, "born": {"type": "string", "x-sensitive": True}},
    "required": ["name"],
}


@pytest.fixture
async def server(serve):
    return await serve(state_messages=3)


@pytest.fixture
def admin(server, http):
    return http(server.url, make_token(role="admin"))


@pytest.fixture
async def lived_in(tab):
    for n in range(5):
        await tab.op("message.add", type="user", content=f"m{n}")
    for form in ("done", "draft"):
        data = {"name": "Ada", "born": "in 1815"}
        await tab.op("form.start", formId=form, formType="lead", schema=SCHEMA, data=data)
    await tab.op("form.complete", formId="done")
    await tab.op("form.fail", formId="draft", errors={"name": "Taken."})
    await tab.op("component.register", componentId="cart", type="cart", keep=True)
    await tab.op("component.register", componentId="picker", type="picker")
    await tab.op("command.record", agent="qa", command="review")
    await tab.op("context.update", updates={"user": {"email": "ada@example.com"}})
    await tab.op("message.add", type="assistant", content="Half", streaming=True)
    return tab


async def history(tab):
    return contents(await tab.query("history", limit=100))


async def test_an_export_comes_back_whole_and_lives_on(server, admin, lived_in):
    exported = (await admin.get("/v1/sessions/s1/export")).json()
    waiting = await server.tab("s2")
    answer = (await admin.put("/v1/sessions/s2/import", json=exported)).json()
    assert answer == {"session": "s2", "seq": lived_in.seq, "at": server.clock.now()}

    expected = copy.deepcopy(lived_in.state) | {"id": "s2"}
    expected["messages"][-1]["status"] = "interrupted"
    assert await waiting.sync() == []
    assert (waiting.state, waiting.seq) == (expected, lived_in.seq)
    await server.restart()
    tab = await server.tab("s2")
    assert tab.state == expected
    assert await history(tab) == ["m0", "m1", "m2", "m3", "m4", "Half"]
    assert (await server.wire.sessions("s2"))["sessions"][0]["title"] == "m0"

    assert (await tab.op("message.add", type="user", content="on"))["seq"] == lived_in.seq + 1
    await tab.op("message.update", messageId=exported["messages"][0]["id"], content="edited")
    assert await history(tab) == ["edited", "m1", "m2", "m3", "m4", "Half", "on"]
    await tab.op("form.set", formId="draft", field="name", value="Grace")
    assert tab.state["forms"]["draft"]["validation"]["errors"] == {}


async def test_a_copys_timers_run_unasked(server, lived_in):
    await server.wire.fork("s1", to="s2")
    await server.wire.erase("s1")
    await server.restart()
    tab = await server.tab("s2")
    await server.clock.advance(hours=2)
    await tab.next_event(), await tab.sync()
    assert (list(tab.state["components"]), list(tab.state["forms"])) == (["cart"], ["draft"])
    assert (await tab.query("form", formId="done"))["data"] == {"name": "Ada"}
    assert b"in 1815" not in server.stored_bytes()
    assert b"ada@example.com" not in server.stored_bytes()


async def test_a_fork_ends_at_the_named_message(server, admin, lived_in):
    second = (await lived_in.query("history"))["messages"][1]["id"]
    answer = (await admin.post("/v1/sessions/s1/fork", json={"upTo": second})).json()
    assert answer["session"].startswith("s1~")
    fork = await server.tab(answer["session"])
    assert contents(fork.state) == ["m0", "m1"]
    assert fork.state["metadata"].items() >= {"forkedFrom": "s1", "messageCount": 2}.items()
    await fork.op("message.add", type="user", content="another way")
    assert await lived_in.sync() == []
    assert (await admin.post("/v1/sessions/s1/fork")).status_code == 200


async def test_a_user_can_not_retry_away_an_assignees_answer_in_a_copy(server, tab, ada):
    await ada.op("message.add", type="user", content="Help", messageId="before")
    await tab.op("session.update", assignee="Grace")
    await tab.op("message.add", type="assistant", content="Here I am")
    await ada.op("message.add", type="user", content="Thanks", messageId="after")
    await server.wire.fork("s1", to="whole")
    await server.wire.fork("s1", to="short", up_to="before")
    whole, short = [await server.tab(copy, "ada", "user") for copy in ("whole", "short")]
    with refused("conflict"):
        await whole.op("message.retry", messageId="before")
    await whole.op("message.retry", messageId="after")
    await short.op("message.retry", messageId="before")


async def test_a_copy_takes_every_part_that_an_op_takes(server, tab):
    parts = [
        {"id": "own", "type": "pizza", "size": "large", "state": {"baked": True}},
        {"id": "file", "type": "file", "url": "/a", "mediaType": "text/plain", "filename": None},
    ]
    await tab.op("message.add", type="assistant", parts=parts)
    await server.wire.fork("s1", to="s2")
    assert (await server.tab("s2")).state["messages"] == tab.state["messages"]


async def test_a_copy_keeps_the_backends_errors_apart_from_the_schemas(server, tab):
    schema = {"properties": {"a": {}, "b": {}, "c": {}}, "dependentRequired": {"a": ["b", "c"]}}
    await tab.op("form.start", formId="f", formType="t", schema=schema, data={"a": 1})
    await tab.op("form.submit", formId="f")
    await tab.op("form.fail", formId="f", errors={"b": "Ask your bank."})
    await server.wire.fork("s1", to="s2")
    fork = await server.tab("s2")
    assert fork.state["forms"] == tab.state["forms"]
    assert fork.state["forms"]["f"]["validation"]["errors"].keys() == {"b", "c"}
    await fork.op("form.set", formId="f", field="a", value=None)
    assert fork.state["forms"]["f"]["validation"]["errors"] == {"b": "Ask your bank."}


async def test_an_agent_never_hands_over_to_itself(server):
    document = json.loads(FIXTURE.read_bytes())
    document["state"]["workflow"]["agentTransitions"] = [{"from": "a", "to": "@A", "timestamp": 1}]
    await server.wire.import_session("s1", document)
    assert (await server.wire.workflows())["handovers"] == []


async def test_what_can_not_be_copied(server, admin, lived_in):
    await server.wire.erase("old")
    for path, body, expected in [
        ("s1", {"to": "s1"}, (409, "conflict")),
        ("s1", {"to": "old"}, (409, "conflict")),
        ("s1", {"to": "a b"}, (400, "invalid")),
        ("s1", {"upTo": "none"}, (404, "not_found")),
        ("unused", {}, (404, "not_found")),
        ("old", {}, (410, "gone")),
    ]:
        assert failure(await admin.post(f"/v1/sessions/{path}/fork", json=body)) == expected
    assert [each["session"] for each in (await server.wire.sessions())["sessions"]] == ["s1"]


@pytest.mark.parametrize(
    ("role", "grants", "method", "path"),
    [
        ("user", ["*"], "GET", "s1/export"),
        ("user", ["*"], "POST", "s1/fork"),
        ("service", ["s1"], "POST", "s1/fork"),
        ("service", ["s2"], "GET", "s1/export"),
        ("service", ["*"], "PUT", "s2/import"),
        ("service", ["*"], "DELETE", "s1"),
        ("admin", ["s2"], "DELETE", "s1"),
        ("admin", ["s1"], "PUT", "s2/import"),
    ],
)
async def test_roles_and_grants(server, http, role, grants, method, path):
    client = http(server.url, make_token(role=role, sessions=grants))
    assert failure(await client.request(method, f"/v1/sessions/{path}")) == (403, "forbidden")


@pytest.mark.parametrize("version", [1, 2, 3, 4])
async def test_every_version_is_still_read(server, version):
    """Never rewrite a fixture. A new version gets one of its own."""
    fixture = FIXTURE.with_name(f"export-{version}.json")
    stored = json.loads(fixture.read_bytes())
    as_windows_saves_it = fixture.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    await server.wire.import_session("s1", as_windows_saves_it)
    again = await server.wire.export_session("s1")
    for message in (stored["messages"][-1], stored["state"]["messages"][-1]):
        message["status"] = "interrupted"
    assert again.items() >= (stored | {"at": server.clock.now(), "version": 4}).items()


async def test_a_bad_file_names_the_place_and_imports_nothing(server, admin):
    draft = ("state", "forms", "draft")
    for path, value, naming in [
        (("version",), 5, "Upgrade"),
        (("version",), 0, "version"),
        (("components",), [{"id": "c"}], "components[0]"),
        (("state", "context", "session", "interactionCount"), 2**53, "interactionCount"),
        (("messages", 1, "parts"), [5], "messages[1].parts[0]"),
        (("state", "components", "picker", "metrics"), 1, "state.components.picker"),
        ((*draft, "progress"), None, "state.forms.draft"),
        (("format",), "other", "format"),
        (("seq",), 10**15, "seq"),
        (("messages", 3, "timestamp"), "noon", "messages[3].timestamp"),
        (("messages", 3, "id"), "~1", "messages[3]"),
        (("messages", 3, "id"), "", "messages[3]"),
        (("messages", 2, "content"), {}, "messages[2]"),
        (("messages", 1, "parts"), [{"id": "p", "type": "text"}], "messages[1]"),
        (("messages", 0, "content"), "x" * 2**20, "messages[0]"),
        (("state", "context", "business"), [], "state.context.business"),
        (("state", "preferences"), {"a": json.loads("[" * 99 + "]" * 99)}, "state.preferences"),
        (("state", "metadata", "title"), "x" * 2000, "title"),
        ((*draft, "schema"), {"type": "array"}, "state.forms.draft"),
        ((*draft, "status"), "completed", "state.forms.draft"),
        (("sensitiveFields", "draft"), [[1]], "state.forms.draft"),
        (("state", "workflow", "commandHistory"), [5], "state.workflow.commandHistory"),
    ]:
        parent = document = json.loads(FIXTURE.read_bytes())
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        answer = await admin.put("/v1/sessions/s1/import", json=document)
        assert answer.status_code in (400, 413), path
        assert naming in answer.json()["message"]
    for text, naming in [(b'{\n"format": ', "line 2"), (b"[]", "neither"), (b"\xff", "utf-8")]:
        assert naming in (await admin.put("/v1/sessions/s1/import", content=text)).text
    assert (await server.tab()).seq == 0


async def test_versions_and_marks_are_imported_whole_or_not_at_all(server, admin, http):
    fixture = FIXTURE.with_name("export-3.json").read_bytes()
    for path, value, naming in [
        (("versions",), [], "each version once"),
        (("versions", 0, "messages"), [], "versions[0].messages"),
        (("versions", 0, "messages", 0, "version"), 2, "each version once"),
        (("versions", 0, "messages", 0, "id"), "nobody", "no message"),
        (("versions", 0, "messages", 1, "id"), "notice", "repeated"),
        (("versions", 1, "messages", 1, "content"), {}, "versions[1].messages[1]"),
        (("versions", 1, "messages", 1, "timestamp"), "noon", "versions[1]"),
        (("messages", 0, "earlierTools"), [{"version": 1, "part": {}}], "earlierTools"),
        (("order",), ["q1"], "order"),
        (("readMarks",), {"ada": 8}, "readMarks"),
        (("arrivals", "b1"), -1, "arrivals"),
        (("order",), json.loads(fixture)["order"][::-1], "order"),
    ]:
        parent = document = json.loads(fixture)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        answer = await admin.put("/v1/sessions/s1/import", json=document)
        assert answer.status_code == 400, path
        assert naming in answer.json()["message"]

    await admin.put("/v1/sessions/s1/import", content=fixture)
    for sub, unread in [("ada", 1), ("bob", 3)]:  # Ada had read all but the last answer.
        listing = await http(server.url, make_token(sub, "user")).get("/v1/sessions")
        assert [each["unread"] for each in listing.json()["sessions"]] == [unread]
    tab = await server.tab()
    await tab.op("message.switch", messageId="q1", version=1)
    await tab.op("message.switch", messageId="q2", version=1)
    assert await history(tab) == ["Tea?", "Yes", "Refund it", "Refunded", "Closing soon"]


async def test_the_limits_hold_for_imports(serve, http):
    for limit in ("max_import_bytes", "max_state_bytes", "max_forms", "max_components"):
        admin = http((await serve(**{limit: 1})).url, make_token(role="admin"))
        answer = await admin.put("/v1/sessions/s1/import", content=FIXTURE.read_bytes())
        assert failure(answer) == (413, "too_large")


async def test_the_example(server, tab):
    await tab.op("message.add", type="user", content="Hi", messageId="m1")
    await tab.op("message.add", type="assistant", content="Hello")
    exec(blocks("docs/storage.md", "python")[0], names := {"wire": server.wire})
    await names["rearrange"]()
    assert contents((await server.tab("s1-again")).state) == ["Hi"]
    assert contents((await server.tab("kept")).state) == ["Hi", "Hello"]
    with refused("gone"):
        await server.tab()
