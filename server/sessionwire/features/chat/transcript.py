"""Where messages are kept: the newest in the state, and the rest in the archive.

An open message stays in the state while later ones leave it, so only ranks give the true order.
"""

import os
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import orjson

from sessionwire.features.text import shorten
from sessionwire.kernel.edits import merge_steps, record, without_nulls
from sessionwire.kernel.overlay import growth
from sessionwire.kernel.transaction import ArchivedValue
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Draft, Patch, Step
from sessionwire.protocol.state import Message, message_text
from sessionwire.records import RowRange
from sessionwire.settings import KIB, MIB

from . import archived_edits, components, previews, unread
from .transaction import Transaction

OPEN = ("streaming", "waiting")
OPENING_CHARACTERS = 80
OPENING_PAGE_BYTES = 256 * KIB
OPENING_SEARCH_BYTES = MIB

# Ids aren't secret, and `secrets` would make a system call and give up the GIL for each.
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class Entry(NamedTuple):
    message: Message
    rank: int
    size: int
    position: int | None
    """Its index in the state's messages, or None if it is archived."""


def new_id() -> str:
    """Random, since after a restore or an erase a count would name a second message."""
    return f"~{_random.getrandbits(64):016x}"


def in_state(tx: Transaction) -> Iterator[Entry]:
    """The state's messages, newest first."""
    messages, ranks, sizes = tx.state["messages"], tx.internal["ranks"], tx.internal["sizes"]
    for position in reversed(range(len(messages))):
        message = messages[position]
        yield Entry(message, ranks[message["id"]], sizes[message["id"]], position)


def in_archive(tx: Transaction, span: RowRange) -> list[Entry]:
    """The archived messages in a range, newest first. It skips the store if there are none."""
    if not _any_archived(tx) or span.after >= tx.internal["archivedRank"]:
        return []
    return _entries(tx, tx.get_rows(span))


def _entries(tx: Transaction, rows: list[ArchivedValue]) -> list[Entry]:
    rows = archived_edits.with_edits(tx, rows)
    return [Entry(row.value, row.rank, row.size, None) for row in rows]


def position_of(tx: Transaction, message_id: str) -> int:
    """The message has to be in the state. Most ops are about the newest, so start there."""
    messages = tx.state["messages"]
    position = len(messages) - 1
    while messages[position]["id"] != message_id:
        position -= 1
    return position


def look_up(tx: Transaction, message_id: str) -> Entry | None:
    if rank := tx.internal["ranks"].get(message_id):
        position, size = position_of(tx, message_id), tx.internal["sizes"][message_id]
        return Entry(tx.state["messages"][position], rank, size, position)
    if _any_archived(tx) and (row := tx.get_row("message", message_id)):
        return _entries(tx, [row])[0]
    return None


def find(tx: Transaction, message_id: str, field: str = "messageId") -> Entry:
    if entry := look_up(tx, message_id):
        return entry
    raise SessionwireError("not_found", f'"{field}": there is no message {quote(message_id)}.')


def too_large(tx: Transaction, size: int) -> SessionwireError:
    return SessionwireError(
        "too_large",
        f"The message would take {size} bytes, and the limit is {tx.settings.max_message_bytes}."
        " Put the rest in another message.",
    )


def insert(tx: Transaction, message: Message) -> None:
    size = len(orjson.dumps(message))
    if size > tx.settings.max_message_bytes:
        raise too_large(tx, size)
    _make_room(tx, 1, size)
    tx.add(("messages",), message)
    tx.set(("metadata", "messageCount"), tx.state["metadata"]["messageCount"] + 1)
    tx.set(("metadata", "lastActiveAt"), tx.now)
    tx.set_internal(("ranks", message["id"]), tx.seq)
    tx.set_internal(("sizes", message["id"]), size)
    unread.arrive(tx, message, tx.seq)
    if not tx.internal["openingRank"] and message["type"] == "user":
        _note_opening(tx, tx.seq, message)


def fill(tx: Transaction, messages: list[Message]) -> None:
    """Fill an empty session with a whole transcript, oldest first."""
    held: list[Message] = []
    room = tx.settings.state_message_bytes
    for rank in range(len(messages), 0, -1):
        message = messages[rank - 1]
        room -= (size := len(orjson.dumps(message)))
        if held and (room < 0 or len(held) == tx.settings.state_messages):
            tx.set_internal(("archivedRank",), rank)
            break
        held.append(message)
        tx.set_internal(("ranks", message["id"]), rank)
        tx.set_internal(("sizes", message["id"]), size)
    tx.set(("messages",), held[::-1])
    tx.set(("metadata", "messageCount"), len(messages))
    for rank, message in enumerate(messages[: len(messages) - len(held)], 1):
        tx.put_row("message", message["id"], rank, message)
    for rank, message in enumerate(messages, 1):
        if message["type"] == "user":
            _note_opening(tx, rank, message)
            break


def rewrite(tx: Transaction, entry: Entry, steps: Patch, max_bytes: int | None) -> int:
    """Record steps that are relative to a message, and return its new size."""
    message = entry.message
    grown = growth(message, steps)
    if entry.position is None or entry.rank == tx.internal["openingRank"]:
        message = _edited(message, steps)
    size = len(orjson.dumps(message)) if entry.position is None else entry.size + grown
    if max_bytes is not None and size > max_bytes and grown > 0:
        raise too_large(tx, size)
    if entry.position is None:
        before = ArchivedValue(message["id"], entry.rank, entry.message, entry.size)
        archived_edits.store(tx, before, message, size, steps)
        if entry.rank == tx.internal["closingRank"]:
            previews.note_archived(tx, entry.rank, message)
    else:
        record(tx, ("messages", entry.position), steps)
        tx.set_internal(("sizes", message["id"]), size)
    if entry.rank == tx.internal["openingRank"]:
        _note_opening(tx, entry.rank, message)
    return size


