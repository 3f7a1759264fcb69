"""Importing a workflow: from an AIOX session file, and as part of an export."""

import json

import pytest

from harness import make_token
from harness.docs import blocks
from harness.http import failure

NOON = 1_766_664_000  # 2025-12-25T12:00:00Z
FILE = {
    "sessionType": "workflow",
    "currentAgent": "dev",
    "previousAgent": "qa",
    "commandHistory": [
        {"command": "gate", "agent": "qa", "timestamp": NOON, "success": False},
        {"command": "fix", "agent": "dev", "timestamp": NOON + 9, "success": True},
    ],
    "agentTransitions": [{"from": "qa", "to": "dev", "timestamp": NOON + 5}],
    "createdAt": NOON - 60,
    "lastUpdated": NOON + 9,
}


@pytest.fixture
def api(server, http):
    return http(server.url, make_token(role="admin"))


async def imported(api, document, session="s1"):
    response = await api.put(f"/v1/sessions/{session}/import", json=document)
    assert response.is_success, response.text
    return (await api.get(f"/v1/sessions/{session}/export")).json()["state"]["workflow"]


async def assert_refused(api, document, place):
    response = await api.put("/v1/sessions/bad/import", json=document)
    assert failure(response) == (400, "invalid"), place
    assert f'"{place}"' in response.json()["message"]


async def test_work_goes_on_from_a_file(server, api):
    assert await imported(api, FILE) == {
        "sessionType": "workflow",
        "commandCount": 2,
        "currentAgent": "dev",
        "previousAgent": "qa",
        "commandHistory": [
            each | {"timestamp": each["timestamp"] * 1000} for each in FILE["commandHistory"]
        ],
        "agentTransitions": [{"from": "qa", "to": "dev", "timestamp": (NOON + 5) * 1000}],
        "createdAt": (NOON - 60) * 1000,
        "lastUpdated": (NOON + 9) * 1000,
    }
    greeting = await (await server.tab()).query("greeting", agent="qa")
    assert greeting["continuingFrom"] == {"agent": "dev", "command": "fix"}
    assert greeting["cycle"] == ["qa", "dev", "qa"]
    found = (await api.get("/v1/workflows")).json()
    assert found["handovers"] == [{"from": "qa", "to": "dev", "count": 1}]


async def test_the_file_in_the_docs(api):
    workflow = await imported(api, json.loads(blocks("docs/workflows.md", "json")[0]))
    assert workflow["commandHistory"][0]["timestamp"] == workflow["lastUpdated"]
    assert workflow["createdAt"] == workflow["lastUpdated"] - 60_000


async def test_every_spelling_of_a_time(api):
    times = [NOON, float(NOON), NOON * 1000, str(NOON), f" {NOON}000 ", f"{NOON}.0"]
    times += ["2025-12-25T12:00:00.000Z", "2025-12-25T09:00:00-03:00", "2025-12-25 12:00"]
    history = [{"command": "c", "timestamp": time} for time in times]
    workflow = await imported(api, {"commandHistory": history})
    assert [each["timestamp"] for each in workflow["commandHistory"]] == [NOON * 1000] * len(times)


async def test_a_file_that_was_kept_by_hand(server, api):
    document = {
        "sessionType": "New",
        "currentAgent": "@Dev ",
        "previousAgent": None,
        "commandHistory": [
            {"command": "gate", "agent": "@QA", "success": None, "error": {"code": 2}, "ms": 7},
            None,
            " fix ",
        ],
        "agentTransitions": [{"from": None, "to": "qa"}, {"from": "QA", "to": "qa"}],
        "createdAt": "",
        "story": "1.2",
    }
    now = server.clock.now()
    gate = {"command": "gate", "agent": "qa", "success": False, "error": '{"code":2}'}
    fix = {"command": "fix", "agent": "dev", "success": True}
    assert await imported(api, document) == {
        "sessionType": "existing",
        "commandCount": 2,
        "currentAgent": "dev",
        "commandHistory": [gate | {"timestamp": now}, fix | {"timestamp": now}],
        "agentTransitions": [],
        "createdAt": now,
        "lastUpdated": now,
    }


async def test_a_long_file_keeps_its_end_and_implies_its_agents(server, api):
    transitions = [{"from": f"a{n}", "to": f"a{n + 1}"} for n in range(60)]
    history = [f"c{n}" for n in range(70)]
    workflow = await imported(api, {"commandHistory": history, "agentTransitions": transitions})
    assert (workflow["sessionType"], workflow["commandCount"]) == ("workflow", 70)
    assert (workflow["previousAgent"], workflow["currentAgent"]) == ("a59", "a60")
    tab = await server.tab()
    await tab.op("command.record", agent="qa", command="next")
    workflow = tab.state["workflow"]
    assert [each["command"] for each in workflow["commandHistory"]] == [*history[21:], "next"]
    assert len(workflow["agentTransitions"]) == 50


