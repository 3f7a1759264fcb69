"""Lets tasks wait for changes that synchronous code makes."""

import asyncio
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Signal:
    """Wakes the tasks that are waiting now, and remembers nothing."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    async def wait(self) -> None:
        await self._event.wait()


class Latest(Generic[T]):
    """A value of which only the newest matters, so a slow watcher costs no memory."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._final = False
        self._changed = Signal()

    def set(self, value: T, *, final: bool = False) -> None:
        self.value, self._final = value, final
        self._changed.notify()

    async def updates(self) -> AsyncIterator[T]:
        """The value now, then the newest one whenever it differs, up to the final one."""
        yield (seen := self.value)
        while True:
            if self.value != seen:
                yield (seen := self.value)
            elif self._final:
                return
            else:
                await self._changed.wait()
