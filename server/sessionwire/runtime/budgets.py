"""Bounds the memory of the sessions that one subject keeps loaded.

A room counts toward the user or viewer who last used it. Past the budget, that subject's least
recently used sessions are unloaded. They keep their subscribers, and load again when needed.
"""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sessionwire.protocol.errors import SessionwireError
from sessionwire.settings import MIB

if TYPE_CHECKING:
    from .live_session import LiveSession

HOUSEKEEPING = "\0"
"""It stands in as the subject of the sessions that only a timer has loaded."""
QUICK_LOAD_SECONDS = 0.005
SMALL_MEMORY = MIB


class Budget:
    """One subject's. Its sessions load one at a time, since their size is known only afterwards."""

    __slots__ = (
        "__weakref__",
        "_is_loading",
        "_limit",
        "_rooms",
        "_total",
        "_waiting",
        "rests_until",
        "sub",
    )

    def __init__(self, sub: str, limit: int) -> None:
        self.sub = sub
        self.rests_until = 0.0  # After a slow turn, the others get the loop for as long.
        self._limit = limit
        self._rooms: dict[LiveSession, int] = {}  # The loaded ones, least recently used first.
        self._total = 0
        self._is_loading = False
        self._waiting: dict[LiveSession, None] = {}

    def charge(self, room: "LiveSession") -> None:
        memory = room.memory
        self._total += memory - self._rooms.pop(room, 0)
        self._rooms[room] = memory
        if self._total > self._limit:
            self._make_room(room)

    def release(self, room: "LiveSession") -> None:
        self._total -= self._rooms.pop(room, 0)
        self._waiting.pop(room, None)
        self.wake()

    def left_for(self, room: "LiveSession") -> int:
        """How large it can be beside the pinned rooms. Each needs as much again for a replica."""
        pinned = [other for other in self._rooms if other is not room and other.is_pinned]
        if sum(other.memory for other in pinned) > self._limit // 4:
            self._measure(pinned)
        return self._limit // 2 - sum(other.memory for other in pinned)

    def check_may_pin(self, room: "LiveSession") -> None:
        """One session of any size may always wait for a handler, and so may small ones."""
        if room.memory <= SMALL_MEMORY:
            return
        room.session.measure()
        if room.memory > max(SMALL_MEMORY, self.left_for(room)) and any(
            other.is_pinned and other.memory > SMALL_MEMORY
            for other in self._rooms
            if other is not room
        ):
            raise SessionwireError(
                "too_large",
                "Too many of your large sessions are waiting for their handlers. Try again later.",
            )

    def start_load(self, room: "LiveSession") -> bool:
        """If the room has to wait, it is resumed later."""
        if not self._may_load():
            self._waiting[room] = None
            return False
        self._waiting.pop(room, None)
        self._is_loading = True
        return True

    def end_load(self, seconds: float) -> None:
        """After a slow one, the others get the loop for as long."""
        if seconds < QUICK_LOAD_SECONDS and not self._waiting:
            self._is_loading = False
        else:
            pause = seconds if seconds >= QUICK_LOAD_SECONDS else 0
            asyncio.get_running_loop().call_later(pause, self._end_pause)

    def _end_pause(self) -> None:
        self._is_loading = False
        self.wake()

    def wake(self) -> None:
        if self._waiting and self._may_load():
            self._waiting.pop(room := next(iter(self._waiting)))
            room.resume()

    def _may_load(self) -> bool:
        is_full = self._total > self._limit and any(each.is_unloading for each in self._rooms)
        return not (self._is_loading or is_full)

    def _measure(self, rooms: Iterable["LiveSession"]) -> None:
        """Until then, a small session's figure is an upper bound."""
        for room in rooms:
            if room.session.measure():
                self._total += room.memory - self._rooms[room]
                self._rooms[room] = room.memory

    def _make_room(self, in_use: "LiveSession") -> None:
        self._measure(self._rooms)
        excess = self._total - self._limit * 7 // 8  # With some slack, or this would run each op.
        for room, memory in list(self._rooms.items()):
            if excess > 0 and room is not in_use and not room.is_pinned:
                excess -= memory
                room.unload()
