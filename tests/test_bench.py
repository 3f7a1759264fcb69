"""The benchmark runs, and notices a server that cheats. No test here depends on a speed."""

import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from msgspec import json, structs

from tools.bench.contenders import CONTENDERS, Sessionwire
from tools.bench.handlers.reader import Reader, latencies
from tools.bench.handlers.schedule import Schedule, token
from tools.bench.measurement import Measurement, measure
from tools.bench.nodes import check_one_order
from tools.bench.report import chart, table
from tools.bench.websocket import BenchError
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
    (rows,) = quick("tools.bench", "--store-dir", tmp_path, "--chart", tmp_path / "chart.svg")

    assert [row[:2] for row in rows] == [
        *(["chat", server] for server in CONTENDERS),
        *([workload, "sessionwire"] for workload in ("tokens", "fan-out", "forms")),
    ]
    assert [file.name for file in tmp_path.iterdir()] == ["chart.svg"]


def test_two_nodes_are_measured(quick):
    crossing, contention = quick("tools.bench.nodes")
    assert [row[0] for row in crossing] == ["one node", "two nodes"]
    assert [row[:2] for row in contention if row[0] == "two nodes"] == [
        ["two nodes", "1"],
        ["two nodes", "16"],
    ]


def test_every_part_of_the_scale_benchmark_runs(quick, tmp_path):
    parts = "sockets", "stored", "flat", "soak"
    sockets, stored, flat, soak = quick("tools.bench.scale", *parts, "--store-dir", tmp_path)

    assert [row[:2] for row in sockets] == [["20", "10"]]
    assert [row[0] for row in stored] == ["0", "30"]
    assert [row[4] for row in flat] == ["3,000", "20,000", "200", "2,000", "2,000"]
    assert [row[1] for row in soak] == ["5", "10"]
    assert list(tmp_path.iterdir()) == []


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

    cells = [cell.strip() for cell in table(results).splitlines()[-1].split("|")]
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


def test_handlers_stream_to_their_tabs(pytestconfig, tmp_path):
    command = [sys.executable, "-m", "tools.bench.handlers", "--sessions", "3", "--seconds", "1"]
    output = subprocess.check_output(
        [*command, "--store-dir", tmp_path], cwd=pytestconfig.rootpath, text=True
    )
    assert output.splitlines()[2].split()[:2] == ["|", "3"]
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def tab_that_got(monkeypatch):
    """Makes a tab from its events: the time of each, and the numbers of its tokens."""

    def make(events):
        tab = Reader(Sessionwire(), "s0")
        for at, numbers in events.items():
            monkeypatch.setattr("tools.bench.handlers.reader.monotonic", lambda at=at: at)
            patch = [["add", ["messages", 1, "content"], "".join(map(token, numbers))]]
            event = {"type": "event", "name": "message-appended", "patch": patch}
            tab.received([json.encode([event])])
        return tab

    return make


async def test_a_token_is_timed_from_its_schedule_to_the_later_tab(tab_that_got):
    tabs = [tab_that_got({7.1: [0, 1], 7.4: [2]}), tab_that_got({7.2: [0], 7.3: [1, 2]})]
    assert latencies(tabs, Schedule(start=7, tokens=3)) == pytest.approx([0.2, 0.28, 0.36])


@pytest.mark.parametrize(
    "numbers", [[0, 1], [0, 1, 1, 2], [0, 2, 1]], ids=["lost", "doubled", "out of order"]
)
async def test_wrong_text_voids_the_run(tab_that_got, numbers):
    with pytest.raises(BenchError, match="didn't get the text"):
        latencies([tab_that_got({1: numbers})], Schedule(start=0, tokens=3))
