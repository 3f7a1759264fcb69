"""A node's connections, kept between uses."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from .connection import Connection, connect, store_errors

STATEMENT_SECONDS = 20


class Pool:
    """A connection that failed or was interrupted is dropped, and never asked to recover.

    asyncpg's pool waits for such a connection to cancel its statement, which a dead server never
    confirms. And cancelling a commit that waits for a standby would make it visible too early.
    """

    def __init__(
        self, url: str, size: int, set_up: Callable[[Connection], Awaitable[None]] | None = None
    ) -> None:
        self._url, self._set_up = url, set_up
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._closed = False

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with store_errors():
            async with asyncio.timeout(STATEMENT_SECONDS), self._slots:
                while self._idle and self._idle[-1].is_closed():
                    self._idle.pop()
                is_new = not self._idle
                db = await connect(self._url) if is_new else self._idle.pop()
                try:
                    if is_new:
                        # A backend that waits for a lock doesn't notice that its client has gone.
                        await db.execute(f"SET lock_timeout = '{STATEMENT_SECONDS}s'")
                        if self._set_up:
                            await self._set_up(db)
                    yield db
                    db.check_replicated()
                except BaseException:
                    db.terminate()
                    raise
                self._idle.append(db)
                if self._closed:
                    self.close()

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    def close(self) -> None:
        self._closed = True
        self.drop_idle()
