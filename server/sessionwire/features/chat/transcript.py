"""Where messages are kept: the newest in the state, and the rest in the archive.

An open message stays in the state while later ones leave it, so only ranks give the true order.
"""

import os
from collections.abc import Iterable, Iterator
from operator import attrgetter
from random import Random

import orjson

from sessionwire.kernel.edits import merge_steps, record, without_nulls
from sessionwire.kernel.overlay import growth
from sessionwire.kernel.transaction import ArchivedValue
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Draft, Patch, Step
from sessionwire.protocol.state import OPEN, VERSION_KEYS, Message
from sessionwire.records import RowRange
from sessionwire.settings import KIB, MIB

from . import archived_edits, components, previews, stored_parts, unread
from .entry import Entry
from .transaction import Transaction

TITLE_SEARCH_BYTES = MIB
BATCH_BYTES = 256 * KIB
STEP_BYTES = 32
"""The most that a step on the list of messages takes, beside its value."""
ENVELOPE_BYTES = 640
"""An event's own keys, and the steps that wake a session."""

# Ids aren't secret, and `secrets` would make a system call and give up the GIL for each.
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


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


def batches_after(tx: Transaction, after: int) -> Iterator[list[Entry]]:
    """The messages after a rank, oldest first. The archive is read only as far as they are used."""
    held, width = list(in_state(tx)), 64
    # A range is read newest first, so go through ranges that widen while they fit.
    while after < tx.seq:
        span = RowRange("message", after, after + width + 1, max_bytes=BATCH_BYTES)
        if width > 1 and _any_archived(tx) and tx.overflows(span):
            width //= 2
            continue
        batch = [entry for entry in held if after < entry.rank < span.before]
        yield sorted(batch + in_archive(tx, span), key=attrgetter("rank"))
        after, width = after + width, width * 2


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


def last(tx: Transaction) -> Entry | None:
    held, rank = next(in_state(tx), None), tx.internal["closingRank"]
    if rank > (held.rank if held else 0):
        return next(iter(in_archive(tx, RowRange("message", rank - 1, rank + 1))), held)
    return held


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
    unread.arrive(tx, message, tx.seq)  # First, since it looks through the steps so far.
    _make_room(tx, 1, size)
    if message["status"] in OPEN:
        tx.set_internal(("mayHaveOpen",), True)
    elif tx.internal["mayHaveOpen"] and not any(m["status"] in OPEN for m in tx.state["messages"]):
        tx.set_internal(("mayHaveOpen",), False)
    tx.add(("messages",), message)
    tx.set(("metadata", "messageCount"), tx.state["metadata"]["messageCount"] + 1)
    tx.set(("metadata", "lastActiveAt"), tx.now)
    tx.set_internal(("ranks", message["id"]), tx.seq)
    tx.set_internal(("sizes", message["id"]), size)
    if not tx.internal["openingRank"] and message["type"] == "user":
        previews.set_title(tx, tx.seq, message)


def fill(tx: Transaction, messages: list[Message], ranks: dict[str, int]) -> set[str]:
    """Fill an empty session with a transcript, oldest first. Returns the ids in the state."""
    held: list[Message] = []
    room = tx.settings.state_message_bytes
    for message in reversed(messages):
        rank = ranks[message["id"]]
        room -= (size := len(orjson.dumps(message)))
        if held and (room < 0 or len(held) == tx.settings.state_messages):
            tx.set_internal(("archivedRank",), rank)
            break
        held.append(message)
        tx.set_internal(("ranks", message["id"]), rank)
        tx.set_internal(("sizes", message["id"]), size)
    tx.set(("messages",), held[::-1])
    tx.set(("metadata", "messageCount"), len(messages))
    for message in messages[: len(messages) - len(held)]:
        tx.put_row("message", message["id"], ranks[message["id"]], message)
    for message in messages:
        if message["type"] == "user":
            previews.set_title(tx, ranks[message["id"]], message)
            break
    return {message["id"] for message in held}


def rewrite(tx: Transaction, entry: Entry, steps: Patch, max_bytes: int | None) -> int:
    """Record steps that are relative to a message, and return its new size."""
    message = entry.message
    grown = growth(message, steps)
    if entry.position is None or entry.rank == tx.internal["openingRank"]:
        message = edited(message, steps)
    size = len(orjson.dumps(message)) if entry.position is None else entry.size + grown
    if max_bytes is not None and size > max_bytes and grown > 0:
        _check_size(tx, message, size, max_bytes)
    if entry.position is None:
        before = ArchivedValue(message["id"], entry.rank, entry.message, entry.size)
        archived_edits.store(tx, before, message, size, steps)
        if entry.rank == tx.internal["closingRank"]:
            previews.set_archived_last(tx, entry.rank, message)
    else:
        record(tx, ("messages", entry.position), steps)
        tx.set_internal(("sizes", message["id"]), size)
    if entry.rank == tx.internal["openingRank"]:
        previews.set_title(tx, entry.rank, message)
    return size


