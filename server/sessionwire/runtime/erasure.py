"""Erasing a session, on request or when it expires.

Its receipts stay in a *tombstone*, under a hash of its id. A session that starts under the same id
takes them over, so that a resent op can't bring data back.
"""

from contextlib import suppress
from hashlib import blake2b

import orjson

from sessionwire.kernel.access import is_profile
from sessionwire.kernel.receipts import Changes
from sessionwire.kernel.session import Session, erased_checkpoint
from sessionwire.records import ANY_REV, RowRange, StoreDamaged, Write
from sessionwire.settings import HOUR
from sessionwire.storage import Sessions

from .archive import read_rows
from .node import Node

GONE_MS = 30 * 24 * HOUR
TOMBSTONE_MS = 365 * 24 * HOUR
_PREFIX = "!"  # No session's id starts with it.


def is_tombstone(id: str) -> bool:
    return id.startswith(_PREFIX)


async def erase(node: Node, id: str) -> None:
    writes = [Write(id, ANY_REV, erase=True)]
    if not is_profile(id):  # A profile's id has to stay usable, since its subject has no other.
        writes = [_marker(id, node.clock.steady() + GONE_MS)]
    async with node.store.lock(id) as locked:
        with suppress(StoreDamaged):
            session = Session(id, node.env)
            session.restore(await locked.load(id))
            writes += await tombstone_writes(locked, session, node.clock.steady())
        await locked.commit(writes, node.node_id)


async def expire(node: Node, store: Sessions, session: Session, incarnation: int) -> None:
    write = Write(session.id, session.log.rev, erase=True, incarnation=incarnation)
    tombstone = await tombstone_writes(store, session, node.clock.steady())
    conflicts = await store.commit([write, *tombstone], node.node_id)
    if not (conflicts or session.gone_until):
        node.watches.erased(session.id)


async def tombstone_writes(store: Sessions, session: Session, now: int) -> list[Write]:
    """If the erase loses a race, the tombstone is harmless, and the next erase replaces it."""
    if session.gone_until or not (session.log.rev and session.receipts.recent):
        return []
    rows = await read_rows(store, session, RowRange("op"))
    session.receipts.drop_messages()
    receipts = {row.key: orjson.loads(row.body) for row in reversed(rows)} | session.receipts.recent
    return [_marker(_tombstone_id(session.id), now + TOMBSTONE_MS, receipts)]


async def inherited_receipts(node: Node, store: Sessions, id: str) -> Changes:
    tombstone = Session(_tombstone_id(id), node.env)
    # No erase could remove a damaged one, so it must not block the id.
    with suppress(StoreDamaged):
        tombstone.restore(await store.load(tombstone.id))
        return tombstone.receipts.recent
    return {}


def _marker(id: str, until: int, receipts: Changes | None = None) -> Write:
    checkpoint = erased_checkpoint(id, until, receipts)
    return Write(id, ANY_REV, erase=True, wake=until, checkpoint=checkpoint)


def _tombstone_id(session: str) -> str:
    return _PREFIX + blake2b(session.encode(), digest_size=16).hexdigest()
