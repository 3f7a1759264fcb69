import subprocess
import sys

from harness.docs import ROOT


def test_the_benchmark_of_recording_runs(tmp_path):
    options = ["--commands", "3", "--runs", "2", "--store-dir", tmp_path]
    command = [sys.executable, "-m", "tools.bench.commands", *options]
    table = subprocess.check_output(command, cwd=ROOT, text=True)
    rows = [line.split("|")[1:-1] for line in table.splitlines()[2:]]
    assert [int(samples) for _, samples, _, _ in rows] == [3, 2]
    assert all(float(p50) <= float(p99) for _, _, p50, p99 in rows)
