"""What stays of an erased or expired session: its receipts, under a hash of its id.

A session that starts under the same id takes them over, so a resent op can't bring data back.
"""

from hashlib import blake2b

import orjson

from sessionwire.kernel.receipts import Changes
from sessionwire.kernel.session import Session, gone_mark
from sessionwire.records import ANY_REV, RowRange, Write
from sessionwire.settings import HOUR, Settings
from sessionwire.storage import Sessions

from .archive import look_up

KEPT_MS = 365 * 24 * HOUR
_PREFIX = "!"  # No session's id has it.


def is_tombstone(id: str) -> bool:
    return id.startswith(_PREFIX)


async def writes_for(store: Sessions, session: Session, now: int) -> list[Write]:
    """To commit with the erase. If that loses a race, the next one replaces this tombstone."""
    if session.gone_until or not (session.rev and session.receipts.recent):
        return []
    rows = await look_up(store, session.id, session.filings, RowRange("op"))
    session.receipts.drop_messages()
    receipts = {row.key: orjson.loads(row.body) for row in reversed(rows)} | session.receipts.recent
    id, until = _id_for(session.id), now + KEPT_MS
    return [Write(id, ANY_REV, erase=True, wake=until, checkpoint=gone_mark(id, until, receipts))]


async def receipts_in(store: Sessions, session: str, settings: Settings) -> Changes:
    tombstone = Session(_id_for(session), settings)
    tombstone.restore(await store.load(tombstone.id))
    return tombstone.receipts.recent


def _id_for(session: str) -> str:
    return _PREFIX + blake2b(session.encode(), digest_size=16).hexdigest()
