"""The socket over ASGI, which works under any server and inside any app."""

import asyncio
import inspect
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from types import SimpleNamespace
from typing import Any, Self

from starlette.requests import HTTPConnection
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import OPEN
from websockets.server import ServerProtocol

from sessionwire.protocol.errors import Close
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ..accounts import SMALL_BYTES
from ..connections import Connections
from ..uvicorn_internals import (
    LINGER_SECONDS,
    abort_if_stalled,
    has_app_code_on_stack,
    task_owner,
)
from .connection import Connection
from .native import NativeSocket
from .reader import Reader

# Estimates. A send may wait, so it can't be timed.
SEND_SECONDS, SEND_SECONDS_PER_BYTE = 20e-6, 2e-9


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


async def serve_socket(connections: Connections, websocket: WebSocket) -> None:
    if uvicorn := UvicornSocket.of_current_task():
        uvicorn.decline_compression()
    await websocket.accept()
    if uvicorn and uvicorn.is_unobserved(websocket):
        await uvicorn.hand_over(connections, websocket)
    else:
        await AsgiSocket(connections, websocket, uvicorn).run()


class AsgiSocket:
    def __init__(
        self, connections: Connections, websocket: WebSocket, uvicorn: UvicornSocket | None
    ) -> None:
        self._uvicorn = uvicorn
        self._websocket = websocket
        self._outgoing: deque[bytes] = deque()
        self._close_code: int | None = None
        self._has_work = asyncio.Event()
        self._may_read = asyncio.Event()
        self._may_read.set()
        self._linger = asyncio.timeout(None)
        self.writable = True
        self._connection = Connection(connections, self, websocket)
        if uvicorn:
            uvicorn.attach(self._connection)

    def send(self, messages: bytes) -> None:
        self.writable = False
        self._outgoing.append(messages)
        self._has_work.set()

    def set_reading(self, reading: bool) -> None:
        if self._uvicorn:
            self._uvicorn.reader.set_reading(reading)
        else:
            (self._may_read.set if reading else self._may_read.clear)()

    def extend_heartbeat(self) -> None:
        if self._uvicorn:
            self._uvicorn.extend_heartbeat()

    def close(self, code: int) -> None:
        self._close_code = code
        self._has_work.set()
        self._may_read.set()
        if self._uvicorn:
            self._uvicorn.reader.close()
        # `send` and `close` both wait for ever on a client that has stopped reading.
        self._linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)

    def abort(self) -> None:
        if self._uvicorn:
            self._uvicorn.abort()
            self._uvicorn.release()
        else:
            self._connection.close(Close.UNAVAILABLE)

    async def run(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            with suppress(TimeoutError):
                async with self._linger:
                    await self._read()
        finally:
            self._connection.disconnected()
            writer.cancel()
            abort_if_stalled(self._websocket._receive)
            if self._uvicorn:
                self._uvicorn.release()

    async def _read(self) -> None:
        while self._on_message(await self._websocket.receive()):
            await self._may_read.wait()

    def _on_message(self, message: Message) -> bool:
        if message["type"] != "websocket.receive":
            return False
        if (text := message.get("text")) is None:
            self._connection.refuse_binary_frame()
        elif len(frame := text.encode()) > MAX_FRAME_BYTES:
            self._connection.close(Close.TOO_LARGE)
        else:
            self._connection.inbox.receive(frame)
        return True

    async def _write(self) -> None:
        # Servers differ in what they raise once the client has gone. `_read` notices too.
        with suppress(WebSocketDisconnect, OSError, RuntimeError):
            while self._close_code is None:
                await self._has_work.wait()
                while self._outgoing:
                    size = len(self._outgoing[0])
                    await self._websocket.send_text(f"[{self._outgoing.popleft().decode()}]")
                    if account := self._connection.account:
                        account.charge(SEND_SECONDS + size * SEND_SECONDS_PER_BYTE)
                    if self._uvicorn and size > SMALL_BYTES:
                        await self._uvicorn.drained()  # Until then the frame counts as unsent.
                self._has_work.clear()
                self.writable = True
                self._connection.outbox.flush()
            await self._websocket.close(self._close_code)
        self._may_read.set()
