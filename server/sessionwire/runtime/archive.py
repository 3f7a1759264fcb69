"""Writes to the archive that the store doesn't have yet.

They commit with their event, in the log, and reach the archive in bulk with the next checkpoint.
Until then every lookup lays them over what the store returns.
"""

from collections.abc import Container, Iterable, Sequence

from sessionwire.kernel.envelope import decode_record
from sessionwire.records import Kind, Lookup, Row, RowKey, RowRange
from sessionwire.storage import Sessions


class ArchiveChanges:
    __slots__ = ("rows", "wiped")

    def __init__(self) -> None:
        self.wiped = False
        self.rows: dict[tuple[Kind, str], Row | None] = {}

    def wipe(self) -> None:
        self.wiped = True
        self.rows = {name: row for name, row in self.rows.items() if name[0] == "op"}

    def update(self, later: "ArchiveChanges") -> None:
        if later.wiped:
            self.wipe()
        self.rows |= later.rows


async def look_up(
    store: Sessions,
    session: str,
    layers: Sequence[ArchiveChanges],
    lookup: Lookup,
    absent: Container[Lookup] = (),
) -> list[Row]:
    """`absent` has the rows that the store is known to lack."""
    if isinstance(lookup, RowKey):
        return await _named(store, session, layers, lookup, absent)
    filings = ArchiveChanges()  # A copy, since a checkpoint can land while the store is read.
    for layer in layers:
        filings.update(layer)

    async def read(lookup: Lookup) -> list[Row]:
        is_wiped = filings.wiped and lookup.kind != "op"
        return [] if is_wiped else await store.read_archive(session, lookup)

    def current(rows: list[Row]) -> list[Row]:
        return _unsealed(row for row in rows if (row.kind, row.key) not in filings.rows)

    found: list[Row] = []
    span = lookup
    while _page_end(lookup, found) is None:  # More than once only if filings hide stored rows.
        page = await read(span)
        found += current(page)
        if _page_end(span, page) is None:
            break
        span = span._replace(before=page[-1].rank)
    found += [
        row
        for row in filings.rows.values()
        if row and row.kind == lookup.kind and lookup.after < row.rank < lookup.before
    ]
    found.sort(key=lambda row: -row.rank)
    return found[: _page_end(lookup, found)]


async def _named(
    store: Sessions,
    session: str,
    layers: Sequence[ArchiveChanges],
    name: RowKey,
    absent: Container[Lookup],
) -> list[Row]:
    for layer in reversed(layers):
        if name in layer.rows:
            return [row] if (row := layer.rows[name]) else []
        if layer.wiped and name.kind != "op":
            return []
    return [] if name in absent else _unsealed(await store.read_archive(session, name))


def _unsealed(rows: Iterable[Row]) -> list[Row]:
    return [Row(row.kind, row.key, row.rank, decode_record(row.body)) for row in rows]


def _page_end(span: RowRange, rows: Sequence[Row]) -> int | None:
    """How many of these rows fill the span's page, or None if it has room for more."""
    size = 0
    for count, row in enumerate(rows[: span.limit], 1):
        size += len(row.body)
        if size > span.max_bytes:
            return count
    return span.limit if len(rows) >= span.limit else None
