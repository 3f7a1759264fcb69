"""An honest user who keeps writing and connecting. Threads keep the abuser from delaying it."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.client import HTTPConnection
from threading import Event
from time import perf_counter
from typing import Self

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from tools.bench.contenders import Sessionwire
from tools.bench.errors import BenchError
from tools.bench.process import Server
from tools.bench.websocket import HOST

_TIMEOUT_SECONDS = 60
_MAX_GROWTH = 2 * 10**9


class Bystander:
    def __init__(self, contender: Sessionwire, server: Server) -> None:
        self._contender, self._server = contender, server
        self._token = contender.token("bystander", "user")
        self._done = Event()
        self.worst_wait = 0.0
        """For an op's ack, for a new socket's welcome, or for an HTTP read."""
        self.growth = 0
        """Of the server's resident memory, at its peak."""

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[Self]:
        with self._connect() as socket:
            loop = asyncio.get_running_loop()
            timing = loop.run_in_executor(None, self._time_requests, socket)
            sampling = loop.run_in_executor(None, self._sample_memory, self._server.memory())
            try:
                yield self
            finally:
                self._done.set()
                try:
                    await asyncio.gather(sampling, timing)
                except (OSError, WebSocketException) as error:
                    raise BenchError(f"the bystander got {error!r}") from None

    def _sample_memory(self, before: int) -> None:
        while not self._done.wait(0.005):
            self.growth = max(self.growth, self._server.memory() - before)
            if self.growth > _MAX_GROWTH:
                self._server.process.kill()
                raise BenchError("the server grew by 2 GB, and was stopped")

    def _time_requests(self, socket: ClientConnection) -> None:
        requests = [lambda: self._write(socket), lambda: self._connect().close(), self._read]
        while not self._done.wait(0.02):
            for request in requests:
                began = perf_counter()
                request()
                self.worst_wait = max(self.worst_wait, perf_counter() - began)

    def _connect(self) -> ClientConnection:
        url = f"ws://{HOST}:{self._server.port}{self._contender.path}"
        socket = connect(
            url, proxy=None, open_timeout=_TIMEOUT_SECONDS, close_timeout=0
        ).__enter__()
        _ask(socket, {"type": "hello", "token": self._token}, "welcome")
        return socket

    def _write(self, socket: ClientConnection) -> None:
        now = str(perf_counter())
        op = {"op": "session.update", "args": {"title": now}}
        _ask(socket, {"type": "op", "session": "quiet", "id": now, **op}, "ack")

    def _read(self) -> None:
        http = HTTPConnection(HOST, self._server.port, timeout=_TIMEOUT_SECONDS)
        path = self._contender.route("sessions/quiet")
        http.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
        status = http.getresponse().status
        http.close()
        if status != 200:
            raise BenchError(f"the bystander got the status {status}")


def _ask(socket: ClientConnection, message: object, expected: str) -> None:
    socket.send(json.dumps(message))
    if (answer := json.loads(socket.recv(_TIMEOUT_SECONDS))[0])["type"] != expected:
        raise BenchError(f"the bystander got {answer}")
