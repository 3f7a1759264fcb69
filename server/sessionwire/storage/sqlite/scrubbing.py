"""Overwriting deleted data, so that none of it stays in the files.

Old pages stay in the write-ahead log until it is truncated. And when SQLite rebalances a page, it
leaves stale rows in the gap between the page's cell pointers and its cells, where `secure_delete`
doesn't reach. Only VACUUM would clear those, and it stops everything while it copies the file. So
after an erase or a purge, a sweep zeroes the gaps itself, a slice at a time between commits. SQLite
never reads a gap, which makes a crash in mid-sweep harmless.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from .connection import AUTOCHECKPOINT_PAGES, BUSY_TIMEOUT_MS, Connection
from .pages import Sweep

SLICE_BYTES = 4 * 2**20
PAUSE_BETWEEN_SWEEPS_MS = 60_000

_PENDING = "sweep"  # In the metadata until the sweep has ended, so that it survives a crash.
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


class Scrubber:
    def __init__(self, db: Connection) -> None:
        self._db, self._wal = db, db.wal
        self._wal_is_dirty = True  # A crash may have come between a commit and its truncation.
        self._is_pending = db.read_metadata(_PENDING) is not None
        self._sweep: Sweep | None = None
        self._paused_until = 0
        # Counts of `request_sweep` calls: all, those served, and those that this sweep will serve.
        self.requested = self.completed = self._sweeping = 0

    def request_sweep(self) -> None:
        """Call it inside the transaction that erases or purges."""
        self._db.write_metadata(_PENDING, b"")
        self._is_pending = self._wal_is_dirty = True
        self.requested += 1

    def truncate_wal(self) -> None:
        """If another program is reading the file, a later call does the truncation."""
        if not self._wal_is_dirty:
            return
        if self._sweep:
            self._sweep.revisit(set(self._pages_in_wal()))
        self._db.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            self._wal_is_dirty = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        self._db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")

    def tick(self, now: int) -> None:
        """Advance a background sweep. Without the pause, retention would keep one running."""
        self.truncate_wal()
        if self._sweep or (self._is_pending and now >= self._paused_until):
            self._paused_until = now + PAUSE_BETWEEN_SWEEPS_MS
            self.sweep_slice()

    def sweep_slice(self) -> bool:
        """Returns False if another program is reading the file."""
        self._wal_is_dirty = True
        self.truncate_wal()
        if self._wal_is_dirty:
            return False
        if not self._sweep:
            self._sweep = Sweep(self._db)
            self._sweeping, self._is_pending = self.requested, False
            # The write-ahead log has to keep showing which pages were written since the last slice.
            self._db.execute("PRAGMA wal_autocheckpoint = 0")
        self._db.execute("BEGIN IMMEDIATE")  # No other program may move a page meanwhile.
        try:
            is_current = not self._wal.stat().st_size  # Unless another program just wrote.
            has_ended = is_current and self._sweep.advance(SLICE_BYTES // self._db.page_bytes)
        except OSError:
            self._is_pending = True
            self._stop_sweeping()
            raise
        finally:
            self._db.rollback()
        if has_ended:
            self._stop_sweeping()
            self.completed = self._sweeping
            if not self._is_pending:
                self._db.delete_metadata(_PENDING)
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
