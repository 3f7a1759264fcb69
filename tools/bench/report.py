"""The comparison's results, as a table and as an SVG bar chart."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape

from .measurement import Measurement, Results
from .tables import markdown, ms

_WIDTH, _BARS_AT, _LONGEST, _LINE = 640, 170, 390, 20
# The chart has its own background, since a page's theme can differ from the system's.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .name { text-anchor: end }
.page { fill: #fff } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #6e7681 }
}
"""
_TITLE = "Tokens or ops per second of server CPU. Longer is better, and each panel has its scale."


def table(results: Results, baselines: Sequence[str], unit: str) -> str:
    costs = f"CPU µs/{unit}", "spread", *(f"vs {baseline}" for baseline in baselines)
    speeds = f"{unit}s/s", "p50 ms", "p99 ms"
    header = "workload", "server", *costs, *speeds, "server CPU", "generator CPU"
    medians = {pairing: Measurement.median(rounds) for pairing, rounds in results.items()}
    rows = [
        (
            workload,
            server,
            _cpu(result),
            _spread(results[workload, server], result),
            *(_gain(result, medians.get((workload, baseline))) for baseline in baselines),
            f"{result.ops_per_second:,.0f}",
            *((">" if result.cut_off else "") + ms(delay) for delay in (result.p50, result.p99)),
            f"{result.server_share:.0%}",
            f"{result.generator_share:.0%}",
        )
        for (workload, server), result in medians.items()
    ]
    return markdown(header, rows, names=2)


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


def chart(results: Results) -> str:
    panels: dict[str, dict[str, float]] = defaultdict(dict)
    for (workload, server), rounds in results.items():
        cost = Measurement.median(rounds).total_cpu_per_op
        panels[workload][server] = 1 / cost if cost else 0
    y = 26
    shapes = [_text(16, y, _TITLE)]
    for workload, rates in panels.items():
        y += _LINE + 12
        shapes.append(_text(16, y, workload, "title"))
        for server, rate in rates.items():
            y += _LINE
            length = max(1, round(_LONGEST * rate / (max(rates.values()) or 1)))
            kind = "ours" if server.startswith("sessionwire") else "peer"
            shapes += [
                _text(_BARS_AT - 8, y, server, "name"),
                f'<rect class="{kind}" x="{_BARS_AT}" y="{y - 12}" width="{length}" height="14"/>',
                _text(_BARS_AT + length + 6, y, f"{rate:,.0f}"),
            ]
    size = f'width="{_WIDTH}" height="{y + 18}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {y + 18}">',
            f"<title>{_TITLE}</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="page" {size} rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, words: str, kind: str = "plain") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(words)}</text>'
