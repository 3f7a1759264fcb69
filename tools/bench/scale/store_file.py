"""What a running server's SQLite store holds."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal


def rows(store: str, table: Literal["log", "archive"]) -> int:
    with closing(sqlite3.connect(f"{Path(store).resolve().as_uri()}?mode=ro", uri=True)) as db:
        return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def size(store: str) -> int:
    """In bytes, with the write-ahead log."""
    return sum(file.stat().st_size for file in Path(store).parent.iterdir())
