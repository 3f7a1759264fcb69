"""The command line: `python -m tools.bench`."""

import sys
from argparse import Namespace
from collections import defaultdict
from itertools import product
from pathlib import Path

from tools.arguments import positive

from .answers.apps import APPS, MOST_ANSWERS, PEERS
from .answers.measurement import measure_answers
from .cli import new_parser, run
from .contenders import BASELINES, CONTENDERS
from .measurement import Results, measure
from .report import chart, table
from .workloads import WORKLOADS

_ANSWERS = "answers"
_ANSWERS_AT_ONCE = 40, 100, 500
_USUAL = *BASELINES, "sessionwire"
_DEFAULT_SERVERS = {
    _ANSWERS: tuple(APPS),
    **dict.fromkeys(WORKLOADS, _USUAL),
    "chat": (*_USUAL, "sessionwire-mounted"),
}
# Starting a server is most of a quick run, so it leaves out variants of the same program.
_QUICK_SERVERS = {
    _ANSWERS: tuple(APPS),
    "chat": ("python-socketio",),
    "tokens": ("sessionwire",),
    "fan-out": ("node-socketio",),
    "forms": ("sessionwire-postgres",),
}
_QUICK_SECONDS = 0.05


def parse_options() -> Namespace:
    # Five seconds hold one checkpoint of each session.
    parser = new_parser("tools.bench", "Measure sessionwire and its peers.", seconds=5)
    parser.epilog = "Also: python -m tools.bench.{scale,nodes,abuse,rules,widget}"
    add, workloads = parser.add_argument, list(_DEFAULT_SERVERS)
    add("--workload", nargs="+", choices=workloads, default=workloads, help="default: all")
    add("--server", nargs="+", choices=[*(APPS | CONTENDERS)], help="default: by workload")
    add("--repeats", type=positive, help="report the medians of this many rounds; default: 3")
    add("--chart", type=Path, metavar="FILE", help="also draw the results, as SVG")
    options = parser.parse_args()
    options.repeats = options.repeats or (1 if options.quick else 3)
    if options.quick:
        options.seconds = _QUICK_SECONDS
    if not (_answer_runs(options) or _op_runs(options)):
        parser.error("none of these servers runs these workloads")
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error(f"--chart: {options.chart} is not a file in an existing directory")
    return options


def _servers(options: Namespace, workload: str) -> list[str]:
    if workload not in options.workload:
        return []
    chosen = options.server or (_QUICK_SERVERS if options.quick else _DEFAULT_SERVERS)[workload]
    return [name for name in chosen if name in (APPS if workload == _ANSWERS else CONTENDERS)]


def _answer_runs(options: Namespace) -> list[tuple[int, str]]:
    pairs = product([3] if options.quick else _ANSWERS_AT_ONCE, _servers(options, _ANSWERS))
    return [(count, server) for count, server in pairs if count <= MOST_ANSWERS.get(server, count)]


def _op_runs(options: Namespace) -> list[tuple[str, str]]:
    return [(workload, server) for workload in WORKLOADS for server in _servers(options, workload)]


def _answers(options: Namespace) -> Results:
    results: Results = defaultdict(list)
    # Servers take turns within each round, so that a busy spell doesn't fall on just one.
    for turn, (count, server) in product(range(options.repeats), _answer_runs(options)):
        name = f"{count} answers"
        print(f"[{turn + 1}/{options.repeats}] {name}: {server}", file=sys.stderr)
        measuring = measure_answers(APPS[server], count, options.seconds, options.store_dir)
        results[name, server].append(run(f"{server} on {name}", measuring))
    if results:
        print(table(results, PEERS, "token"))
        print("\nThe delay is from when a token was due until the later tab had it.")
        print("After a > is a lower bound: the server fell behind, and its answers were cut short.")
        print("Every tab got the whole text of its answers.\n", flush=True)
    return results


def _ops(options: Namespace) -> Results:
    results: Results = defaultdict(list)
    rates = {}
    for turn, (name, server) in product(range(options.repeats), _op_runs(options)):
        print(f"[{turn + 1}/{options.repeats}] {name}: {server}", file=sys.stderr)
        workload = WORKLOADS[name].tiny() if options.quick else WORKLOADS[name]
        measuring = measure(CONTENDERS[server], workload, options.seconds, options.store_dir)
        results[name, server].append(run(f"{server} on {name}", measuring))
        rates[name] = f"{workload.rate:,} for {name}"
    if results:
        print(table(results, BASELINES, "op"))
        print("\nAfter a + comes PostgreSQL's CPU, which counts in the gains.")
        print(f"Latency is at a fixed number of ops a second: {', '.join(rates.values())}.")
        print("Every event reached every client, once and in order.\n")
    return results


def main() -> None:
    options = parse_options()
    results = _answers(options) | _ops(options)
    print("Spread is the range of the CPU time over the rounds, as a share of the median.")
    if options.chart:
        options.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
