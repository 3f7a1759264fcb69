"""The advisory lock that marks a store as in use. Nodes share it, and a command has it alone.

The ways to take it are SQL conditions, in which `$1` is the store's channel.
"""

from .pool import Connection

_KEY = f"{int.from_bytes(b'swir')}, hashtext($1)"

WHILE_LISTENING = f"pg_try_advisory_lock_shared({_KEY})"
ALONE = f"pg_try_advisory_xact_lock({_KEY})"

TAKEN = "a command is copying or rewriting it"
FENCED = f"{TAKEN}, or has done so since this server started, which then has to be restarted"

EPOCH = "coalesce((SELECT value FROM sessionwire_notes WHERE name = 'epoch'), '')"
NEW_EPOCH = """
INSERT INTO sessionwire_notes VALUES ('epoch', uuid_send(gen_random_uuid()))
ON CONFLICT (name) DO UPDATE SET value = excluded.value
"""
"""A command runs this to fence off the nodes that had lost their lock, but are still running."""


async def channel_of(db: Connection) -> str:
    """Channels span a database, which can hold a store in each schema."""
    return str(await db.fetchval("SELECT 'sessionwire_' || md5(current_schema())"))


def while_writing(epoch: bytes) -> str:
    """For a node that started in this epoch. It also makes the transaction's commit durable."""
    return (
        f"pg_try_advisory_xact_lock_shared({_KEY}) AND {EPOCH} = decode('{epoch.hex()}', 'hex')"
        " AND (current_setting('synchronous_commit') <> 'off'"
        " OR set_config('synchronous_commit', 'on', true) = 'on')"
    )
