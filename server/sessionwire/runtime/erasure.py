"""Erasing a session, on request or when it expires.

Its receipts stay in a *tombstone*, under a hash of its id. A session that starts under the same id
takes them over, so that a resent op can't bring data back.

If the app has erase handlers, the same commit leaves a *notice*: an unlisted session with an id of
its own, whose one job calls them. So nothing that later happens to the erased id can lose that job.
"""

import secrets
from contextlib import nullcontext, suppress
from hashlib import blake2b

import orjson

from sessionwire.kernel.access import is_profile
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.leases import SERVER
from sessionwire.kernel.receipts import Changes
from sessionwire.kernel.registry import ERASE, ERASE_QUEUE
from sessionwire.kernel.session import Session, erased_checkpoint
from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import ANY_REV, RowRange, StoreDamaged, Write
from sessionwire.settings import HOUR
from sessionwire.storage import Sessions

from .archive import read_rows
from .node import Node

GONE_MS = 30 * 24 * HOUR
TOMBSTONE_MS = 365 * 24 * HOUR
_PREFIX = "!"  # No session's id starts with it.


def is_tombstone(id: str) -> bool:
    """A notice counts as one too."""
    return id.startswith(_PREFIX)


async def erase(node: Node, id: str, starter: str | None = None) -> bool:
    """With `starter`, only if that user started it. Returns False if they find it erased."""
    writes = [Write(id, ANY_REV, erase=True)]
    if not is_profile(id):  # A profile's id has to stay usable, since its subject has no other.
        writes = [_marker(id, node.clock.steady() + GONE_MS)]
    async with node.store.lock(id) as locked:
        session = Session(id, node.env)
        with suppress(StoreDamaged):
            session.restore(await locked.load(id))
            writes += await tombstone_writes(locked, session, node.clock.steady())
        if starter is not None and session.gone_until:
            return False
        if starter is None or starter == session.internal["startedBy"]:
            await locked.commit([*writes, *_notice_writes(node, id)], node.node_id)
            return True
    raise SessionwireError("forbidden", "A user may erase only a session that they started.")


async def expire(node: Node, store: Sessions, session: Session, incarnation: int) -> None:
    write = Write(session.id, session.log.rev, erase=True, incarnation=incarnation)
    tombstone = await tombstone_writes(store, session, node.clock.steady())
    if session.gone_until or ERASE not in node.registry.handled_anywhere:
        conflicts = await store.commit([write, *tombstone], node.node_id)
    else:
        # The notice would be stored even if the erase lost a race, so there must be none.
        async with (
            node.store.lock(session.id) if store is node.store else nullcontext(store) as locked
        ):
            stored = await locked.load(session.id, write.rev)
            if (stored.rev, stored.incarnation) != (write.rev, incarnation):
                return
            writes = [write, *tombstone, *_notice_writes(node, session.id)]
            conflicts = await locked.commit(writes, node.node_id)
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


def _notice_writes(node: Node, session: str) -> list[Write]:
    if ERASE not in node.registry.handled_anywhere:
        return []
    id = node.erase_notices[session] = f"{_PREFIX}notice-{secrets.token_hex(16)}"
    # With `by`, only so many run at once when retention erases many sessions.
    job = Job(seq=0, name=ERASE, starts=0, crashes=0, queue=ERASE_QUEUE, by=SERVER, erased=session)
    return [_marker(id, node.clock.steady(), job=job)]


def _marker(id: str, until: int, receipts: Changes | None = None, job: Job | None = None) -> Write:
    checkpoint = erased_checkpoint(id, until, receipts, job)
    return Write(id, ANY_REV, erase=True, wake=until, checkpoint=checkpoint)


def _tombstone_id(session: str) -> str:
    return _PREFIX + blake2b(session.encode(), digest_size=16).hexdigest()
