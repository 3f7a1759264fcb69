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

from ..archive import Row
from ..rules import NEVER, Decision, Happened, empty_ledger, summarize
from ..rules.copies import Copy
from ..settings import KIB, MIB, Settings
from ..stores import Stored, StoreDamaged, Trim, Write
from . import version_1
from .filings import Filings
from .receipts import Changes, Receipts
from .records import seal, unseal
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
    return seal(encode({**mark, "ledger": {}, "receipts": (receipts, 0)}))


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
        "ledger",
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
        self.ledger = empty_ledger()
        self.receipts = Receipts()
        self.seq = self.at = self.rev = 0
        self.wake = 0  # No timer is due before this.
        self.gone_until = 0  # If set, all that is stored is the mark that it was erased.
        self.tail_lines = 0  # In the log, since the last checkpoint.
        self._tail_bytes = self._checkpoint_bytes = 0
        self._tail_seconds = 0.0  # What its patches took to apply.
        self.filings = [Filings()]  # The last is open, and one before it is being committed.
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
        d: Decision,
        happened: Happened | None,
        op_id: str | None,
        always_fits: bool,
        receipts: Changes,
        memory_limit: int,
    ) -> bytes | None:
        """Carry out a decision, and return its event. An op's must keep to the size limits."""
        event = None
        if happened:
            event = encode(
                Event(
                    session=self.id,
                    seq=d.seq,
                    at=d.now,
                    name=happened[0],
                    id=op_id,
                    by=d.by or None,
                    data=happened[1],
                    patch=d.patch,
                    nonce=d.nonce,
                )
            )
            limits = self._settings
            if op_id and len(event) > limits.max_event_bytes:
                raise SessionwireError(
                    "too_large",
                    f"This op's event would be {len(event)} bytes, and the limit is "
                    f"{limits.max_event_bytes}. Make the change in smaller steps.",
                )
            self._size.admit(d, event, always_fits, memory_limit)
            if d.scrubs:
                self._scrubs = True
                self.receipts.drop_messages()
                self._lines.clear()  # The checkpoint that comes with a scrub covers these.
            self._lines.append(event)
        filings = d.filings and self._file(d.filings)
        # Encoded first: once applied, these values belong to the state and can change.
        self._lines.append(encode((receipts, d.ledger_patch, filings)))
        self._keep(receipts)
        if happened:
            began = perf_counter()
            self.state = apply(self.state, d.patch)
            self._tail_seconds += perf_counter() - began
            self.seq, self.at = d.seq, d.now
        apply(self.ledger, d.ledger_patch)
        if d.wake < self.wake:
            self.wake = d.wake
        return event

    def install(self, copy: Copy) -> None:
        """A copy has no events, so it is committed as a scrub is: a checkpoint, and no log."""
        self.seq, self.at = copy.seq, copy.at
        self.state, self.ledger = orjson.loads(copy.state), orjson.loads(copy.ledger)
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

    def next_write(self, now: int, steady: int, tidy: bool, life: int) -> Write:
        """What was recorded since the last one. To `tidy` is to checkpoint and trim as needed."""
        if self._lines:
            entry, summary = b"\n".join(self._lines), encode(summarize(self.state, self.ledger))
            write = Write(
                self.id,
                self.rev,
                seal(entry),
                self.seq,
                self.at,
                seal(summary),
                self.ledger["activeAt"],
            )
            self._count_entry(len(self._lines), len(entry))
            self._lines.clear()
        else:
            write = Write(self.id, self.rev)
            if not self.rev:
                return write
        write.sensitive, write.life = self.ledger["sensitive"], life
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
        write.checkpoint = seal(
            encode(
                {
                    "seq": self.seq,
                    "at": self.at,
                    "oldest": self._oldest,
                    "state": self.state,
                    "ledger": self.ledger,
                    "receipts": (self.receipts.recent, self.receipts.archived),
                }
            )
        )
        filings = self.filings[-1]
        write.wipe_archive = filings.wiped
        write.file = [Row(r.kind, r.key, r.rank, seal(r.body)) for r in filings.rows.values() if r]
        write.unfile = [name for name, row in filings.rows.items() if row is None]
        self.filings.append(Filings())
        self._start_tail(len(write.checkpoint))

    def _start_tail(self, checkpoint_bytes: int) -> None:
        self._checkpoint_bytes, self._inherited = checkpoint_bytes, False
        self.tail_lines, self._tail_bytes, self._tail_seconds = 0, 0, 0.0

    def restore(self, stored: Stored) -> list[bytes]:
        """Move on to the store's revision, and return the events of the tail."""
        events = []
        try:
            if stored.checkpoint:
                self._restore_checkpoint(orjson.loads(unseal(stored.checkpoint.body)))
                self.rev, size = stored.checkpoint.rev, len(stored.checkpoint.body)
                self._start_tail(size)
                self._size = StateSize(size)
            for rev, body in stored.tail:
                if rev != self.rev + 1:
                    break
                for line in (lines := unseal(body).split(b"\n")):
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
        self.ledger = empty_ledger() | checkpoint["ledger"]
        if "seen" in checkpoint:
            self.receipts = version_1.receipts_of_checkpoint(*checkpoint["seen"])
        else:
            self.receipts = Receipts(*checkpoint["receipts"])
        self.filings = [Filings()]

    def _replay(self, line: Any, size: int) -> None:
        if type(line) is dict:
            self._size.follow(self.state, line["patch"], size)
            began = perf_counter()
            self.state = apply(self.state, line["patch"])
            self._tail_seconds += perf_counter() - began
            self.seq, self.at = line["seq"], line["at"]
            return
        *head, ledger_patch, filings = line
        apply(self.ledger, ledger_patch)
        self._file(filings)
        self._keep(head[0] if len(head) == 1 else version_1.receipt_of_note(self.receipts, *head))
