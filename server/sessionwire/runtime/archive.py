"""Reading a session's archive: the store's rows, with the changes that it doesn't have yet."""

from collections.abc import Container, Iterable, Sequence

from sessionwire.kernel.archive import ArchiveChanges
from sessionwire.kernel.envelope import decode_record
from sessionwire.kernel.session import Session
from sessionwire.records import Lookup, Row, RowKey, RowRange, StoreDamaged
from sessionwire.storage import Sessions


async def read_rows(
    store: Sessions, session: Session, lookup: Lookup, absent: Container[Lookup] = ()
) -> list[Row]:
    """`absent` has the keys that the store is known to lack."""
    if isinstance(lookup, RowRange):
        return await _read_range(store, session, lookup)
    for changes in reversed(session.archive_changes):
        if lookup in changes.rows:
            return [row] if (row := changes.rows[lookup]) else []
        if changes.hides_stored(lookup.kind):
            return []
    return [] if lookup in absent else _decoded(await store.read_archive(session.id, lookup))


async def find_absent(store: Sessions, session: str, keys: Iterable[RowKey]) -> list[RowKey]:
    """The leading keys that the store lacks."""
    absent = []
    for key in keys:
        try:
            if await store.read_archive(session, key):
                break
        except StoreDamaged:  # The request that needs the row reports that.
            continue
        absent.append(key)
    return absent


async def _read_range(store: Sessions, session: Session, wanted: RowRange) -> list[Row]:
    # A copy, since a checkpoint can be committed while the store is read.
    changes = ArchiveChanges()
    for layer in session.archive_changes:
        changes.merge(layer)
    found: list[Row] = []
    rest = wanted
    # This takes more than one page only if the changes hide stored rows.
    while _page_end(wanted, found) is None and not changes.hides_stored(wanted.kind):
        page = await store.read_archive(session.id, rest)
        found += _decoded(row for row in page if (row.kind, row.key) not in changes.rows)
        if _page_end(rest, page) is None:
            break
        rest = rest._replace(before=page[-1].rank)
    found += [
        row
        for row in changes.rows.values()
        if row and row.kind == wanted.kind and wanted.after < row.rank < wanted.before
    ]
    found.sort(key=lambda row: -row.rank)
    return found[: _page_end(wanted, found)]


def _decoded(rows: Iterable[Row]) -> list[Row]:
    return [Row(row.kind, row.key, row.rank, decode_record(row.body)) for row in rows]


def _page_end(wanted: RowRange, rows: Sequence[Row]) -> int | None:
    """How many of these rows fill a page, or None if the page has room for more."""
    size = 0
    for count, row in enumerate(rows[: wanted.limit], 1):
        size += len(row.body)
        if size > wanted.max_bytes:
            return count
    return wanted.limit if len(rows) >= wanted.limit else None
