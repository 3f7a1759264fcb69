"""Bounds the memory of the sessions that one subject keeps loaded.

A room counts toward the user or viewer who last used it. Past the budget, that subject's least
recently used sessions are unloaded. They keep their subscribers, so nothing has to be refused.
"""

import asyncio
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .room import Room

HOUSEKEEPING = "\0"
"""It stands in as the subject of the sessions that only a timer has loaded."""
QUICK_LOAD_SECONDS = 0.005


class Budget:
    """One subject's. Its sessions load one at a time, since their size is known only afterwards."""

    __slots__ = ("__weakref__", "_is_loading", "_limit", "_rooms", "_total", "_waiting", "sub")

    def __init__(self, sub: str, limit: int) -> None:
        self.sub = sub
        self._limit = limit
        self._rooms: dict[Room, int] = {}  # The loaded ones, least recently used first.
        self._total = 0
        self._is_loading = False
        self._waiting: dict[Room, None] = {}

    def charge(self, room: "Room") -> None:
        memory = room.memory
        self._total += memory - self._rooms.pop(room, 0)
        self._rooms[room] = memory
        if self._total > self._limit:
            self._make_room(room)

    def release(self, room: "Room") -> None:
        self._total -= self._rooms.pop(room, 0)
        self._waiting.pop(room, None)
        self.wake()

    def left_for(self, room: "Room") -> int:
        """What the sessions with a running handler leave. Each counts twice, for its replica."""
        return self._limit - 2 * sum(
            memory for other, memory in self._rooms.items() if other is not room and other.is_pinned
        )

    def start_load(self, room: "Room") -> bool:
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

    def _make_room(self, in_use: "Room") -> None:
        rooms = self._rooms
        for room in rooms:  # Until now, a small session's figure was an upper bound.
            if room.session.measure():
                self._total += room.memory - rooms[room]
                rooms[room] = room.memory
        excess = self._total - self._limit * 7 // 8  # With some slack, or this would run each op.
        for room, memory in list(rooms.items()):
            if excess > 0 and room is not in_use and not room.is_pinned:
                excess -= memory
                room.unload()