def _edited(message: Message, steps: Patch) -> Message:
    """This copies the list of parts, so an op on an open message does without it."""
    draft = Draft(message)
    for step in steps:
        draft.apply(step)
    edited: Message = draft.value
    return edited


def edit(tx: Transaction, entry: Entry, steps: Patch) -> Object:
    """Rewrite a message within every limit, and return the data of the event."""
    size = rewrite(tx, entry, steps, tx.settings.max_message_bytes)
    if entry.position is None:
        # The event's patch can't reach it, but a tab that has scrolled back shows it.
        if size > archived_edits.LARGE_BYTES:
            return {"messageId": entry.message["id"], "patch": steps}
        return {"messageId": entry.message["id"], "message": _edited(entry.message, steps)}
    make_room_for(tx, entry, size)
    return {"messageId": entry.message["id"]}


def metadata_steps(message: Message, updates: Object) -> list[Step]:
    """Merge into a message's metadata, which is absent rather than empty."""
    metadata = message.get("metadata")
    if metadata is None:
        return [("set", ("metadata",), added)] if (added := without_nulls(updates)) else []
    kept = (updates.get(key, True) is not None for key in metadata.keys() | updates.keys())
    return merge_steps(metadata, updates, ("metadata",)) if any(kept) else [("del", ("metadata",))]


def discard(tx: Transaction, entries: list[Entry]) -> None:
    """Remove messages for good. They must come newest first, so that the indexes stay valid."""
    for entry in entries:
        if entry.position is None:
            tx.delete_row("message", entry.message["id"])
            if entry.size > archived_edits.LARGE_BYTES:
                tx.delete_row("edit", entry.message["id"])
        else:
            _leave_state(tx, entry.position, entry.message)
    tx.set(("metadata", "messageCount"), tx.state["metadata"]["messageCount"] - len(entries))
    unread.forget(tx, [(entry.message, entry.rank) for entry in entries])
    gone = {entry.rank for entry in entries}
    _replace_closing(tx, gone)
    if tx.internal["openingRank"] in gone:
        _replace_opening(tx, gone)


def make_room_for(tx: Transaction, entry: Entry, new_size: int) -> None:
    """Archive what no longer fits beside a changed message. This moves the state's messages."""
    _make_room(tx, 0, new_size - entry.size, sparing=entry.message["id"])


def _make_room(tx: Transaction, new_messages: int, new_bytes: int, sparing: str = "") -> None:
    messages, internal = tx.state["messages"], tx.internal
    excess = len(messages) + new_messages - tx.settings.state_messages
    excess_bytes = sum(internal["sizes"].values()) + new_bytes - tx.settings.state_message_bytes
    position = 0
    for message in messages:
        if excess <= 0 and excess_bytes <= 0:
            break
        message_id = message["id"]
        if message["status"] in OPEN or message_id == sparing:
            position += 1
            excess -= message["status"] == "waiting"  # Old approvals mustn't crowd out the chat.
            continue
        rank = internal["ranks"][message_id]
        tx.put_row("message", message_id, rank, message)
        if rank > internal["archivedRank"]:
            tx.set_internal(("archivedRank",), rank)
        if message is messages[-1] and not new_messages and rank > internal["closingRank"]:
            previews.note_archived(tx, rank, message)
        _leave_state(tx, position, message)
        excess -= 1
        excess_bytes -= internal["sizes"][message_id]


def _leave_state(tx: Transaction, position: int, message: Message) -> None:
    message_id = message["id"]
    tx.delete(("messages", position))
    tx.internal_patch += ("del", ("ranks", message_id)), ("del", ("sizes", message_id))
    if message["status"] == "streaming":
        tx.delete_internal(("streams", message_id))
    if message["type"] == "component":
        components.no_longer_shown(tx, message["content"])


def _any_archived(tx: Transaction) -> bool:
    return tx.state["metadata"]["messageCount"] > len(tx.state["messages"])


def _note_opening(tx: Transaction, rank: int, message: Message) -> None:
    tx.set_internal(("opening",), shorten(message_text(message), OPENING_CHARACTERS))
    tx.set_internal(("openingRank",), rank)


def _replace_closing(tx: Transaction, gone: set[int]) -> None:
    held = next((entry.rank for entry in in_state(tx) if entry.rank not in gone), 0)
    for entry in in_archive(tx, RowRange("message", after=held, limit=len(gone) + 1)):
        if entry.rank not in gone:
            previews.note_archived(tx, entry.rank, entry.message)
            return
    if tx.internal["closingRank"]:
        previews.note_archived(tx, 0, None)


def _replace_opening(tx: Transaction, gone: set[int]) -> None:
    """A removed message must not remain the title, so the next user message takes over."""
    after, width = tx.internal["openingRank"], 64
    held = list(in_state(tx))
    bytes_left = OPENING_SEARCH_BYTES
    # A range is read newest first, so look for the oldest in ranges that widen while they fit.
    while after < tx.seq and bytes_left > 0:
        span = RowRange("message", after, after + width + 1, max_bytes=OPENING_PAGE_BYTES)
        if width > 1 and _any_archived(tx) and tx.overflows(span):
            width //= 2
            continue
        archived = in_archive(tx, span)
        questions = {
            entry.rank: entry.message
            for entry in held + archived
            if entry.message["type"] == "user" and entry.rank < span.before
        }
        if ranks := questions.keys() - gone:
            _note_opening(tx, min(ranks), questions[min(ranks)])
            return
        bytes_left -= sum(entry.size for entry in archived)
        after, width = after + width, width * 2
    tx.set_internal(("opening",), "")
    tx.set_internal(("openingRank",), 0)
