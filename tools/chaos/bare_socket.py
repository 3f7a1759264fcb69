"""The protocol over a bare WebSocket, with no client that resends or remembers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
from websockets.asyncio.client import ClientConnection, connect

Json = dict[str, Any]


class Refused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


@asynccontextmanager
async def connected(url: str, token: str) -> AsyncIterator[tuple[ClientConnection, Json]]:
    """A socket and its welcome."""
    address = f"ws{url.removeprefix('http')}/v1/ws"
    async with connect(address, proxy=None, max_size=None, close_timeout=0) as socket:
        yield socket, (await ask(socket, "welcome", type="hello", token=token))[-1]


async def ask(socket: ClientConnection, until: str, **request: Any) -> list[Json]:
    await socket.send(orjson.dumps(request), text=True)
    messages = []
    while True:
        for message in orjson.loads(await socket.recv()):
            if message["type"] == "error":
                raise Refused(message["code"], message["message"])
            messages.append(message)
            if message["type"] == until:
                return messages
