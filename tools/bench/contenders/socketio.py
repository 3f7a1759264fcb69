"""Socket.IO 5 over Engine.IO 4, on the WebSocket transport alone."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, json

from tools.bench.websocket import BenchError

from .interface import SERVERS, Op, Received, Relayed

_OPEN, _PING, _PONG = b"0", b"2", b"3"
_CONNECT, _EVENT, _ACK = b"40", b"42", b"43"


class _Event(Struct, array_like=True, gc=False):
    """With connection state recovery, an offset follows these."""

    name: str
    op: Relayed


_decode_event = json.Decoder(_Event).decode


class SocketIO:
    path = "/socket.io/?EIO=4&transport=websocket"
    variables: Mapping[str, str] = {}
    database: Literal["sqlite", "postgres"] | None = None

    def __init__(self, program: str, script: str) -> None:
        self._command = [program, str(SERVERS / script)]

    def command(self, store: str) -> list[str]:
        return self._command

    def join(self, session: str) -> bytes:
        return _CONNECT + json.encode({"session": session})

    def encode(self, ops: list[Op]) -> list[bytes]:
        # A packet with a number asks for an ack. The op's own count serves as that number.
        return [_EVENT + op.id.rpartition(":")[2].encode() + json.encode(("op", op)) for op in ops]

    def decode(self, frame: bytes) -> Received:
        if frame.startswith(_EVENT):
            return Received(events=[_decode_event(frame[len(_EVENT) :]).op.id])
        if frame.startswith(_ACK):
            return Received(acks=1)
        if frame.startswith(_CONNECT):
            return Received(joined=True)
        if frame.startswith(_OPEN):
            return Received()
        if frame == _PING:
            return Received(reply=_PONG)
        raise BenchError(f"the server answered {frame!r}")
