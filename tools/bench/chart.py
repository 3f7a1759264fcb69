"""The comparison's results as an SVG bar chart."""

from collections import defaultdict
from html import escape

from .measurement import Measurement, Results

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
_TITLE = "Ops per second of server CPU. Longer is better, and each workload has its own scale."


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
