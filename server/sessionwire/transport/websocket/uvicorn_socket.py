"""Puts a `Reader` in front of uvicorn's own WebSocket parser, under the `asgi` socket.

By itself uvicorn inflates and buffers whatever comes, 16 MiB a message, before an app sees it.
"""

from typing import Any, Self

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.server import ServerProtocol

from ..uvicorn_internals import task_owner
from .connection import Connection
from .reader import Reader


class UvicornSocket:
    """Replaces the protocol's transport, so that both uvicorn and the reader can pause it."""

    reader: Reader

    def __init__(self, protocol: WebSocketsSansIOProtocol) -> None:
        self._protocol = protocol
        self._transport = protocol.transport

    @classmethod
    def of_current_task(cls) -> Self | None:
        """None under another server."""
        protocol = task_owner()
        return cls(protocol) if isinstance(protocol, WebSocketsSansIOProtocol) else None

    def decline_compression(self) -> None:
        """Call this before accepting. The new parser also drops frames that were sent too early."""
        protocol = self._protocol
        parser = ServerProtocol(max_size=protocol.config.ws_max_size, logger=protocol.logger)
        parser.receive_data(protocol.request.serialize())
        parser.events_received()
        protocol.conn.parser.close()  # Breaks a reference cycle that holds the compressor.
        protocol.conn, protocol.response = parser, parser.accept(protocol.request)

    def attach(self, connection: Connection) -> None:
        protocol: Any = self._protocol
        self.reader = Reader(self._transport, connection, protocol.data_received)
        protocol.data_received, protocol.transport = self.reader.feed, self
        if not self._transport.is_closing():
            self._transport.set_protocol(protocol)  # uvloop has cached the old `data_received`.

    def release(self) -> None:
        """Free the buffers now. They are in reference cycles, and so would be freed late."""
        self.reader.release()
        self._protocol.frames.clear()

    async def drained(self) -> None:
        await self._protocol.writable.wait()

    def extend_heartbeat(self) -> None:
        """While the socket isn't read, the pong for uvicorn's ping can't arrive."""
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
