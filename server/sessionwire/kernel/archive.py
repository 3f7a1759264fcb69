"""Changes to the archive that the store's archive table doesn't have yet.

They are durable in the log, and reach the table in bulk with the next checkpoint.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from sessionwire.records import Row

KERNEL_ROW_KINDS = ("job", "op")


class ArchiveChanges:
    def __init__(self) -> None:
        self.wiped = False
        self.rows: dict[tuple[str, str], Row | None] = {}  # None marks a deleted row.

    def put(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.rows[row.kind, row.key] = row

    def apply(self, changes: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
        """Apply a transaction's `row_changes`, and return them with their values encoded."""
        encoded: list[Sequence[Any]] = []
        for change in changes:
            if len(change) == 4:
                kind, key, rank, value = change
                row = self.rows[kind, key] = Row(kind, key, rank, encode(value))
                change = (kind, key, rank, Raw(row.body))
            elif change:
                self.rows[change[0], change[1]] = None
            else:
                self._wipe()
            encoded.append(change)
        return encoded

    def hides_stored(self, kind: str) -> bool:
        return self.wiped and kind != "op"

    def merge(self, later: "ArchiveChanges") -> None:
        if later.wiped:
            self._wipe()
        self.rows |= later.rows

    def _wipe(self) -> None:
        """Receipts stay, or an op that was resent after a clear would apply again."""
        self.wiped = True
        self.rows = {name: row for name, row in self.rows.items() if name[0] == "op"}
