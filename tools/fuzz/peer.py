"""A client that stands in for the socket of a real `Connection`, and checks every frame."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import msgspec
from starlette.requests import HTTPConnection

from sessionwire.protocol.frames import FromServer
from sessionwire.transport.connections import Connections
from sessionwire.transport.websocket.connection import Connection

from .model import patched
from .mutation import encode
from .oracles import FRAME_BYTES, REFUSALS, require
from .seeds import SESSION, Object

_parse = msgspec.json.Decoder(list[FromServer]).decode


class Peer:
    writable = True

    def __init__(self, connections: Connections) -> None:
        self.state: Any = None
        """Its replica of the session under test, if it keeps one."""
        self.seq = 0
        self.closed: int | None = None
        self._frames: list[bytes] = []
        self._news = asyncio.Event()
        self.connection = Connection(
            connections, self, HTTPConnection({"type": "websocket", "headers": []})
        )

    # What the connection calls

    def send(self, messages: bytes) -> None:
        self._frames.append(b"[%b]" % messages)
        self._news.set()

    def set_reading(self, reading: bool) -> None:
        """It sends one frame at a time, so there is nothing to hold back."""

    def extend_heartbeat(self) -> None:
        """Nobody takes it for dead."""

    def abort(self) -> None:
        self.close(1006)

    def close(self, code: int) -> None:
        self.closed = code
        self._news.set()

    # What the targets call

    async def ask(self, message: Object) -> Object:
        """The answer to an op or a query."""
        self.connection.inbox.receive(encode(message))
        *_, answer = await self.until(
            lambda m: m["type"] != "event" and m.get("id") == message["id"]
        )
        return answer

    async def until(self, is_last: Callable[[Object], bool]) -> list[Object]:
        """The messages up to such a one, or up to the end of the connection."""
        messages: list[Object] = []
        while True:
            for message in self.read():
                if not (messages and is_last(messages[-1])):
                    messages.append(message)
            if self.closed or (messages and is_last(messages[-1])):
                return messages
            self._news.clear()
            await self._news.wait()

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
