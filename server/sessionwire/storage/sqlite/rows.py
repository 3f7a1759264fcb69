"""Passing many rows to a statement, and taking a page of rows from one."""

import sqlite3
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

ROWS_PER_STATEMENT = 128


def execute_values(db: sqlite3.Connection, sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Fill `VALUES {}` with rows. `executemany` would contend for the GIL once for each row."""
    done = 0
    while left := len(rows) - done:
        # Powers of two keep the prepared statements few.
        count = min(ROWS_PER_STATEMENT, 1 << (left.bit_length() - 1))
        values = list(chain.from_iterable(rows[done : done + count]))
        db.execute(_with_rows(sql, count, len(rows[0])), values)
        done += count


@cache
def _with_rows(sql: str, count: int, width: int) -> str:
    return sql.format(",".join([f"({','.join('?' * width)})"] * count))


def up_to(max_bytes: int, rows: sqlite3.Cursor) -> Iterable[tuple[Any, ...]]:
    """The rows until their last columns add up to more than `max_bytes`."""
    for row in rows:
        yield row
        max_bytes -= len(row[-1])
        if max_bytes < 0:
            rows.close()
            return
