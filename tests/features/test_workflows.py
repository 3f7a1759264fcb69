import ast
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import pairwise
from statistics import mean

import pytest

from harness import SECRET, refused
from harness.docs import blocks
from harness.frames import send_all
from sessionwire.features.workflows import tally
from sessionwire.protocol import SessionwireError
from sessionwire.protocol.agents import new_greeting
from sessionwire.server import ConfigurationError, Sessionwire


def register(wire):
    commands = {"review": "Read a change", "gate": "", "trace": "Map tests"}
    wire.register_agent("@QA", title="Tester", commands=commands, quick=["gate", "trace"])
    wire.register_agent("dev", commands=["fix", "test", "build", "ship"])


def named(*commands):
    return [dict(zip(("agent", "command"), each.split(), strict=True)) for each in commands]


def recording(session, number, **args):
    op = {"type": "op", "op": "command.record", "session": session, "id": f"#w:{number}"}
    return op | {"args": {"agent": "qa", "command": "review", **args}}


async def run(tab, *commands):
    for command in named(*commands):
        await tab.op("command.record", **command)


async def greet(tab, agent):
    """Activate the agent, which must not change what it is told."""
    before = await tab.query("greeting", agent=agent)
    await tab.op("agent.activate", agent=agent)
    assert await tab.query("greeting", agent=agent) == before
    return before


def standing(tab):
    return tab.state["workflow"]["sessionType"], tab.state["workflow"]["commandCount"]


async def test_a_review_is_handed_over(serve):
    server = await serve(setup=register)
    tab, start = await server.tab(), server.clock.now()
    event = await tab.op("agent.activate", agent=" @QA ")
    assert (event["name"], event["data"]) == ("agent-activated", {"agent": "qa"})
    assert standing(tab) == ("new", 0)
    assert await tab.op("agent.activate", agent="qa") is None
    await run(tab, "qa review", "Qa gate")
    assert standing(tab) == ("existing", 2)

    await server.clock.advance(1)
    assert await greet(tab, "dev") == {
        "level": "minimal",
        "text": "@dev is ready.\nContinuing from @qa's `gate`.\n"
        "Suggested next: @dev `fix`, @dev `test`, @dev `build`",
        "continuingFrom": {"agent": "qa", "command": "gate"},
        "suggestions": named("dev fix", "dev test", "dev build"),
    }
    assert tab.events[-1]["data"] == {"agent": "dev", "previousAgent": "qa"}
    assert tab.state["workflow"] == {
        "sessionType": "workflow",
        "commandCount": 2,
        "commandHistory": [
            each | {"timestamp": start, "success": True} for each in named("qa review", "qa gate")
        ],
        "agentTransitions": [{"from": "qa", "to": "dev", "timestamp": start + 1000}],
        "currentAgent": "dev",
        "previousAgent": "qa",
        "createdAt": start,
        "lastUpdated": start + 1000,
    }
    [summary] = (await server.wire.sessions())["sessions"]
    assert (summary["sessionType"], summary["currentAgent"]) == ("workflow", "dev")


@pytest.mark.parametrize(("settings", "needed"), [({}, 3), ({"workflow_commands": 5}, 5)])
async def test_enough_commands_make_a_workflow(serve, settings, needed):
    tab = await (await serve(**settings)).tab()
    for count in range(1, needed + 1):
        await run(tab, "qa review")
        assert standing(tab) == ("workflow" if count == needed else "existing", count)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"result": {"ok": 0}}, {"success": True, "result": {"ok": 0}}),
        ({"result": None, "success": False}, {"success": False}),
        ({"error": ""}, {"success": False, "error": ""}),
        ({"error": "flaky", "success": True}, {"success": True, "error": "flaky"}),
    ],
)
async def test_a_commands_outcome(server, tab, given, kept):
    command = {"agent": "qa", "command": "Gate"}
    event = await tab.op("command.record", **command, **given)
    assert event["name"] == "command-recorded"
    assert event["data"] == command | {"success": kept["success"]}
    [entry] = tab.state["workflow"]["commandHistory"]
    assert entry == command | kept | {"timestamp": server.clock.now()}
    text = (await greet(tab, "qa"))["text"]
    assert text.endswith("`Gate`." if kept["success"] else "`Gate`, which failed.")


