"""A real engine on a real SQLite file, and the checks that look inside it."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity
from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.session import Session
from sessionwire.kernel.transaction import Environment
from sessionwire.protocol.frames import Result
from sessionwire.runtime import Answer, AwaitableCaller, Request, Runtime
from sessionwire.runtime.clock import NodeClock
from sessionwire.runtime.hooks import Hooks
from sessionwire.runtime.node import Node
from sessionwire.server.features import built_in_features
from sessionwire.settings import Settings
from sessionwire.storage import SqliteStore
from sessionwire.transport.authentication import Authenticator
from sessionwire.transport.connections import Connections
from tools.clock import ManualClock

from .mutation import encode
from .oracles import FRAME_BYTES, require, require_equal, require_schema
from .peer import Peer
from .seeds import SESSION, Object

START_MS = 1_800_000_000_000
MEMORY = Path("/dev/shm")  # Waiting for the disk would find nothing.
# With these, a short case reaches the archive, the trimming of the log and the limits.
TIGHT: list[Object] = [
    {},
    {"state_messages": 2, "max_log_events": 5},
    {"state_messages": 3, "max_forms": 2, "max_components": 2, "max_open_messages": 2},
]


def _contents(session: Session) -> bytes:
    ledger = session.internal | {"storedAt": 0}  # A refusal sets it, along with its receipt.
    return orjson.dumps({"seq": session.seq, "state": session.state, "ledger": ledger})


class _Look(Request):
    def decide(self, kernel: Kernel, node: Node) -> Answer:
        return Result("", _contents(kernel.session))


class Rig:
    watcher: Peer
    """It is subscribed from the start, and sends nothing else."""

    def __init__(self, runtime: Runtime, clock: ManualClock, tally: Counter[str]) -> None:
        self.runtime, self.clock, self.tally = runtime, clock, tally
        self.connections = Connections(runtime, Authenticator(runtime, self._identify))

    @staticmethod
    async def _identify(request: HTTPConnection, token: str | None) -> Identity | None:
        """A token is simply the name of a role."""
        role: Any = token
        return Identity(role, role, ["s*"]) if role in ("viewer", "user", "service") else None

    async def connect(self, role: str) -> Peer:
        peer = Peer(self.connections)
        peer.connection.inbox.receive(encode({"type": "hello", "token": role}))
        await peer.until(lambda message: message["type"] == "welcome")
        require(not peer.closed, "a good hello is welcomed")
        return peer

    async def subscriber(self) -> Peer:
        peer = await self.connect("viewer")
        peer.state = {}
        peer.connection.inbox.receive(encode({"type": "subscribe", "session": SESSION}))
        await peer.until(lambda message: message["type"] == "ready")
        return peer

    async def look(self, session: str = SESSION) -> bytes:
        """The session's position, state and ledger, once the due timers have fired."""
        self.runtime.submit(_Look(caller := AwaitableCaller(), session))
        contents: bytes = await caller.value()
        return contents

    async def send(self, peer: Peer, message: Object) -> Object:
        """An op or a query, which must change nothing unless it is acknowledged."""
        before = await self.look()
        answer = await peer.ask(message)
        self.tally["refused" if answer["type"] == "error" else "accepted"] += 1
        if answer["type"] != "ack" and (after := await self.look()) != before:
            require_equal("only an ack means a change", orjson.loads(before), orjson.loads(after))
        return answer

    async def check(self) -> None:
        """Memory, the store, a replica that followed and a fresh one all agree."""
        held = orjson.loads(await self.look())
        require_schema(held["state"])
        if len(orjson.dumps(held["state"])) > FRAME_BYTES:
            self.tally["checks of a state past 1 MiB"] += 1
        reloaded = Session(SESSION, self.runtime.env)
        reloaded.restore(await self.runtime.store.load(SESSION))
        require_equal("the store gives the same", held, orjson.loads(_contents(reloaded)))
        fresh = await self.subscriber()
        fresh.connection.disconnected()
        self.watcher.read()
        for peer in (self.watcher, fresh):
            replica = {"seq": peer.seq, "state": peer.state}
            require_equal("a replica is exact", held, held | replica)


@asynccontextmanager
async def running_rig(rng: Random, tally: Counter[str]) -> AsyncIterator[Rig]:
    with TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder:
        settings, clock = Settings(burst=10**6, **rng.choice(TIGHT)), ManualClock(START_MS)
        store = SqliteStore(Path(folder, "fuzz.db"))
        env = Environment(settings, built_in_features())
        runtime = Runtime(store, env, NodeClock(clock), Hooks())
        rig = Rig(runtime, clock, tally)
        async with runtime.running():
            try:
                rig.watcher = await rig.subscriber()
                yield rig
            finally:
                rig.connections.shut_down()
