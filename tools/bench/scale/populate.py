"""Many stored sessions, quickly: what a real server wrote for one, under other ids."""

import asyncio
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from sessionwire.kernel.envelope import decode_record, encode_record
from sessionwire.records import Write
from sessionwire.server import Sessionwire
from sessionwire.storage import SqliteStore
from tools.bench.websocket import BenchError

QUESTION = "Hello, I ordered a blue kettle last week and the tracking page shows nothing."
ANSWER = "Your parcel left our depot this morning, and should be with you tomorrow."
_TEMPLATE = "model-session"
_BATCH = 5000


def session_id(number: int) -> str:
    return f"s{number:012}"


class _Recording(SqliteStore):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.writes: list[Write] = []
        self.has_checkpoint = asyncio.Event()
        self.node = ""

    async def commit(self, writes: Sequence[Write], node: str) -> Collection[str]:
        conflicts = await super().commit(writes, node)
        self.node = node
        for write in writes:
            if write.session == _TEMPLATE and (write.entry or write.checkpoint):
                self.writes.append(write)
                if write.checkpoint and ANSWER.encode() in write.checkpoint:
                    self.has_checkpoint.set()
        return conflicts


async def populate(path: str, count: int) -> None:
    """Each session gets a log, a checkpoint and a timer."""
    store = _Recording(path)
    # However long this takes, no timer may come due.
    wire = Sessionwire(store, open=True, checkpoint_interval="50ms", idle_timeout="24h")
    async with wire.lifespan():
        template = await wire.session(_TEMPLATE)
        await asyncio.gather(
            template.add_message("user", QUESTION), template.add_message("assistant", ANSWER)
        )
        await store.has_checkpoint.wait()
        for first in range(0, count, _BATCH):
            ids = [session_id(n) for n in range(first, min(first + _BATCH, count))]
            for write in store.writes:
                if await store.commit([_renamed(write, id) for id in ids], store.node):
                    raise BenchError("the store refused a session")


def _renamed(write: Write, id: str) -> Write:
    def record(sealed: bytes | None) -> bytes | None:
        return sealed and encode_record(
            decode_record(sealed).replace(_TEMPLATE.encode(), id.encode())
        )

    return replace(
        write,
        session=id,
        entry=record(write.entry),
        summary=record(write.summary) or b"",
        checkpoint=record(write.checkpoint),
    )
