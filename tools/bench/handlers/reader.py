"""A client that follows one reply, and records when each piece of it arrives."""

from time import monotonic
from typing import Any

from msgspec import Struct, json

from tools.bench.contenders import Contender, Op
from tools.bench.tab import WaitingClient
from tools.bench.websocket import BenchError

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


class Reader(WaitingClient):
    def __init__(self, server: Contender, session: str) -> None:
        super().__init__(server.path, server.join(session))
        self._server, self._session = server, session
        self._pieces: list[tuple[float, str]] = []
        self._joined = self._finished = False

    @property
    def events(self) -> int:
        return len(self._pieces)

    async def until_joined(self) -> None:
        await self.until(lambda: self._joined)

    async def until_finished(self, reply_seconds: float) -> None:
        await self.until(lambda: self._finished, reply_seconds)

    def ask(self, schedule: Schedule) -> None:
        args: dict[str, object] = {"type": "user", "content": json.encode(schedule).decode()}
        self.send(self._server.encode([Op(self._session, "question", "message.add", args)]))

    def arrivals(self, schedule: Schedule) -> list[float]:
        """When each token came. Raises unless the text is complete."""
        if "".join(text for _, text in self._pieces) != schedule.text():
            raise BenchError(f"a tab of {self._session} didn't get the text that was streamed")
        return [at for at, text in self._pieces for _ in range(len(text) // TOKEN_LENGTH)]

    def handle(self, payloads: list[bytes]) -> None:
        now = monotonic()
        for payload in payloads:
            for message in _decode_frame(payload):
                if message.name == "message-appended":
                    [(_, _, text)] = message.patch
                    self._pieces.append((now, text))
                elif message.type == "ready":
                    self._joined = True
                elif message.data.status == "done":
                    self._finished = True
                elif message.type == "error" or message.name == "message-ended":
                    raise BenchError(f"the server sent {message}")


def latencies(readers: list[Reader], schedule: Schedule) -> list[float]:
    """For each token, the seconds from when it was due until the last reader had it."""
    arrivals = zip(*(reader.arrivals(schedule) for reader in readers), strict=True)
    return [max(times) - schedule.due(number) for number, times in enumerate(arrivals)]
