"""Getting what was deleted out of the files.

Old pages stay in the write-ahead log until it is truncated. And when SQLite rebalances a page, it
leaves stale rows in the gap between the page's cell pointers and its cells, where `secure_delete`
doesn't reach. Only VACUUM would clear those, and it stops everything while it copies the file. So
after an erase or a purge, a sweep zeroes the gaps itself, a slice at a time between commits. SQLite
never reads a gap, which makes a crash in mid-sweep harmless.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from .file import AUTOCHECKPOINT_PAGES, BUSY_TIMEOUT_MS, File
from .pages import Sweep

SLICE_BYTES = 4 * 2**20
PAUSE_BETWEEN_SWEEPS_MS = 60_000

_OWED = "sweep"  # The note that is there from an erase until its sweep has ended.
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


class Traces:
    def __init__(self, db: File) -> None:
        self._db, self._wal = db, db.wal
        self.in_wal = True  # A crash may have come between a commit and its truncation.
        self._owed = bool(
            self._db.execute("SELECT 1 FROM notes WHERE name = ?", (_OWED,)).fetchall()
        )
        self._sweep: Sweep | None = None
        self._paused_until = 0
        self.erasures = self.swept = 0  # The second counts those of the first that are done.
        self._sweeping = 0

    def owe_sweep(self) -> None:
        """Call it inside the transaction that erases or purges."""
        self._db.execute("REPLACE INTO notes VALUES (?, x'')", (_OWED,))
        self._owed = self.in_wal = True
        self.erasures += 1

    def truncate_wal(self) -> None:
        """A reader in another program only puts it off."""
        if not self.in_wal:
            return
        if self._sweep:
            self._sweep.revisit(set(self._pages_in_wal()))
        self._db.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            self.in_wal = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        self._db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")

    def tick(self, now: int) -> None:
        """Nobody waits for these sweeps, and retention would keep them running without a pause."""
        self.truncate_wal()
        if self._sweep or (self._owed and now >= self._paused_until):
            self._paused_until = now + PAUSE_BETWEEN_SWEEPS_MS
            self.sweep_slice()

    def sweep_slice(self) -> bool:
        """Return False if a reader is in the way."""
        self.in_wal = True
        self.truncate_wal()
        if self.in_wal:
            return False
        if not self._sweep:
            self._sweep = Sweep(self._db)
            self._sweeping, self._owed = self.erasures, False
            self._db.execute("PRAGMA wal_autocheckpoint = 0")  # It would hide what was rewritten.
        self._db.execute("BEGIN IMMEDIATE")  # No other program may move a page meanwhile.
        try:
            is_current = not self._wal.stat().st_size  # One may have written since the truncation.
            has_ended = is_current and self._sweep.advance(SLICE_BYTES // self._db.page_bytes)
        except OSError:
            self._owed = True
            self._stop_sweeping()
            raise
        finally:
            self._db.rollback()
        if has_ended:
            self._stop_sweeping()
            self.swept = self._sweeping
            if not self._owed:
                self._db.execute("DELETE FROM notes WHERE name = ?", (_OWED,))
        return True

    def _stop_sweeping(self) -> None:
        self._sweep = None
        self._db.execute(f"PRAGMA wal_autocheckpoint = {AUTOCHECKPOINT_PAGES}")

    def _pages_in_wal(self) -> Iterator[int]:
        with self._wal.open("rb", buffering=0) as wal:
            size = self._wal.stat().st_size
            for offset in range(_WAL_HEADER_BYTES, size, _FRAME_HEADER_BYTES + self._db.page_bytes):
                wal.seek(offset)
                if number := int.from_bytes(wal.read(4)):
                    yield number
