"""A round-robin TCP balancer whose connections can be cut, stalled and delayed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from typing import Self

from .node import Node


class Direction:
    def __init__(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        self._source, self.sink = source, sink
        self.held_until = 0.0
        """On the loop's clock."""
        self.delay = 0.0

    async def pump(self) -> None:
        now = asyncio.get_running_loop().time
        with suppress(OSError):
            while data := await self._source.read(65536):
                if self.delay:
                    await asyncio.sleep(self.delay)
                while self.held_until > now():
                    await asyncio.sleep(self.held_until - now())
                self.sink.write(data)
                await self.sink.drain()


class Link:
    def __init__(self, up: Direction, down: Direction) -> None:
        self.up, self.down = up, down
        self.pumps = [asyncio.create_task(up.pump()), asyncio.create_task(down.pump())]

    def cut(self) -> None:
        for pump in self.pumps:
            pump.cancel()
        self.up.sink.transport.abort()
        self.down.sink.transport.abort()


class Proxy:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.links: list[Link] = []
        self.connections = 0
        self._nodes = nodes
        self._turns = cycle(nodes)

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for link in self.links:
            link.cut()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (backend := await self._connect(reader)):
            writer.transport.abort()
            return
        link = Link(Direction(reader, backend[1]), Direction(backend[0], writer))
        self.links.append(link)
        self.connections += 1
        try:
            await asyncio.wait(link.pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.links.remove(link)
            link.cut()

    async def _connect(
        self, client: asyncio.StreamReader
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        """A node that is down or has no handlers is passed over. A frozen one gets its turn."""
        with suppress(OSError):
            request_line = await client.readline()
            for _ in self._nodes:
                if (node := next(self._turns)).port and node.has_handlers:
                    reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
                    writer.write(request_line.replace(b" /", f" {node.prefix}/".encode(), 1))
                    return reader, writer
        return None
