"""The servers that can be measured: how to start each, and how to talk to it."""

import secrets
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct, json

from tools.server import sign_token

from .errors import BenchError

_SERVERS = Path(__file__).parent / "servers"

Database = Literal["sqlite", "postgres"]


class Op(Struct, tag="op", gc=False):
    session: str
    id: str
    op: str
    args: dict[str, object]


class Received(Struct, frozen=True, gc=False):
    """What one frame from the server means."""

    events: Sequence[str] = ()
    """The id of the op behind each event."""
    acks: int = 0
    joined: bool = False
    reply: bytes | None = None
    """A frame that the protocol wants in return."""


class Program(Protocol):
    settings: Mapping[str, str]
    database: Database | None
    prints_url: bool
    """If not, it is ready once it listens."""

    def command(self, store: str) -> list[str]:
        """Serves on a free loopback port. `store` is a path or a URL."""


def uvicorn(module: str) -> list[str]:
    """The stock command, for the `app` of a module in `servers`."""
    app = f"tools.bench.servers.{module}:app"
    return [sys.executable, "-m", "uvicorn", app, "--port", "0", "--log-level", "warning"]


class Contender(Program, Protocol):
    path: str
    """The path of the server's WebSocket."""

    def join(self, session: str) -> bytes:
        """A client's first frame."""

    def encode(self, ops: list[Op]) -> list[bytes]:
        """The frames for ops that are ready at the same moment."""

    def decode(self, frame: bytes) -> Received:
        """Depends on the frame alone, so that readers of one broadcast can share the result."""


class _Message(Struct, gc=False):
    type: str
    id: str = ""
    message: str = ""
    duplicate: bool = False


_decode_frame = json.Decoder(list[_Message]).decode


class Sessionwire:
    """With a durable store, and with tokens required."""

    path = "/v1/ws"
    prints_url = True

    def __init__(
        self, *, analysis: bool = False, database: Database = "sqlite", **settings: str
    ) -> None:
        self.database: Database | None = database
        self._secret = secrets.token_hex(32)
        self.settings: Mapping[str, str] = settings | {
            "secret": self._secret,
            "analysis": "on" if analysis else "off",
        }
        self._token = self.token("bench", "service")

    def token(self, sub: str, role: str) -> str:
        return sign_token(self._secret, sub, role)

    def route(self, rest: str) -> str:
        """The path of something under /v1/."""
        return self.path.removesuffix("ws") + rest

    def command(self, store: str) -> list[str]:
        return [sys.executable, "-m", "sessionwire.cli", "serve", "--port", "0", "--store", store]

    def join(self, session: str) -> bytes:
        return json.encode(
            [{"type": "hello", "token": self._token}, {"type": "subscribe", "session": session}]
        )

    def encode(self, ops: list[Op]) -> list[bytes]:
        return [json.encode(ops)]

    def decode(self, frame: bytes) -> Received:
        events, acks, joined = [], 0, False
        for message in _decode_frame(frame):
            if message.type == "event":
                events.append(message.id)
            elif message.type == "ack" and not message.duplicate:
                acks += 1
            elif message.type == "ready":
                joined = True
            elif message.type in ("ack", "error"):
                raise BenchError(f"the server answered {message}")
        return Received(events, acks, joined)


class InFastAPI(Sessionwire):
    path = "/sync/v1/ws"
    prints_url = False

    def __init__(self, module: str = "in_fastapi", *, analysis: bool = False) -> None:
        super().__init__(analysis=analysis)
        self._module = module

    def command(self, store: str) -> list[str]:
        return ["env", f"SESSIONWIRE_STORE={store}", *uvicorn(self._module)]


_OPEN, PING, PONG = b"0", b"2", b"3"
CONNECT, EVENT, _ACK = b"40", b"42", b"43"


class _Relayed(Struct, gc=False):
    id: str


class _Event(Struct, array_like=True, gc=False):
    """With connection state recovery, an offset follows these."""

    name: str
    op: _Relayed


_decode_event = json.Decoder(_Event).decode


class SocketIO:
    """Socket.IO 5 over Engine.IO 4, on the WebSocket transport alone."""

    path = "/socket.io/?EIO=4&transport=websocket"
    prints_url = True
    settings: Mapping[str, str] = {}
    database: Database | None = None

    def __init__(self, program: str, script: str) -> None:
        self._command = [program, str(_SERVERS / script)]

    def command(self, store: str) -> list[str]:
        return self._command

    def join(self, session: str) -> bytes:
        return CONNECT + json.encode({"session": session})

    def encode(self, ops: list[Op]) -> list[bytes]:
        # A packet with a number asks for an ack. The op's own count serves as that number.
        return [EVENT + op.id.rpartition(":")[2].encode() + json.encode(("op", op)) for op in ops]

    def decode(self, frame: bytes) -> Received:
        if frame.startswith(EVENT):
            return Received(events=[_decode_event(frame[len(EVENT) :]).op.id])
        if frame.startswith(_ACK):
            return Received(acks=1)
        if frame.startswith(CONNECT):
            return Received(joined=True)
        if frame.startswith(_OPEN):
            return Received()
        if frame == PING:
            return Received(reply=PONG)
        raise BenchError(f"the server answered {frame!r}")


CONTENDERS: dict[str, Contender] = {
    "python-socketio": SocketIO(sys.executable, "python_socketio.py"),
    "node-socketio": SocketIO("node", "node_socketio.js"),
    "sessionwire": Sessionwire(),
    "sessionwire-mounted": InFastAPI(analysis=True),
    "sessionwire-postgres": Sessionwire(database="postgres"),
}

BASELINES = "python-socketio", "node-socketio"
