"""The socket as a protocol on uvicorn's own transport, which saves ASGI's awaits."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from starlette.requests import HTTPConnection
from uvicorn import Config
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware
from uvicorn.protocols.utils import get_local_addr, get_remote_addr, is_ssl
from uvicorn.server import ServerState
from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import CONNECTING, OPEN, State
from websockets.server import ServerProtocol

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ..connections import Connections
from .connection import Connection
from .framing import FrameSplitter, array_frame
from .reader import Reader

PATH = "/v1/ws"
LINGER_SECONDS = 30
SHUTDOWN_LINGER_SECONDS = 1

# At DEBUG `websockets` would log every frame, tokens and all.
_quiet = logging.getLogger("sessionwire.frames")
_quiet.setLevel(logging.WARNING)


class NativeSocket(asyncio.Protocol):
    """Under `sessionwire serve`, uvicorn makes one for each upgrade request, and replays that.

    In another app, one takes over a socket that the app has accepted.
    """

    _transport: asyncio.Transport

    def __init__(
        self,
        connections: Callable[[], Connections],
        config: Config,
        server_state: ServerState,
        state: State = CONNECTING,
        **_: Any,
    ) -> None:
        self._connections = connections()
        self._config = config
        self._open_sockets: set[Any] = server_state.connections
        self._protocol = ServerProtocol(state=state, max_size=MAX_FRAME_BYTES, logger=_quiet)
        self._connection: Connection | None = None
        self._reader: Reader | None = None
        self._splitter: FrameSplitter | None = None
        self._fragments: bytearray | None = None  # Of a text message. Binary ones are dropped.
        self._timer: asyncio.TimerHandle | None = None
        self._is_alive = True
        self.writable = True
        self.on_lost: Callable[[], None] | None = None

    def start(self, handshake: HTTPConnection) -> None:
        """Call this once the handshake is complete."""
        self._connection = Connection(self._connections, self, handshake)
        self._splitter = FrameSplitter(self._connection.inbox.receive, self._parse)
        self._reader = Reader(self._transport, self._connection, self._splitter.feed)
        self._schedule_heartbeat()

    # What the connection calls

    def send(self, messages: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(array_frame(messages))

    def set_reading(self, reading: bool) -> None:
        if self._reader:
            self._reader.set_reading(reading)

    def extend_heartbeat(self) -> None:
        self._is_alive = True

    def abort(self) -> None:
        self._transport.abort()
        if self._reader:
            self._reader.release()

    def close(self, code: int) -> None:
        if self._protocol.state is OPEN:
            self._protocol.send_close(code)
            self._write_control()
        if self._reader:
            self._reader.close()
        self._abort_after(LINGER_SECONDS)

    # What asyncio and uvicorn call

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._open_sockets.add(self)

    def data_received(self, data: bytes) -> None:
        self._is_alive = True
        if self._reader:
            self._reader.feed(data)
        else:
            self._parse(data)

    def pause_writing(self) -> None:
        self.writable = False

    def resume_writing(self) -> None:
        self.writable = self._is_alive = True
        if self._connection:
            self._connection.outbox.flush()

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_sockets.discard(self)
        if self._timer:
            self._timer.cancel()
        if self._connection and self._reader:
            self._connection.disconnected()
            self._reader.release()
            self._connection = self._reader = self._splitter = self._fragments = None
        if self.on_lost:
            self.on_lost()

    def retire(self, within: float) -> None:
        """uvicorn asks this of every connection ahead of a shutdown, which comes soon enough."""

    def shutdown(self) -> None:
        if self._connection:
            self._connection.shut_down()
        self._abort_after(SHUTDOWN_LINGER_SECONDS)

    # The WebSocket protocol

    def _parse(self, data: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        if protocol.state is not OPEN and self._connection:
            self._connection.close()  # No data may follow the close frame.
        for event in protocol.events_received():
            if type(event) is Request:
                self._upgrade(event)
            elif self._connection and type(event) is Frame:
                self._receive(self._connection, event)
        self._write_control()

    def _upgrade(self, request: Request) -> None:
        handshake = _as_asgi(request, self._transport, self._config)
        response = self._respond(request, handshake)
        self._protocol.send_response(response)
        self._write_control()
        request.headers.clear()  # The parser holds the request for as long as the socket lives.
        if response.status_code == 101:
            self.start(handshake)

    def _respond(self, request: Request, handshake: HTTPConnection) -> Response:
        if request.path.partition("?")[0] != PATH:
            return self._protocol.reject(404, f"The socket is at {PATH}.\n")
        try:
            self._connections.authenticator.check_origin(handshake)
        except SessionwireError as error:
            return self._protocol.reject(403, f"{error.message}\n")
        return self._protocol.accept(request)

    def _receive(self, connection: Connection, frame: Frame) -> None:
        if self._splitter and frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            self._splitter.in_fragments = not frame.fin
        if frame.opcode is Opcode.TEXT:
            if frame.fin:
                connection.inbox.receive(frame.data)
            else:
                self._fragments = bytearray(frame.data)
        elif frame.opcode is Opcode.BINARY:
            connection.refuse_binary_frame()
        elif frame.opcode is Opcode.CONT and self._fragments is not None:
            self._fragments += frame.data
            if frame.fin:
                message, self._fragments = self._fragments, None
                connection.inbox.receive(message)

    def _write_control(self) -> None:
        """Send what `websockets` has to send. Empty data means that the socket should close."""
        for data in self._protocol.data_to_send():
            if self._transport.is_closing():
                return
            if data:
                self._transport.write(data)
                continue
            # Closing outright while the client still sends would reset the connection, and could
            # take the close frame with it.
            if self._protocol.parser_exc and self._transport.can_write_eof():
                self._transport.write_eof()
            else:
                self._transport.close()
            self._abort_after(LINGER_SECONDS)
        if self._transport.get_write_buffer_size() > 4 * MAX_FRAME_BYTES:
            self._transport.abort()  # The client sends pings and never reads the pongs.

    def _schedule_heartbeat(self) -> None:
        heartbeat = self._connections.runtime.settings.heartbeat / 1000
        self._timer = asyncio.get_running_loop().call_later(heartbeat, self._heartbeat)

    def _heartbeat(self) -> None:
        if not self._is_alive and self._transport.is_reading():
            self._transport.abort()
            return
        self._is_alive = False
        self._schedule_heartbeat()
        self._protocol.send_ping(b"")
        self._write_control()

    def _abort_after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._transport.abort)


def _as_asgi(request: Request, transport: asyncio.Transport, config: Config) -> HTTPConnection:
    """The upgrade request as an ASGI app would see it, for the origin check and for `auth`."""
    path, _, query = request.path.partition("?")
    scope = {
        "type": "websocket",
        "scheme": "wss" if is_ssl(transport) else "ws",
        "root_path": config.root_path,
        "path": config.root_path + path,
        "query_string": _bytes(query),
        "headers": [(_bytes(k.lower()), _bytes(v)) for k, v in request.headers.raw_items()],
        "client": get_remote_addr(transport),
        "server": get_local_addr(transport),
    }
    if config.proxy_headers:
        with suppress(StopIteration):  # The middleware only edits the scope, and never suspends.
            _proxy_headers(config)(scope, None, None).send(None)
    return HTTPConnection(scope)


@lru_cache(maxsize=1)
def _proxy_headers(config: Config) -> Any:
    async def no_app(*_: object) -> None:
        pass

    return ProxyHeadersMiddleware(no_app, config.forwarded_allow_ips)


def _bytes(text: str) -> bytes:
    return text.encode("latin-1", "surrogateescape")
