"""Where the current line's staff parts are kept: in `state.staff.parts`, or in a row per message.

They leave the state with their message, or before it if they pass a budget of their own. Those of
an open message never do.
"""

from collections.abc import Container, Sequence

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.staff import staff_parts_of
from sessionwire.protocol.state import OPEN, Part
from sessionwire.records import UNBOUNDED, RowRange

from . import staff_state
from .entry import Entry
from .transaction import Transaction

STEP_BYTES = 600
"""The most that the step which sets a message's staff parts adds to their size."""


def any_stored(tx: Transaction) -> bool:
    return bool(tx.internal["staffSizes"]) or tx.internal["hasPartRows"]


def rows_of(tx: Transaction, entries: list[Entry], max_bytes: int) -> RowRange | None:
    held = tx.internal["staffSizes"]
    ranks = [entry.rank for entry in entries if entry.message["id"] not in held]
    if not (ranks and tx.internal["hasPartRows"]):
        return None
    return RowRange("staffParts", min(ranks) - 1, max(ranks) + 1, max_bytes=max_bytes)


def load(tx: Transaction, entries: list[Entry], max_bytes: int = UNBOUNDED) -> list[Entry]:
    """The entries with their staff parts. Past `max_bytes`, the older ones get none."""
    if not any_stored(tx):
        return entries
    span = rows_of(tx, entries, max_bytes)
    rows = {row.key: row.value for row in tx.get_rows(span)} if span else {}
    return [
        entry._replace(staff_parts=rows.get(id) or staff_parts_of(tx.state, id))
        for entry in entries
        for id in [entry.message["id"]]
    ]


def hold(tx: Transaction, message_id: str, parts: Sequence[Part]) -> None:
    """Give a message in the state its first staff parts."""
    resize(tx, message_id, size := len(orjson.dumps(parts)))
    staff_state.put(tx, ("parts", message_id), parts)
    make_room(tx, message_id, size)


def resize(tx: Transaction, message_id: str, size: int) -> None:
    limit = tx.settings.max_message_bytes
    if size > limit and size > tx.internal["staffSizes"].get(message_id, 0):
        raise SessionwireError(
            "too_large",
            f"The message's staff parts would take {size} bytes, and the limit is {limit}."
            " Put the rest in another message.",
        )
    tx.set_internal(("staffSizes", message_id), size)


def make_room(tx: Transaction, message_id: str, size: int) -> None:
    """Archive the oldest parts that no longer fit beside this message's."""
    sizes = tx.internal["staffSizes"]
    excess = sum(sizes.values()) - sizes.get(message_id, 0) + size - _budget(tx)
    for message in tx.state["messages"] if excess > 0 else ():
        id, is_open = message["id"], message["status"] in OPEN
        if excess > 0 and id in sizes and id != message_id and not is_open:
            archive(tx, id)
            excess -= sizes[id]


def place(tx: Transaction, entries: list[Entry], in_state: Container[str], room: int) -> None:
    """Store a line's parts. The state gets the newest, up to `room` bytes."""
    room = min(room, _budget(tx) - sum(tx.internal["staffSizes"].values()))
    for message, rank, _, _, parts in reversed([entry for entry in entries if entry.staff_parts]):
        size = len(orjson.dumps(parts))
        if message["id"] in in_state and (room := room - size - STEP_BYTES) >= 0:
            staff_state.put(tx, ("parts", message["id"]), parts)
            tx.set_internal(("staffSizes", message["id"]), size)
        else:
            put_row(tx, "staffParts", message["id"], rank, parts)


def archive(tx: Transaction, message_id: str) -> None:
    if message_id in tx.internal["staffSizes"] and _release(tx, message_id):
        parts = staff_parts_of(tx.state, message_id)
        put_row(tx, "staffParts", message_id, tx.internal["ranks"][message_id], parts)


def drop(tx: Transaction, message_id: str) -> None:
    is_held = message_id in tx.internal["staffSizes"]
    if not (is_held and _release(tx, message_id)) and (is_held or tx.internal["hasPartRows"]):
        tx.delete_row("staffParts", message_id)


def put_row(tx: Transaction, kind: str, key: str, rank: int, parts: Sequence[Part]) -> None:
    tx.put_row(kind, key, rank, parts)
    if not tx.internal["hasPartRows"]:
        tx.set_internal(("hasPartRows",), True)


def _release(tx: Transaction, message_id: str) -> bool:
    """Take the parts out of the state, unless this transaction has done so already."""
    if not staff_parts_of(staff_state.as_recorded(tx), message_id):
        return False
    staff_state.delete(tx, ("parts", message_id))
    tx.delete_internal(("staffSizes", message_id))
    return True


def _budget(tx: Transaction) -> int:
    return tx.settings.state_message_bytes // 2
