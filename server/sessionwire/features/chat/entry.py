"""A message or a note, with what the server knows of it."""

from collections.abc import Sequence
from typing import NamedTuple

from sessionwire.protocol.state import Message, Part


class Entry(NamedTuple):
    message: Message
    rank: int
    size: int
    position: int | None
    """Its index in the state's list, or None if it is archived."""
    staff_parts: Sequence[Part] = ()
    """Empty until they are loaded, and no part of `size`."""
