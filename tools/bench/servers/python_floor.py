"""The least that a durable server in Python has to do: commit each frame unread, then relay it.

It has no token, dedupe, state, rules, archive or checkpoint. A client's first frame names its room.
"""

import asyncio
import gc
import sqlite3
import struct
import sys
from collections import defaultdict
from typing import cast

import uvloop
from websockets.http11 import Request
from websockets.server import ServerProtocol

from sessionwire.storage.sqlite.rows import execute_values
from sessionwire.transport.websocket.framing import FrameSplitter

_TABLE = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE log (op BLOB);
"""


def frame(text: bytes) -> bytes:
    size = len(text)
    return (bytes((0x81, size)) if size < 126 else struct.pack("!BBH", 0x81, 126, size)) + text


ACK, JOINED = frame(b"ack"), frame(b"joined")
rooms: defaultdict[bytes, list["Client"]] = defaultdict(list)
waiting: list[tuple["Client", bytes]] = []
has_waiting = asyncio.Event()


class Client(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.write = cast(asyncio.Transport, transport).write
        self.room: list[Client] = []
        self._feed = self._shake_hands

    def data_received(self, data: bytes) -> None:
        self._feed(data)

    def _shake_hands(self, data: bytes) -> None:
        protocol = ServerProtocol()
        protocol.receive_data(data)
        self.write(protocol.accept(cast(Request, protocol.events_received()[0])).serialize())
        self._feed = FrameSplitter(self._receive, protocol.receive_data).feed

    def _receive(self, text: bytes) -> None:
        if self.room:
            waiting.append((self, text))
            has_waiting.set()
        else:
            self.room = rooms[text]
            self.room.append(self)
            self.write(JOINED)


def commit(db: sqlite3.Connection, batch: list[tuple[Client, bytes]]) -> None:
    with db:
        execute_values(db, "INSERT INTO log VALUES {}", [(op,) for _, op in batch])


async def main(store: str) -> None:
    db = sqlite3.connect(store, check_same_thread=False)
    db.executescript(_TABLE)
    server = await asyncio.get_running_loop().create_server(Client, "127.0.0.1", 0)
    gc.disable()
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    while await has_waiting.wait():
        has_waiting.clear()
        batch, waiting[:] = waiting[:], []
        await asyncio.to_thread(commit, db, batch)
        for sender, op in batch:
            event = frame(op)
            for member in sender.room:
                member.write(event + ACK if member is sender else event)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
