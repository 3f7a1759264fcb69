"""A client of the benchmark's own server that sends any bytes, and reads only if it wants to."""

import asyncio
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import count
from typing import NamedTuple

from msgspec import json

from tools.bench.contenders import Sessionwire
from tools.bench.tab import Message, Tab
from tools.bench.websocket import HOST, TEXT, UPGRADE_HEADERS, frame

_ids = count()


def text(*messages: Message) -> bytes:
    return frame(TEXT, json.encode(messages))


def op(session: str, name: str, /, **args: object) -> Message:
    return {"type": "op", "session": session, "id": f"{next(_ids)}", "op": name, "args": args}


class Connection(NamedTuple):
    """A TCP connection. The server may drop it, and then sending does nothing."""

    socket: socket.socket

    async def send(self, pieces: Iterable[bytes]) -> None:
        with suppress(OSError):
            for piece in pieces:
                await asyncio.get_running_loop().sock_sendall(self.socket, piece)
                await asyncio.sleep(0)

    async def receive(self) -> bytes:
        try:
            return await asyncio.get_running_loop().sock_recv(self.socket, 2**18)
        except OSError:
            return b""

    async def read_all(self) -> None:
        while await self.receive():
            await asyncio.sleep(0)


class Abuser:
    def __init__(self, contender: Sessionwire, port: int, cleanup: ExitStack) -> None:
        self._contender, self._port, self._cleanup = contender, port, cleanup
        self._token = contender.token("abuser", "user")
        self.hello: Message = {"type": "hello", "token": self._token}

    async def prepare(self, ops: Iterable[Message]) -> None:
        """Apply these as a service."""
        for each in ops:
            tab = Tab(self._contender.token("backend", "service"), [each], self._contender.path)
            with ExitStack() as cleanup:
                await tab.open(self._port, cleanup)

    async def connection(self) -> Connection:
        sock = self._cleanup.enter_context(socket.socket())
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, (HOST, self._port))
        return Connection(sock)

    async def websocket(self, *, hello: bool, headers: str = "") -> Connection:
        connection = await self.connection()
        upgrade = self.head("GET", "ws", token=False, headers=UPGRADE_HEADERS + headers)
        await connection.send([upgrade])
        await connection.receive()
        if hello:
            await connection.send([text(self.hello)])
            await connection.receive()
        return connection

    def head(self, method: str, route: str, *, token: bool, headers: str = "") -> bytes:
        """The start of a request for a route under /v1."""
        path = self._contender.route(route)
        bearer = f"Authorization: Bearer {self._token}\r\n" if token else ""
        return f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\n{bearer}{headers}\r\n".encode()
