"""Reading all that a store holds, to find damage before a user does."""

from collections.abc import Callable
from typing import Protocol

import orjson
from msgspec import Struct

from sessionwire.kernel.archive import KERNEL_ROW_KINDS
from sessionwire.kernel.envelope import decode_record
from sessionwire.kernel.session import Session
from sessionwire.records import Entry, Lookup, Row, RowRange, Stored, StoreDamaged
from sessionwire.runtime.erasure import is_tombstone
from sessionwire.storage.key_ids import KEY_IDS, check_keys
from sessionwire.storage.keys import Keys

from .features import default_environment

PAGE_BYTES = 16 * 2**20


class View(Protocol):
    """A store as of one moment, with its records as they are on the disk."""

    async def faults(self) -> list[str]:
        """What the database finds wrong with itself."""

    async def session_ids(self) -> list[str]: ...

    async def read_summaries(self, session: str) -> list[bytes]: ...

    async def load(self, session: str) -> Stored: ...

    async def read_log(
        self, session: str, seq: int, after_rev: int, max_bytes: int
    ) -> list[Entry]: ...

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]: ...

    async def read_metadata(self, name: str) -> bytes | None: ...


class Findings(Struct):
    sessions: int = 0
    faults: list[str] = []
    """Damage to the store as a whole."""
    damaged: dict[str, str] = {}
    """The first thing that is wrong with each of these sessions."""


async def check(view: View, keys: Keys | None, report: Callable[[int, int], None]) -> Findings:
    findings = Findings()
    try:
        check_keys(await view.read_metadata(KEY_IDS), keys)
        findings.faults += await view.faults()
        ids = await view.session_ids()
    except StoreDamaged as damage:
        findings.faults.append(str(damage))
        return findings
    checker = _Checker(view, keys)
    for done, id in enumerate(ids, 1):
        try:
            await checker.check(id)
        except StoreDamaged as damage:
            findings.damaged[id] = str(damage)
        except (LookupError, TypeError, ValueError) as error:  # Its message may hold content.
            findings.damaged[id] = f"a record can't be read ({type(error).__name__})"
        findings.sessions += not is_tombstone(id)
        report(done, len(ids))
    return findings


class _Checker:
    def __init__(self, view: View, keys: Keys | None) -> None:
        self._view, self._env = view, default_environment()
        self._decrypt = keys.decrypt if keys else lambda place, record: record

    async def check(self, id: str) -> None:
        await self._replay(id)
        for summary in await self._view.read_summaries(id):
            orjson.loads(decode_record(self._decrypt((id, "summary", ""), summary)))
        rev = 0  # The log behind the checkpoint is still read, by clients that resume.
        while entries := await self._view.read_log(id, 0, rev, PAGE_BYTES):
            for entry in entries:
                decode_record(self._decrypt((id, "log", ""), entry.body))
            rev = entries[-1].rev
        kinds = [kind for feature in self._env.features.all for kind in feature.row_kinds]
        for kind in (*kinds, *KERNEL_ROW_KINDS):
            rest = RowRange(kind, max_bytes=PAGE_BYTES)
            while rows := await self._view.read_archive(id, rest):
                for row in rows:
                    orjson.loads(decode_record(self._decrypt((id, kind, row.key), row.body)))
                rest = rest._replace(before=rows[-1].rank)

    async def _replay(self, id: str) -> None:
        def decrypted(part: str, entry: Entry) -> Entry:
            return Entry(entry.rev, self._decrypt((id, part, ""), entry.body))

        rev, wake, checkpoint, tail, _ = await self._view.load(id)
        checkpoint = checkpoint and decrypted("checkpoint", checkpoint)
        stored = Stored(rev, wake, checkpoint, [decrypted("log", entry) for entry in tail])
        Session(id, self._env).restore(stored)
