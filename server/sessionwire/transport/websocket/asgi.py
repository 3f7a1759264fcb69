"""The socket over ASGI, which works under any server and inside any app."""

import asyncio
from collections import deque
from contextlib import suppress

from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from sessionwire.protocol.errors import Close
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ..accounts import SMALL_BYTES
from ..connections import Connections
from ..uvicorn_internals import (
    LINGER_SECONDS,
    abort_if_stalled,
)
from .connection import Connection
from .uvicorn_socket import UvicornSocket

# Estimates. A send may wait, so it can't be timed.
SEND_SECONDS, SEND_SECONDS_PER_BYTE = 20e-6, 2e-9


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
