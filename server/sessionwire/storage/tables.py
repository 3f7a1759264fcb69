"""A whole store as rows, in the shape in which it passes from one database to another."""

from typing import Any

BATCH_ROWS = 2000
BATCH_BYTES = 16 * 2**20

Rows = list[tuple[Any, ...]]

TABLES = {
    "sessions": ("id", "life", "rev", "seq", "at", "active", "wake", "summary"),
    "log": ("session", "rev", "seq", "at", "body"),
    "checkpoints": ("session", "rev", "body"),
    "archive": ("session", "kind", "key", "rank", "body"),
    "revocations": ("at", "sub"),
    "notes": ("name", "value"),
}
"""In the order of copying. The last column is the one that can be large.

An archive's `key` and a revocation's `sub` are UTF-8 bytes.
"""
