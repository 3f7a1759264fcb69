"""A message or a note, with what the server knows of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sessionwire.protocol.state import Message, Part


class Entry(NamedTuple):
    message: Message
    rank: int
    size: int
    position: int | None
    """Its index in the state's list, or None if it is archived."""
    staff_parts: Sequence[Part] = ()
    """Empty until they are loaded. `size` doesn't count them."""


def page_of(line: Iterable[Entry], room: int) -> tuple[list[Entry], bool]:
    """The first entries that fit in `room` bytes, at least one, and whether there are more."""
    page: list[Entry] = []
    for entry in line:
        if (room := room - entry.size - len(",")) < 0 and page:
            return page, True
        page.append(entry)
    return page, False
