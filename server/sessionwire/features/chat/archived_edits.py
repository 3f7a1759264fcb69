"""Small edits of large archived messages.

They collect in a separate row, so that a reaction doesn't rewrite the whole message.
"""

from typing import Any

from msgspec.json import encode

from sessionwire.kernel.transaction import ArchivedValue
from sessionwire.protocol.patch import Patch, Step, apply, lookup
from sessionwire.protocol.state import Message
from sessionwire.records import RowRange
from sessionwire.settings import KIB

from .transaction import Transaction

LARGE_BYTES = 16 * KIB
MAX_EDIT_BYTES = 8 * KIB


def with_edits(tx: Transaction, rows: list[ArchivedValue]) -> list[ArchivedValue]:
    """The messages with their edits applied. The size of an edited one is an upper bound."""
    ranks = [row.rank for row in rows if row.size > LARGE_BYTES]
    edits = {edit.key: edit for edit in _between(tx, min(ranks), max(ranks))} if ranks else {}
    return [_edited(row, edits[row.key]) if row.key in edits else row for row in rows]


def store(
    tx: Transaction, before: ArchivedValue, message: Message, size: int, steps: Patch
) -> None:
    """Store the message that these steps have made."""
    if before.size > LARGE_BYTES:
        edits = _between(tx, before.rank, before.rank)
        # A step replaces the earlier steps inside its path.
        paths = {tuple(step[1]) for step in steps}
        kept = [step for edit in edits for step in edit.value if not _is_within(step, paths)]
        kept += steps
        shrinks = size < before.size - 2 * MAX_EDIT_BYTES
        if len(encode(kept)) <= MAX_EDIT_BYTES and not (shrinks or any(map(_takes_back, steps))):
            tx.put_row("edit", before.key, before.rank, kept)
            return
        tx.delete_row("edit", before.key)
    tx.put_row("message", before.key, before.rank, message)


def _between(tx: Transaction, first: int, last: int) -> list[ArchivedValue]:
    return tx.get_rows(RowRange("edit", after=first - 1, before=last + 1))


def _is_within(step: Step, paths: set[tuple[Any, ...]]) -> bool:
    return any(tuple(step[1][: n + 1]) in paths for n in range(len(step[1])))


def _takes_back(step: Step) -> bool:
    """Whether the step removes content, which then must not stay in the message's row."""
    return bool(step[1][0] == "content" or (step[0] == "del" and step[1][0] != "reactions"))


def _edited(row: ArchivedValue, edit: ArchivedValue) -> ArchivedValue:
    for step in edit.value:
        if step[0] == "del":  # The step that set the key may have been dropped.
            lookup(row.value, step[1][:-1]).pop(step[1][-1], None)
        else:
            apply(row.value, [step])
    return row._replace(size=row.size + edit.size)
