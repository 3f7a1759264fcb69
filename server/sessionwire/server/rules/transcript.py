"""Where messages are kept: the newest in the state, and the rest in the archive.

An open message stays in the state while later ones leave it, so only ranks give the true order.
"""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Draft, Patch, Step
from sessionwire.protocol.state import Message, message_text

from ..archive import Span
from ..settings import KIB, MIB
from . import archived_edits, components
from .decision import Archived, Decision
from .edits import merge_steps, record, without_nulls
from .overlay import growth
from .text import shorten

OPEN = ("streaming", "waiting")
OPENING_CHARACTERS = 80
OPENING_PAGE_BYTES = 256 * KIB
OPENING_SEARCH_BYTES = MIB


class Entry(NamedTuple):
    message: Message
    rank: int
    size: int
    position: int | None
    """Its index in the state's messages, or None if it is archived."""


def new_id() -> str:
    """Random, since after a restore or an erase a count would name a second message."""
    return f"~{secrets.token_hex(8)}"


def in_state(d: Decision) -> Iterator[Entry]:
    """The state's messages, newest first."""
    messages, ranks, sizes = d.state["messages"], d.ledger["ranks"], d.ledger["sizes"]
    for position in reversed(range(len(messages))):
        message = messages[position]
        yield Entry(message, ranks[message["id"]], sizes[message["id"]], position)


def in_archive(d: Decision, span: Span) -> list[Entry]:
    """The archived messages in a span, newest first. The store is asked only if it may have any."""
    if not _any_archived(d) or span.after >= d.ledger["archivedRank"]:
        return []
    return _entries(d, d.archived_span(span))


def _entries(d: Decision, rows: list[Archived]) -> list[Entry]:
    return [
        Entry(row.value, row.rank, row.size, None) for row in archived_edits.with_edits(d, rows)
    ]


def position_of(d: Decision, message_id: str) -> int:
    """Where a message that is known to be in the state is. Most ops are about the newest."""
    messages = d.state["messages"]
    position = len(messages) - 1
    while messages[position]["id"] != message_id:
        position -= 1
    return position


def look_up(d: Decision, message_id: str) -> Entry | None:
    if rank := d.ledger["ranks"].get(message_id):
        position = position_of(d, message_id)
        return Entry(d.state["messages"][position], rank, d.ledger["sizes"][message_id], position)
    if _any_archived(d) and (row := d.archived("message", message_id)):
        return _entries(d, [row])[0]
    return None


def find(d: Decision, message_id: str, field: str = "messageId") -> Entry:
    if entry := look_up(d, message_id):
        return entry
    raise SessionwireError("not_found", f'"{field}": there is no message {quote(message_id)}.')


def too_large(d: Decision, size: int) -> SessionwireError:
    return SessionwireError(
        "too_large",
        f"The message would take {size} bytes, and the limit is {d.settings.max_message_bytes}."
        " Put the rest in another message.",
    )


def insert(d: Decision, message: Message) -> None:
    size = len(orjson.dumps(message))
    if size > d.settings.max_message_bytes:
        raise too_large(d, size)
    _make_room(d, 1, size)
    d.add(("messages",), message)
    d.set(("metadata", "messageCount"), d.state["metadata"]["messageCount"] + 1)
    d.note(("ranks", message["id"]), d.seq)
    d.note(("sizes", message["id"]), size)
    if not d.ledger["openingRank"] and message["type"] == "user":
        _note_opening(d, d.seq, message)


def adopt(d: Decision, messages: list[Message]) -> None:
    """Fill an empty session with a whole transcript, oldest first."""
    held: list[Message] = []
    room = d.settings.state_message_bytes
    for rank in range(len(messages), 0, -1):
        message = messages[rank - 1]
        room -= (size := len(orjson.dumps(message)))
        if held and (room < 0 or len(held) == d.settings.state_messages):
            d.note(("archivedRank",), rank)
            break
        held.append(message)
        d.note(("ranks", message["id"]), rank)
        d.note(("sizes", message["id"]), size)
    d.set(("messages",), held[::-1])
    for rank, message in enumerate(messages[: len(messages) - len(held)], 1):
        d.file("message", message["id"], rank, message)
    for rank, message in enumerate(messages, 1):
        if message["type"] == "user":
            _note_opening(d, rank, message)
            break


def rewrite(d: Decision, entry: Entry, steps: Patch, max_bytes: int | None) -> Entry:
    """Record steps that are relative to a message, and return the entry that they make."""
    draft = Draft(entry.message)
    for step in steps:
        draft.apply(step)
    message: Message = draft.value
    grown = growth(entry.message, steps)
    size = len(orjson.dumps(message)) if entry.position is None else entry.size + grown
    if max_bytes is not None and size > max_bytes and grown > 0:
        raise too_large(d, size)
    if entry.position is None:
        before = Archived(message["id"], entry.rank, entry.message, entry.size)
        archived_edits.file(d, before, message, size, steps)
    else:
        record(d, ("messages", entry.position), steps)
        d.note(("sizes", message["id"]), size)
    if entry.rank == d.ledger["openingRank"]:
        _note_opening(d, entry.rank, message)
    return Entry(message, entry.rank, size, entry.position)


