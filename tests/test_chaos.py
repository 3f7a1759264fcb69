"""Short runs of the fault harness, and proof that its checker can fail."""

import copy
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from harness.docs import page
from tools.chaos.__main__ import options
from tools.chaos.checker import check, judge, judge_run, read, read_run
from tools.chaos.faults import WEIGHTS
from tools.chaos.plan import TIMEOUT_SECONDS, Plan
from tools.chaos.run import run
from tools.postgres import Postgres


def short(faults, ops, **more):
    return Plan(faults, ops, nodes=2, teams=2, abandon_streams=False, **more)


async def survives_every_fault(store, folder, postgres=None):
    kinds = {fault.__name__ for fault in WEIGHTS[store]}
    faults = await run(short(len(kinds), 1200), folder, postgres)
    verdict = check(folder)
    assert verdict.violations == []
    assert set(faults) == kinds
    assert verdict.counts["ops acknowledged"] >= 1200
    for what in (
        "replies failed",
        "forms reopened",
        "sensitive forms",
        "profiles erased",
        "timers fired",
    ):
        assert verdict.counts[what], what


async def test_nothing_is_lost_on_postgres(tmp_path):
    with Postgres() as postgres:  # Of its own, since it gets crashed.
        await survives_every_fault("postgres", tmp_path, postgres)


async def test_nothing_is_lost_on_sqlite_and_tampering_with_the_record_shows(tmp_path):
    await survives_every_fault("sqlite", tmp_path)
    whole_run = read_run(tmp_path)
    record = read(tmp_path / "t1-1.clients.gz"), read(tmp_path / "t1-1.stored.gz")
    for rule, tamper in TAMPERINGS:
        history, stored = copy.deepcopy(record)
        tamper(history["clients"][0], stored)
        assert rule in rules(judge(history, stored, whole_run["effects"]["t1-1"]))
    assert "form" in rules(judge(*record, defaultdict(list)))
    for rule, tamper in RUN_TAMPERINGS:
        tamper(tampered := copy.deepcopy(whole_run))
        assert rules(judge_run(tampered)) == {rule}


def rules(violations):
    return {violation.rule for violation in violations}


def first_event(stored, name):
    return next(event for event in stored["log"] if event["name"] == name)


def lose_answers(stored):
    event = first_event(stored, "form-failed")
    event["patch"].append(["set", ["forms", event["data"]["formId"], "data"], {}])


def signup_runs(run):
    return next(iter(run["effects"]["signups-0"].values()))


def rerun_with_another_key(run):
    first = signup_runs(run)[0]
    run["faults"].append({"kind": "SIGKILL", "node": first["node"], "began": 0, "ended": 1e10})
    signup_runs(run).append(first | {"key": "another"})


def first_reply(stored):
    return next(m for m in stored["messages"] if "replyTo" in m and m["status"] == "done")


def first_condition(client):
    """Any op that applied will do: the condition is one that never holds."""
    return client["sent"][0].update(expect=[[["status"], "idle"]])


# One for each rule that no planted bug is sure to break.
TAMPERINGS = [
    ("order", lambda client, stored: client["sent"].reverse()),
    ("unacknowledged", lambda client, stored: client["sent"].pop(0)),
    ("stuck", lambda client, stored: client["sent"][0].pop("ack")),
    ("refused", lambda client, _: client["sent"][0].update(refusal={"code": "", "message": ""})),
    ("expect", lambda client, stored: first_condition(client)),
    ("vanished", lambda client, stored: client["shown"][3].update(patch=[])),
    ("replica", lambda client, stored: client["states"][-1]["state"].update(status="other")),
    ("open", lambda client, stored: stored.update(since=0)),
    ("transcript", lambda client, stored: stored["messages"].pop()),
    ("answer", lambda client, stored: stored["messages"].append(first_reply(stored))),
    ("answer", lambda client, stored: first_reply(stored).update(status="interrupted")),
    ("answer", lambda client, stored: first_reply(stored).update(status="failed")),
    ("form", lambda client, stored: first_event(stored, "form-failed").update(name="")),
    ("form", lambda client, stored: lose_answers(stored)),
]
RUN_TAMPERINGS = [
    ("key", rerun_with_another_key),
    ("key", lambda run: run["effects"]["t1-1"][0].append(signup_runs(run)[0] | {"cause": 0})),
    ("sensitive", lambda run: signup_runs(run)[0].update(card=None)),
    ("exit", lambda run: run["faults"].append({"kind": "SIGTERM", **SLOW})),
    ("copy", lambda run: run["erases"][0]["late"]["answers"].update(no="applied")),
    ("copy", lambda run: run["erases"][0]["late"].update(run["erases"][0]["erased"])),
    ("timer", lambda run: run["timers"][0]["events"].append({"name": "timer-once"})),
    ("retry", lambda run: run["effects"]["timers-0"].clear()),
    ("stuck", lambda run: run["erases"][0].update(finished=False)),
]
SLOW = {"node": "node1", "began": 0, "ended": 31}


@pytest.mark.parametrize(
    ("plant", "fault", "faults", "rule"),
    [
        ("ack-before-commit", "kill", 1, "lost"),
        ("dedupe-off", "cut_answers", 8, "doubled"),
        ("event-dropped", "delay", 1, "gap"),
        ("no-drain", "terminate", 3, "rerun"),
        ("no-tombstones", "cut", 1, "erased"),
    ],
)
async def test_the_checker_finds_a_planted_bug(tmp_path, plant, fault, faults, rule):
    timeout = 3 if rule == "lost" else TIMEOUT_SECONDS  # Clients wait in vain for what was lost.
    plan = short(faults, 200 + 150 * faults, kinds=(fault,), plant=plant, timeout=timeout)
    await run(plan, tmp_path)
    assert rule in rules(check(tmp_path).violations)


def test_the_documented_commands_are_understood(monkeypatch):
    stores = set()
    for arguments in re.findall(r'make chaos ARGS="(.*?)"', page("docs/faults.md")):
        monkeypatch.setattr(sys, "argv", ["chaos", *arguments.split()])
        stores.add(options().store)
    assert stores == WEIGHTS.keys()


def test_the_checker_shares_no_code_with_what_it_checks():
    checker = Path(__file__).parents[1] / "tools" / "chaos" / "checker.py"
    # Isolated and without site-packages, only the standard library can be imported.
    subprocess.run([sys.executable, "-I", "-S", checker], check=True)
    assert "sessionwire" not in checker.read_text()
