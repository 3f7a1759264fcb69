"""Bare relays. They do the least that any WebSocket server must, so their cost is a floor."""

import sys
from collections.abc import Mapping
from typing import Literal

from msgspec import json

from .interface import SERVERS, Op, Received, Relayed

_decode_event = json.Decoder(Relayed).decode


class BareWs:
    path = "/"
    variables: Mapping[str, str] = {}
    database: Literal["sqlite", "postgres"] | None = None

    def command(self, store: str) -> list[str]:
        return ["node", str(SERVERS / "node_ws.js")]

    def join(self, session: str) -> bytes:
        return session.encode()

    def encode(self, ops: list[Op]) -> list[bytes]:
        return [json.encode(op) for op in ops]

    def decode(self, frame: bytes) -> Received:
        if frame == b"ack":
            return Received(acks=1)
        if frame == b"joined":
            return Received(joined=True)
        return Received(events=[_decode_event(frame).id])


class PythonFloor(BareWs):
    def command(self, store: str) -> list[str]:
        return [sys.executable, str(SERVERS / "python_floor.py"), store]
