"""A real runtime on a real SQLite file, its clients, and the checks that look inside it."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import orjson
from starlette.requests import HTTPConnection

from sessionwire.kernel.access import Identity
from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.session import Session
from sessionwire.kernel.transaction import Environment
from sessionwire.protocol.frames import FromServer, Result
from sessionwire.protocol.state import STAFF_KEYS
from sessionwire.runtime import Answer, AwaitableCaller, Request, Runtime
from sessionwire.runtime.clock import NodeClock
from sessionwire.runtime.hooks import Hooks
from sessionwire.runtime.node import Node
from sessionwire.server.features import built_in_features
from sessionwire.settings import Settings
from sessionwire.storage import SqliteStore
from sessionwire.transport.authentication import Authenticator
from sessionwire.transport.connections import Connections
from sessionwire.transport.websocket.connection import Connection
from tools.clock import ManualClock

from .model import patched
from .mutation import encode
from .oracles import FRAME_BYTES, REFUSALS, require, require_equal, require_schema
from .seeds import SESSION, Object

START_MS = 1_800_000_000_000
RAM_DISK = Path("/dev/shm")  # A real disk would only slow the cases down.
# With these, a short case reaches the archive, the trimming of the log and the limits.
LIMITS: list[Object] = [
    {},
    {"state_messages": 2, "max_log_events": 5},
    {"state_messages": 3, "max_forms": 2, "max_components": 2, "max_open_messages": 2},
]
_parse = msgspec.json.Decoder(list[FromServer]).decode


class Peer:
    """Stands in for the socket of a real `Connection`, and checks every frame."""

    writable = True

    def __init__(self, connections: Connections) -> None:
        self.state: Any = None
        """Its replica of the session under test, if it keeps one."""
        self.seq = 0
        self.closed: int | None = None
        self._frames: list[bytes] = []
        self._woken = asyncio.Event()
        request = HTTPConnection({"type": "websocket", "headers": []})
        self.connection = Connection(connections, self, request)

    # What the connection calls

    def send(self, messages: bytes) -> None:
        self._frames.append(b"[%b]" % messages)
        self._woken.set()

    def set_reading(self, reading: bool) -> None:
        """It sends one frame at a time, so there is nothing to hold back."""

    def extend_heartbeat(self) -> None:
        """It has no heartbeat."""

    def abort(self) -> None:
        self.close(1006)

    def close(self, code: int) -> None:
        self.closed = code
        self._woken.set()

    # What the targets call

    async def ask(self, message: Object) -> Object:
        """The answer to an op or a query."""
        self.connection.inbox.receive(encode(message))
        answers = await self.until(lambda m: m["type"] != "event" and m.get("id") == message["id"])
        return answers[-1]

    async def until(self, is_last: Callable[[Object], bool]) -> list[Object]:
        """The messages up to such a one, or up to the end of the connection."""
        messages: list[Object] = []
        while True:
            for message in self.read():
                if not (messages and is_last(messages[-1])):
                    messages.append(message)
            if self.closed or (messages and is_last(messages[-1])):
                return messages
            self._woken.clear()
            await self._woken.wait()

    def read(self) -> list[Object]:
        frames, self._frames = self._frames, []
        messages = []
        for frame in frames:
            require(len(frame) <= FRAME_BYTES, f"a frame has {len(frame)} bytes")
            _parse(frame)
            messages += json.loads(frame)
        for message in messages:
            self._take(message)
        return messages

    def _take(self, message: Object) -> None:
        kind = message["type"]
        if kind == "error":
            require(message["code"] in REFUSALS, f"the server answered {message}")
        elif self.state is not None and message.get("session") == SESSION:
            if kind == "ready":
                self.seq = message["seq"]
            elif kind in ("snapshot", "event"):
                self.state = patched(self.state, message["patch"])
                if kind == "event":
                    self.seq += 1
                    require(message["seq"] == self.seq, "an event is missing or repeated")


def _contents(session: Session) -> bytes:
    internal = session.internal | {"storedAt": 0}  # A refusal sets it, along with its receipt.
    return orjson.dumps({"seq": session.seq, "state": session.state, "internal": internal})


class _ReadContents(Request):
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

    async def contents(self, session: str = SESSION) -> bytes:
        """The session's position, state and internal state, once the due timers have fired."""
        self.runtime.submit(_ReadContents(caller := AwaitableCaller(), session))
        value: bytes = await caller.value()
        return value

    async def send(self, peer: Peer, message: Object) -> Object:
        """An op or a query, which must change nothing unless it is acknowledged."""
        before = await self.contents()
        answer = await peer.ask(message)
        self.tally["refused" if answer["type"] == "error" else "accepted"] += 1
        if answer["type"] != "ack" and (after := await self.contents()) != before:
            require_equal("only an ack means a change", orjson.loads(before), orjson.loads(after))
        return answer

    async def check(self) -> None:
        """Memory, the store, a replica that followed and a fresh one all agree."""
        held = orjson.loads(await self.contents())
        require_schema(held["state"])
        if len(orjson.dumps(held["state"])) > FRAME_BYTES:
            self.tally["checks of a state past 1 MiB"] += 1
        reloaded = Session(SESSION, self.runtime.env)
        reloaded.restore(await self.runtime.store.load(SESSION))
        require_equal("the store gives the same", held, orjson.loads(_contents(reloaded)))
        fresh = await self.subscriber()
        fresh.connection.disconnected()
        self.watcher.read()
        users = held | {"state": {k: v for k, v in held["state"].items() if k not in STAFF_KEYS}}
        for peer in (self.watcher, fresh):
            replica = {"seq": peer.seq, "state": peer.state}
            require_equal("a replica is exact", users, users | replica)


@asynccontextmanager
async def running_rig(rng: Random, tally: Counter[str]) -> AsyncIterator[Rig]:
    with TemporaryDirectory(dir=RAM_DISK if RAM_DISK.is_dir() else None) as folder:
        settings, clock = Settings(burst=10**6, **rng.choice(LIMITS)), ManualClock(START_MS)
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
