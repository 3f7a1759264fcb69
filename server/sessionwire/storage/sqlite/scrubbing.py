"""Overwriting deleted data, so that none of it stays in the files.

Old pages stay in the write-ahead log until it is truncated. And when SQLite rebalances a page, it
leaves stale rows in the gap between the page's cell pointers and its cells, where `secure_delete`
doesn't reach. Only VACUUM would clear those, and it stops everything while it copies the file. So
after an erase or a purge, a sweep zeroes the gaps itself, a slice at a time between commits. SQLite
never reads a gap, which makes a crash in mid-sweep harmless.
"""

import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from struct import unpack_from

from .connection import AUTOCHECKPOINT_PAGES, BUSY_TIMEOUT_MS, Connection

SLICE_BYTES = 4 * 2**20
PAUSE_BETWEEN_SWEEPS_MS = 60_000

_PENDING = "sweep"  # In the metadata until the sweep has ended, so that it survives a crash.
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24

_INTERIOR, _LEAF = 12, 8  # The sizes of their headers.
_HEADERS = {2: _INTERIOR, 5: _INTERIOR, 10: _LEAF, 13: _LEAF}  # By the page's first byte.


class Sweep:
    """One pass over all b-trees. Each slice starts at the roots, since commits reshape the trees.

    The layout is that of https://www.sqlite.org/fileformat.html#b_tree_pages. Nothing in a page
    says that it is a b-tree page, so it is one only if a root in `sqlite_master` leads to it.

    Stale bytes reach another page number, or get a new ancestor, only if SQLite writes that page.
    So it is enough to visit again what was written.
    """

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._clean = bytearray()  # By page number: the page and its descendants are done.
        self._revisits = 0

    def revisit(self, numbers: Collection[int]) -> None:
        self._revisits += len(numbers)
        for number in numbers:
            if number < len(self._clean):
                self._clean[number] = False

    def advance(self, pages: int) -> bool:
        """Returns whether the pass has ended. Needs the write lock and an empty write-ahead log."""
        db = self._db
        (last,) = db.execute("PRAGMA page_count").fetchone()
        self._clean += bytes(max(last + 1 - len(self._clean), 0))
        del self._clean[last + 1 :]  # With auto_vacuum the file shrinks.
        roots = [root for (root,) in db.execute("SELECT rootpage FROM sqlite_master") if root]
        db.execute("PRAGMA shrink_memory")  # A cached page would bring its gap back.
        pages, self._revisits = pages + self._revisits, 0  # Or commits could outrun the sweep.
        changed = list(islice(self._visit(roots, ()), pages))
        if any(changed):
            os.fsync(db.raw.fileno())
        return len(changed) < pages

    def _visit(self, numbers: list[int], ancestors: tuple[int, ...]) -> Iterator[bool]:
        """Yields for each page whether it was changed. Damaged pages are left as they are."""
        raw, size = self._db.raw, self._db.page_bytes
        for number in numbers:
            if not 1 < number < len(self._clean) or self._clean[number] or number in ancestors:
                continue
            offset = raw.seek((number - 1) * size)
            children, start, stale = _parse(raw.read(size).ljust(size, b"\0"))
            if children:
                yield from self._visit(children, (*ancestors, number))
            if stale:
                raw.seek(offset + start)
                raw.write(bytes(stale))
            self._clean[number] = True
            yield bool(stale)


def _parse(page: bytes) -> tuple[list[int], int, int]:
    """The page's children, the offset of its gap, and the gap's size, or 0 if it is all zeros."""
    header = _HEADERS.get(page[0])
    count, end = unpack_from(">HH", page, 3)
    end = end or 65536
    if not header or not (start := header + 2 * count) <= end <= len(page):
        return [], 0, 0
    cells = unpack_from(f">{count}H", page, header)
    if min(cells, default=end) < end:
        return [], 0, 0
    pointers = (*cells, 8) if header == _INTERIOR else ()  # The last child is in the header.
    children = [int.from_bytes(page[at : at + 4]) for at in pointers]
    return children, start, end - start if page[start:end] != bytes(end - start) else 0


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
