import socket
from contextlib import AsyncExitStack
from pathlib import Path

import jwt
import uvicorn
from websockets.asyncio.client import connect

from sessionwire.server import Sessionwire
from sessionwire.server.serving import uvicorn_config
from tools.clock import ManualClock

from .peer import Peer, Tab
from .stranger import reserve_port

SECRET = "a secret for tests, of 32 bytes or more"


def make_token(sub="backend", role="service", sessions=("*",), secret=SECRET, **claims):
    claims = {"sub": sub, "role": role, "sessions": list(sessions), "exp": 2**33, **claims}
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret)


def observed(app):
    async def middleware(scope, receive, send):
        await app(scope, receive, lambda message: send(message))

    return middleware


class Server:
    """A server in the test's own event loop, on a real port and a real store.

    `path` is "native", as under `sessionwire serve`, "mounted", as inside another app, or "asgi",
    as behind middleware that sees every message.
    """

    def __init__(self, store, *, clock=None, path="native", setup=None, wrap=None, **settings):
        self.wrap = wrap  # Makes an app around it.
        self.setup = setup  # Registers handlers on each new `Sessionwire`.
        self.store, self.path = store, path
        self.clock = clock or ManualClock()
        self.settings = settings if settings.get("open") else {"secret": SECRET, **settings}
        self.settings.setdefault("shutdown_grace", 0)
        self.port = 0
        self.wire = None
        self._running = AsyncExitStack()
        self._sockets = []
        self._reserved = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self):
        self.wire = Sessionwire(store=self.store, clock=self.clock, **self.settings)
        if self.setup:
            self.setup(self.wire)
        options = {"lifespan": "off", "log_config": None}
        app = self.wrap(self.wire) if self.wrap else self.wire
        if self.path == "native":
            config = uvicorn_config(self.wire, app, **options)
        else:
            config = uvicorn.Config(observed(app) if self.path == "asgi" else app, **options)
        await self._running.enter_async_context(self.wire.lifespan())
        if not self.port:
            self._reserved = reserve_port()  # It stays ours while the server is stopped.
            self.port = self._reserved.getsockname()[1]
        listener = socket.create_server(("127.0.0.1", self.port))
        # Accepted sockets inherit it. Without it, each HTTP response waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Server.serve() would take over the signals, and its shutdown sleeps.
        config.load()
        server = self.uvicorn = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        self._running.callback(self._stop_listening, server)
        return self

    @staticmethod
    def _stop_listening(server):
        for listener in server.servers:
            listener.close()
        for connection in list(server.server_state.connections):
            connection.shutdown()

    async def stop(self):
        await self._running.aclose()

    async def close(self):
        for client in self._sockets:
            client.transport.abort()
        await self.stop()
        if self._reserved:
            self._reserved.close()

    async def restart(self, *, down_for=0, **settings):
        """Stop, let this many seconds pass, and start on the same port and store."""
        await self.stop()
        await self.clock.advance(down_for)
        self.settings |= settings
        await self.start()

    async def connect(self, **options):
        """A socket that has not said hello."""
        url = f"ws://127.0.0.1:{self.port}/v1/ws"
        self._sockets.append(await connect(url, **{"proxy": None, "max_queue": None, **options}))
        return Peer(self._sockets[-1])

    async def peer(self, sub="backend", role="service", sessions=("*",), **claims):
        peer = await self.connect()
        token = make_token(sub, role, sessions, **claims)
        peer.welcome = await peer.ask({"type": "hello", "token": token})
        assert peer.welcome["type"] == "welcome", peer.welcome
        return peer

    async def tab(self, session="s1", sub="backend", role="service"):
        tab = Tab(await self.peer(sub, role, [session]), session)
        await tab.subscribe()
        return tab

    def stored_bytes(self):
        """Every byte of the store's files."""
        return b"".join(path.read_bytes() for path in Path(self.store).parent.glob("*.db*"))
