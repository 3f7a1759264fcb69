"""sessionwire with a durable store and with tokens required."""

import secrets
import sys
import time
from collections.abc import Mapping
from typing import Literal

import jwt
from msgspec import Struct, json

from tools.bench.websocket import BenchError

from .interface import SERVERS, Op, Received

_TOKEN_SECONDS = 7 * 24 * 3600


class _Message(Struct, gc=False):
    type: str
    id: str = ""
    message: str = ""
    duplicate: bool = False


_decode_frame = json.Decoder(list[_Message]).decode


class Sessionwire:
    path = "/v1/ws"

    def __init__(
        self,
        *,
        analysis: bool = False,
        database: Literal["sqlite", "postgres"] = "sqlite",
        **settings: str,
    ) -> None:
        self.database: Literal["sqlite", "postgres"] | None = database
        self._secret = secrets.token_hex(32)
        settings |= {"secret": self._secret, "analysis": "on" if analysis else "off"}
        self.variables: Mapping[str, str] = {
            f"SESSIONWIRE_{name.upper()}": value for name, value in settings.items()
        }
        self._token = self.token("bench", "service")

    def token(self, sub: str, role: str) -> str:
        now = int(time.time())
        grant = {"sub": sub, "role": role, "sessions": ["*"]}
        return jwt.encode({**grant, "iat": now, "exp": now + _TOKEN_SECONDS}, self._secret)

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

    def command(self, store: str) -> list[str]:
        return [sys.executable, str(SERVERS / "in_fastapi.py"), store]


class WithHandler(InFastAPI):
    def command(self, store: str) -> list[str]:
        return [*super().command(store), "--stuck-handler"]
