"""The advisory lock that marks a store as in use. Nodes share it, and a command has it alone.

The ways to take it are SQL conditions, in which `$1` is the store's channel.
"""

_KEY = f"{int.from_bytes(b'swir')}, hashtext($1)"

WHILE_LISTENING = f"pg_try_advisory_lock_shared({_KEY})"
WHILE_WRITING = f"pg_try_advisory_xact_lock_shared({_KEY})"
"""A node that has lost its listening connection must not write what a command would miss."""
ALONE = f"pg_try_advisory_xact_lock({_KEY})"

TAKEN = "a command is copying or rewriting it"
