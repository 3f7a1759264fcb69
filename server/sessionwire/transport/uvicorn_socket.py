"""Puts a `Reader` in front of uvicorn's own WebSocket parser, for a server that is mounted.

By itself uvicorn inflates and buffers whatever comes, 16 MiB a message, before an app sees it.
"""

import asyncio
from typing import Any, Self

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.server import ServerProtocol

from .connection import Connection
from .reader import Reader


class UvicornSocket:
    """It stands in for the protocol's transport, so that both sides have a say in pausing."""

    __slots__ = ("_protocol", "_transport", "reader")

    reader: Reader

    def __init__(self, protocol: WebSocketsSansIOProtocol) -> None:
        self._protocol = protocol
        self._transport = protocol.transport

    @classmethod
    def of_current_task(cls) -> Self | None:
        """None under another server. Middleware may have wrapped all that ASGI hands an app."""
        task = asyncio.current_task()
        frame = getattr(task and task.get_coro(), "cr_frame", None)
        protocol = frame.f_locals.get("self") if frame else None
        return cls(protocol) if isinstance(protocol, WebSocketsSansIOProtocol) else None

    def decline_compression(self) -> None:
        """Before the socket is accepted. A new parser also drops what was sent too early."""
        protocol = self._protocol
        parser = ServerProtocol(max_size=protocol.config.ws_max_size, logger=protocol.logger)
        parser.receive_data(protocol.request.serialize())
        parser.events_received()
        protocol.conn.parser.close()  # A reference cycle, which holds the compressor.
        protocol.conn, protocol.response = parser, parser.accept(protocol.request)

    def attach(self, connection: Connection) -> None:
        protocol: Any = self._protocol
        self.reader = Reader(self._transport, connection, protocol.data_received)
        protocol.data_received, protocol.transport = self.reader.feed, self
        if not self._transport.is_closing():
            self._transport.set_protocol(protocol)  # uvloop has kept the old method.

    def release(self) -> None:
        """These are in reference cycles, and would wait for the garbage collector."""
        self.reader.release()
        self._protocol.frames.clear()

    async def drained(self) -> None:
        await self._protocol.writable.wait()

    def excuse_silence(self) -> None:
        """While the socket isn't read, its answer to uvicorn's ping can't be heard."""
        if self._protocol.pong_timer and not self._transport.is_reading():
            self._protocol.stop_keepalive()
            self._protocol.start_keepalive()

    # What uvicorn calls

    def pause_reading(self) -> None:
        self.reader.set_parser_full(True)

    def resume_reading(self) -> None:
        self.reader.set_parser_full(False)

    def write(self, data: bytes) -> None:
        self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
