"""A TCP proxy that breaks in the ways that networks do."""

import asyncio
from contextlib import suppress


class Direction:
    """The bytes that go one way, on every connection."""

    def __init__(self):
        self.passed = 0
        self.swallowed = bytearray()
        self.barred = None
        """A connection that carries these bytes is closed."""
        self._swallowing = False
        self._allowance = None
        self._swallowed_more = asyncio.Event()

    def swallow(self):
        """Read and throw away, without closing."""
        self._swallowing = True

    def cut_after(self, size):
        """Pass this many more bytes, then close the connection that sent the last one. Once."""
        self._allowance = size

    async def until_swallowed(self, text=b"", times=1):
        """Wait until `text` was lost. Only the server's frames are legible: clients mask theirs."""
        async with asyncio.timeout(20):
            while not self.swallowed or self.swallowed.count(text) < times:
                self._swallowed_more.clear()
                await self._swallowed_more.wait()

    def _heal(self):
        self._swallowing, self._allowance = False, None

    async def _carry(self, reader, writer):
        """Return whether the other end should hear that this one is finished."""
        with suppress(OSError):
            while data := await reader.read(2**16):
                if self._swallowing:
                    self.swallowed += data
                    self._swallowed_more.set()
                    continue
                if self.barred and self.barred in data:
                    return True
                if self._allowance is not None:
                    data = data[: self._allowance]
                    self._allowance -= len(data)
                self.passed += len(data)
                writer.write(data)
                if self._allowance == 0:
                    self._allowance = None
                    return True
                await writer.drain()
        return not self._swallowing


class Proxy:
    """`async with Proxy(server.port) as proxy`, then connect to `proxy.url`.

    `up` goes to the server, and `down` to the client. A stream with a hole in it is of no use, so
    swallowing ends with `cut`.
    """

    def __init__(self, target_port):
        self.target_port = target_port
        self.up, self.down = Direction(), Direction()
        self.port = 0
        self.accepted = 0
        self.refusing = False
        """While this is set, a new connection is closed as soon as it is accepted."""
        self._upgrades = None
        self._relays = set()
        # If the network came back between a browser's WebSocket and its try over HTTP, it would
        # fall back, and soon connect once more. So only a test that breaks WebSockets gets HTTP.
        self.up.barred = b"/v1/welcome "

    def treat_websockets(self, how):
        """New ones are "refused", "swallowed", "muted" once open, or "welcomed" and then muted.

        None lets them pass again.
        """
        self._upgrades = how
        if how:
            self.up.barred = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def go_silent(self):
        """Pass nothing either way, not even a close."""
        self.up.swallow()
        self.down.swallow()

    async def cut(self):
        """Drop every connection. The next ones work."""
        relays = list(self._relays)
        for relay in relays:
            relay.cancel()
        await asyncio.gather(*relays, return_exceptions=True)
        self.up._heal()
        self.down._heal()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        await self.cut()

    def _accept(self, reader, writer):
        self.accepted += 1
        if self.refusing:
            writer.close()
            return
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, from_client, to_client):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target_port)
        except OSError:
            return
        try:
            if not await self._blocks(from_client, to_client, from_server, to_server):
                await self._carry(from_client, to_client, from_server, to_server)
        except OSError:
            pass
        finally:
            to_server.close()

    async def _blocks(self, from_client, to_client, from_server, to_server):
        if not (upgrades := self._upgrades):
            return False
        request = await from_client.read(2**16)
        if b"upgrade: websocket" not in request.lower():
            to_server.write(request)
            return False
        if upgrades == "refused":
            # WebKit would send its next request on this connection.
            headers = b"Connection: close\r\nContent-Length: 0\r\n\r\n"
            to_client.write(b"HTTP/1.1 403 Forbidden\r\n" + headers)
        elif upgrades in ("muted", "welcomed"):
            to_server.write(request)
            to_client.write(await from_server.read(2**16))
        if upgrades == "welcomed":
            to_server.write(await from_client.read(2**16))
            to_client.write(await from_server.read(2**16))
        while await from_client.read(2**16):
            pass
        return True

    async def _carry(self, from_client, to_client, from_server, to_server):
        carriers = [
            asyncio.create_task(self.up._carry(from_client, to_server)),
            asyncio.create_task(self.down._carry(from_server, to_client)),
        ]
        try:
            for finished in asyncio.as_completed(carriers):
                if await finished:
                    break
        finally:
            for carrier in carriers:
                carrier.cancel()
