"""A client that follows one reply, and notes when each piece of it arrives."""

import asyncio
from time import monotonic
from typing import Any

from msgspec import Struct, json

from tools.bench.contender import Contender, Op
from tools.bench.websocket import BenchError, WebSocket

from .schedule import TOKEN_LENGTH, Schedule


class _Data(Struct, frozen=True, gc=False):
    status: str = ""


class _Message(Struct, gc=False):
    type: str
    name: str = ""
    message: str = ""
    data: _Data = _Data()
    patch: tuple[tuple[Any, ...], ...] = ()


_decode_frame = json.Decoder(list[_Message]).decode


class Tab(WebSocket):
    def __init__(self, server: Contender, session: str) -> None:
        super().__init__(server.path)
        self._server, self._session = server, session
        self._pieces: list[tuple[float, str]] = []
        loop = asyncio.get_running_loop()
        self.joined: asyncio.Future[None] = loop.create_future()
        self.finished: asyncio.Future[None] = loop.create_future()

    @property
    def events(self) -> int:
        return len(self._pieces)

    def ask(self, schedule: Schedule) -> None:
        args: dict[str, object] = {"type": "user", "content": json.encode(schedule).decode()}
        self.send(self._server.encode([Op(self._session, "question", "message.add", args)]))

    def arrivals(self, schedule: Schedule) -> list[float]:
        """When each token came, provided that the text is whole."""
        if "".join(text for _, text in self._pieces) != schedule.text():
            raise BenchError(f"a tab of {self._session} didn't get the text that was streamed")
        return [at for at, text in self._pieces for _ in range(len(text) // TOKEN_LENGTH)]

    def opened(self) -> None:
        self.send([self._server.join(self._session)])

    def received(self, payloads: list[bytes]) -> None:
        now = monotonic()
        for payload in payloads:
            for message in _decode_frame(payload):
                if message.name == "message-appended":
                    [(_, _, text)] = message.patch
                    self._pieces.append((now, text))
                elif message.type == "ready":
                    self.joined.set_result(None)
                elif message.data.status == "done":
                    self.finished.set_result(None)
                elif message.type == "error" or message.name == "message-ended":
                    raise BenchError(f"the server sent {message}")

    def failed(self, error: Exception) -> None:
        awaited = self.finished if self.joined.done() else self.joined
        if not awaited.done():
            awaited.set_exception(error)
