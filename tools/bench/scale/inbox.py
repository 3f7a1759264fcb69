"""A filtered page of the inbox, in a small store and in one that is ten times as large."""

import asyncio
import random
from argparse import Namespace
from collections.abc import Iterator
from statistics import median
from time import perf_counter
from typing import Any

import orjson

from sessionwire.kernel.access import ANONYMOUS, Identity
from sessionwire.kernel.envelope import encode_record
from sessionwire.kernel.index import index_keys
from sessionwire.kernel.readers import ANYONE_ELSE, reader_key
from sessionwire.protocol.queries import SessionsQuery
from sessionwire.records import Write
from sessionwire.runtime.listing import list_sessions
from sessionwire.storage import SqliteStore, Store
from sessionwire.storage.encryption import with_encryption
from sessionwire.storage.postgres import PostgresStore
from tools.bench.errors import BenchError
from tools.bench.process import temporary_store
from tools.bench.tables import markdown
from tools.postgres import Postgres

_OPERATORS = [f"operator-{n}" for n in range(20)]
_RARE = 30
"""So many sessions have each rare value, whatever the store's size."""
_BATCH = 1000


def _staff(sub: str) -> Identity:
    return Identity(sub, "operator", ["*"])


_ME = _staff(_OPERATORS[0])
_CASES: dict[str, tuple[Identity, dict[str, Any]]] = {
    "no filter": (_ME, {}),
    "a rare label": (_ME, {"label": "rare"}),
    "mine, unread": (_ME, {"assignee": _ME.sub, "unread": True}),
    "unassigned, waiting": (_ME, {"unassigned": True, "waiting": True}),
    "unread, having read nothing": (_staff("newcomer"), {"unread": True}),
}


async def report(options: Namespace) -> str:
    sizes, turns = ((100, 200), 1) if options.quick else ((5000, 50_000), 41)
    columns: dict[str, list[str]] = {}
    for name, key in (("SQLite", None), ("encrypted", "k" * 32)):
        for size in sizes:
            with temporary_store(options.store_dir) as path:
                store = with_encryption(SqliteStore(path), key)
                columns[f"{name} {size:,}"] = await _measure(store, size, turns)
    if not options.quick:
        with Postgres() as server:
            for size in sizes:
                store = PostgresStore(await asyncio.to_thread(server.new_store))
                columns[f"PostgreSQL {size:,}"] = await _measure(store, size, turns)
    return markdown(("ms for a page", *columns), list(zip(_CASES, *columns.values(), strict=True)))


async def _measure(store: Store, size: int, turns: int) -> list[str]:
    await store.open()
    try:
        writes = list(_writes(size))
        for start in range(0, size, _BATCH):
            await store.commit(writes[start : start + _BATCH], "bench")
        return [await _time(store, name, turns) for name in _CASES]
    finally:
        await store.close()


async def _time(store: Store, case: str, turns: int) -> str:
    who, filters = _CASES[case]
    query, times = SessionsQuery(**filters), []
    for _ in range(turns):
        began = perf_counter()
        page = await list_sessions(store, who, query)
        times.append(perf_counter() - began)
    if page != await list_sessions(store, who, query, use_index=False):
        raise BenchError(f"the index and a scan disagree on: {case}")
    return f"{median(times) * 1000:.1f}"


def _writes(size: int) -> Iterator[Write]:
    """The rare values are in the oldest sessions, which a scan would reach last.

    Half are assigned, and read by their assignee. A third are read by one more operator.
    """
    chance = random.Random(1)
    for n in range(size):
        is_rare, readers = n < _RARE, []
        summary: dict[str, Any] = {"status": "idle", "title": "Where is my kettle?"}
        summary["labels"] = ["rare"] if is_rare else ["common"] * (n % 3 == 0)
        summary["waiting"] = is_rare
        if n % 2:
            summary["assignee"] = _ME.sub if is_rare else chance.choice(_OPERATORS)
            readers.append(summary["assignee"])
        readers += ["lead", *chance.sample(_OPERATORS, chance.random() < 1 / 3)]
        summary["staffReaders"] = [] if is_rare else sorted({reader_key(sub) for sub in readers})
        done = [] if is_rare else [*summary["staffReaders"], reader_key(ANONYMOUS.sub)]
        summary["unread"] = {ANYONE_ELSE: (2, 1)} | dict.fromkeys(done, (0, 0))
        id = f"{'ada' if n < _RARE // 2 else chance.choice(['east', 'west'])}:{n}"
        record = encode_record(orjson.dumps(summary))
        yield Write(id, 0, b"entry", 1, n + 1, record, n + 1, index=index_keys(summary))
