"""uvicorn's side of an ASGI socket: reading it within our limits, or taking it over."""

import asyncio
import inspect
from contextvars import copy_context
from types import SimpleNamespace
from typing import Any, Self

from starlette.requests import HTTPConnection
from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import OPEN
from websockets.server import ServerProtocol

from ..connections import Connections
from ..uvicorn_internals import (
    has_app_code_on_stack,
    task_owner,
)
from .connection import Connection
from .native import NativeSocket
from .reader import Reader


class UvicornSocket:
    """Puts a `Reader` in front of uvicorn's parser, which inflates and buffers 16 MiB a message.

    It replaces the protocol's transport, so that both uvicorn and the reader can pause it.
    """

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
        # Any request gets it past the handshake. Before 17, websockets can't encode every real one.
        parser.receive_data(b"GET / HTTP/1.1\r\n\r\n")
        parser.events_received()
        protocol.conn.parser.close()  # Breaks a reference cycle that holds the compressor.
        protocol.conn, protocol.response = parser, parser.accept(protocol.request)

    def is_unobserved(self, websocket: WebSocket) -> bool:
        """Whether no middleware would see the socket's messages, so that ASGI can be skipped."""
        send: Any = websocket._send
        # Starlette's exception handling wraps `send`, but only looks for HTTP responses.
        while getattr(send, "__module__", None) == "starlette._exception_handler":
            send = inspect.getclosurevars(send).nonlocals.get("send")
        return bool(send == self._protocol.send and websocket._receive == self._protocol.receive)

    async def hand_over(self, connections: Connections, websocket: WebSocket) -> None:
        """Let a `NativeSocket` serve the accepted socket."""
        protocol: Any = self._protocol
        if (transport := self._transport).is_closing():
            return
        # The protocol stands in for the server's state, whose set of connections it shares.
        native = NativeSocket(lambda: connections, protocol.config, protocol, OPEN)
        protocol.stop_keepalive()
        protocol.connections.discard(protocol)
        protocol.conn.parser.close()
        protocol.disconnected = True
        protocol.transport = SimpleNamespace(close=lambda: None)  # It would close on our return.
        if is_in_middleware := has_app_code_on_stack():  # `auth` may read its context variables.
            context, receive = copy_context(), native.data_received
            vars(native)["data_received"] = lambda data: context.run(receive, data)
        transport.set_protocol(native)
        native.connection_made(transport)
        native.start(HTTPConnection(websocket.scope))
        transport.resume_reading()
        # The suspended ASGI call doubles a socket's memory, but a middleware may be timing it.
        if is_in_middleware:
            native.on_lost = (lost := asyncio.Event()).set
            try:
                await lost.wait()
            finally:
                native.abort()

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
