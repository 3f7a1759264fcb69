"""A stream for a thread. A task on the loop holds the async stream's block open for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from sessionwire.protocol.ops import Object

from .proxy import Proxy, awaited
from .stream import Stream as AsyncStream
from .stream import StreamStatus
from .threads import call


class _Stopped(BaseException):
    """Leaves a stopped stream's block. Like `CancelledError`, it passes `except Exception`."""


class _BodyFailed(Exception):
    """Fails the async block. The real exception is raised in the thread only."""


class Stream(Proxy[AsyncStream]):
    """From `Session.stream`, for a `with` block. After a Stop, the next call leaves the block."""

    append = awaited(AsyncStream.append)
    reason = awaited(AsyncStream.reason)
    tool = awaited(AsyncStream.tool)
    tool_result = awaited(AsyncStream.tool_result)
    part = awaited(AsyncStream.part)
    response = awaited(AsyncStream.response)

    def __init__(self, target: AsyncStream, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(target, loop)
        self._inside = False
        self._stopped = _Stopped()

    @property
    def id(self) -> str:
        return self._target.id

    @property
    def status(self) -> StreamStatus:
        return self._target.status

    @property
    def metadata(self) -> Object:
        """Merged into the message's metadata when it ends."""
        return self._target.metadata

    @metadata.setter
    def metadata(self, metadata: Object) -> None:
        self._target.metadata = metadata

    def __enter__(self) -> Self:
        call(self._loop, self._enter)
        self._inside = True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        self._inside = False
        if error is None or error is self._stopped:
            call(self._loop, lambda: self._exit(None))
            return True
        with suppress(Exception):  # The block's own exception says more.
            call(self._loop, lambda: self._exit(error))
        return False

    def _call(self, function: Callable[[], Any]) -> Any:
        try:
            return call(self._loop, function)
        except RuntimeError:
            # A halted async stream cancels the call, or says that its block has ended.
            if self._inside and self._target._halted:
                raise self._stopped from None
            raise

    async def _enter(self) -> None:
        entered, failed = self._loop.create_future(), self._loop.create_future()

        async def hold_block_open() -> None:
            async with self._target:
                entered.set_result(None)
                if await failed:
                    raise _BodyFailed

        task = asyncio.create_task(hold_block_open(), name="sessionwire stream")
        try:
            await asyncio.wait([entered, task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if not entered.done():
            await task
        self._task, self._failed = task, failed

    async def _exit(self, error: BaseException | None) -> None:
        if error and not isinstance(error, Exception):
            self._task.cancel()
        elif not self._failed.done():
            if error:
                self._target._note_failure(error)
            self._failed.set_result(error is not None)
        await self._task
