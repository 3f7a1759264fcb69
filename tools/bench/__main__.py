"""The command line: `python -m tools.bench`."""

import sys
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

from .cli import new_parser, positive, run
from .contenders import CHAT_ONLY, CONTENDERS
from .measurement import Results, measure
from .report import chart, table
from .workloads import WORKLOADS

_QUICK_SECONDS = 0.05


def parse_options() -> Namespace:
    # Five seconds hold one checkpoint of each session.
    parser = new_parser("tools.bench", "Measure sessionwire and its peers.", seconds=5)
    parser.epilog = "Also: python -m tools.bench.{scale,nodes,handlers,abuse,rules,widget}"
    add = parser.add_argument
    add("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--server", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    add("--repeats", type=positive, help="report the medians of this many rounds; default: 3")
    add("--in-flight", type=positive, help="unacknowledged ops per session, in every workload")
    add("--chart", type=Path, metavar="FILE", help="also draw the results, as SVG")
    options = parser.parse_args()
    options.repeats = options.repeats or (1 if options.quick else 3)
    if not pairings(options):
        parser.error(f"{', '.join(CHAT_ONLY)} run only the chat workload")
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error(f"--chart: {options.chart} is not a file in an existing directory")
    return options


def pairings(options: Namespace) -> list[tuple[str, str]]:
    pairs = [
        (workload, server)
        for workload, server in product(options.workload, options.server)
        if server not in CHAT_ONLY or workload == "chat"
    ]
    if options.quick and "sessionwire" in options.server:  # The peers treat all workloads alike.
        return [(w, s) for w, s in pairs if w == options.workload[0] or s == "sessionwire"]
    return pairs


def main() -> None:
    options = parse_options()
    results: Results = defaultdict(list)
    rates = {}
    # Servers take turns within each round, so that a busy spell doesn't fall on just one.
    for turn, (name, server) in product(range(options.repeats), pairings(options)):
        print(f"[{turn + 1}/{options.repeats}] {name}: {server}", file=sys.stderr)
        workload, seconds = WORKLOADS[name], options.seconds
        if options.quick:
            workload, seconds = workload.tiny(), _QUICK_SECONDS
        if options.in_flight:
            workload = replace(workload, in_flight=options.in_flight)
        measuring = measure(CONTENDERS[server], workload, seconds, options.store_dir)
        results[name, server].append(run(f"{server} on {name}", measuring))
        rates[name] = f"{workload.rate:,} for {name}"
    print(table(results))
    print("\nAfter a + comes PostgreSQL's CPU, which counts in the gains.")
    print("Spread is the range of CPU per op over the rounds, as a share of the median.")
    print(f"Latency is at a fixed number of ops a second: {', '.join(rates.values())}.")
    print("Every event reached every client, once and in order.")
    if options.chart:
        options.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
