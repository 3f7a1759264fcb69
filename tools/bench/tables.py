"""Percentiles and tables, as the benchmarks print them."""

import math
from collections.abc import Sequence

Row = Sequence[str]


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f}"


def p50_p99(seconds: Sequence[float]) -> tuple[str, str]:
    return ms(percentile(seconds, 50)), ms(percentile(seconds, 99))


def markdown(header: Row, rows: Sequence[Row], names: int = 1) -> str:
    """A table that also reads well in a terminal. After `names` columns come the figures."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * w if n < names else ":".rjust(w, "-") for n, w in enumerate(widths)]

    def line(row: Row) -> str:
        cells = (
            cell.ljust(widths[n]) if n < names else cell.rjust(widths[n])
            for n, cell in enumerate(row)
        )
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, (header, rule, *rows)))