async def test_a_fault_names_its_place_and_nothing_is_imported(server, api):
    good = FILE["commandHistory"][0]
    faults = [
        ({"sessionType": "busy"}, "sessionType"),
        ({"currentAgent": 7}, "currentAgent"),
        ({"commandHistory": {}}, "commandHistory"),
        ({"commandHistory": [good, 7]}, "commandHistory[1]"),
        ({"commandHistory": [{"agent": "qa"}]}, "commandHistory[0].command"),
        ({"commandHistory": [good | {"agent": "@"}]}, "commandHistory[0].agent"),
        ({"commandHistory": [good | {"success": "no"}]}, "commandHistory[0].success"),
        ({"commandHistory": [good | {"timestamp": "25/12/25"}]}, "commandHistory[0].timestamp"),
        ({"agentTransitions": ["qa"]}, "agentTransitions[0]"),
        ({"agentTransitions": [{"from": "qa"}]}, "agentTransitions[0].to"),
    ]
    times = [True, -1, [], 10**15, "9" * 400, "0001-01-01T00:00:00+23:00", "NaN"]
    for fault, place in faults + [({"createdAt": time}, "createdAt") for time in times]:
        await assert_refused(api, FILE | fault, place)
    assert (await server.wire.sessions())["sessions"] == []


async def test_an_exported_workflow_comes_back_the_same_or_is_refused(api, tab):
    await tab.op("command.record", agent="qa", command="gate", result=["x" * 20_000], error="Red")
    await tab.op("command.record", agent="dev", command="fix", result={"a": None})
    await tab.op("command.undo")
    export, workflow = (await api.get("/v1/sessions/s1/export")).json(), tab.state["workflow"]
    assert await imported(api, export, "s2") == workflow

    good = workflow["commandHistory"][1]
    for fault, place in [
        ({"extra": 1}, ""),
        ({"sessionType": []}, ".sessionType"),
        ({"commandCount": True}, ".commandCount"),
        ({"currentAgent": None}, ".currentAgent"),
        ({"lastUpdated": "now"}, ".lastUpdated"),
        ({"commandHistory": [good] * 51}, ".commandHistory"),
        ({"commandHistory": [good, good | {"agent": ""}]}, ".commandHistory[1].agent"),
        ({"commandHistory": [good | {"error": 1}]}, ".commandHistory[0].error"),
        ({"agentTransitions": [{"from": "a", "to": "b"}]}, ".agentTransitions[0].timestamp"),
    ]:
        export["state"]["workflow"] = workflow | fault
        await assert_refused(api, export, f"state.workflow{place}")


async def test_a_file_of_turns_and_last_commands(api):
    at = NOON * 1000
    document = {
        "startTime": at,
        "lastActivity": at + 9,
        "agentSequence": [
            {"agentId": "po", "agentName": "Po", "activatedAt": at + 1, "lastCommand": "draft"},
            {"agentId": "dev", "activatedAt": at + 2, "lastCommand": None},
            {"agentId": "dev", "activatedAt": at + 4, "lastCommand": "draft"},
        ],
        "taskHistory": [
            {"task": "build", "completedAt": at + 3, "success": False, "agentId": None}
        ],
        "lastCommands": ["draft", "*build", "draft", "*push"],
    }
    workflow = await imported(api, document)
    assert [(c["agent"], c["command"], c["success"]) for c in workflow["commandHistory"]] == [
        ("po", "draft", True),
        ("dev", "build", False),
        ("dev", "draft", True),
        ("dev", "push", True),
    ]
    assert workflow["agentTransitions"] == [{"from": "po", "to": "dev", "timestamp": at + 2}]
    assert (workflow["currentAgent"], workflow["createdAt"]) == ("dev", at)

    both = FILE | {"lastCommands": ["fix", "push"], "agentSequence": ["qa", "dev"]}
    workflow = await imported(api, both, "s2")
    assert [c["command"] for c in workflow["commandHistory"]] == ["gate", "fix", "push"]
    assert len(workflow["agentTransitions"]) == 1

    turns = [{"agentId": "po", "lastCommand": name} for name in ("old", "b", "c")]
    workflow = await imported(api, {"agentSequence": turns, "lastCommands": list("cabcd")}, "s3")
    assert [c["command"] for c in workflow["commandHistory"]] == ["old", *"cabcd"]
    await assert_refused(api, {"agentSequence": [{"agentName": "Po"}]}, "agentSequence[0].agentId")
