"""Asking a node over a bare WebSocket, with no client that resends or remembers."""

import gzip
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import orjson
from websockets.asyncio.client import ClientConnection, connect

from .node import Node, token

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


async def read_back(reader: Node, folder: Path, since: int) -> None:
    """Save each session as stored. Events after `since` are timers that the reader fired."""
    url = f"http://127.0.0.1:{reader.port}{reader.prefix}"
    async with connected(url, token("auditor", "service")) as (socket, _):
        for path in sorted(folder.glob("*.clients.gz")):
            id = path.name.removesuffix(".clients.gz")
            stored = await _read(socket, id) | {"since": since}
            (folder / f"{id}.stored.gz").write_bytes(gzip.compress(orjson.dumps(stored), 1))


async def _read(socket: ClientConnection, id: str) -> Json:
    fresh = await ask(socket, "ready", type="subscribe", session=id)
    await ask(socket, "unsubscribed", type="unsubscribe", session=id)
    args = {"limit": 1000}
    page = await ask(socket, "result", type="query", id="q", session=id, query="history", args=args)
    start = {"seq": 0, "at": 0}
    log = await ask(socket, "ready", type="subscribe", session=id, after=start, audience="staff")
    await ask(socket, "unsubscribed", type="unsubscribe", session=id)
    return {
        "log": [message for message in log if message["type"] == "event"],
        "snapshot": [step for m in fresh if m["type"] == "snapshot" for step in m["patch"]],
        "seq": fresh[-1]["seq"],
        "messages": page[-1]["value"]["messages"],
    }
