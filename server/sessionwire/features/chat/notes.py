"""Where notes are kept: the newest in `state.staff.notes`, and the rest in the archive.

A note has a rank among the messages, but isn't in their list, their count or their versions.
"""

from collections.abc import Iterator

import orjson

from sessionwire.kernel.edits import record
from sessionwire.kernel.overlay import growth
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Patch, apply
from sessionwire.protocol.state import Message
from sessionwire.records import RowRange

from . import staff_state, transcript, unread
from .entry import Entry
from .transaction import Transaction

_PATH = ("staff", "notes")


def in_state(tx: Transaction) -> Iterator[Entry]:
    """Newest first."""
    for position, (rank, size) in reversed(list(enumerate(tx.internal["notes"]))):
        yield Entry(tx.state["staff"]["notes"][position], rank, size, position)


def in_archive(tx: Transaction, span: RowRange) -> list[Entry]:
    rows = tx.get_rows(span._replace(kind="note")) if tx.internal["archivedNotes"] else ()
    return [Entry(row.value, row.rank, row.size, None) for row in rows]


def count(tx: Transaction) -> int:
    return len(tx.internal["notes"]) + tx.internal["archivedNotes"]


def look_up(tx: Transaction, note_id: str) -> Entry | None:
    if tx.internal["notes"]:
        for entry in in_state(tx):
            if entry.message["id"] == note_id:
                return entry
    if tx.internal["archivedNotes"] and (row := tx.get_row("note", note_id)):
        return Entry(row.value, row.rank, row.size, None)
    return None


def find_any(tx: Transaction, message_id: str, field: str = "messageId") -> Entry:
    """A message, or for staff a note. To a user, a note's id names nothing."""
    if tx.is_staff and message_id not in tx.internal["ranks"] and (note := look_up(tx, message_id)):
        return note
    return transcript.find(tx, message_id, field)


def is_note(message: Message) -> bool:
    return "audience" in message


def insert(tx: Transaction, note: Message) -> Object:
    """Like `edit` and `remove`, this returns the data of the event."""
    note["audience"] = "staff"
    if last := transcript.last(tx):
        note["after"] = last.message["id"]
    if (size := len(orjson.dumps(note))) > tx.settings.max_message_bytes:
        raise transcript.too_large(tx, size)
    if tx.internal["notes"]:
        tx.add(_PATH, note)
    else:
        staff_state.put(tx, ("notes",), [note])
    tx.internal_patch.append(("add", ("notes",), [tx.seq, size]))
    unread.arrive(tx, note, tx.seq)
    _make_room(tx, [Entry(note, tx.seq, size, None), *in_state(tx)])
    return _for_staff(tx, note)


def edit(tx: Transaction, entry: Entry, steps: Patch) -> Object:
    note, grown = entry.message, growth(entry.message, steps)
    size = entry.size + grown
    if grown > 0 and size > tx.settings.max_message_bytes:
        raise transcript.too_large(tx, size)
    if entry.position is None:
        tx.put_row("note", note["id"], entry.rank, apply(note, steps))
        return _for_staff(tx, note) | transcript.archived_change(note, size, steps)
    record(tx, (*_PATH, entry.position), steps)
    tx.set_internal(("notes", entry.position, 1), size)
    edited = entry._replace(message=transcript.edited(note, steps), size=size)
    _make_room(tx, [edited if held.rank == entry.rank else held for held in in_state(tx)])
    return _for_staff(tx, note)


def remove(tx: Transaction, entry: Entry) -> Object:
    if entry.position is None:
        tx.delete_row("note", entry.message["id"])
        tx.set_internal(("archivedNotes",), tx.internal["archivedNotes"] - 1)
    else:
        staff_state.delete(tx, ("notes", entry.position))
        tx.delete_internal(("notes", entry.position))
    unread.forget(tx, [(entry.message, entry.rank)])
    return _for_staff(tx, entry.message)


def fill(tx: Transaction, notes: list[Message], ranks: dict[str, int]) -> None:
    """Fill an empty session with all of its notes, oldest first."""
    entries = [Entry(note, ranks[note["id"]], len(orjson.dumps(note)), None) for note in notes]
    if held := entries[len(entries) - _how_many_fit(tx, entries[::-1]) :]:
        staff_state.put(tx, ("notes",), [entry.message for entry in held])
        tx.set_internal(("notes",), [[entry.rank, entry.size] for entry in held])
        _archive(tx, entries[: -len(held)])


def _for_staff(tx: Transaction, note: Message) -> Object:
    tx.audience = "staff"
    return {"messageId": note["id"], "audience": "staff"}


def _make_room(tx: Transaction, newest_first: list[Entry]) -> None:
    if too_old := newest_first[_how_many_fit(tx, newest_first) :]:
        tx.patch += [("del", (*_PATH, 0))] * len(too_old)
        tx.internal_patch += [("del", ("notes", 0))] * len(too_old)
        _archive(tx, too_old)


def _how_many_fit(tx: Transaction, newest_first: list[Entry]) -> int:
    room = tx.settings.state_message_bytes // 8
    for fitting, entry in enumerate(newest_first):
        room -= entry.size
        if fitting and (room < 0 or fitting == tx.settings.state_messages):
            return fitting
    return len(newest_first)


def _archive(tx: Transaction, entries: list[Entry]) -> None:
    for note, rank, *_ in entries:
        tx.put_row("note", note["id"], rank, note)
    tx.set_internal(("archivedNotes",), tx.internal["archivedNotes"] + len(entries))
