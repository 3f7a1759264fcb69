"""Encryption at rest, as a wrapper around any store."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from sessionwire.records import Entry, Lookup, Row, RowKey, Stored, StoreDamaged, SummaryRow, Write

from .interface import Sessions, Store
from .key_note import NOTE, admit
from .keys import OVERHEAD_BYTES, Encrypt, Keys, place
from .notifications import Listener, Notifications

Record = TypeVar("Record", Entry, Row)


def with_encryption(store: Store, keys: str | None) -> Store:
    """The store, encrypted under these comma-separated keys. It opens only if they fit it."""
    return _Plain(store) if keys is None else _Encrypted(store, Keys(keys))


async def _open(store: Store, keys: Keys | None) -> None:
    await store.open()
    try:
        if note := admit(await store.read_metadata(NOTE), keys):
            await store.write_metadata(NOTE, note)
    except BaseException:
        await store.close()
        raise


class _Plain:
    """It won't open an encrypted store. Every other call is the store's own method."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def open(self) -> None:
        await _open(self._store, None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


class EncryptedSessions:
    def __init__(self, sessions: Sessions, keys: Keys) -> None:
        self._sessions = sessions
        self._keys = keys

    async def load(self, session: str, known_rev: int = 0) -> Stored:
        rev, wake, checkpoint, tail, incarnation = await self._sessions.load(session, known_rev)
        checkpoint = checkpoint and self._entry(place(session, "checkpoint"), checkpoint)
        log = place(session, "log")
        return Stored(
            rev, wake, checkpoint, [self._entry(log, entry) for entry in tail], incarnation
        )

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        log = place(session, "log")
        return await _page(
            lambda budget: self._sessions.read_log(session, seq, after_rev, budget),
            lambda entry: self._entry(log, entry),
            max_bytes,
        )

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        def decrypted(row: Row) -> Row:
            return replace(
                row, body=self._keys.decrypt(place(session, row.kind, row.key), row.body)
            )

        if isinstance(lookup, RowKey):
            return [decrypted(row) for row in await self._sessions.read_archive(session, lookup)]
        return await _page(
            lambda budget: self._sessions.read_archive(session, lookup._replace(max_bytes=budget)),
            decrypted,
            lookup.max_bytes,
        )

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        encrypt = self._keys.batch()
        return await self._sessions.commit([_encrypted(w, encrypt) for w in writes], node)

    def _entry(self, place: bytes, entry: Entry) -> Entry:
        return Entry(entry.rev, self._keys.decrypt(place, entry.body))


class _Encrypted(EncryptedSessions):
    """No method is passed on wholesale, so that a new one can't let content by in the clear."""

    def __init__(self, store: Store, keys: Keys) -> None:
        super().__init__(store, keys)
        self._store = store
        self.notifications = _EncryptedNotifications(store.notifications, keys)

    async def open(self) -> None:
        await _open(self._store, self._keys)

    async def close(self) -> None:
        await self._store.close()

    @asynccontextmanager
    async def lock(self, session: str) -> AsyncIterator[Sessions]:
        async with self._store.lock(session) as locked:
            yield EncryptedSessions(locked, self._keys)

    async def claim_due(self, now: int, until: int, limit: int) -> list[str]:
        return await self._store.claim_due(now, until, limit)

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int
    ) -> list[SummaryRow]:
        return [self._listed(row) for row in await self._store.list_sessions(prefix, before, limit)]

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        return [self._listed(row) for row in await self._store.find_sessions(sessions)]

    async def revoke(self, sub: str, at: int, node: str) -> None:
        await self._store.revoke(sub, at, node)

    async def revoked_at(self, sub: str) -> int | None:
        return await self._store.revoked_at(sub)

    async def scrub(self) -> None:
        await self._store.scrub()

    async def read_metadata(self, name: str) -> bytes | None:
        return await self._store.read_metadata(name)

    async def write_metadata(self, name: str, value: bytes) -> None:
        await self._store.write_metadata(name, value)

    async def ping(self) -> None:
        await self._store.ping()

    def _listed(self, row: SummaryRow) -> SummaryRow:
        try:
            summary = self._keys.decrypt(place(row.session, "summary"), row.summary)
        except StoreDamaged:
            summary = b""  # The engine lists this one as damaged, and the others as they are.
        return row._replace(summary=summary)


class _EncryptedNotifications:
    def __init__(self, notifications: Notifications, keys: Keys) -> None:
        self._notifications, self._keys = notifications, keys

    def subscribe(self, node: str, listener: Listener) -> None:
        self._notifications.subscribe(node, _DecryptingListener(listener, self._keys))

    def unsubscribe(self, node: str) -> None:
        self._notifications.unsubscribe(node)

    async def publish(self, message: bytes, node: str) -> None:
        await self._notifications.publish(self._keys.batch()(place(node, "told"), message), node)


class _DecryptingListener:
    def __init__(self, listener: Listener, keys: Keys) -> None:
        self._listener, self._keys = listener, keys

    def on_message(self, node: str, message: bytes) -> None:
        with suppress(StoreDamaged):  # That node has a key that this one has yet to get.
            self._listener.on_message(node, self._keys.decrypt(place(node, "told"), message))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._listener, name)


def _encrypted(write: Write, encrypt: Encrypt) -> Write:
    session, entry, summary, checkpoint = (
        write.session,
        write.entry,
        write.summary,
        write.checkpoint,
    )
    return replace(
        write,
        entry=entry and encrypt(place(session, "log"), entry),
        summary=summary and encrypt(place(session, "summary"), summary),
        checkpoint=checkpoint and encrypt(place(session, "checkpoint"), checkpoint),
        put_rows=[
            replace(row, body=encrypt(place(session, row.kind, row.key), row.body))
            for row in write.put_rows
        ],
    )


async def _page(
    read: Callable[[int], Awaitable[list[Record]]],
    decrypted: Callable[[Record], Record],
    max_bytes: int,
) -> list[Record]:
    """Callers take a short page for the last one, so the envelopes must not count towards it."""
    budget = max_bytes + max_bytes // 4 + OVERHEAD_BYTES
    while True:
        records, page, room = await read(budget), [], max_bytes
        for record in records:
            page.append(decrypted(record))
            room -= len(page[-1].body)
            if room < 0:
                return page
        if sum(len(record.body) for record in records) <= budget:
            return page
        budget *= 2
