"""Finding a part of an open message, at a cost that doesn't grow with the number of parts."""

from collections.abc import Sequence

from sessionwire.protocol.staff import staff_parts_of
from sessionwire.protocol.state import OPEN, Message, Part

from .transaction import Transaction


class _Index:
    """Positions by id in one list. That list only grows, and its items keep their ids."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._positions: dict[str, int] = {}
        self._count = 0

    def find(self, part_id: str) -> int | None:
        while self._count < len(self.parts):
            self._positions[self.parts[self._count]["id"]] = self._count
            self._count += 1
        return self._positions.get(part_id)


def part_index(tx: Transaction, message: Message, part_id: str) -> int | None:
    return _index_in(tx, "parts", message["id"], message.get("parts", ()), part_id)


def staff_part_index(tx: Transaction, message_id: str, part_id: str) -> int | None:
    return _index_in(tx, "staffParts", message_id, staff_parts_of(tx.state, message_id), part_id)


def _index_in(
    tx: Transaction, kind: str, message_id: str, parts: Sequence[Part], part_id: str
) -> int | None:
    if not parts:
        return None
    if parts[-1]["id"] == part_id:
        return len(parts) - 1
    indexes: dict[str, _Index] = tx.derived.setdefault(kind, {})
    index = indexes.get(message_id)
    if index is None or index.parts is not parts:
        still_open = {each["id"] for each in tx.state["messages"] if each["status"] in OPEN}
        for ended in indexes.keys() - still_open:
            del indexes[ended]
        index = indexes[message_id] = _Index(parts)
    return index.find(part_id)
