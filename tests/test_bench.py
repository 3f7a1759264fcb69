"""The benchmark runs, and notices a server that cheats. No test here depends on a speed."""

import math
import subprocess
import sys
from dataclasses import replace
from time import monotonic
from xml.etree import ElementTree

import pytest
from msgspec import json, structs

from tools.bench.answers.apps import APPS
from tools.bench.answers.model import Schedule, model
from tools.bench.answers.reader import Reader, timings
from tools.bench.contenders import BASELINES, Sessionwire
from tools.bench.errors import BenchError
from tools.bench.measurement import Measurement, measure
from tools.bench.nodes import check_one_order
from tools.bench.report import chart, table
from tools.bench.workloads import WORKLOADS


@pytest.fixture
def quick(pytestconfig):
    """Runs a benchmark at its tiny size, and returns its tables' rows."""

    def run(module, *arguments):
        command = [sys.executable, "-m", module, "--quick", *arguments]
        output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
        return [
            [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()[2:]]
            for block in output.split("\n\n")
            if block.startswith("|")
        ]

    return run


def test_every_server_and_every_workload_runs(quick, tmp_path):
    answers, ops = quick("tools.bench", "--store-dir", tmp_path, "--chart", tmp_path / "chart.svg")

    assert [row[:2] for row in answers] == [["3 answers", server] for server in APPS]
    assert {row[0] for row in ops} == set(WORKLOADS)
    assert {row[1] for row in ops} == {*BASELINES, "sessionwire", "sessionwire-postgres"}
    assert ElementTree.parse(tmp_path / "chart.svg").findall("{*}text")[1].text == "3 answers"
    assert [file.name for file in tmp_path.iterdir()] == ["chart.svg"]


def test_two_nodes_are_measured(quick):
    crossing, contention = quick("tools.bench.nodes")
    assert [row[0] for row in crossing] == ["one node", "two nodes"]
    assert [row[:2] for row in contention if row[0] == "two nodes"] == [
        ["two nodes", "1"],
        ["two nodes", "16"],
    ]


def test_every_part_of_the_scale_benchmark_runs(quick, tmp_path):
    parts = "sockets", "stored", "flat", "soak", "inbox"
    tables = quick("tools.bench.scale", *parts, "--store-dir", tmp_path)
    sockets, stored, flat, soak, inbox = tables

    assert [row[:2] for row in sockets] == [["mounted", "20"]]
    assert [row[0] for row in stored] == ["0", "30"]
    assert [row[4] for row in flat] == ["3,000", "20,000", "5,000", "200", "100", "2,000", "2,000"]
    assert [row[1] for row in soak] == ["5", "10"]
    assert [row[0] for row in inbox[:2]] == ["no filter", "a rare label"]
    assert list(tmp_path.iterdir()) == []


def test_every_kind_of_form_rule_is_measured(quick, tmp_path):
    (rows,) = quick("tools.bench.rules", "--store-dir", tmp_path)
    assert [row[0] for row in rows[:2]] == ["if", "defaults"]


def test_the_widget_is_measured(quick, tmp_path):
    (rows,) = quick("tools.bench.widget", "--store-dir", tmp_path)
    assert [row[0] for row in rows] == ["60"]


def test_an_abuse_case_runs(quick, tmp_path):
    (rows,) = quick("tools.bench.abuse", "zeros-before-hello", "--store-dir", tmp_path)
    assert [row[0] for row in rows] == ["zeros-before-hello"]


def test_the_table_and_the_chart_show_medians_with_the_database_counted():
    def rounds(*micros, database=0):
        return [Measurement(each / 1e6, database / 1e6, 1, 0, 0, 1, 0) for each in micros]

    results = {
        ("chat", "python-socketio"): rounds(400),
        ("chat", "node-socketio"): rounds(50),
        ("chat", "sessionwire-postgres"): rounds(90, 70, 80, database=20),
    }

    cells = [cell.strip() for cell in table(results, BASELINES, "op").splitlines()[-1].split("|")]
    assert cells[3:7] == ["80.0 + 20.0", "20%", "4.00x", "0.50x"]
    _page, *bars = ElementTree.fromstring(chart(results)).findall("{*}rect")
    assert [int(bar.get("width")) for bar in bars] == [49, 390, 195]


@pytest.mark.parametrize(
    "seen",
    [["a1 b1 a2", "a1 a2 b1"], ["a2 b1 a1"] * 2, ["a1 a2"] * 2, ["a1 b1 b1 a2"] * 2],
    ids=["two orders", "reordered", "lost", "doubled"],
)
def test_two_writers_need_one_whole_order(seen):
    with pytest.raises(BenchError):
        check_one_order([["a1", "a2"], ["b1"]], [events.split() for events in seen])


@pytest.mark.parametrize(
    "instead", [[], ["#s0:7", "#s0:7"], ["#s0:8"]], ids=["lost", "doubled", "out of order"]
)
async def test_a_wrong_delivery_voids_the_run(tmp_path, instead):
    class Faulty(Sessionwire):
        def decode(self, frame):
            received = super().decode(frame)
            events = [e for id in received.events for e in (instead if id == "#s0:7" else [id])]
            return structs.replace(received, events=events)

    workload = replace(WORKLOADS["chat"], sessions=1)
    with pytest.raises(BenchError, match="were due"):
        await measure(Faulty(), workload, 0, tmp_path)


SCHEDULE = Schedule(start=7, tokens=3, deadline=9)


@pytest.fixture
def tab_that_got(monkeypatch):
    """Makes a tab from the frames of one answer: the time of each, and its text."""

    def make(frames):
        tab = Reader(APPS["plain-fastapi"], "s0")
        for at, text in frames.items():
            monkeypatch.setattr("tools.bench.answers.reader.monotonic", lambda at=at: at)
            tab.received([json.encode(["token", text])])
        tab.received([json.encode(["end", ""])])
        return tab

    return make


async def test_a_token_is_timed_from_its_schedule_to_the_later_tab(tab_that_got):
    first = tab_that_got({7.1: " 07000 07020", 7.4: ".07040"})
    second = tab_that_got({7.2: " 07000", 7.3: " 07020.07040"})
    assert timings([first, second], [SCHEDULE]) == [(7, 7.2), (7.02, 7.3), (7.04, 7.4)]


async def test_a_server_that_is_behind_at_the_deadline_is_cut_short(tab_that_got):
    assert monotonic() > SCHEDULE.deadline
    [text] = [token async for token in model([{"content": json.encode(SCHEDULE)}])]
    assert [at for _, at in timings([tab_that_got({10: text})], [SCHEDULE])] == [
        10,
        math.inf,
        math.inf,
    ]


@pytest.mark.parametrize(
    "frames",
    [
        {8: " 07000.07040"},
        {8: " 07000 07020 07020.07040"},
        {8: " 07020 07000.07040"},
        {8: " 07000.07020"},
        {10: " 07000 07020"},
    ],
    ids=["lost", "doubled", "out of order", "ended early", "end lost after the deadline"],
)
async def test_wrong_text_voids_the_run(tab_that_got, frames):
    with pytest.raises(BenchError, match="didn't get the text"):
        timings([tab_that_got(frames)], [SCHEDULE])
