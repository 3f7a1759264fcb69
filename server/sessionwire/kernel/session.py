"""One session in memory, and how it turns into stored records and back. No I/O here.

A log entry is lines of JSON. A line is an event, exactly as subscribers get it, or a private
note, `[receipts, ledger patch, filings]`. Replay only applies them, so it needs no rules.
"""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import orjson
from msgspec import Raw
from msgspec.json import Encoder

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Event, Position
from sessionwire.protocol.patch import apply
from sessionwire.protocol.state import empty_state
from sessionwire.records import Row, Stored, StoreDamaged, Trim, Write
from sessionwire.runtime.archive import ArchiveChanges
from sessionwire.settings import KIB, MIB, Settings

from . import NEVER, NewEvent, Transaction, empty_internal_state, summarize, version_1
from .copies import Copy
from .envelope import decode_record, encode_record
from .receipts import Changes, Receipts
from .size import StateSize

encode = Encoder().encode

EMPTY_STATE_BYTES = 512
CLOCK_SKEW_MS = 5000
LOG_TTL_SLACK = 24  # A log that is being written is trimmed by age this often per `log_ttl`.
EMPTY_MEMORY = 8 * KIB

# A checkpoint is written when the log's tail has earned it, and at once when that is long.
FREE_CHECKPOINT_BYTES = 4 * KIB
CHECKPOINT_BYTES_PER_TAIL_BYTE = 4
LONG_TAIL_BYTES = 4 * MIB
LONG_REPLAY_SECONDS = 0.1


def gone_mark(id: str, until: int, receipts: Changes | None = None) -> bytes:
    """The checkpoint that stands in for an erased session."""
    mark = {"goneUntil": until, "seq": 0, "at": 0, "oldest": None, "state": empty_state(id)}
    return encode_record(encode({**mark, "ledger": {}, "receipts": (receipts, 0)}))


