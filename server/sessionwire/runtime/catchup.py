"""Reading missed events back from the log."""

from collections.abc import AsyncIterator

import msgspec

from sessionwire.kernel.envelope import FORMAT_1, decode_record
from sessionwire.kernel.staff import event_for
from sessionwire.kernel.version_1 import RETRACTIONS
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Position
from sessionwire.protocol.state import Audience
from sessionwire.records import StoreDamaged
from sessionwire.storage import Sessions, StoreFailed

from .outbox import MAX_PAYLOAD_BYTES, LogGap


class _Stamp(msgspec.Struct):
    seq: int
    at: int
    name: str


_read_stamp = msgspec.json.Decoder(_Stamp).decode


class CatchUp:
    """The events after a position and up to a `seq`, a page at a time."""

    def __init__(self, session: str, after: Position, upto: int, *, trusted: bool = False) -> None:
        self._session = session
        self._after = after
        self._upto = upto
        self._rev = 0
        # The position's own event comes first, to prove that both sides have the same history.
        self._next = max(after.seq, 1)
        self._trusted = trusted  # Our own position needs no proof, if that event was trimmed.

    @property
    def is_ahead(self) -> bool:
        return self._upto > self._after.seq

    @property
    def done(self) -> bool:
        return self._next > self._upto

    async def page(self, store: Sessions) -> list[bytes]:
        """The next events' lines. It raises `LogGap` if the log doesn't have them."""
        try:
            entries = await store.read_log(self._session, self._next, self._rev, MAX_FRAME_BYTES)
            lines = [
                (line, entry.body.startswith(FORMAT_1))
                for entry in entries
                for line in decode_record(entry.body).split(b"\n")
            ]
        except StoreDamaged as damage:
            raise LogGap from damage
        if not entries:
            raise LogGap
        self._rev = entries[-1].rev
        return [line for line, is_v1 in lines if line[:1] != b"[" and self._is_next(line, is_v1)]

    async def events(self, store: Sessions, audience: Audience) -> list[bytes]:
        events = [event_for(audience, line) for line in await self.page(store)]
        if any(len(event) > MAX_PAYLOAD_BYTES for event in events):
            raise LogGap
        return events

    async def pages(self, store: Sessions, audience: Audience) -> AsyncIterator[list[bytes]]:
        try:
            while not self.done:
                yield await self.events(store, audience)
        except StoreFailed as failure:
            raise LogGap from failure

    def _is_next(self, line: bytes, is_version_1: bool) -> bool:
        stamp = _read_stamp(event_for("staff", line))
        if stamp.seq < self._next or self.done:
            return False
        if self._trusted and self._next == self._after.seq == stamp.seq - 1:
            self._next += 1
        is_proof = stamp.seq == self._after.seq
        if stamp.seq > self._next or (is_proof and stamp.at != self._after.at):
            raise LogGap
        retracts = is_version_1 and stamp.name in RETRACTIONS
        if retracts and stamp.seq > self._after.seq + 1 and not self._trusted:
            raise LogGap
        self._next += 1
        return not is_proof
