"""Hiding a commit from clients until the synchronous standby has it.

PostgreSQL does so itself, unless its wait is cut short by a restart, a cancel or the backend's end.
Nothing marks such a commit. But the log is replicated in order, so once a later commit's wait has
finished, the standby has all that was visible before it.
"""

import asyncio
from collections.abc import Collection

from sessionwire.records import StoreDamaged

from ..interface import StoreFailed
from . import locking
from .connection import Connection
from .pool import Pool

READ_WAIT_SECONDS = 5

HAS_STANDBY = """(
    current_setting('synchronous_standby_names') <> ''
    AND current_setting('synchronous_commit') <> 'local' AND NOT pg_is_in_recovery()
)"""
NO_WAIT = "set_config('synchronous_commit', 'off', true)"
"""For a commit that may be lost. It would hold its locks and its connection while it waited."""

_NEXT_XID = "(SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint)"
IS_NEWER = f"""NOT pg_visible_in_snapshot(
    ({_NEXT_XID} - (({_NEXT_XID} - xmin::text::bigint) & 4294967295))::text::xid8,
    (SELECT $1::text::pg_snapshot)
)"""
"""Whether the row was written after the snapshot `$1`. Its `xmin` is the low half of an xid8."""

_ARE_REPLICATED = f"""
SELECT NOT {HAS_STANDBY} OR cardinality($2::text[]) = (
    SELECT count(*) FROM sessionwire_sessions WHERE id = ANY($2) AND NOT ({IS_NEWER})
)
"""
# All nodes write the same row, so while a standby is missing, one waits and the others time out.
_WAIT = """
INSERT INTO sessionwire_notes SELECT 'probe', ''
WHERE {} AND set_config('lock_timeout', '1500', true) <> ''
ON CONFLICT (name) DO UPDATE SET value = excluded.value RETURNING pg_current_snapshot()::text
"""


class Replication:
    def __init__(self, reads: Pool, commits: Pool, channel: str, may_write: str) -> None:
        self._reads, self._commits = reads, commits
        self._channel, self._wait_sql = channel, _WAIT.format(may_write)
        self._replicated = "1:1:"  # A snapshot of which the standby has everything.
        self._waits: list[asyncio.Task[str | None]] = []  # The one under way, and the next.
        self._next: asyncio.Task[str | None] | None = None

    async def wait(self, db: Connection) -> None:
        """Commit a small write, which waits until the standby has all earlier commits too."""
        if not (snapshot := await db.fetchval(self._wait_sql, self._channel)):
            raise StoreFailed(locking.FENCED)
        db.check_replicated()
        self._replicated = snapshot

    async def confirm(self, sessions: Collection[str]) -> None:
        """Call it after a read, to wait until the standby has what was read of these sessions."""
        if not sessions:
            return
        async with self._reads.connection() as db:
            if await db.fetchval(_ARE_REPLICATED, self._replicated, list(sessions)):
                return
        if not self._next:  # Readers share a wait, but not one that began before their read.
            self._next = asyncio.create_task(self._wait_after(list(self._waits)))
            self._waits.append(self._next)
            self._next.add_done_callback(self._waits.remove)
        await asyncio.wait([wait := self._next], timeout=READ_WAIT_SECONDS)
        if failure := wait.result() if wait.done() and not wait.cancelled() else "none answered":
            raise StoreFailed(f"no standby is known to have what was read: {failure}")

    async def stop(self) -> None:
        for wait in self._waits:
            wait.cancel()
        await asyncio.gather(*self._waits, return_exceptions=True)

    async def _wait_after(self, earlier: list[asyncio.Task[str | None]]) -> str | None:
        if earlier:
            await asyncio.wait(earlier)
        self._next = None
        try:
            async with self._commits.connection() as db:
                await self.wait(db)
        except (StoreFailed, StoreDamaged) as failure:
            return str(failure)
        return None
