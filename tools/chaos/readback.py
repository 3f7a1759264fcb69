"""Reading each session's log, state and transcript back from the store, for the checker."""

import gzip
from pathlib import Path
from typing import Any

import orjson
from websockets.asyncio.client import ClientConnection

from .bare_socket import ask, connected
from .node import Node, token


async def read_back(reader: Node, folder: Path, since: int) -> None:
    """Events after `since` are timers that the reader fired."""
    url = f"http://127.0.0.1:{reader.port}{reader.prefix}"
    async with connected(url, token("auditor", "service")) as (socket, _):
        for path in sorted(folder.glob("*.clients.gz")):
            id = path.name.removesuffix(".clients.gz")
            stored = await _read(socket, id) | {"since": since}
            (folder / f"{id}.stored.gz").write_bytes(gzip.compress(orjson.dumps(stored), 1))


async def _read(socket: ClientConnection, id: str) -> dict[str, Any]:
    fresh = await ask(socket, "ready", type="subscribe", session=id)
    await ask(socket, "unsubscribed", type="unsubscribe", session=id)
    args = {"limit": 1000}
    page = await ask(socket, "result", type="query", id="q", session=id, query="history", args=args)
    log = await ask(socket, "ready", type="subscribe", session=id, after={"seq": 0, "at": 0})
    await ask(socket, "unsubscribed", type="unsubscribe", session=id)
    return {
        "log": [message for message in log if message["type"] == "event"],
        "snapshot": [step for m in fresh if m["type"] == "snapshot" for step in m["patch"]],
        "seq": fresh[-1]["seq"],
        "messages": page[-1]["value"]["messages"],
    }