def check_growth(tx: Transaction, entry: Entry, steps: Patch) -> None:
    if (grown := growth(entry.message, steps)) > 0:
        _check_size(tx, entry.message, entry.size + grown, tx.settings.max_message_bytes)


def _check_size(tx: Transaction, message: Message, size: int, max_bytes: int) -> None:
    """The keys that the server adds for a message's versions don't count."""
    if added := {key: message.get(key) for key in VERSION_KEYS if key in message}:
        size -= len(orjson.dumps(added)) - 1
    if size > max_bytes:
        raise too_large(tx, size)


def edited(message: Message, steps: Patch) -> Message:
    """A copy with the steps applied. It copies the list of parts, so avoid it while streaming."""
    draft = Draft(message)
    for step in steps:
        draft.apply(step)
    edited: Message = draft.value
    return edited


def edit(tx: Transaction, entry: Entry, steps: Patch) -> Object:
    """Rewrite a message within every limit, and return the data of the event."""
    size = rewrite(tx, entry, steps, tx.settings.max_message_bytes)
    if entry.position is None:
        change = archived_change(edited(entry.message, steps), size, steps)
        return {"messageId": entry.message["id"], **change}
    make_room_for(tx, entry, size)
    return {"messageId": entry.message["id"]}


def archived_change(message: Message, size: int, steps: Patch) -> Object:
    """The event's patch can't reach the archive, but a tab that has scrolled back shows it."""
    return {"patch": steps} if size > archived_edits.LARGE_BYTES else {"message": message}


def metadata_steps(message: Message, updates: Object) -> list[Step]:
    """Merge into a message's metadata, which is absent rather than empty."""
    metadata = message.get("metadata")
    if metadata is None:
        return [("set", ("metadata",), added)] if (added := without_nulls(updates)) else []
    kept = (updates.get(key, True) is not None for key in metadata.keys() | updates.keys())
    return merge_steps(metadata, updates, ("metadata",)) if any(kept) else [("del", ("metadata",))]


def discard(tx: Transaction, entries: list[Entry]) -> None:
    """Remove messages. They must come newest first, so that the indexes stay valid."""
    for entry in entries:
        if entry.position is None:
            _leave_archive(tx, entry)
        else:
            _leave_state(tx, entry.position, entry.message)
        stored_parts.drop(tx, entry.message["id"])
    tx.set(("metadata", "messageCount"), tx.state["metadata"]["messageCount"] - len(entries))
    unread.forget(tx, [(entry.message, entry.rank) for entry in entries])
    gone = {entry.rank for entry in entries}
    _replace_last(tx, gone)
    if tx.internal["openingRank"] in gone:
        _replace_title(tx, gone)


def replace(tx: Transaction, old: list[Entry], new: list[Entry]) -> set[str]:
    """Put one line in the place of another, and return the ids that are then in the state.

    Both start with the same message. What this event or the state has no room for is archived.
    """
    held = list(in_state(tx))
    gone = {entry.rank for entry in old}
    line = [entry for entry in held if entry.rank not in gone]
    line += [entry._replace(position=None) for entry in new]
    line.sort(key=attrgetter("rank"), reverse=True)
    placed = {entry.rank for entry in held}
    kept = {entry.rank: entry for entry in _newest_that_fit(tx, line, placed)}
    # A patch can't insert, so everything after the first added message is appended again.
    appended_from = min(kept.keys() - placed, default=tx.seq)
    for entry in old:
        if entry.position is None:
            _leave_archive(tx, entry)
    for message, rank, _, position, _ in held:
        if rank in gone or rank not in kept:
            _forget(tx, message)
        if rank >= appended_from or rank not in kept:
            tx.delete(("messages", position or 0))
        elif rank in gone:
            tx.set(("messages", position or 0), kept[rank].message)
    for message, rank, size, position, _ in reversed(line):
        if rank not in kept:
            tx.put_row("message", message["id"], rank, message)
            if rank > tx.internal["archivedRank"]:
                tx.set_internal(("archivedRank",), rank)
            continue
        if rank >= appended_from:
            tx.add(("messages",), message)
        if position is None:
            tx.set_internal(("ranks", message["id"]), rank)
            tx.set_internal(("sizes", message["id"]), size)
    count = tx.state["metadata"]["messageCount"] - len(old) + len(new)
    tx.set(("metadata", "messageCount"), count)
    back = {entry.rank for entry in new}
    unread.forget(tx, [(entry.message, entry.rank) for entry in old if entry.rank not in back])
    if line[0].rank not in kept:
        previews.set_archived_last(tx, line[0].rank, line[0].message)
    elif tx.internal["closingRank"]:
        previews.set_archived_last(tx, 0, None)
    if not 0 < tx.internal["openingRank"] < new[0].rank:
        _take_title_from(tx, _first_question(new))
    return {entry.message["id"] for entry in kept.values()}


