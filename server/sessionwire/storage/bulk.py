"""What the commands that go through a whole store share, whichever the database."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from sessionwire.records import StoreDamaged
from sessionwire.settings import ConfigurationError

from .keys import Keys, Place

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
"""Each table's columns, in the order of copying. Only a table's last column can be large.

An archive's `key` and a revocation's `sub` are UTF-8 bytes.
"""


class Reencryptor:
    """The part of `sessionwire rekey` that both stores share.

    The metadata names the old keys and the new one until the very end, and each batch is a
    transaction. So after an interruption the store still opens, and a second run finishes the job.
    """

    def __init__(self, keys: Keys, total: int, report: Report) -> None:
        self._keys, self._total, self._report = keys, total, report
        self._damaged: set[str] = set()
        self._done = self._rewritten = 0

    def changes(self, records: Iterable[tuple[Place, bytes, Sequence[object]]]) -> Rows:
        """Takes `(place, record, primary key)`, and returns `(new record, *primary key)`.

        Records that are under the first key already are verified, and left out.
        """
        encrypt, changes = self._keys.encryptor(), []
        for place, record, primary_key in records:
            try:
                content = self._keys.decrypt(place, record)
            except StoreDamaged:
                self._damaged.add(place[0])
                continue
            if not self._keys.is_current(record):
                changes.append((encrypt(place, content), *primary_key))
        self._rewritten += len(changes)
        return changes

    def advance(self, rows: int) -> None:
        self._done += rows
        self._report(self._done, self._total)

    def finish(self) -> int:
        """Raise if any record didn't decrypt. Returns how many were rewritten."""
        if self._damaged:
            raise ConfigurationError(
                "The old keys are still needed, because these sessions are damaged: "
                f"{', '.join(sorted(self._damaged)[:10])}. Delete them, and run this again."
            )
        return self._rewritten
