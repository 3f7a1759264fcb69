"""Just enough of a WebSocket client for loopback: a full one would cost more than the servers."""

import asyncio
import socket
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import cycle
from typing import cast

from .errors import BenchError

HOST = "127.0.0.1"
UPGRADE_HEADERS = (
    "Connection: Upgrade\r\n"
    "Upgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)

_sources = cycle(f"127.0.0.{n}" for n in range(1, 9))

# A frame's first byte, with the bit that says it is not a fragment.
TEXT, _CLOSE, PING, _PONG = 0x81, 0x88, 0x89, 0x8A
_MASKED = 0x80


def _new_socket() -> socket.socket:
    sock = socket.socket()
    if sys.platform == "linux":
        # Once half of an address's ports are taken, Linux needs milliseconds to find a free one.
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT, 1)
        sock.bind((next(_sources), 0))
    return sock


def frame(kind: int, payload: bytes) -> bytes:
    # A mask of four zeros leaves the payload as it is. The server still has to apply it.
    size = len(payload)
    if size < 126:
        return struct.pack("!BB4x", kind, _MASKED | size) + payload
    if size < 2**16:
        return struct.pack("!BBH4x", kind, _MASKED | 126, size) + payload
    return struct.pack("!BBQ4x", kind, _MASKED | 127, size) + payload


class WebSocket(asyncio.Protocol, ABC):
    """Offers no extension, so nothing is compressed."""

    _transport: asyncio.Transport

    def __init__(self, path: str) -> None:
        self._path = path
        self._upgraded = False
        self._unread = b""

    @abstractmethod
    def opened(self) -> None: ...

    @abstractmethod
    def received(self, payloads: list[bytes]) -> None:
        """The text frames that one read from the socket completed."""

    @abstractmethod
    def failed(self, error: Exception) -> None: ...

    async def connect(self, port: int, cleanup: ExitStack) -> None:
        loop, sock = asyncio.get_running_loop(), _new_socket()
        sock.setblocking(False)
        await loop.sock_connect(sock, (HOST, port))
        transport, _ = await loop.create_connection(lambda: self, sock=sock)
        cleanup.callback(transport.abort)

    def send(self, payloads: Iterable[bytes]) -> None:
        """A text frame for each payload, all in one write."""
        self._transport.write(b"".join([frame(TEXT, payload) for payload in payloads]))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        host = f"Host: {HOST}:{transport.get_extra_info('peername')[1]}\r\n"
        self._transport.write(f"GET {self._path} HTTP/1.1\r\n{host}{UPGRADE_HEADERS}\r\n".encode())

    def connection_lost(self, exc: Exception | None) -> None:
        self.failed(BenchError("the server dropped a connection"))

    def data_received(self, data: bytes) -> None:
        self._unread += data
        try:
            if not self._upgraded:
                self._read_handshake()
            if self._upgraded:
                self.received(self._read_frames())
        except Exception as error:
            self.failed(error)

    def _read_handshake(self) -> None:
        head, complete, rest = self._unread.partition(b"\r\n\r\n")
        if not complete:
            return
        if not head.startswith(b"HTTP/1.1 101"):
            raise BenchError(f"the handshake was refused: {head.splitlines()[0]!r}")
        self._upgraded, self._unread = True, rest
        self.opened()

    def _read_frames(self) -> list[bytes]:
        data, offset, payloads = self._unread, 0, []
        while offset + 2 <= len(data):
            kind, size, start = data[offset], data[offset + 1], offset + 2
            if size >= 126:
                start += 2 if size == 126 else 8
                size = int.from_bytes(data[offset + 2 : start])
            if start + size > len(data):
                break
            offset = start + size
            payload = data[start:offset]
            if kind == TEXT:
                payloads.append(payload)
            elif kind == PING:
                self._transport.write(frame(_PONG, payload))
            elif kind == _CLOSE:
                raise BenchError(f"the server closed with {int.from_bytes(payload[:2])}")
            else:
                raise BenchError(f"a frame starts with {kind:#x}, and is not whole text")
        self._unread = data[offset:]
        return payloads
