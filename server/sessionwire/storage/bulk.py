"""A store's tables in the form that the commands read and write, whichever the database."""

from collections.abc import Awaitable, Callable
from typing import Any

BATCH_ROWS = 2000
BATCH_BYTES = 16 * 2**20

Rows = list[tuple[Any, ...]]
Insert = Callable[[str, Rows], Awaitable[None]]
"""Adds a batch to the named table."""
Report = Callable[[int, int], None]
"""Takes the work that is done, and the total."""

TABLES = {
    "sessions": ("id", "life", "rev", "seq", "at", "active", "wake", "summary"),
    "log": ("session", "rev", "seq", "at", "body"),
    "checkpoints": ("session", "rev", "body"),
    "archive": ("session", "kind", "key", "rank", "body"),
    "revocations": ("at", "sub"),
    "notes": ("name", "value"),
}
"""In the order of copying. Only a table's last column can be large.

An archive's `key` and a revocation's `sub` are UTF-8 bytes.
"""
