"""Messages as staff read them: with their staff parts, also in `earlierTools`."""

import orjson

from sessionwire.protocol.frames import MAX_FRAME_BYTES
from sessionwire.protocol.staff import with_staff_parts
from sessionwire.settings import KIB

from . import earlier_tools, stored_parts, stored_versions
from .entry import Entry
from .transaction import Transaction

PAGE_BYTES = MAX_FRAME_BYTES - 2 * KIB


def of(tx: Transaction, entries: list[Entry], max_bytes: int = PAGE_BYTES) -> list[Entry]:
    """For current messages. Staff parts are read newest first, and only up to `max_bytes`."""
    return of_loaded(tx, stored_parts.load(tx, entries, max_bytes))


def of_loaded(tx: Transaction, entries: list[Entry], *, with_tools: bool = True) -> list[Entry]:
    if not stored_parts.any_stored(tx):
        return entries
    indexes = stored_versions.with_staff_tools(tx, entries) if with_tools else {}
    return [_merged(tx, entry, indexes.get(entry.message["id"])) for entry in entries]


def _merged(tx: Transaction, entry: Entry, versions: list[stored_versions.Version] | None) -> Entry:
    """Its size is an upper bound, and counts any parts that it had no room for."""
    message, size, parts = entry.message, entry.size, entry.staff_parts
    if versions:
        message = earlier_tools.for_staff(tx, message, versions)
        size = len(orjson.dumps(message))
    if not parts:
        return entry._replace(message=message, size=size)
    size += len(orjson.dumps(parts)) + len(',"parts":')
    excess, first = size - PAGE_BYTES, 0
    # A message and its staff parts have a limit each, so together they can exceed a page.
    while excess > 0 and first < len(parts):
        excess -= len(orjson.dumps(parts[first]))
        first += 1
    return entry._replace(message=with_staff_parts(message, parts[first:]), size=size)
