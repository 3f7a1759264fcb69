"""The queries that read sessions, for a server and for the commands. They block."""

from sessionwire.records import Entry, Lookup, Row, RowKey, Stored

from .connection import Connection
from .rows import up_to
from .session_cache import UNKNOWN, SessionCache

# A session's entries, newest first. Row ids are reused after a delete, so a link counts only if it
# leads to the right revision.
CHAIN = """
WITH RECURSIVE chain (id, rev, prev, seq, at) AS (
    SELECT id, rev, prev, seq, at FROM log
    WHERE id = :start AND session = :key AND rev > :after_rev AND seq >= :from_seq
    UNION ALL
    SELECT log.id, log.rev, log.prev, log.seq, log.at
    FROM chain JOIN log ON log.id = chain.prev AND log.session = :key AND log.rev = chain.rev - 1
    WHERE log.rev > :after_rev AND log.seq >= :from_seq
)
"""


class Reader:
    def __init__(self, db: Connection) -> None:
        self.db = db
        self._loaded_cache: SessionCache | None = SessionCache(db)

    @property
    def _cache(self) -> SessionCache:
        self._loaded_cache = self._loaded_cache or SessionCache(self.db)
        return self._loaded_cache

    def load(self, session: str, known_rev: int = 0) -> Stored:
        current = self._cache.get(session)
        if current is UNKNOWN:
            return Stored(0, None, None, [])
        wake, rev, body = self.db.execute(
            "SELECT wake, c.rev, CAST(c.body AS BLOB) FROM sessions"
            " LEFT JOIN checkpoints c ON c.session = key AND c.rev > ? WHERE key = ?",
            (known_rev, current.key),
        ).fetchone()
        tail = self.read_log(session, 0, rev or known_rev, 2**62)
        checkpoint = Entry(rev, body) if rev else None
        return Stored(current.rev, wake, checkpoint, tail, current.incarnation)

    def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        current = self._cache.get(session)
        if current.rev <= after_rev:
            return []
        rows = self.db.execute(
            f"{CHAIN} SELECT rev, CAST(body AS BLOB) FROM log"
            " WHERE id IN (SELECT id FROM chain) ORDER BY id",
            {"start": current.tail, "key": current.key, "after_rev": after_rev, "from_seq": seq},
        )
        return [Entry(*row) for row in up_to(max_bytes, rows)]

    def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        select = "SELECT kind, key, rank, CAST(body AS BLOB) FROM archive"
        select += " WHERE session = ? AND kind = ?"
        key = self._cache.get(session).key
        if isinstance(lookup, RowKey):
            return [Row(*row) for row in self.db.execute(f"{select} AND key = ?", (key, *lookup))]
        rows = self.db.execute(
            f"{select} AND rank > ? AND rank < ? ORDER BY rank DESC LIMIT ?",
            (key, lookup.kind, lookup.after, lookup.before, lookup.limit),
        )
        return [Row(*row) for row in up_to(lookup.max_bytes, rows)]

    def read_summaries(self, session: str) -> list[bytes]:
        current = self._cache.get(session)
        rows = self.db.execute(
            f"{CHAIN} SELECT CAST(summary AS BLOB) FROM log WHERE id IN (SELECT id FROM chain)"
            " AND summary <> x'' UNION ALL SELECT CAST(summary AS BLOB) FROM sessions"
            " WHERE key = :key AND summary IS NOT NULL",
            {"start": current.tail, "key": current.key, "after_rev": 0, "from_seq": 0},
        )
        return [summary for (summary,) in rows]