async def test_bad_names_and_users_are_refused(tab, ada):
    for name in ["", " ", "@", " @ ", "a\nb", "\x1b[2J", "x" * 129, "İ" * 128, 7]:
        for op, more in [("agent.activate", {}), ("command.record", {"command": "c"})]:
            with refused("invalid", '"agent"'):
                await tab.op(op, agent=name, **more)
        with refused("invalid", '"agent"'):
            await tab.query("greeting", agent=name)
    with refused("invalid", '"command"'):
        await tab.op("command.record", agent="qa", command=" ")
    with refused("forbidden"):
        await ada.op("command.record", agent="qa", command="review")
    assert await ada.query("greeting", agent="@QA") == new_greeting("@QA")
    assert (await tab.sync(), tab.seq) == ([], 0)


async def test_a_long_history_of_large_outcomes_never_blocks_recording(serve):
    server = await serve(max_state_bytes=100_000)
    large = {"result": {"log": "x" * 3000}, "error": "é\n" * 1000}
    ops = [recording("s1", n, agent=f"a{n}", **large) for n in range(1, 61)]
    await send_all(await server.peer(), ops)
    tab = await server.tab()
    history, transitions = (
        tab.state["workflow"][k] for k in ("commandHistory", "agentTransitions")
    )
    assert standing(tab) == ("workflow", 60)
    kept = [f"a{n}" for n in range(11, 61)]
    assert [each["agent"] for each in history] == [each["to"] for each in transitions] == kept
    for key, start in [("result", '{"log":"xxx'), ("error", "é\né\n")]:
        cut = history[-1][key]
        assert (cut[: len(start)], cut[-3:]) == (start, "...")
        assert 200 < len(json.dumps(cut, ensure_ascii=False).encode()) <= 250
    assert "cycle" not in await greet(tab, "a10")  # Its turn leaves with the oldest transition.


async def test_undo_walks_back_and_greetings_skip_what_it_marked(tab):
    assert await tab.op("command.undo") is None
    await run(tab, "qa review", "qa gate", "qa review", "qa oops")
    event = await tab.op("command.undo")
    assert (event["name"], [event["data"]]) == ("command-undone", named("qa oops"))
    greeting = await greet(tab, "qa")
    assert [greeting["continuingFrom"], *greeting["suggestions"]] == named("qa review", "qa gate")
    for command in ("review", "gate", "review"):
        assert (await tab.op("command.undo"))["data"]["command"] == command
    assert await tab.op("command.undo") is None
    assert [each["undone"] for each in tab.state["workflow"]["commandHistory"]] == [True] * 4
    assert standing(tab) == ("workflow", 4)
    assert await greet(tab, "qa") == new_greeting("qa") | {"level": "minimal"}


async def test_a_timeout_starts_the_count_over_and_keeps_the_history(server, tab):
    await run(tab, "qa review", "dev fix", "qa review")
    before = dict(tab.state["workflow"])
    await server.clock.advance(minutes=30)
    await tab.sync()
    assert tab.state["workflow"] == before | {"sessionType": "new", "commandCount": 0}
    greeting = await greet(tab, "qa")
    assert (greeting["level"], greeting["suggestions"]) == ("full", named("dev fix"))
    assert greeting.keys() == {"level", "text", "suggestions"}
    assert (await server.wire.workflows())["sessions"] == 1
    await run(tab, "qa gate")
    assert standing(tab) == ("existing", 1)
    assert (await greet(tab, "dev"))["level"] == "minimal"


