import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from random import Random

import pytest
from websockets.asyncio.server import serve

from harness import ManualClock, Peer, make_token
from harness.proxy import Proxy
from sessionwire.client import blocking, connect
from sessionwire.protocol.state import empty_state


class Remote:
    """A client with a clock of its own, which only the test moves."""

    def __init__(self, wire, clock, proxy=None):
        self.wire, self.clock, self.proxy = wire, clock, proxy

    async def until(self, status):
        async with asyncio.timeout(20):
            async for current in self.wire.status_updates():
                if current == status:
                    return
        pytest.fail(f"the client closed before it was {status}")

    async def go_offline(self):
        await self.proxy.cut()
        await self.until("connecting")

    async def next_delay(self):
        """Wait until the client is backing off, and return for how long."""
        async with asyncio.timeout(20):
            while True:
                await self.until("connecting")
                # During an attempt, its 20 s deadline is the only timer.
                if (delay := self._next_timer()) not in (None, pytest.approx(20)):
                    return delay
                await asyncio.sleep(0)

    async def retry(self):
        delay = await self.next_delay()
        await self.clock.advance(delay)
        return delay

    async def come_back(self):
        await self.retry()
        await self.until("connected")

    def _next_timer(self):
        return min((call.due - self.clock.elapsed for call in self.clock.calls), default=None)


@pytest.fixture
async def remote(serve):
    """Connects clients through a proxy each. They close before the servers stop."""
    async with AsyncExitStack() as stack:

        async def remote(server, token=None, seed=1):
            proxy = await stack.enter_async_context(Proxy(server.port))
            clock = ManualClock()
            clock.wall = server.clock.wall
            client = connect(
                proxy.url, token=token or make_token(), clock=clock, random=Random(seed)
            )
            return Remote(await stack.enter_async_context(client), clock, proxy)

        yield remote


@pytest.fixture
async def client(server, remote):
    return await remote(server)


@pytest.fixture
async def session(client):
    return await client.wire.session("s1")


class InThread:
    """A blocking object in the shape of its async namesake. One thread makes its calls in order."""

    def __init__(self, proxied, thread):
        self._proxied, self._thread = proxied, thread

    def __getattr__(self, name):
        proxied = self._proxied
        if name in ("form", "component"):
            return lambda id: InThread(getattr(proxied, name)(id), self._thread)
        if name in ("stream", "events", "presence_updates"):
            return partial(self._make, name)
        if callable(getattr(type(proxied), name, None)):
            return lambda *args, **kwargs: self._run(getattr(proxied, name), *args, **kwargs)
        # In process, the test itself is on the one thread that can't block on this.
        on_its_loop = proxied._loop is asyncio.get_running_loop()
        return getattr(proxied._target if on_its_loop or name.startswith("_") else proxied, name)

    def _make(self, name, **kwargs):
        making = self._run(getattr(self._proxied, name), **kwargs)
        return InThreadLater(making, self._thread)

    def _run(self, function, /, *args, **kwargs):
        return asyncio.wrap_future(self._thread.submit(function, *args, **kwargs))


class InThreadLater(InThread):
    """A stream or an iterator, which the thread may still be making."""

    def __init__(self, making, thread):
        self._making, self._thread = making, thread

    async def __aenter__(self):
        self._proxied = await self._making
        await self._run(self._proxied.__enter__)
        return self

    async def __aexit__(self, *error):
        return await self._run(self._proxied.__exit__, *error)

    def __aiter__(self):
        return self

    async def __anext__(self):
        iterator = await self._making
        assert isinstance(iterator, Iterator)
        if (item := await self._run(next, iterator, None)) is None:
            raise StopAsyncIteration
        return item


@pytest.fixture(params=["remote", "in process", "remote blocking", "in process blocking"])
async def any_session(request, server):
    """The session s1 in each of its four kinds, written to by the subject "server"."""
    token = make_token("server", "admin")
    thread = ThreadPoolExecutor(1)
    match request.param:
        case "remote":
            async with connect(server.url, token=token) as client:
                yield await client.session("s1")
        case "in process":
            yield await server.wire.session("s1")
        case "remote blocking":
            connecting = blocking.connect(server.url, token=token)
            client = await asyncio.to_thread(connecting.__enter__)
            yield InThread(await asyncio.to_thread(client.session, "s1"), thread)
            await asyncio.to_thread(connecting.__exit__, None, None, None)
        case "in process blocking":
            yield InThread(await asyncio.to_thread(server.wire.blocking_session, "s1"), thread)
    thread.shutdown(wait=False)


class Script:
    """A server whose every word the test writes, for what ours wouldn't say on demand."""

    def __init__(self):
        self.limits = {
            **dict.fromkeys(["frameBytes", "opBytes", "messageBytes"], 2**20),
            **dict.fromkeys(["presenceBytes", "subscriptions", "rate", "burst", "window"], 1000),
            "depth": 32,
            "windowBytes": 2**23,
        }
        self.peers = asyncio.Queue()
        self.peer = self.client = self.url = None

    async def greet(self, socket):
        peer = Peer(socket)
        await peer.receive()
        identity = {"connection": "c1", "sub": "ada", "role": "user", "profile": "~ada"}
        welcome = {"type": "welcome", "protocol": 1, "heartbeat": 25_000, "limits": self.limits}
        await peer.send(welcome | identity)
        self.peers.put_nowait(peer)
        await socket.wait_closed()

    @asynccontextmanager
    async def connected(self, **limits):
        self.limits |= limits
        clock = ManualClock()
        async with connect(self.url, clock=clock, random=Random(1)) as wire:
            self.client, self.peer = Remote(wire, clock), await self.peers.get()
            joining = asyncio.create_task(wire.session("s1"))
            await self.peer.until("subscribe")
            await self.say(self.snapshot(), self.ready(0))
            yield await joining

    async def reconnect(self):
        """Let the client back in, and return its subscribe."""
        await self.client.come_back()
        self.peer = await self.peers.get()
        return await self.peer.receive()

    async def say(self, *messages):
        await self.peer.send(*({"session": "s1"} | message for message in messages))

    async def frame(self):
        return json.loads(await self.peer.socket.recv())

    async def heard(self):
        """Return once the client has dealt with all that was said."""
        await (await self.peer.socket.ping())
        for _ in range(5):
            await asyncio.sleep(0)

    @staticmethod
    def snapshot(**preferences):
        state = empty_state("s1") | {"preferences": preferences}
        return {"type": "snapshot", "patch": [["set", [], state]]}

    @staticmethod
    def ready(seq, resumed=False):
        return {"type": "ready", "seq": seq, "at": seq, "resumed": resumed}

    @staticmethod
    def event(seq, name="preferences-updated", **preferences):
        patch = [["set", ["preferences", key], value] for key, value in preferences.items()]
        return {"type": "event", "seq": seq, "at": seq, "name": name, "data": {}, "patch": patch}

    @staticmethod
    def ack(op, seq):
        return {"type": "ack", "id": op["id"], "seq": seq}


@pytest.fixture
async def script():
    script = Script()
    async with serve(script.greet, "127.0.0.1", 0) as listener:
        script.url = f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield script
