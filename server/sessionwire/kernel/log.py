"""A session's log: the lines that wait for a commit, and when to checkpoint and trim."""

from sessionwire.records import Trim
from sessionwire.settings import KIB, MIB, Settings

from .transaction import NEVER

# The tail is the part of the log after the last checkpoint, which a load has to replay.
FREE_CHECKPOINT_BYTES = 4 * KIB
LONG_TAIL_BYTES = 4 * MIB
LONG_REPLAY_SECONDS = 0.1
TRIMS_PER_TTL = 24


class Log:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.pending: list[bytes] = []
        self.rev = 0
        self.oldest: int | None = None  # No entry is older than this. None for an empty log.
        self.trim_due = NEVER
        self.is_checkpoint_requested = False  # It is written only if worthwhile.
        self.start_tail(0)

    @property
    def is_checkpoint_worthwhile(self) -> bool:
        """A checkpoint rewrites the whole state, so a large state waits for a long tail."""
        budget = FREE_CHECKPOINT_BYTES + self.tail_bytes
        outgrows_log = self.tail_lines > 2 * self._settings.max_log_events
        return bool(self.tail_lines) and (budget >= self.checkpoint_bytes or outgrows_log)

    def needs_checkpoint(self, now: int, has_new_entry: bool) -> bool:
        requested, self.is_checkpoint_requested = self.is_checkpoint_requested, False
        is_long = self.tail_bytes > LONG_TAIL_BYTES or self.tail_seconds > LONG_REPLAY_SECONDS
        return (
            self.must_checkpoint
            or (is_long and has_new_entry)
            or (requested and (self.is_checkpoint_worthwhile or self.trim_due <= now))
        )

    def purge(self) -> None:
        """Have the next commit replace the whole log by a checkpoint, and clear it off the disk."""
        self.pending.clear()
        self.must_checkpoint = self.must_purge = True

    def count_entry(self, lines: int, size: int, at: int) -> None:
        self.rev += 1
        self.tail_lines += lines
        self.tail_bytes += size
        if self.oldest is None:
            self.set_oldest(at, at)

    def start_tail(self, checkpoint_bytes: int) -> None:
        self.checkpoint_bytes = checkpoint_bytes
        self.must_checkpoint = self.must_purge = False
        self.tail_lines, self.tail_bytes, self.tail_seconds = 0, 0, 0.0

    def set_oldest(self, oldest: int | None, newest: int) -> None:
        self.oldest, ttl = oldest, self._settings.log_ttl
        self.trim_due = (
            NEVER if oldest is None else min(oldest + ttl // TRIMS_PER_TTL, newest) + ttl
        )

    def trim(self, seq: int, at: int, now: int, stored_rev: int) -> Trim | None:
        """The entries that a checkpoint at this position drops."""
        kept = self._settings.max_log_events
        # An op that changes nothing adds an entry but no event, so entries have their own bound.
        rev = stored_rev if self.must_purge else self.rev - 2 * kept
        trim = Trim(rev, seq - kept, now - self._settings.log_ttl)
        if self.oldest is not None and self.oldest <= trim.at:
            self.set_oldest(trim.at if at > trim.at else None, at)
            return trim
        return trim if trim.rev > 0 or trim.seq > 0 else None