async def test_each_level_says_less(serve):
    tab = await (await serve(setup=register)).tab()
    await tab.op("context.update", updates={"projectStatus": "\nOn main\r\n2 files changed\n"})
    assert (await greet(tab, "qa"))["text"].splitlines() == [
        *("@qa (Tester) is ready.", "Project status:", "On main", "2 files changed"),
        *("Commands:", "- `review`: Read a change", "- `gate`", "- `trace`: Map tests"),
    ]
    await run(tab, "qa gate")
    quick = await greet(tab, "qa")
    assert quick["level"] == "quick"
    assert quick["text"].splitlines() == [
        *("@qa (Tester) is ready.", "Continuing from @qa's `gate`.", "Project status: On main"),
        *("Quick commands:", "- `gate`", "- `trace`: Map tests", "Suggested next: @qa `trace`"),
    ]
    await tab.op("context.update", updates={"projectStatus": {"branch": "main"}})
    assert 'Project status: {"branch":"main"}' in (await greet(tab, "qa"))["text"]
    await run(tab, "qa gate", "qa gate")
    assert (await greet(tab, "qa"))["text"].splitlines() == [
        *("@qa (Tester) is ready.", "Continuing from @qa's `gate`.", "Suggested next: @qa `gate`")
    ]


async def test_suggestions_are_the_commonest_and_then_the_latest_successors(tab):
    for command in ("dev fix", "dev fix", "po close", "dev test", "ops ship"):
        await run(tab, "qa gate", command)
    await run(tab, "qa gate")
    assert (await greet(tab, "dev"))["suggestions"] == named("dev fix", "ops ship", "dev test")


async def test_a_cycle_runs_from_an_agents_last_turn(tab):
    cycles = [(await greet(tab, a)).get("cycle") for a in ("qa", "dev", "qa", "po", "dev", "dev")]
    long = ["dev", "qa", "po", "dev"]
    assert cycles == [None, None, ["qa", "dev", "qa"], None, long, long]
    assert "Cycle: @po -> @dev -> @po" in (await greet(tab, "po"))["text"]


@pytest.mark.parametrize(
    ("given", "naming"),
    [
        ({"name": "@"}, '"name"'),
        ({"name": "@Dev"}, "registered already"),
        ({"title": 7}, '"title"'),
        ({"title": "\ud83d"}, '"title"'),
        ({"commands": "review"}, "list of names"),
        ({"commands": ["review", ""]}, r"commands\[1\]"),
        ({"commands": {"review": None}}, 'description of "review"'),
        ({"commands": ["review"], "quick": ["gate"]}, '"quick" has "gate"'),
    ],
)
def test_a_wrong_registration_names_its_fault(tmp_path, given, naming):
    wire = Sessionwire(store=tmp_path / "sessions.db", secret=SECRET)
    wire.register_agent("dev")
    with pytest.raises(ConfigurationError, match=naming):
        wire.register_agent(**{"name": "qa"} | given)


async def survey(peer, **args):
    answer = await peer.ask({"type": "query", "id": "q", "query": "workflows", "args": args})
    return answer.get("value") or answer["code"]


async def test_patterns_are_counted_over_the_granted_sessions(server):
    first, second = await server.tab("a:1"), await server.tab("a:2")
    await run(first, "qa review", "qa gate", "dev fix")
    await run(second, "qa review", "qa oops")
    await second.op("command.undo")
    await second.op("command.record", agent="qa", command="gate", error="Red")
    await run(await server.tab("b:1"), "po plan", "sm draft")
    await (await server.tab("a:chat")).op("session.update", title="No agent")

    granted = await survey(await server.peer(sessions=["a:*"]))
    assert granted == {
        "sessions": 2,
        "more": False,
        "sequences": [
            {"commands": named("qa review", "qa gate"), "count": 2},
            {"commands": named("qa gate", "dev fix"), "count": 1},
            {"commands": named("qa review", "qa gate", "dev fix"), "count": 1},
        ],
        "handovers": [{"from": "qa", "to": "dev", "count": 1}],
        "commands": [
            {"agent": "qa", "command": "gate", "count": 2, "successRate": 0.5},
            {"agent": "qa", "command": "review", "count": 2, "successRate": 1},
            {"agent": "dev", "command": "fix", "count": 1, "successRate": 1},
        ],
    }
    assert await survey(await server.peer(), prefix="a:") == granted
    assert (await survey(await server.peer()))["sessions"] == 3
    assert await survey(await server.peer("ada", "user")) == "forbidden"


