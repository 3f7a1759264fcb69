"""Connections, and what their failures mean."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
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

# Timeouts that suit a server would cut off a command that goes through a whole store.
NO_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


@contextmanager
def store_errors() -> Iterator[None]:
    """An error's detail can quote a row, so only its first line is kept."""
    try:
        yield
    except (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError) as error:
        raise StoreDamaged(error.args[0]) from None
    except TimeoutError:
        raise StoreFailed("PostgreSQL didn't answer in time") from None
    except _FAILURES as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        # asyncpg says this after PostgreSQL's last message, until the socket closes.
        if reason.startswith("cannot switch to state"):
            reason = "PostgreSQL closed the connection"
        raise StoreFailed(reason) from None


async def connect(url: str) -> Connection:
    with store_errors():
        try:
            db: Connection = await asyncpg.connect(
                url, timeout=CONNECT_SECONDS, server_settings={"application_name": "sessionwire"}
            )
        except (ValueError, OverflowError):  # The message can quote part of the password.
            raise StoreFailed(
                "its URL can't be read. Percent-encode such characters as @ / # in the password"
            ) from None
    return db


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    """A command's own connection. Leaving the block rolls back what was not committed."""
    db = await connect(url)
    try:
        with store_errors():
            yield db
        with suppress(StoreFailed), store_errors():
            await db.close(timeout=5)
    finally:
        db.terminate()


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
