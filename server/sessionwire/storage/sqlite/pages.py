"""Zeroing the unused gaps of b-tree pages in the database file itself.

The layout is that of https://www.sqlite.org/fileformat.html#b_tree_pages. Nothing in a page says
that it is a b-tree page, so a page counts as one only if a root in `sqlite_master` leads to it.
"""

import os
from collections.abc import Collection, Iterator
from itertools import islice
from struct import unpack_from

from .connection import Connection

_INTERIOR, _LEAF = 12, 8  # The sizes of their headers.
_HEADERS = {2: _INTERIOR, 5: _INTERIOR, 10: _LEAF, 13: _LEAF}  # By the page's first byte.


class Sweep:
    """One pass over all b-trees. Each slice starts at the roots, since commits reshape the trees.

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
