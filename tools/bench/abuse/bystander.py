"""Another user, who keeps writing and keeps arriving. It has threads, so it isn't held up here."""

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

from tools.bench.contenders.sessionwire import Sessionwire
from tools.bench.process import Server
from tools.bench.websocket import HOST, BenchError

_PATIENCE = 60
_MOST_GROWTH = 2 * 10**9


class Bystander:
    def __init__(self, contender: Sessionwire, server: Server) -> None:
        self._path, self._server = contender.path, server
        self._token = contender.token("bystander", "user")
        self._done = Event()
        self.worst_wait = 0.0
        """For an op's ack, for a new socket's welcome, or for an HTTP read."""
        self.worst_cpu = 0.0
        """The most CPU time that the server spent during one wait. Other load affects it less."""
        self.growth = 0
        """Of the server's resident memory, at its peak."""

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[Self]:
        with self._arrive() as socket:
            loop = asyncio.get_running_loop()
            visiting = loop.run_in_executor(None, self._keep_visiting, socket)
            weighing = loop.run_in_executor(None, self._keep_weighing, self._server.memory())
            try:
                yield self
            finally:
                self._done.set()
                try:
                    await asyncio.gather(weighing, visiting)
                except (OSError, WebSocketException) as error:
                    raise BenchError(f"the bystander got {error!r}") from None

    def _keep_weighing(self, before: int) -> None:
        while not self._done.wait(0.005):
            self.growth = max(self.growth, self._server.memory() - before)
            if self.growth > _MOST_GROWTH:
                self._server.process.kill()
                raise BenchError("the server grew by 2 GB, and was stopped")

    def _keep_visiting(self, socket: ClientConnection) -> None:
        visits = [lambda: self._write(socket), lambda: self._arrive().close(), self._read]
        while not self._done.wait(0.02):
            for visit in visits:
                began, cpu = perf_counter(), self._server.cpu_seconds()
                visit()
                self.worst_wait = max(self.worst_wait, perf_counter() - began)
                self.worst_cpu = max(self.worst_cpu, self._server.cpu_seconds() - cpu)

    def _arrive(self) -> ClientConnection:
        url = f"ws://{HOST}:{self._server.port}{self._path}"
        socket = connect(url, proxy=None, open_timeout=_PATIENCE, close_timeout=0).__enter__()
        _ask(socket, {"type": "hello", "token": self._token}, "welcome")
        return socket

    def _write(self, socket: ClientConnection) -> None:
        now = str(perf_counter())
        op = {"op": "session.update", "args": {"title": now}}
        _ask(socket, {"type": "op", "session": "quiet", "id": now, **op}, "ack")

    def _read(self) -> None:
        http = HTTPConnection(HOST, self._server.port, timeout=_PATIENCE)
        path = f"{self._path.removesuffix('ws')}sessions/quiet"
        http.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
        status = http.getresponse().status
        http.close()
        if status != 200:
            raise BenchError(f"the bystander got the status {status}")


def _ask(socket: ClientConnection, message: object, expected: str) -> None:
    socket.send(json.dumps(message))
    if (answer := json.loads(socket.recv(_PATIENCE))[0])["type"] != expected:
        raise BenchError(f"the bystander got {answer}")