def edit(d: Decision, entry: Entry, steps: Patch) -> Object:
    """Rewrite a message within every limit, and return the data of the event."""
    edited = rewrite(d, entry, steps, d.settings.max_message_bytes)
    if entry.position is None:
        # The event's patch can't reach it, but a tab that has scrolled back shows it.
        if edited.size > archived_edits.LARGE_BYTES:
            return {"messageId": entry.message["id"], "patch": steps}
        return {"messageId": entry.message["id"], "message": edited.message}
    make_room_for(d, entry, edited)
    return {"messageId": entry.message["id"]}


def metadata_steps(message: Message, updates: Object) -> list[Step]:
    """Merge into a message's metadata, which is absent rather than empty."""
    metadata = message.get("metadata")
    if metadata is None:
        return [("set", ("metadata",), added)] if (added := without_nulls(updates)) else []
    kept = (updates.get(key, True) is not None for key in metadata.keys() | updates.keys())
    return merge_steps(metadata, updates, ("metadata",)) if any(kept) else [("del", ("metadata",))]


def discard(d: Decision, entries: list[Entry]) -> None:
    """Remove messages for good. They come newest first, so that no step moves a later one's."""
    for entry in entries:
        if entry.position is None:
            d.unfile("message", entry.message["id"])
            if entry.size > archived_edits.LARGE_BYTES:
                d.unfile("edit", entry.message["id"])
        else:
            _leave_state(d, entry.position, entry.message)
    d.set(("metadata", "messageCount"), d.state["metadata"]["messageCount"] - len(entries))
    gone = {entry.rank for entry in entries}
    if d.ledger["openingRank"] in gone:
        _replace_opening(d, gone)


def make_room_for(d: Decision, before: Entry, after: Entry) -> None:
    """Archive what no longer fits beside a changed message. This moves the state's messages."""
    _make_room(d, 0, after.size - before.size, sparing=after.message["id"])


def _make_room(d: Decision, new_messages: int, new_bytes: int, sparing: str = "") -> None:
    messages, ledger = d.state["messages"], d.ledger
    excess = len(messages) + new_messages - d.settings.state_messages
    excess_bytes = sum(ledger["sizes"].values()) + new_bytes - d.settings.state_message_bytes
    position = 0
    for message in messages:
        if excess <= 0 and excess_bytes <= 0:
            break
        message_id = message["id"]
        if message["status"] in OPEN or message_id == sparing:
            position += 1
            excess -= message["status"] == "waiting"  # Old approvals mustn't crowd out the chat.
            continue
        rank = ledger["ranks"][message_id]
        d.file("message", message_id, rank, message)
        if rank > ledger["archivedRank"]:
            d.note(("archivedRank",), rank)
        _leave_state(d, position, message)
        excess -= 1
        excess_bytes -= ledger["sizes"][message_id]


def _leave_state(d: Decision, position: int, message: Message) -> None:
    d.delete(("messages", position))
    d.forget(("ranks", message["id"]))
    d.forget(("sizes", message["id"]))
    if message["status"] == "streaming":
        d.forget(("streams", message["id"]))
    if message["type"] == "component":
        components.no_longer_shown(d, message["content"])


def _any_archived(d: Decision) -> bool:
    return d.state["metadata"]["messageCount"] > len(d.state["messages"])


def _note_opening(d: Decision, rank: int, message: Message) -> None:
    d.note(("opening",), shorten(message_text(message), OPENING_CHARACTERS))
    d.note(("openingRank",), rank)


def _replace_opening(d: Decision, gone: set[int]) -> None:
    """A removed message must not live on as the title: the next user message takes over."""
    after, width = d.ledger["openingRank"], 64
    held = list(in_state(d))
    unread = OPENING_SEARCH_BYTES
    # A span comes newest first, so the oldest is found with spans that widen while they are small.
    while after < d.seq and unread > 0:
        span = Span("message", after, after + width + 1, max_bytes=OPENING_PAGE_BYTES)
        if width > 1 and _any_archived(d) and d.overflows(span):
            width //= 2
            continue
        archived = in_archive(d, span)
        heirs = {
            entry.rank: entry.message
            for entry in held + archived
            if entry.message["type"] == "user" and entry.rank < span.before
        }
        if ranks := heirs.keys() - gone:
            _note_opening(d, min(ranks), heirs[min(ranks)])
            return
        unread -= sum(entry.size for entry in archived)
        after, width = after + width, width * 2
    d.note(("opening",), "")
    d.note(("openingRank",), 0)
