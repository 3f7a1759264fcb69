"""The store's SQL. Everything here blocks, and runs on one thread and one connection."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from msgspec import json

from sessionwire.records import ANY_REV, Entry, Lookup, Row, RowKey, Stored, SummaryRow, Trim, Write

from ..interface import FEW_ENOUGH_TO_SORT
from .file import File
from .heads import HEADS_AT_ONCE, UNKNOWN, Head, Heads
from .rows import for_rows, up_to
from .traces import Traces

MARK_EVERY = 128
PROBE_BYTES = 64 * 1024  # More than the pages that a small commit writes.

# Row ids are reused after a delete, so a link counts only if it leads to the right revision.
_CHAIN = """
WITH RECURSIVE chain (id, rev, prev, seq, at) AS (
    SELECT id, rev, prev, seq, at FROM log
    WHERE id = :start AND session = :key AND rev > :after_rev AND seq >= :from_seq
    UNION ALL
    SELECT log.id, log.rev, log.prev, log.seq, log.at
    FROM chain JOIN log ON log.id = chain.prev AND log.session = :key AND log.rev = chain.rev - 1
    WHERE log.rev > :after_rev AND log.seq >= :from_seq
)
"""
_TRIMMED = "(rev <= :rev OR seq <= :seq OR at <= :at)"
_LISTED = "SELECT id, seq, at, active, CAST(summary AS BLOB) FROM sessions"
_MOVE_WAKES = "UPDATE sessions SET wake = column2 FROM (VALUES {}) WHERE key = column1"


class Database:
    def __init__(self, db: File) -> None:
        self._db = db
        self._known_heads: Heads | None = Heads(db)
        self.traces = Traces(db)
        self.traces.truncate_wal()

    def load(self, session: str, known_rev: int) -> Stored:
        head = self._heads.get(session)
        if head is UNKNOWN:
            return Stored(0, None, None, [])
        wake, rev, body = self._db.execute(
            "SELECT wake, c.rev, CAST(c.body AS BLOB) FROM sessions"
            " LEFT JOIN checkpoints c ON c.session = key AND c.rev > ? WHERE key = ?",
            (known_rev, head.key),
        ).fetchone()
        tail = self.read_log(session, 0, rev or known_rev, 2**62)
        return Stored(head.rev, wake, Entry(rev, body) if rev else None, tail, head.incarnation)

    def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        head = self._heads.get(session)
        if head.rev <= after_rev:
            return []
        rows = self._db.execute(
            f"{_CHAIN} SELECT rev, CAST(body AS BLOB) FROM log"
            " WHERE id IN (SELECT id FROM chain) ORDER BY id",
            {"start": head.tail, "key": head.key, "after_rev": after_rev, "from_seq": seq},
        )
        return [Entry(*row) for row in up_to(max_bytes, rows)]

    def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        select = "SELECT kind, key, rank, CAST(body AS BLOB) FROM archive"
        select += " WHERE session = ? AND kind = ?"
        key = self._heads.get(session).key
        if isinstance(lookup, RowKey):
            return [Row(*row) for row in self._db.execute(f"{select} AND key = ?", (key, *lookup))]
        rows = self._db.execute(
            f"{select} AND rank > ? AND rank < ? ORDER BY rank DESC LIMIT ?",
            (key, lookup.kind, lookup.after, lookup.before, lookup.limit),
        )
        return [Row(*row) for row in up_to(lookup.max_bytes, rows)]

    def commit(self, writes: Sequence[Write]) -> set[str]:
        conflicts = set()
        changes, erasures = [], []
        heads = self._heads
        for write in writes:
            head = heads.get(write.session)
            matches = head.rev == write.rev and (
                head.incarnation == write.incarnation or not head.rev
            )
            if not matches and write.rev != ANY_REV:
                conflicts.add(write.session)
            elif write.erase:
                erasures.append((write, head))
            elif write.entry or write.checkpoint or write.wake is not None:
                changes.append((write, head))
        if changes or erasures:
            with self._transaction():
                self._write(changes)
                for write, head in erasures:
                    self._erase(write, head)
            self.traces.truncate_wal()
        return conflicts

    def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        self.traces.tick(now)
        due = self._db.execute(
            "SELECT key, id FROM sessions WHERE wake <= ? ORDER BY wake LIMIT ?", (now, limit)
        ).fetchall()
        if due:
            with self._transaction():
                for_rows(self._db, _MOVE_WAKES, [(key, until) for key, _ in due])
        return [session for _, session in due]

    def save_a_slice_of_heads(self) -> bool:
        """Return False instead, if few enough are left for a list to save them."""
        if len(self._heads.unsaved) <= HEADS_AT_ONCE:
            return False
        with self._transaction():
            self._heads.save(list(islice(self._heads.unsaved, HEADS_AT_ONCE)))
        return True

    def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[SummaryRow]:
        self._save_heads()
        ids = (prefix, prefix + "\x7f")
        (count,) = self._db.execute(
            "SELECT count(*) FROM (SELECT 1 FROM sessions WHERE id >= ? AND id < ? LIMIT ?)",
            (*ids, FEW_ENOUGH_TO_SORT),
        ).fetchone()
        index = (
            "sqlite_autoindex_sessions_1" if count < FEW_ENOUGH_TO_SORT else "sessions_by_activity"
        )
        rows = self._db.execute(
            f"{_LISTED} INDEXED BY {index} WHERE id >= ? AND id < ? AND active > 0"
            " AND (active, id) < (?, ?) ORDER BY active DESC, id DESC LIMIT ?",
            (*ids, *(before or (2**62, "")), limit),
        )
        return [SummaryRow(*row) for row in rows]

    def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        if not self._heads.unsaved.keys().isdisjoint(sessions):
            with self._transaction():
                self._heads.save(sessions)
        rows = self._db.execute(
            f"{_LISTED} WHERE id IN (SELECT value FROM json_each(?)) AND +active > 0",
            (json.encode(list(sessions)).decode(),),
        )
        return [SummaryRow(*row) for row in rows]

    def revoke(self, sub: str, at: int) -> None:
        with self._transaction():
            self._db.execute(
                "INSERT INTO revocations VALUES (?, ?)"
                " ON CONFLICT (sub) DO UPDATE SET at = max(at, excluded.at)",
                (sub, at),
            )

    def revoked_at(self, sub: str) -> int | None:
        row = self._db.execute("SELECT at FROM revocations WHERE sub = ?", (sub,)).fetchone()
        return row[0] if row else None

    def read_metadata(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def write_metadata(self, name: str, value: bytes) -> None:
        with self._transaction():
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def probe(self, more_bytes: int) -> None:
        """Two commits, since auto_vacuum would never write pages that the same one frees."""
        self.write_metadata("probe", bytes(PROBE_BYTES + more_bytes))
        self._db.execute("DELETE FROM notes WHERE name = 'probe'")

    def close(self) -> None:
        with suppress(sqlite3.Error):  # The next start finds them in the log.
            self._save_heads()

    @property
    def _heads(self) -> Heads:
        self._known_heads = self._known_heads or Heads(self._db)
        return self._known_heads

    def _save_heads(self) -> None:
        if self._heads.unsaved:
            with self._transaction():
                self._heads.save_all()

    def _write(self, changes: list[tuple[Write, Head]]) -> None:
        heads = self._heads
        entries, marks, wakes = [], [], []
        for write, head in changes:
            key = head.key
            if write.entry:
                key, rev = key or self._create(write), head.rev + 1
                heads.last_entry = entry = heads.last_entry + 1
                active = write.active if write.active > head.active else head.active
                pad = self._db.padding if write.sensitive else 0
                place = (entry, key, rev, head.tail, write.seq, write.at, active)
                entries.append((*place, pad, write.summary, write.entry))
                if rev % MARK_EVERY == 0:
                    marks.append((key, rev, write.seq, write.at, entry))
                heads.unsaved[write.session] = Head(key, rev, entry, active, write.incarnation)
            if write.wake is not None:
                wakes.append((key, write.wake))
        for_rows(self._db, "INSERT INTO log VALUES {}", entries)
        for_rows(self._db, "INSERT INTO marks VALUES {}", marks)
        for_rows(self._db, _MOVE_WAKES, wakes)
        if checkpoints := [write for write, _ in changes if write.checkpoint]:
            heads.save(write.session for write in checkpoints)  # Their entries may be trimmed.
            self._checkpoint(checkpoints)
        heads.keep_recovery_short()

    def _create(self, write: Write) -> int:
        insert = "INSERT INTO sessions (id, life) VALUES (?, ?)"
        key = self._db.execute(insert, (write.session, write.incarnation)).lastrowid
        assert key
        return key

    def _checkpoint(self, writes: list[Write]) -> None:
        checkpoints, filed, unfiled = [], [], []
        for write in writes:
            head = self._heads.get(write.session)
            pad = self._db.padding if write.sensitive else 0
            checkpoints.append((head.key, head.rev, pad, write.checkpoint))
            filed += [
                (head.key, row.kind, row.key, row.rank, pad, row.body) for row in write.put_rows
            ]
            unfiled += [(head.key, kind, key) for kind, key in write.delete_rows]
            if write.wipe_archive:
                wipe = "DELETE FROM archive WHERE session = ? AND kind <> 'op'"
                self._db.execute(wipe, (head.key,))
            if write.trim:
                self._trim(head, write.trim)
        if any(write.purge for write in writes):
            self.traces.owe_sweep()  # For values that were stored before they counted as sensitive.
        for_rows(self._db, "REPLACE INTO checkpoints VALUES {}", checkpoints)
        self._db.executemany(
            "DELETE FROM archive WHERE session = ? AND kind = ? AND key = ?", unfiled
        )
        for_rows(self._db, "REPLACE INTO archive VALUES {}", filed)

    def _erase(self, write: Write, head: Head) -> None:
        if head.key:
            _, _, checkpoint, tail, _ = self.load(write.session, 0)
            if (checkpoint.rev if checkpoint else 0) + len(tail) < head.rev:  # A broken chain.
                self._db.execute("DELETE FROM log WHERE session = ?", (head.key,))
            self._trim(head, Trim(head.rev, 0, 0))
            self._db.execute("DELETE FROM archive WHERE session = ?", (head.key,))
            self._db.execute("DELETE FROM checkpoints WHERE session = ?", (head.key,))
            self._db.execute("DELETE FROM sessions WHERE key = ?", (head.key,))
            self._heads.forget(write.session)
            self.traces.owe_sweep()
        if write.checkpoint:
            key = self._db.execute(
                "INSERT INTO sessions (id, rev, wake) VALUES (?, ?, ?)",
                (write.session, head.rev + 1, write.wake),
            ).lastrowid
            self._db.execute(
                "INSERT INTO checkpoints VALUES (?, ?, 0, ?)", (key, head.rev + 1, write.checkpoint)
            )

    def _trim(self, head: Head, trim: Trim) -> None:
        bounds = {"key": head.key, **trim._asdict()}
        (start,) = self._db.execute(
            f"SELECT entry FROM marks WHERE session = :key AND NOT {_TRIMMED} ORDER BY rev LIMIT 1",
            bounds,
        ).fetchone() or (head.tail,)
        self._db.execute(
            f"{_CHAIN} DELETE FROM log WHERE id IN (SELECT id FROM chain WHERE {_TRIMMED})",
            {"start": start, "after_rev": 0, "from_seq": 0, **bounds},
        )
        self._db.execute(f"DELETE FROM marks WHERE session = :key AND {_TRIMMED}", bounds)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._db.execute("COMMIT")
        except BaseException:
            self._known_heads = None
            self._db.rollback()
            raise