def _newest_that_fit(tx: Transaction, line: list[Entry], placed: set[int]) -> list[Entry]:
    """`line` starts with the newest, and `placed` has the ranks that are in the state now."""
    settings = tx.settings
    kept = [entry for entry in line if entry.message["status"] in OPEN]
    count = settings.state_messages - sum(e.message["status"] == "streaming" for e in kept)
    room = settings.state_message_bytes - sum(entry.size for entry in kept)
    names = (tx.state["id"], tx.by, max((e.message["id"] for e in line), key=len), tx.patch)
    event_room = settings.max_event_bytes - ENVELOPE_BYTES - len(orjson.dumps(names))
    event_room -= STEP_BYTES * len(placed)
    to_add_again = 0
    for entry in line:
        message, step = entry.message, entry.size + STEP_BYTES
        if message["status"] in OPEN:
            to_add_again += step
            continue
        count, room = count - 1, room - entry.size
        if (count < 0 or room < 0) and entry is not line[0]:
            break
        if entry.position is not None:
            to_add_again += step
        else:
            event_room -= step
            if entry.rank not in placed:
                event_room, to_add_again = event_room - to_add_again, 0
            if event_room < 0:
                break
            if message["type"] == "component":
                if (size := components.show_again(tx, message["content"], event_room)) is None:
                    break
                event_room -= size
        kept.append(entry)
    return kept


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
            previews.set_archived_last(tx, rank, message)
        _leave_state(tx, position, message)
        stored_parts.archive(tx, message_id)
        excess -= 1
        excess_bytes -= internal["sizes"][message_id]


def _leave_state(tx: Transaction, position: int, message: Message) -> None:
    tx.delete(("messages", position))
    _forget(tx, message)


def _forget(tx: Transaction, message: Message) -> None:
    message_id = message["id"]
    if message_id in tx.internal["askedAt"]:
        tx.delete_internal(("askedAt", message_id))
    tx.internal_patch += ("del", ("ranks", message_id)), ("del", ("sizes", message_id))
    if message["status"] == "streaming":
        tx.delete_internal(("streams", message_id))
    if message["type"] == "component":
        components.no_longer_shown(tx, message["content"])


def _leave_archive(tx: Transaction, entry: Entry) -> None:
    tx.delete_row("message", entry.message["id"])
    if entry.size > archived_edits.LARGE_BYTES:
        tx.delete_row("edit", entry.message["id"])


def _any_archived(tx: Transaction) -> bool:
    return tx.state["metadata"]["messageCount"] > len(tx.state["messages"])


def _replace_last(tx: Transaction, gone: set[int]) -> None:
    held = next((entry.rank for entry in in_state(tx) if entry.rank not in gone), 0)
    for entry in in_archive(tx, RowRange("message", after=held, limit=len(gone) + 1)):
        if entry.rank not in gone:
            previews.set_archived_last(tx, entry.rank, entry.message)
            return
    if tx.internal["closingRank"]:
        previews.set_archived_last(tx, 0, None)


def _replace_title(tx: Transaction, gone: set[int]) -> None:
    """A removed message must not remain the title, so the next user message takes over."""
    first, bytes_left = None, TITLE_SEARCH_BYTES
    for batch in batches_after(tx, tx.internal["openingRank"]):
        first = _first_question(entry for entry in batch if entry.rank not in gone)
        bytes_left -= sum(entry.size for entry in batch if entry.position is None)
        if first or bytes_left <= 0:
            break
    _take_title_from(tx, first)


def _first_question(entries: Iterable[Entry]) -> Entry | None:
    return next((entry for entry in entries if entry.message["type"] == "user"), None)


def _take_title_from(tx: Transaction, entry: Entry | None) -> None:
    previews.set_title(tx, entry.rank if entry else 0, entry.message if entry else None)