async def test_figures_count_what_has_left_the_lists(server):
    chance, tab, done, agents = random.Random(1), await server.tab(), [], []
    for _ in range(160):
        agent, command = chance.choice([("qa", "gate"), ("dev", "fix"), ("dev", "ship")])
        success = chance.random() < 0.7
        await tab.op("command.record", agent=agent, command=command, success=success)
        done.append((f"{agent} {command}", success)), agents.append(agent)
        while chance.random() < 0.15 and await tab.op("command.undo"):
            done.pop()
    await server.restart()
    found, names = await server.wire.workflows(), [name for name, _ in done]
    assert len(found["commands"]) == 3
    for each in found["commands"]:
        outcomes = [success for name, success in done if named(name)[0].items() <= each.items()]
        assert (each["count"], each["successRate"]) == (len(outcomes), mean(outcomes))
    runs = Counter(tuple(names[i : i + n]) for n in (2, 3) for i in range(len(names) - n + 1))
    commonest = sorted(runs.items(), key=lambda item: (-item[1], item[0]))[:20]
    assert found["sequences"] == [{"commands": named(*run), "count": n} for run, n in commonest]
    handovers = Counter(pair for pair in pairwise(agents) if pair[0] != pair[1])
    assert {(h["from"], h["to"]): h["count"] for h in found["handovers"]} == handovers

    await server.wire.fork("s1", to="copy")
    assert await server.wire.workflows("copy") == found
    exported = await server.wire.export_session("s1")
    exported["workflowTally"]["failures"]["qa\ngate"] = 999
    with pytest.raises(SessionwireError, match=r"workflowTally\.failures"):
        await server.wire.import_session("edited", exported)


async def test_hand_overs_without_commands_are_all_counted_also_after_a_clear(server):
    tab = await server.tab()
    for _ in range(2):
        for agent in ["dev", "qa"] * 30:
            await tab.op("agent.activate", agent=agent)
        assert [each["count"] for each in (await server.wire.workflows())["handovers"]] == [30, 29]
        await tab.op("session.clear")


async def test_an_early_habit_outlasts_many_rare_commands(server, monkeypatch):
    monkeypatch.setattr(tally, "MAX_TALLIED", 10)
    history = ["review", "gate"] * 40
    await server.wire.import_session("s1", {"currentAgent": "qa", "commandHistory": history})
    rare = [recording("s1", n, command=f"rare{n}", error="No") for n in range(1, 71)]
    await send_all(await server.peer(), [*rare, recording("s1", 71)])
    assert (await (await server.tab()).query("greeting", agent="qa"))["suggestions"] == named(
        "qa gate"
    )
    assert [each["count"] for each in (await server.wire.workflows())["commands"][:2]] == [41, 40]
    kept = (await server.wire.export_session("s1"))["workflowTally"]
    assert [len(kept[table]) for table in tally.TABLES] == [10, 8, 10, 10, 0]


async def test_patterns_come_from_the_latest_thousand_sessions(server):
    await run(await server.tab("old"), "po plan")
    await server.clock.advance(1)
    await send_all(await server.peer(), [recording(f"s{n}", 1) for n in range(1000)])
    found = await server.wire.workflows()
    assert (found["sessions"], found["more"]) == (1000, True)
    assert [(each["command"], each["count"]) for each in found["commands"]] == [("review", 1000)]
    assert (await server.wire.workflows("s"))["more"] is False


async def test_patterns_leave_out_damaged_and_erased_sessions(server, caplog):
    for session in ("damaged", "erased", "whole"):
        await run(await server.tab(session), f"qa {session}", f"qa {session}")
    await server.wire.erase("erased")
    await server.stop()
    with closing(sqlite3.connect(server.store, isolation_level=None)) as db:
        assert db.execute("UPDATE log SET body = x'01' WHERE session = 1 AND rev = 1").rowcount
    found = await (await server.start()).wire.workflows()
    assert (found["sessions"], [each["command"] for each in found["commands"]]) == (1, ["whole"])
    assert "Session damaged is damaged" in caplog.text


async def test_the_example_in_the_docs(server, capsys):
    [example] = blocks("docs/workflows.md", "python", "Greetings")
    code = compile(example, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, {"wire": server.wire})
    assert [capsys.readouterr().out] == blocks("docs/workflows.md", "text", "Greetings")
