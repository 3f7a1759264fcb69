"""Keeping servers away from a store while a command copies or rewrites it.

Nodes share one advisory lock, and such a command takes it exclusively. A node that lost its
connection has lost its share too, so the command also changes the store's epoch. That is a fencing
token: a node writes only while the epoch is the one that it started with.

In the SQL conditions here, `$1` is the store's channel.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sessionwire.settings import ConfigurationError

from .connection import NO_TIMEOUTS, Connection, connected

_KEY = f"{int.from_bytes(b'swir')}, hashtext($1)"

TAKE_SHARED = f"pg_try_advisory_lock_shared({_KEY})"

TAKEN = "a command is copying or rewriting it"
FENCED = f"{TAKEN}, or has done so since this server started, which then has to be restarted"

EPOCH = "coalesce((SELECT value FROM sessionwire_notes WHERE name = 'epoch'), '')"
NEW_EPOCH = """
INSERT INTO sessionwire_notes VALUES ('epoch', uuid_send(gen_random_uuid()))
ON CONFLICT (name) DO UPDATE SET value = excluded.value
"""


async def channel_of(db: Connection) -> str:
    """Channels span a database, which can hold a store in each schema."""
    return str(await db.fetchval("SELECT 'sessionwire_' || md5(current_schema())"))


def write_condition(epoch: bytes) -> str:
    """True if a node that started in `epoch` may write.

    It also makes the commit durable, and lets through the warning that it wasn't replicated.
    """
    return (
        f"pg_try_advisory_xact_lock_shared({_KEY}) AND {EPOCH} = decode('{epoch.hex()}', 'hex')"
        " AND (current_setting('synchronous_commit') <> 'off'"
        " OR set_config('synchronous_commit', 'on', true) = 'on')"
        " AND set_config('client_min_messages', 'warning', true) <> ''"
    )


@asynccontextmanager
async def exclusive(url: str) -> AsyncIterator[Connection]:
    """A transaction during which no server can start.

    The lock is the transaction's, since a pooler would keep a session's lock after the command.
    """
    async with connected(url) as db, db.transaction(isolation="read_committed"):
        take = f"SELECT pg_try_advisory_xact_lock({_KEY})"
        if await db.fetchval(take, await channel_of(db)) is False:
            raise ConfigurationError(
                "The PostgreSQL store is in use by a sessionwire server or command. "
                "Stop all of them first."
            )
        await db.execute(f"{NO_TIMEOUTS}; SET LOCAL synchronous_commit = on")
        yield db


async def fence(url: str) -> None:
    """Call it inside `exclusive`. No server that is running can write afterwards."""
    async with connected(url) as db:
        if await db.fetchval("SHOW transaction_read_only") == "off":  # A standby takes no writes.
            await db.execute(f"SET synchronous_commit = on; {NEW_EPOCH}")
