"""Reading messages back, from the state and the archive alike."""

from operator import attrgetter

from sessionwire.features.text import shorten
from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import HistoryQuery, RecentContextQuery
from sessionwire.protocol.state import Message, message_text
from sessionwire.records import RowRange
from sessionwire.settings import MIB

from . import notes, staff_view, transcript
from .entry import page_of
from .staff_view import PAGE_BYTES
from .transaction import Transaction

PROMPT_CHARACTERS = 200
PROMPT_SOURCE_BYTES = 16 * MIB
"""The most that is read for one prompt. A user or viewer gets only a page from the archive."""


def history(tx: Transaction, query: HistoryQuery) -> Object:
    with_notes = query.notes and tx.is_staff
    if query.before is None:
        page, _ = _page(tx, tx.seq, query.limit, PAGE_BYTES, with_notes)
        total = tx.state["metadata"]["messageCount"] + (notes.count(tx) if with_notes else 0)
        return {"messages": page, "more": len(page) < total}
    # One message more than is wanted shows whether there are more.
    before = notes.find_any(tx, query.before, "before").rank
    page, full = _page(tx, before, query.limit + 1, PAGE_BYTES, with_notes)
    return {"messages": page[-query.limit :], "more": full or len(page) > query.limit}


def recent_context(tx: Transaction, query: RecentContextQuery) -> Object:
    context = tx.state["context"]
    current = {
        "user": context.get("user"),
        "lastProduct": context["business"].get("lastProductViewed"),
        "cartItemCount": len(context["business"].get("cartItems", ())),
    }
    messages, _ = _page(tx, tx.seq, query.count, PROMPT_SOURCE_BYTES, query.notes and tx.is_staff)
    return {
        "messages": [
            {
                "type": message["type"],
                "content": shorten(_as_text(message), PROMPT_CHARACTERS),
                "timestamp": message["timestamp"],
                **({"audience": "staff"} if notes.is_note(message) else {}),
            }
            for message in messages
        ],
        "currentContext": {key: value for key, value in current.items() if value is not None},
    }


def _page(
    tx: Transaction, before: int, limit: int, max_bytes: int, with_notes: bool
) -> tuple[list[Message], bool]:
    """The newest messages below a rank, oldest first, and whether `max_bytes` left some out."""
    entries = [entry for entry in transcript.in_state(tx) if entry.rank < before]
    wanted = limit - sum(entry.rank > tx.internal["archivedRank"] for entry in entries)
    span = RowRange("message", before=before, max_bytes=PAGE_BYTES if tx.is_limited else max_bytes)
    if wanted > 0:
        entries += transcript.in_archive(tx, span._replace(limit=wanted))
    if with_notes and limit:
        entries += [entry for entry in notes.in_state(tx) if entry.rank < before]
        entries += notes.in_archive(tx, span._replace(limit=limit))
    entries.sort(key=attrgetter("rank"), reverse=True)
    entries = staff_view.of(tx, entries[:limit], span.max_bytes) if tx.is_staff else entries[:limit]
    page, is_full = page_of(entries, max_bytes)
    return [entry.message for entry in reversed(page)], is_full


def _as_text(message: Message) -> str:
    if message["type"] != "component":
        return message_text(message)
    kind, summary = message["content"]["type"], message["content"].get("summary")
    return f"[{kind}: {summary}]" if summary else f"[{kind}]"
