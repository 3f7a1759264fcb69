"""The comparison's results as a table."""

from .contenders import BASELINES
from .measurement import Measurement, Results
from .tables import markdown, ms

_HEADER = (
    "workload",
    "server",
    "CPU µs/op",
    "spread",
    *(f"vs {baseline}" for baseline in BASELINES),
    "ops/s",
    "p50 ms",
    "p99 ms",
    "server CPU",
    "generator CPU",
)


def table(results: Results) -> str:
    medians = {pairing: Measurement.median(rounds) for pairing, rounds in results.items()}
    rows = [
        (
            workload,
            server,
            _cpu(result),
            _spread(results[workload, server], result),
            *(_gain(result, medians.get((workload, baseline))) for baseline in BASELINES),
            f"{result.ops_per_second:,.0f}",
            ms(result.p50),
            ms(result.p99),
            f"{result.server_share:.0%}",
            f"{result.generator_share:.0%}",
        )
        for (workload, server), result in medians.items()
    ]
    return markdown(_HEADER, rows, names=2)


def _cpu(result: Measurement) -> str:
    parts = [result.cpu_per_op, *filter(None, [result.database_cpu_per_op])]
    return " + ".join(f"{part * 1e6:,.1f}" for part in parts)


def _spread(rounds: list[Measurement], middle: Measurement) -> str:
    costs = [each.total_cpu_per_op for each in rounds]
    if len(costs) == 1 or not middle.total_cpu_per_op:
        return ""
    return f"{(max(costs) - min(costs)) / middle.total_cpu_per_op:.0%}"


def _gain(result: Measurement, baseline: Measurement | None) -> str:
    # A very short run can end within one tick of the CPU clock.
    if not (baseline and result.total_cpu_per_op):
        return ""
    gain = baseline.total_cpu_per_op / result.total_cpu_per_op
    return f"{gain:.{1 if gain >= 10 else 2}f}x"
