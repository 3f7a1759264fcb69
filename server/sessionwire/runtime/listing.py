"""The `sessions` query: summaries of what someone is granted, a page at a time."""

import re
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import orjson

from sessionwire.kernel.access import Identity, granted_within, is_listed
from sessionwire.kernel.envelope import decode_record
from sessionwire.kernel.index import selections
from sessionwire.kernel.readers import Counts, unread_of
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES
from sessionwire.protocol.queries import SessionsQuery
from sessionwire.records import Selection, StoreDamaged, SummaryRow
from sessionwire.storage import Store

from .failures import store_errors

PAGE_BYTES = MAX_FRAME_BYTES - 4096
ROWS_PER_READ = 1000
MAX_ROWS_READ = 100_000
"""A search that the index doesn't narrow stops here, with a cursor."""


class SharedSummary(NamedTuple):
    """What everyone is shown of a session, and apart from it, each reader's count."""

    common: dict[str, Any]
    counts: Counts | None = None

    def shown_to(self, who: Identity) -> dict[str, Any]:
        if self.counts is None:
            return self.common
        return self.common | {"unread": unread_of(self.counts, who)}


def summary_of(row: SummaryRow) -> SharedSummary:
    head = {"session": row.session, "seq": row.seq, "at": row.at}
    with suppress(StoreDamaged):
        stored = orjson.loads(decode_record(row.summary))
        counts = stored.pop("unread", {})
        stored.pop("staffReaders", None)
        return SharedSummary(head | stored, counts)
    return SharedSummary(head | {"status": "damaged"})


async def list_sessions(
    store: Store, who: Identity, query: SessionsQuery, *, use_index: bool = True
) -> dict[str, Any]:
    if query.unassigned and query.assignee is not None:
        raise SessionwireError("invalid", 'Give "assignee" or "unassigned", but not both.')
    ids, prefixes = granted_within(who, query.prefix)
    narrowed: list[Selection | None] = [*selections(query, who)] if use_index else []
    sources = list(product(prefixes, narrowed or [None]))
    # A cursor names a session, so it is that of one which was shown.
    position = shown = _read_cursor(query.cursor)
    count = query.limit + 1
    page: list[dict[str, Any]] = []
    bytes_left, rows_read = PAGE_BYTES, 0
    with store_errors():
        named = await store.find_sessions(ids)
        while rows_read < MAX_ROWS_READ:
            rows = {row.session: row for row in named if not position or _sort_key(row) < position}
            for prefix, only in sources:
                found = await store.list_sessions(prefix, position, count, only)
                rows |= {row.session: row for row in found}
            for row in sorted(rows.values(), key=_sort_key, reverse=True)[:count]:
                position = _sort_key(row)
                if not is_listed(who, query.prefix, row.session):
                    continue
                if _matches(summary := summary_of(row).shown_to(who), query):
                    bytes_left -= len(orjson.dumps(summary)) + 1
                    if len(page) == query.limit or (page and bytes_left < 0):
                        return _page(page, shown)
                    page.append(summary)
                    shown = position
            if len(rows) < count:
                return _page(page, None)
            rows_read, count = rows_read + count, ROWS_PER_READ
    return _page(page, position)


def _matches(summary: dict[str, Any], query: SessionsQuery) -> bool:
    return (
        (query.label is None or query.label in summary.get("labels", ()))
        and (query.assignee is None or query.assignee == summary.get("assignee"))
        and not (query.unassigned and "assignee" in summary)
        and (not query.unread or bool(summary.get("unread")))
        and (not query.waiting or bool(summary.get("waiting")))
    )


def _sort_key(row: SummaryRow) -> tuple[int, str]:
    return row.active, row.session


def _page(summaries: list[dict[str, Any]], position: tuple[int, str] | None) -> dict[str, Any]:
    return {"sessions": summaries, "cursor": position and f"{position[0]}~{position[1]}"}


def _read_cursor(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    if match := re.fullmatch(r"([0-9]{1,16})~([!-~]{1,128})", cursor):
        return int(match[1]), match[2]
    raise SessionwireError("invalid", '"cursor" must be the one that came with the page before.')
