"""Refusing an op whose target has changed since `seen`, the `seq` that its sender had on show."""

from collections.abc import Iterable

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object

from .entry import Entry
from .transaction import Transaction

_STAFF_CHANGE = ""  # In `askedAt`, in place of a part's id.


def record_change(tx: Transaction, displaced: str = "") -> None:
    """A person wrote, or a message was retried, switched or edited."""
    tx.set_internal(("changedAt",), tx.seq)
    if displaced != tx.internal["displaced"]:
        tx.set_internal(("displaced",), displaced)


def check_conversation(tx: Transaction, seen: int | None) -> None:
    if seen is not None and tx.internal["changedAt"] > seen:
        raise SessionwireError(
            "conflict", '"seen": the conversation has changed since. Look at it, and try again.'
        )


def record_requests(tx: Transaction, message_id: str, parts: Iterable[Object]) -> None:
    awaiting = [part["id"] for part in parts if part.get("state") == "awaiting"]
    _record_asked(tx, message_id, awaiting)


def record_staff_change(tx: Transaction, message_id: str) -> None:
    """An awaiting part has changed in a way that only staff can see."""
    _record_asked(tx, message_id, [_STAFF_CHANGE])


def _record_asked(tx: Transaction, message_id: str, part_ids: list[str]) -> None:
    if part_ids and message_id not in tx.internal["askedAt"]:
        tx.set_internal(("askedAt", message_id), {})
    for part_id in part_ids:
        tx.set_internal(("askedAt", message_id, part_id), tx.seq)


def check_part(tx: Transaction, entry: Entry, part_id: str, seen: int | None) -> None:
    asked = tx.internal["askedAt"].get(entry.message["id"], {})
    asked_at = asked.get(part_id, entry.rank)
    if tx.is_staff:
        asked_at = max(asked_at, asked.get(_STAFF_CHANGE, 0))
    if seen is not None and asked_at > seen:
        raise SessionwireError(
            "conflict", '"seen": this request has changed since. Read it, and answer again.'
        )
