"""Clients for the benchmarks that don't use the load generator."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from msgspec import json

from .contenders import Op, Sessionwire
from .errors import BenchError
from .load import TIMEOUT_SECONDS
from .websocket import WebSocket

Message = dict[str, Any]


class WaitingClient(WebSocket):
    """Sends a first frame, and lets one task wait for a condition on what arrives."""

    def __init__(self, path: str, first_frame: bytes) -> None:
        super().__init__(path)
        self.error: Exception | None = None
        self._first_frame = first_frame
        self._condition: Callable[[], object] = bool
        self._woken = asyncio.Event()

    @abstractmethod
    def handle(self, payloads: list[bytes]) -> None: ...

    async def until(self, condition: Callable[[], object], more_seconds: float = 0) -> None:
        self._condition = condition
        self._woken.clear()
        if not (condition() or self.error):
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS + more_seconds):
                    await self._woken.wait()
            except TimeoutError:
                raise BenchError("a client never got all its answers and events") from None
        if self.error:
            raise self.error

    def opened(self) -> None:
        self.send([self._first_frame])

    def received(self, payloads: list[bytes]) -> None:
        self.handle(payloads)
        if self._condition():
            self._woken.set()

    def failed(self, error: Exception) -> None:
        self.error = self.error or error
        self._woken.set()


class Tab(WaitingClient):
    """Sends its requests, each a `subscribe` or an `op`, and then stays connected."""

    def __init__(
        self, token: str, requests: Sequence[Message | Op], path: str = Sessionwire.path
    ) -> None:
        super().__init__(path, json.encode([{"type": "hello", "token": token}, *requests]))
        self.messages: list[Message] = []
        self._unanswered = len(requests)

    async def open(self, port: int, cleanup: ExitStack) -> None:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await self.connect(port, cleanup)
        await self.until(lambda: not self._unanswered)

    def of_type(self, type: str) -> list[Message]:
        return [message for message in self.messages if message["type"] == type]

    def handle(self, payloads: list[bytes]) -> None:
        for message in (each for payload in payloads for each in json.decode(payload)):
            if message["type"] == "error":
                raise BenchError(f"the server answered {message}")
            self.messages.append(message)
            self._unanswered -= message["type"] in ("ready", "ack")


def subscribe(session: str, **more: object) -> Message:
    return {"type": "subscribe", "session": session, **more}
