"""Connections, and what their failures mean."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

from sessionwire.records import StoreDamaged

from ..interface import StoreFailed

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[Any]
else:
    Connection = asyncpg.Connection

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 20


@contextmanager
def store_errors() -> Iterator[None]:
    """An error's detail can quote a row, so only its first line goes on."""
    try:
        yield
    except (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError) as error:
        raise StoreDamaged(error.args[0]) from None
    except TimeoutError:
        raise StoreFailed("PostgreSQL didn't answer in time") from None
    except (
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
        OSError,
    ) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        # asyncpg says this between PostgreSQL's farewell and the end of the connection.
        if reason.startswith("cannot switch to state"):
            reason = "PostgreSQL closed the connection"
        raise StoreFailed(reason) from None


async def connect(url: str) -> Connection:
    with store_errors():
        try:
            db: Connection = await asyncpg.connect(
                url, timeout=CONNECT_SECONDS, server_settings={"application_name": "sessionwire"}
            )
        except (ValueError, OverflowError):  # Its message can hold a piece of the password.
            raise StoreFailed(
                "its URL can't be read. Percent-encode such characters as @ / # in the password"
            ) from None
    return db


class Pool:
    """A connection that failed or was interrupted is dropped, and never asked to recover.

    asyncpg's pool waits for such a connection to cancel its statement, which a dead server never
    lets it do. And a commit that is cancelled while it waits for a standby becomes visible.
    """

    def __init__(
        self, url: str, size: int, set_up: Callable[[Connection], Awaitable[None]] | None = None
    ) -> None:
        self._url, self._set_up = url, set_up
        self._room = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._closed = False

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with store_errors():
            async with asyncio.timeout(STATEMENT_SECONDS), self._room:
                while self._idle and self._idle[-1].is_closed():
                    self._idle.pop()
                is_new = not self._idle
                db = await connect(self._url) if is_new else self._idle.pop()
                try:
                    if is_new:
                        # While it waits for a lock, PostgreSQL doesn't notice that we have left.
                        await db.execute(f"SET lock_timeout = '{STATEMENT_SECONDS}s'")
                        if self._set_up:
                            await self._set_up(db)
                    yield db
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
