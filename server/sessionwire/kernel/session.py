"""A session's data, and how it turns into stored records and back.

A log entry is lines of JSON. A line is an event, exactly as subscribers get it, a staff line
(see `staff.py`), or the internal changes `[receipts, internal patch, row changes]`. Replay only
applies these, so an old log needs no old rules.
"""

from copy import copy as shallow_copy
from time import perf_counter
from typing import Any

import orjson
from msgspec import DecodeError
from msgspec.json import Encoder

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Event, Position
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Patch, apply
from sessionwire.protocol.state import STAFF_KEYS, Audience, empty_state
from sessionwire.records import IndexKeys, Row, Stored, StoreDamaged, Write
from sessionwire.settings import KIB

from . import staff, version_1
from .archive import ArchiveChanges
from .copies import Copy
from .envelope import decode_record, encode_record
from .feature import NewEvent
from .index import index_keys
from .internal_state import Job, empty_queue
from .log import Log
from .receipts import Changes, Receipts
from .size import StaffSize, StateSize
from .snapshots import snapshot
from .transaction import Environment, Transaction

encode = Encoder().encode

EMPTY_STATE_BYTES = 512
EMPTY_MEMORY = 8 * KIB
SHARED_SNAPSHOT_BYTES = 64 * KIB
CLOCK_SKEW_MS = 5000
TIMED_STEPS = 8  # Timing a shorter patch would cost as much as applying it.


def erased_checkpoint(
    id: str, until: int, receipts: Changes | None = None, job: Job | None = None
) -> bytes:
    """The checkpoint that stands in for an erased session. It lasts until its job is over too."""
    mark = {"goneUntil": until, "seq": 0, "at": 0, "oldest": None, "state": empty_state(id)}
    internal = {"queues": {job["queue"]: {**empty_queue(), "jobs": [job]}}} if job else {}
    return encode_record(encode({**mark, "ledger": internal, "receipts": (receipts, 0)}))


def _event_too_large(tx: Transaction, size: int) -> SessionwireError:
    return SessionwireError(
        "too_large",
        f"This op's event would be {size} bytes, and the limit is "
        f"{tx.settings.max_event_bytes}. Make the change in smaller steps.",
    )


