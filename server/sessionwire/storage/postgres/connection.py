"""Opening a connection, and what its failures mean."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import asyncpg

from sessionwire.records import StoreDamaged

from ..interface import StoreFailed
from .url import Target, parse

if TYPE_CHECKING:
    _Connection = asyncpg.Connection[Any]
else:
    _Connection = asyncpg.Connection

MIN_VERSION = 13  # For pg_current_snapshot and gen_random_uuid.
NEXT_HOST_SECONDS = 0.5

# Timeouts that suit a server would cut off a command that goes through a whole store.
NO_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_last_used: dict[str, str] = {}
"""By URL, the host that answered last. It is tried first."""


class Connection(_Connection):
    """Notices a commit whose wait for the standby was cancelled. PostgreSQL only warns of that."""

    _has_skipped_standby = False

    def note_warning(self, _db: object, warning: asyncpg.PostgresLogMessage) -> None:
        # The text is translated, and the code is that of any warning.
        if warning.as_dict().get("server_source_function") == "SyncRepWaitForLSN":
            self._has_skipped_standby = True

    def check_replicated(self) -> None:
        if self._has_skipped_standby:
            raise StoreFailed("a commit's wait for the standby was cancelled")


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
    """A host has a head start on the next, so a silent one can't use up the caller's time."""
    target = parse(url)
    untried = sorted(target.dsns, key=lambda dsn: dsn != _last_used.get(url))
    attempts: dict[asyncio.Task[Connection], str] = {}
    pending: set[asyncio.Task[Connection]] = set()
    try:
        while untried or pending:
            if untried:
                attempt = asyncio.create_task(_connect_to(untried[0], target))
                attempts[attempt] = untried.pop(0)
                pending.add(attempt)
            done, pending = await asyncio.wait(
                pending,
                timeout=NEXT_HOST_SECONDS if untried else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for attempt in done:
                if not attempt.exception():
                    _last_used[url] = attempts.pop(attempt)
                    return attempt.result()
        raise StoreFailed("; ".join(dict.fromkeys(str(each.exception()) for each in attempts)))
    finally:
        for attempt in attempts:
            attempt.cancel()
            attempt.add_done_callback(_discard)


def _discard(attempt: asyncio.Task[Connection]) -> None:
    if not (attempt.cancelled() or attempt.exception()):
        attempt.result().terminate()


async def _connect_to(dsn: str, target: Target) -> Connection:
    with store_errors():
        try:
            db: Connection = await asyncpg.connect(
                dsn, connection_class=Connection, **target.arguments
            )
        except ssl.SSLCertVerificationError as error:
            asker = "channel_binding=require" if target.wants_channel_binding else "sslmode"
            raise StoreFailed(
                f"{asker} has the server's certificate verified, with sslrootcert if that is "
                f"given, and that failed: {error.verify_message.rstrip('.')}"
            ) from None
        except asyncpg.TargetServerAttributeNotMatched:
            raise StoreFailed(
                "a host doesn't match target_session_attrs, which by default asks for a primary"
            ) from None
        except (ConnectionError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            if reason.endswith("rejected SSL upgrade"):
                reason += ", and ssl, sslmode or channel_binding demands TLS"
            elif reason.startswith("root certificate file"):
                reason = "this sslmode needs sslrootcert: a file, or `system`"
            raise StoreFailed(reason) from None
    if (version := db.get_server_version().major) < MIN_VERSION:
        db.terminate()
        raise StoreFailed(f"it is PostgreSQL {version}, and {MIN_VERSION} or later is needed")
    db.add_log_listener(db.note_warning)
    return db


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    """A command's own connection. Leaving the block rolls back what was not committed."""
    db = await connect(url)
    try:
        with store_errors():
            yield db
        db.check_replicated()
        with suppress(StoreFailed), store_errors():
            await db.close(timeout=5)
    finally:
        db.terminate()
