"""Encryption at rest, as a wrapper around any store and its notifications."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from sessionwire.records import (
    Entry,
    IndexKeys,
    Lookup,
    Row,
    RowKey,
    Selection,
    Stored,
    StoreDamaged,
    SummaryRow,
    Write,
)

from .interface import SessionReader, Sessions, Store
from .key_ids import KEY_IDS, add_first_key
from .keys import OVERHEAD_BYTES, Encrypt, Keys
from .notifications import Listener, Notifications

Record = TypeVar("Record", Entry, Row)


def with_encryption(store: Store, keys: str | None) -> Store:
    """`keys` are separated by commas. The store opens only with the keys that its records need."""
    return _PlainStore(store) if keys is None else _EncryptedStore(store, Keys(keys))


async def _open(store: Store, keys: Keys | None) -> None:
    await store.open()
    try:
        if ids := add_first_key(await store.read_metadata(KEY_IDS), keys):
            await store.write_metadata(KEY_IDS, ids)
    except BaseException:
        await store.close()
        raise


class _PlainStore:
    """Refuses to open an encrypted store, and adds no cost to any other call."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def open(self) -> None:
        await _open(self._store, None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


class DecryptingReader:
    def __init__(self, sessions: SessionReader, keys: Keys) -> None:
        self._sessions, self._keys = sessions, keys

    async def load(self, session: str, known_rev: int = 0) -> Stored:
        stored = await self._sessions.load(session, known_rev)
        return stored._replace(
            checkpoint=stored.checkpoint and self._entry(session, "checkpoint", stored.checkpoint),
            tail=[self._entry(session, "log", entry) for entry in stored.tail],
        )

    async def read_log(self, session: str, seq: int, after_rev: int, max_bytes: int) -> list[Entry]:
        return await _page(
            lambda budget: self._sessions.read_log(session, seq, after_rev, budget),
            lambda entry: self._entry(session, "log", entry),
            max_bytes,
        )

    async def read_archive(self, session: str, lookup: Lookup) -> list[Row]:
        def decrypted(row: Row) -> Row:
            return replace(row, body=self._keys.decrypt((session, row.kind, row.key), row.body))

        if isinstance(lookup, RowKey):
            return [decrypted(row) for row in await self._sessions.read_archive(session, lookup)]
        return await _page(
            lambda budget: self._sessions.read_archive(session, lookup._replace(max_bytes=budget)),
            decrypted,
            lookup.max_bytes,
        )

    def _entry(self, session: str, kind: str, entry: Entry) -> Entry:
        return Entry(entry.rev, self._keys.decrypt((session, kind, ""), entry.body))


class _EncryptedSessions(DecryptingReader):
    _sessions: Sessions

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        encrypt = self._keys.encryptor()
        encrypted = [_encrypted(write, self._keys, encrypt) for write in writes]
        return await self._sessions.commit(encrypted, node)


class _EncryptedStore(_EncryptedSessions):
    def __init__(self, store: Store, keys: Keys) -> None:
        super().__init__(store, keys)
        self._store = store
        self.notifications = _EncryptedNotifications(store.notifications, keys)
        # These carry no content. With `__getattr__`, a method added later could leak plain text.
        self.close, self.ping, self.scrub = store.close, store.ping, store.scrub
        self.claim_due = store.claim_due
        self.revoke, self.revoked_at = store.revoke, store.revoked_at
        self.read_metadata, self.write_metadata = store.read_metadata, store.write_metadata

    async def open(self) -> None:
        await _open(self._store, self._keys)

    @asynccontextmanager
    async def lock(self, session: str) -> AsyncIterator[Sessions]:
        async with self._store.lock(session) as locked:
            yield _EncryptedSessions(locked, self._keys)

    async def list_sessions(
        self, prefix: str, before: tuple[int, str] | None, limit: int, only: Selection | None = None
    ) -> list[SummaryRow]:
        rows: list[SummaryRow] = []
        for each in self._as_stored(only) if only else [None]:
            rows += await self._store.list_sessions(prefix, before, limit, each)
        rows.sort(key=attrgetter("active", "session"), reverse=True)
        return list(map(self._summary, rows[:limit]))

    def _as_stored(self, selection: Selection) -> list[Selection]:
        def accepts(stored: bytes) -> bool:
            group = self._keys.decrypt_group(selection.partition, stored)
            return not group or selection.accepts(group)  # If unreadable, its summaries decide.

        return [
            Selection(name, accepts) for name in self._keys.partition_names(selection.partition)
        ]

    async def list_unindexed(self, limit: int) -> list[SummaryRow]:
        return list(map(self._summary, await self._store.list_unindexed(limit)))

    async def write_index(self, sessions: Mapping[str, IndexKeys]) -> None:
        encrypted = {id: self._keys.encrypt_index(keys) for id, keys in sessions.items()}
        await self._store.write_index(encrypted)

    async def find_sessions(self, sessions: Collection[str]) -> list[SummaryRow]:
        return list(map(self._summary, await self._store.find_sessions(sessions)))

    def _summary(self, row: SummaryRow) -> SummaryRow:
        try:
            summary = self._keys.decrypt((row.session, "summary", ""), row.summary)
        except StoreDamaged:
            summary = b""  # The runtime lists this session as damaged, and the listing goes on.
        return row._replace(summary=summary)


class _EncryptedNotifications:
    def __init__(self, notifications: Notifications, keys: Keys) -> None:
        self._notifications, self._keys = notifications, keys

    def subscribe(self, node: str, listener: Listener) -> None:
        self._notifications.subscribe(node, _DecryptingListener(listener, self._keys))

    def unsubscribe(self, node: str) -> None:
        self._notifications.unsubscribe(node)

    async def publish(self, message: bytes, node: str) -> None:
        await self._notifications.publish(self._keys.encryptor()((node, "told", ""), message), node)


class _DecryptingListener:
    def __init__(self, listener: Listener, keys: Keys) -> None:
        self._listener, self._keys = listener, keys

    def on_message(self, node: str, message: bytes) -> None:
        with suppress(StoreDamaged):  # During a change of keys, the sender may be a key ahead.
            self._listener.on_message(node, self._keys.decrypt((node, "told", ""), message))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._listener, name)


def _encrypted(write: Write, keys: Keys, encrypt: Encrypt) -> Write:
    id = write.session
    return replace(
        write,
        entry=write.entry and encrypt((id, "log", ""), write.entry),
        summary=write.summary and encrypt((id, "summary", ""), write.summary),
        checkpoint=write.checkpoint and encrypt((id, "checkpoint", ""), write.checkpoint),
        index=write.index and keys.encrypt_index(write.index),
        put_rows=[
            replace(row, body=encrypt((id, row.kind, row.key), row.body)) for row in write.put_rows
        ],
    )


async def _page(
    read: Callable[[int], Awaitable[list[Record]]],
    decrypted: Callable[[Record], Record],
    max_bytes: int,
) -> list[Record]:
    """Fill `max_bytes` with decrypted records, since callers take a short page for the last."""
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
