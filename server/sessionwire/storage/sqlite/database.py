"""The statements that only a server runs. They block, and share one thread and one connection."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from msgspec import json

from sessionwire.records import ANY_REV, IndexKeys, Selection, SummaryRow, Trim, Write

from . import index
from .connection import Connection
from .reader import CHAIN, Reader
from .rows import execute_values
from .schema import MARK_EVERY
from .scrubbing import Scrubber
from .session_cache import FLUSH_BATCH_ROWS, SessionRow

TEST_WRITE_BYTES = 64 * 1024  # More than the pages that a small commit writes.

_TRIMMED = "(rev <= :rev OR seq <= :seq OR at <= :at)"
_MOVE_WAKES = "UPDATE sessions SET wake = column2 FROM (VALUES {}) WHERE key = column1"


class Database(Reader):
    def __init__(self, db: Connection) -> None:
        super().__init__(db)
        self.scrubber = Scrubber(db)
        self.scrubber.truncate_wal()

    def commit(self, writes: Sequence[Write]) -> set[str]:
        conflicts = set()
        changes, erasures = [], []
        cache = self._cache
        for write in writes:
            current = cache.get(write.session)
            matches = current.rev == write.rev and (
                current.incarnation == write.incarnation or not current.rev
            )
            if not matches and write.rev != ANY_REV:
                conflicts.add(write.session)
            elif write.erase:
                erasures.append((write, current))
            elif write.entry or write.checkpoint or write.wake is not None:
                changes.append((write, current))
        if changes or erasures:
            with self._transaction():
                self._write(changes)
                for write, current in erasures:
                    self._erase(write, current)
            self.scrubber.truncate_wal()
        return conflicts

    def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        self.scrubber.tick(now)
        due = self.db.execute(
            "SELECT key, id FROM sessions WHERE wake <= ? ORDER BY wake LIMIT ?", (now, limit)
        ).fetchall()
        if due:
            with self._transaction():
                execute_values(self.db, _MOVE_WAKES, [(key, until) for key, _ in due])
        return [session for _, session in due]

    def flush_batch(self) -> bool:
        """Flush a batch of dirty rows. Returns False instead if only one batch is left."""
        if len(self._cache.dirty) <= FLUSH_BATCH_ROWS:
            return False
        with self._transaction():
            self._cache.flush(list(islice(self._cache.dirty, FLUSH_BATCH_ROWS)))
        return True

    def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None
    ) -> list[SummaryRow]:
        self._flush_all()
        return index.list_sessions(self.db, prefix, before, limit, only)

    def list_unindexed(self, limit: int) -> list[SummaryRow]:
        self._flush_all()
        return index.list_unindexed(self.db, limit)

    def write_index(self, sessions: Mapping[str, IndexKeys]) -> None:
        with self._transaction():
            for session, keys in sessions.items():
                index.put_if_missing(self.db, session, keys)

    def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        if not self._cache.dirty.keys().isdisjoint(sessions):
            with self._transaction():
                self._cache.flush(sessions)
        rows = self.db.execute(
            f"{index.LISTED} WHERE id IN (SELECT value FROM json_each(?)) AND +active > 0",
            (json.encode(list(sessions)).decode(),),
        )
        return [SummaryRow(*row) for row in rows]

    def revoke(self, sub: str, at: int) -> None:
        self.db.execute(
            "INSERT INTO revocations VALUES (?, ?)"
            " ON CONFLICT (sub) DO UPDATE SET at = max(at, excluded.at)",
            (sub, at),
        )

    def revoked_at(self, sub: str) -> int | None:
        row = self.db.execute("SELECT at FROM revocations WHERE sub = ?", (sub,)).fetchone()
        return row[0] if row else None

    def test_write(self, extra_bytes: int) -> None:
        """Two commits, since auto_vacuum skips writing the pages that the same commit frees."""
        self.db.write_metadata("probe", bytes(TEST_WRITE_BYTES + extra_bytes))
        self.db.delete_metadata("probe")

    def close(self) -> None:
        with suppress(sqlite3.Error):  # The next start recovers the rows from the log.
            self._flush_all()

    def _flush_all(self) -> None:
        if self._cache.dirty:
            with self._transaction():
                self._cache.flush_all()

    def _write(self, changes: list[tuple[Write, SessionRow]]) -> None:
        cache = self._cache
        entries, marks, wakes = [], [], []
        for write, current in changes:
            key = current.key
            if write.entry:
                key, rev = key or self._create(write), current.rev + 1
                cache.last_entry = entry = cache.last_entry + 1
                active = write.active if write.active > current.active else current.active
                pad = self.db.padding if write.sensitive else 0
                columns = (entry, key, rev, current.tail, write.seq, write.at, active)
                entries.append((*columns, pad, write.summary, write.entry))
                if rev % MARK_EVERY == 0:
                    marks.append((key, rev, write.seq, write.at, entry))
                summary_entry = entry if write.summary else current.summary_entry
                row = SessionRow(key, rev, entry, active, write.incarnation, summary_entry)
                cache.dirty[write.session] = row
                if write.index and (current.key or write.index.partitions):
                    index.put(self.db, write.session, write.index)
            if write.wake is not None:
                wakes.append((key, write.wake))
        execute_values(self.db, "INSERT INTO log VALUES {}", entries)
        execute_values(self.db, "INSERT INTO marks VALUES {}", marks)
        execute_values(self.db, _MOVE_WAKES, wakes)
        if checkpoints := [write for write, _ in changes if write.checkpoint]:
            cache.flush(write.session for write in checkpoints)  # Before the trim deletes entries.
            self._checkpoint(checkpoints)
        cache.keep_recovery_short()

    def _create(self, write: Write) -> int:
        insert = "INSERT INTO sessions (id, life, grp) VALUES (?, ?, ?)"
        group = write.index.group if write.index else b""
        key = self.db.execute(insert, (write.session, write.incarnation, group)).lastrowid
        assert key
        return key

    def _checkpoint(self, writes: list[Write]) -> None:
        checkpoints, archived, deleted = [], [], []
        for write in writes:
            current = self._cache.get(write.session)
            pad = self.db.padding if write.sensitive else 0
            checkpoints.append((current.key, current.rev, pad, write.checkpoint))
            archived += [
                (current.key, row.kind, row.key, row.rank, pad, row.body) for row in write.put_rows
            ]
            deleted += [(current.key, kind, key) for kind, key in write.delete_rows]
            if write.wipe_archive:
                wipe = "DELETE FROM archive WHERE session = ? AND kind <> 'op'"
                self.db.execute(wipe, (current.key,))
            if write.trim:
                self._trim(current, write.trim)
        if any(write.purge for write in writes):
            self.scrubber.request_sweep()  # Rows from before a field was sensitive have no padding.
        execute_values(self.db, "REPLACE INTO checkpoints VALUES {}", checkpoints)
        self.db.executemany(
            "DELETE FROM archive WHERE session = ? AND kind = ? AND key = ?", deleted
        )
        execute_values(self.db, "REPLACE INTO archive VALUES {}", archived)

    def _erase(self, write: Write, current: SessionRow) -> None:
        if current.key:
            _, _, checkpoint, tail, _ = self.load(write.session, 0)
            if (checkpoint.rev if checkpoint else 0) + len(tail) < current.rev:  # A broken chain.
                self.db.execute("DELETE FROM log WHERE session = ?", (current.key,))
            self._trim(current, Trim(current.rev, 0, 0))
            self.db.execute("DELETE FROM archive WHERE session = ?", (current.key,))
            self.db.execute("DELETE FROM checkpoints WHERE session = ?", (current.key,))
            self.db.execute("DELETE FROM sessions WHERE key = ?", (current.key,))
            self.db.execute("DELETE FROM shelves WHERE id = ?", (write.session,))
            self._cache.forget(write.session)
            self.scrubber.request_sweep()
        if write.checkpoint:
            key = self.db.execute(
                "INSERT INTO sessions (id, rev, wake) VALUES (?, ?, ?)",
                (write.session, current.rev + 1, write.wake),
            ).lastrowid
            self.db.execute(
                "INSERT INTO checkpoints VALUES (?, ?, 0, ?)",
                (key, current.rev + 1, write.checkpoint),
            )

    def _trim(self, current: SessionRow, trim: Trim) -> None:
        bounds = {"key": current.key, **trim._asdict()}
        (start,) = self.db.execute(
            f"SELECT entry FROM marks WHERE session = :key AND NOT {_TRIMMED} ORDER BY rev LIMIT 1",
            bounds,
        ).fetchone() or (current.tail,)
        self.db.execute(
            f"{CHAIN} DELETE FROM log WHERE id IN (SELECT id FROM chain WHERE {_TRIMMED})",
            {"start": start, "after_rev": 0, "from_seq": 0, **bounds},
        )
        self.db.execute(f"DELETE FROM marks WHERE session = :key AND {_TRIMMED}", bounds)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self.db.transaction():
                yield
        except BaseException:
            self._loaded_cache = None  # The cache may hold changes that are rolled back.
            raise