class Session:
    def __init__(self, id: str, env: Environment) -> None:
        self.id = id
        self._env = env
        self.state = empty_state(id)
        self.internal = env.features.empty_internal_state()
        self.receipts = Receipts()
        self.seq = self.at = 0
        self.log = Log(env.settings)
        self.archive_changes = [ArchiveChanges()]  # All but the last are being committed.
        self.wake = 0  # No timer is due before this.
        self.stored_wake: int | None = None  # None makes the next commit store it.
        self.gone_until = 0  # If set, the session was erased.
        self.derived: dict[str, Any] = {}
        self._size = StateSize(EMPTY_STATE_BYTES)
        self._staff_size: StaffSize | None = None  # Once it has had staff content.
        self._snapshots: dict[Audience, list[bytes]] | None = None
        self._snapshot_bytes = 0
        self._stored_summary = b""  # Empty if it is unknown.
        self._stored_index: IndexKeys | None = None
        self._is_summary_stale = True

    @property
    def position(self) -> Position:
        return Position(self.seq, self.at)

    @property
    def memory(self) -> int:
        """An estimate. The stored bytes stand in for all that is not the state."""
        state, stored = self._size.memory, self.log.checkpoint_bytes
        if self._staff_size:
            state += self._staff_size.memory
        extra = self.log.tail_bytes + (self._snapshot_bytes if self._snapshots else 0)
        return EMPTY_MEMORY + (state if state > stored else stored) + extra

    @property
    def users_memory(self) -> int:
        """What a refusal may depend on: nothing that grows with staff content."""
        return EMPTY_MEMORY + self._size.memory if self._staff_size else self.memory

    def measure(self) -> bool:
        """Make `memory` exact, and return whether it was only an upper bound."""
        was_exact = self._size.is_exact
        users, staffs = staff.divide(self.state, staff.keys(self.internal))
        self._size.measure(users)
        if self._staff_size:
            was_exact = was_exact and self._staff_size.is_exact
            self._staff_size.measure(staffs)
        return not was_exact

    def state_for(self, audience: Audience) -> Any:
        return staff.state_for(audience, self.state, self.internal)

    def snapshot(self, audience: Audience) -> list[bytes]:
        """A large one is shared until the next event, so stalled readers don't each hold a copy."""
        audience, shared = audience if self.internal["hadStaff"] else "user", self._snapshots or {}
        messages = shared.get(audience) or snapshot(self.state_for(audience))
        if len(messages[0]) > SHARED_SNAPSHOT_BYTES or len(messages) > 1:
            self._snapshots = shared = shared | {audience: messages}
            self._snapshot_bytes = sum(len(each) for kept in shared.values() for each in kept)
        return messages

    # Changing it

    def record(
        self,
        tx: Transaction,
        event: NewEvent | None,
        op_id: str | None,
        receipts: Changes,
        memory_limit: int,
    ) -> bytes | None:
        """Log and apply a transaction, and return its event's line. It may refuse an op's size."""
        log, encoded = self.log, None
        if event:
            encoded = encode(
                Event(
                    session=self.id,
                    seq=tx.seq,
                    at=tx.now,
                    name=event[0],
                    id=op_id,
                    by=tx.by or None,
                    data=event[1] if tx.staff_data is None else tx.staff_data,
                    patch=tx.patch,
                    nonce=tx.nonce,
                )
            )
            audience = tx.audience
            for step in tx.patch:  # An app's staff feature sets the audience itself.
                if step[1][0] in STAFF_KEYS:
                    audience = "staff"
            if audience == "staff" or tx.staff_data is not None or self._staff_size:
                encoded = self._admit_by_audience(tx, encoded, event[1], op_id, memory_limit)
            elif len(encoded) > tx.settings.max_event_bytes and op_id:
                raise _event_too_large(tx, len(encoded))
            else:
                self._size.admit(tx, tx.state, tx.patch, encoded, memory_limit)
            if tx.scrubs:
                self.receipts.drop_messages()
                log.purge()
            log.pending.append(encoded)
        row_changes = tx.row_changes and self.archive_changes[-1].apply(tx.row_changes)
        # Encode before applying: afterwards the values belong to the state, and can change.
        log.pending.append(encode((receipts, tx.internal_patch, row_changes)))
        if receipts:
            self._keep(receipts)
        if event:
            self._apply(tx.patch, tx.seq, tx.now)
        apply(self.internal, tx.internal_patch)
        if not tx.keeps_summary:
            self._is_summary_stale = True
        if tx.wake < self.wake:
            self.wake = tx.wake
        return encoded

    def install(self, copy: Copy) -> None:
        """A copy has no events, so it is committed as a checkpoint with no log."""
        self.seq, self.at = copy.seq, copy.at
        self.state, self.internal = orjson.loads(copy.state), orjson.loads(copy.internal)
        self._start_sizes(len(copy.state))
        self._stored_summary = b""
        self.archive_changes[-1].put(copy.archive)
        self.log.purge()
        self.add_empty_entry()

    def add_empty_entry(self) -> None:
        """Have the next write make a revision, which a new summary needs."""
        self.log.pending.append(encode(({}, (), ())))

    def inherit(self, receipts: Changes) -> None:
        """Take over the receipts of an erased session with this id. No log line holds them."""
        self._keep(receipts)
        self.log.must_checkpoint = bool(receipts)

    def _start_sizes(self, at_most: int) -> None:
        self._size, self._snapshots = StateSize(at_most), None
        self._staff_size = StaffSize(at_most) if self.internal["hadStaff"] else None

    def _admit_by_audience(
        self, tx: Transaction, line: bytes, data: Object, op_id: str | None, memory_limit: int
    ) -> bytes:
        """The event's line. Each audience's content is measured apart from the other's."""
        changed, staff_data = staff.claim_keys(tx), tx.staff_data
        if tx.audience == "staff":
            line = staff.line(None, line)
        elif changed or staff_data is not None:
            line = staff.line(staff.UsersShare(changed, None if staff_data is None else data), line)
        limit = tx.settings.max_event_bytes
        if op_id and len(line) > limit and len(own := staff.event_for(tx.audience, line)) > limit:
            raise _event_too_large(tx, len(own))
        users, staffs = staff.divide(tx.state, staff.keys(tx.internal))
        if tx.audience == "staff" and self._staff_size:  # As for each token of private reasoning.
            self._staff_size.admit(tx, staffs, tx.patch, line, memory_limit)
            return line
        users_steps, staff_steps = staff.divide_steps(tx.patch, changed)
        staff_size = self._staff_size or StaffSize(len("{}"))
        if staff_steps:
            if users_steps:  # They may yet be refused.
                staff_size = shallow_copy(staff_size)
            staff_size.admit(tx, staffs, staff_steps, line, memory_limit)
        if users_steps:
            self._size.admit(tx, users, users_steps, line, memory_limit)
        if line.startswith(staff.LINE_START):
            self._staff_size = staff_size
            if not tx.internal["hadStaff"]:
                tx.set_internal(("hadStaff",), True)
        return line

    def _apply(self, patch: Patch, seq: int, at: int) -> None:
        began = len(patch) > TIMED_STEPS and perf_counter()
        self.state = apply(self.state, patch)
        if began:
            self.log.tail_seconds += perf_counter() - began
        self.seq, self.at, self._snapshots = seq, at, None

    def _keep(self, receipts: Changes) -> None:
        if evicted := self.receipts.update(receipts):
            self.archive_changes[-1].put(evicted)

    # Storing it

    def next_write(self, now: int, steady: int, incarnation: int) -> Write:
        """All that was recorded since the last write, with a checkpoint if one is due."""
        log, internal = self.log, self.internal
        write = Write(self.id, log.rev)
        if log.pending:
            entry = b"\n".join(log.pending)
            write.entry, write.seq, write.at = encode_record(entry), self.seq, self.at
            if self._is_summary_stale or not self._stored_summary:
                self._add_summary(write)
            write.active = internal["activeAt"]
            log.count_entry(len(log.pending), len(entry), self.at)
            log.pending.clear()
        elif not log.rev:
            return write
        write.sensitive, write.incarnation = internal["sensitive"], incarnation
        if log.needs_checkpoint(now, bool(write.entry)):
            self._add_checkpoint(write, now)
        # The log's age goes by the wall clock, and timers by the steady one.
        wake = min(self.wake, log.trim_due + max(0, steady - now))
        stored = self.stored_wake
        # Once the stored time is due, another node may have moved it without a new revision.
        if stored is None or wake < stored or (write.entry and stored < steady + CLOCK_SKEW_MS):
            write.wake = self.stored_wake = wake
        return write

    def checkpoint_committed(self) -> None:
        del self.archive_changes[:-1]

    def _add_summary(self, write: Write) -> None:
        """A session whose write fails is dropped, so what it has written is what is stored."""
        summary = self._env.features.summarize(self.state, self.internal)
        before, self._is_summary_stale = self._stored_summary, False
        if (encoded := encode(summary)) != before:
            write.summary, self._stored_summary = encode_record(encoded), encoded
            if (keys := index_keys(summary)) != self._stored_index or not before:
                write.index = self._stored_index = keys

    def _add_checkpoint(self, write: Write, now: int) -> None:
        log, changes = self.log, self.archive_changes[-1]
        write.purge, write.trim = log.must_purge, log.trim(self.seq, self.at, now, write.rev)
        checkpoint = {
            "seq": self.seq,
            "at": self.at,
            "oldest": log.oldest,
            "state": self.state,
            "ledger": self.internal,  # The format's name for it.
            "receipts": (self.receipts.recent, self.receipts.archived),
        }
        if self.gone_until:
            checkpoint["goneUntil"] = self.gone_until
        write.checkpoint = encode_record(encode(checkpoint))
        write.wipe_archive = changes.wiped
        rows = filter(None, changes.rows.values())
        write.put_rows = [Row(row.kind, row.key, row.rank, encode_record(row.body)) for row in rows]
        write.delete_rows = [name for name, row in changes.rows.items() if row is None]
        self.archive_changes.append(ArchiveChanges())
        log.start_tail(len(write.checkpoint))

    # Loading it

    def restore(self, stored: Stored) -> list[bytes]:
        """Move on to the store's revision, and return the lines of the replayed events."""
        log, events = self.log, []
        try:
            if stored.checkpoint:
                self._restore_checkpoint(stored.checkpoint.body)
                log.rev = stored.checkpoint.rev
            for rev, body in stored.tail:
                if rev != log.rev + 1:
                    break
                for line in (lines := decode_record(body).split(b"\n")):
                    if line.startswith(staff.LINE_START):
                        self._replay_staff_line(line)
                    else:
                        self._replay(orjson.loads(line), len(line))
                    if not line.startswith(b"["):
                        events.append(line)
                log.count_entry(len(lines), len(body), self.at)
        except (LookupError, TypeError, ValueError, DecodeError) as error:
            raise StoreDamaged(f"its log can't be replayed ({type(error).__name__})") from error
        if log.rev != stored.rev:
            raise StoreDamaged(f"its log lacks revision {log.rev + 1}")
        self.stored_wake, self.wake, self._stored_summary = stored.wake, 0, b""
        return events

    def _restore_checkpoint(self, record: bytes) -> None:
        checkpoint = orjson.loads(decode_record(record))
        self.gone_until = checkpoint.get("goneUntil", 0)
        self.seq, self.at, self.state = checkpoint["seq"], checkpoint["at"], checkpoint["state"]
        self.internal = self._env.features.empty_internal_state() | checkpoint["ledger"]
        if "seen" in checkpoint:
            self.receipts = version_1.receipts_of_checkpoint(*checkpoint["seen"])
        else:
            self.receipts = Receipts(*checkpoint["receipts"])
        self.archive_changes = [ArchiveChanges()]
        self._start_sizes(len(record))
        self.log.set_oldest(checkpoint["oldest"], self.at)
        self.log.start_tail(len(record))

    def _replay_staff_line(self, line: bytes) -> None:
        share, encoded = staff.read_line(line)
        event = orjson.loads(encoded)
        patch = event["patch"]
        users_steps, staff_steps = (
            staff.divide_steps(patch, share.without) if share else ([], patch)
        )
        self._staff_size = self._staff_size or StaffSize(len("{}"))
        self._staff_size.follow(self.state, staff_steps, len(line))
        if users_steps:
            self._size.follow(self.state, users_steps, len(line))
        self._apply(patch, event["seq"], event["at"])

    def _replay(self, line: Any, size: int) -> None:
        if type(line) is dict:
            self._size.follow(self.state, line["patch"], size)
            self._apply(line["patch"], line["seq"], line["at"])
            return
        *head, internal_patch, row_changes = line
        apply(self.internal, internal_patch)
        self.archive_changes[-1].apply(row_changes)
        self._keep(head[0] if len(head) == 1 else version_1.receipt_of_line(self.receipts, *head))