class Session:
    """It runs ahead of the store: nothing read from it may be shown before its next commit."""

    __slots__ = (
        "_checkpoint_bytes",
        "_inherited",
        "_lines",
        "_oldest",
        "_scrubs",
        "_settings",
        "_size",
        "_stored_wake",
        "_tail_bytes",
        "_tail_seconds",
        "_trim_due",
        "at",
        "filings",
        "gone_until",
        "id",
        "internal",
        "receipts",
        "rev",
        "seq",
        "state",
        "tail_lines",
        "wake",
    )

    def __init__(self, id: str, settings: Settings) -> None:
        self.id = id
        self._settings = settings
        self.state = empty_state(id)
        self.internal = empty_internal_state()
        self.receipts = Receipts()
        self.seq = self.at = self.rev = 0
        self.wake = 0  # No timer is due before this.
        self.gone_until = 0  # If set, all that is stored is the mark that it was erased.
        self.tail_lines = 0  # In the log, since the last checkpoint.
        self._tail_bytes = self._checkpoint_bytes = 0
        self._tail_seconds = 0.0  # What its patches took to apply.
        self.filings = [ArchiveChanges()]  # The last is open, and one before it is being committed.
        self._size = StateSize(EMPTY_STATE_BYTES)
        self._lines: list[bytes] = []
        self._scrubs = False
        self._inherited = False  # It has receipts that no log line holds.
        self._oldest: int | None = None  # No entry in the log is older. None if it has none.
        self._trim_due = NEVER
        self._stored_wake: int | None = None

    @property
    def position(self) -> Position:
        return Position(self.seq, self.at)

    @property
    def has_unwritten(self) -> bool:
        return bool(self._lines)

    @property
    def memory(self) -> int:
        """An estimate. The stored bytes stand in for the ledger, the receipts and the filings."""
        state, stored = self._size.memory, self._checkpoint_bytes
        return EMPTY_MEMORY + (state if state > stored else stored) + self._tail_bytes

    def measure(self) -> bool:
        """Make `memory` exact, and return whether it was not."""
        was_exact = self._size.is_exact
        self._size.measure(self.state)
        return not was_exact

    @property
    def has_earned_checkpoint(self) -> bool:
        earned = FREE_CHECKPOINT_BYTES + CHECKPOINT_BYTES_PER_TAIL_BYTE * self._tail_bytes
        outgrows_log = self.tail_lines > 2 * self._settings.max_log_events
        return bool(self.tail_lines) and (earned >= self._checkpoint_bytes or outgrows_log)

    def record(
        self,
        tx: Transaction,
        new_event: NewEvent | None,
        op_id: str | None,
        always_fits: bool,
        receipts: Changes,
        memory_limit: int,
    ) -> bytes | None:
        """Carry out a decision, and return its event. An op's must keep to the size limits."""
        event = None
        if new_event:
            event = encode(
                Event(
                    session=self.id,
                    seq=tx.seq,
                    at=tx.now,
                    name=new_event[0],
                    id=op_id,
                    by=tx.by or None,
                    data=new_event[1],
                    patch=tx.patch,
                    nonce=tx.nonce,
                )
            )
            limits = self._settings
            if op_id and len(event) > limits.max_event_bytes:
                raise SessionwireError(
                    "too_large",
                    f"This op's event would be {len(event)} bytes, and the limit is "
                    f"{limits.max_event_bytes}. Make the change in smaller steps.",
                )
            self._size.admit(tx, event, always_fits, memory_limit)
            if tx.scrubs:
                self._scrubs = True
                self.receipts.drop_messages()
                self._lines.clear()  # The checkpoint that comes with a scrub covers these.
            self._lines.append(event)
        filings = tx.row_changes and self._file(tx.row_changes)
        # Encoded first: once applied, these values belong to the state and can change.
        self._lines.append(encode((receipts, tx.internal_patch, filings)))
        self._keep(receipts)
        if new_event:
            began = perf_counter()
            self.state = apply(self.state, tx.patch)
            self._tail_seconds += perf_counter() - began
            self.seq, self.at = tx.seq, tx.now
        apply(self.internal, tx.internal_patch)
        if tx.wake < self.wake:
            self.wake = tx.wake
        return event

    def install(self, copy: Copy) -> None:
        """A copy has no events, so it is committed as a scrub is: a checkpoint, and no log."""
        self.seq, self.at = copy.seq, copy.at
        self.state, self.internal = orjson.loads(copy.state), orjson.loads(copy.internal)
        self._size = StateSize(len(copy.state))
        self.filings[-1].rows.update({(row.kind, row.key): row for row in copy.archive})
        self._lines = [encode(({}, (), ()))]
        self._scrubs = True

    def inherit(self, receipts: Changes) -> None:
        """Take over those of an erased session with this id. The first commit stores them."""
        self._keep(receipts)
        self._inherited = bool(receipts)

    def _keep(self, receipts: Changes) -> None:
        for row in self.receipts.update(receipts):
            self.filings[-1].rows[row.kind, row.key] = row

    def _file(self, filings: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        unfiled = self.filings[-1]
        encoded: list[Sequence[Any]] = []
        for filing in filings:
            if len(filing) == 4:
                kind, key, rank, value = filing
                row = unfiled.rows[kind, key] = Row(kind, key, rank, encode(value))
                filing = (kind, key, rank, Raw(row.body))
            elif filing:
                unfiled.rows[filing[0], filing[1]] = None
            else:
                unfiled.wipe()
            encoded.append(filing)
        return encoded

    def next_write(self, now: int, steady: int, tidy: bool, incarnation: int) -> Write:
        """What was recorded since the last one. To `tidy` is to checkpoint and trim as needed."""
        if self._lines:
            entry, summary = b"\n".join(self._lines), encode(summarize(self.state, self.internal))
            write = Write(
                self.id,
                self.rev,
                encode_record(entry),
                self.seq,
                self.at,
                encode_record(summary),
                self.internal["activeAt"],
            )
            self._count_entry(len(self._lines), len(entry))
            self._lines.clear()
        else:
            write = Write(self.id, self.rev)
            if not self.rev:
                return write
        write.sensitive, write.incarnation = self.internal["sensitive"], incarnation
        is_long = self._tail_bytes > LONG_TAIL_BYTES or self._tail_seconds > LONG_REPLAY_SECONDS
        is_due = tidy and (self.has_earned_checkpoint or self._trim_due <= now)
        if self._scrubs or self._inherited or is_due or (is_long and write.entry):
            self._checkpoint(write, now)
        # The log's age goes by the wall clock, as its entries do, and timers by the steady one.
        wake = min(self.wake, self._trim_due + max(0, steady - now))
        stored = self._stored_wake
        # Once it is due, another node may have moved it without a new revision.
        if stored is None or wake < stored or (write.entry and stored < steady + CLOCK_SKEW_MS):
            write.wake = self._stored_wake = wake
        return write

    def committed(self) -> None:
        del self.filings[:-1]

    def forget_stored_wake(self) -> None:
        self._stored_wake = None

    def _count_entry(self, lines: int, size: int) -> None:
        self._tail_bytes += size
        self.rev += 1
        self.tail_lines += lines
        if self._oldest is None:
            self._set_oldest(self.at)

    def _set_oldest(self, oldest: int | None) -> None:
        self._oldest, ttl = oldest, self._settings.log_ttl
        self._trim_due = (
            NEVER if oldest is None else min(oldest + ttl // LOG_TTL_SLACK, self.at) + ttl
        )

    def _checkpoint(self, write: Write, now: int) -> None:
        kept = self._settings.max_log_events
        # Ops that change nothing add entries but no events, so entries have a bound of their own.
        trim = Trim(self.rev - 2 * kept, self.seq - kept, now - self._settings.log_ttl)
        if self._scrubs:
            trim, write.purge, self._scrubs = trim._replace(rev=write.rev), True, False
        if self._oldest is not None and self._oldest <= trim.at:
            write.trim = trim
            self._set_oldest(trim.at if self.at > trim.at else None)
        elif trim.rev > 0 or trim.seq > 0:
            write.trim = trim
        write.checkpoint = encode_record(
            encode(
                {
                    "seq": self.seq,
                    "at": self.at,
                    "oldest": self._oldest,
                    "state": self.state,
                    "ledger": self.internal,
                    "receipts": (self.receipts.recent, self.receipts.archived),
                }
            )
        )
        filings = self.filings[-1]
        write.wipe_archive = filings.wiped
        write.put_rows = [
            Row(r.kind, r.key, r.rank, encode_record(r.body)) for r in filings.rows.values() if r
        ]
        write.delete_rows = [name for name, row in filings.rows.items() if row is None]
        self.filings.append(ArchiveChanges())
        self._start_tail(len(write.checkpoint))

    def _start_tail(self, checkpoint_bytes: int) -> None:
        self._checkpoint_bytes, self._inherited = checkpoint_bytes, False
        self.tail_lines, self._tail_bytes, self._tail_seconds = 0, 0, 0.0

    def restore(self, stored: Stored) -> list[bytes]:
        """Move on to the store's revision, and return the events of the tail."""
        events = []
        try:
            if stored.checkpoint:
                self._restore_checkpoint(orjson.loads(decode_record(stored.checkpoint.body)))
                self.rev, size = stored.checkpoint.rev, len(stored.checkpoint.body)
                self._start_tail(size)
                self._size = StateSize(size)
            for rev, body in stored.tail:
                if rev != self.rev + 1:
                    break
                for line in (lines := decode_record(body).split(b"\n")):
                    self._replay(orjson.loads(line), len(line))
                    if line.startswith(b"{"):
                        events.append(line)
                self._count_entry(len(lines), len(body))
        except (LookupError, TypeError, ValueError) as error:
            raise StoreDamaged(f"its log can't be replayed ({type(error).__name__})") from error
        if self.rev != stored.rev:
            raise StoreDamaged(f"its log lacks revision {self.rev + 1}")
        self._stored_wake = stored.wake
        self.wake = 0
        return events

    def _restore_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.gone_until = checkpoint.get("goneUntil", 0)
        self.seq, self.at = checkpoint["seq"], checkpoint["at"]
        self._set_oldest(checkpoint["oldest"])
        self.state = checkpoint["state"]
        self.internal = empty_internal_state() | checkpoint["ledger"]
        if "seen" in checkpoint:
            self.receipts = version_1.receipts_of_checkpoint(*checkpoint["seen"])
        else:
            self.receipts = Receipts(*checkpoint["receipts"])
        self.filings = [ArchiveChanges()]

    def _replay(self, line: Any, size: int) -> None:
        if type(line) is dict:
            self._size.follow(self.state, line["patch"], size)
            began = perf_counter()
            self.state = apply(self.state, line["patch"])
            self._tail_seconds += perf_counter() - began
            self.seq, self.at = line["seq"], line["at"]
            return
        *head, internal_patch, filings = line
        apply(self.internal, internal_patch)
        self._file(filings)
        self._keep(head[0] if len(head) == 1 else version_1.receipt_of_note(self.receipts, *head))
