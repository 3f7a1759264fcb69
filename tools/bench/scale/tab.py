"""A person's tab that subscribes, and then only stays."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from msgspec import json

from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.load import PATIENCE
from tools.bench.websocket import BenchError, WebSocket

Message = dict[str, Any]


class Tab(WebSocket):
    def __init__(
        self, token: str, requests: Sequence[Message], path: str = Sessionwire.path
    ) -> None:
        """Each request is a `subscribe` or an `op`."""
        super().__init__(path)
        self.messages: list[Message] = []
        self.error: Exception | None = None
        self._first_frame = json.encode([{"type": "hello", "token": token}, *requests])
        self._unanswered = len(requests)
        self._done = asyncio.Event()

    async def open(self, port: int, cleanup: ExitStack) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                await self.connect(port, cleanup)
                await self._done.wait()
        except TimeoutError:
            raise BenchError("a tab never got its answers") from None
        if self.error:
            raise self.error

    def of_type(self, type: str) -> list[Message]:
        return [message for message in self.messages if message["type"] == type]

    def stall(self) -> None:
        self._transport.pause_reading()

    def opened(self) -> None:
        self.send([self._first_frame])

    def received(self, payloads: list[bytes]) -> None:
        for message in (each for payload in payloads for each in json.decode(payload)):
            if message["type"] == "error":
                raise BenchError(f"the server answered {message}")
            self.messages.append(message)
            self._unanswered -= message["type"] in ("ready", "ack")
        if not self._unanswered:
            self._done.set()

    def failed(self, error: Exception) -> None:
        self.error = self.error or error
        self._done.set()


def subscribe(session: str, **more: object) -> Message:
    return {"type": "subscribe", "session": session, **more}
