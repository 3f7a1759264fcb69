"""A mounted socket skips ASGI, unless the app's middleware would notice."""

from contextvars import ContextVar

from fastapi import FastAPI, WebSocket
from starlette.routing import Mount
from websockets.asyncio.client import connect

from harness import make_token
from sessionwire.server import Identity
from sessionwire.transport.websocket.native import NativeSocket

TENANT = ContextVar("tenant", default="nobody")


class Middleware:
    def __init__(self, app, seen, watches):
        self.app, self.seen, self.watches = app, seen, watches

    async def __call__(self, scope, receive, send):
        async def watching(message):
            self.seen.append(message.get("text", ""))
            await send(message)

        TENANT.set("acme")
        self.seen.append(f"open {scope['path']}")
        await self.app(scope, receive, watching if self.watches else send)
        self.seen.append(f"closed {scope['path']}")


async def serve_in_fastapi(serve, seen, watches, **settings):
    def wrap(wire):
        app = FastAPI()
        app.add_middleware(Middleware, seen=seen, watches=watches)

        @app.websocket("/echo")
        async def echo(websocket: WebSocket):
            await websocket.accept()
            await websocket.send_text(await websocket.receive_text())

        app.mount("/", wire)
        return app

    return await serve(wrap=wrap, path="mounted", **settings)


def is_native(server):
    return {type(each) is NativeSocket for each in server.uvicorn.server_state.connections}


async def test_middleware_spans_the_socket_and_the_apps_own_socket_works(serve):
    server = await serve_in_fastapi(serve, seen := [], watches=False)
    tab, other = await server.tab(), await server.tab()
    await tab.op("message.add", type="user", content="Hello")
    assert is_native(server) == {True} and seen == ["open /v1/ws"] * 2

    async with connect(f"ws://127.0.0.1:{server.port}/echo", proxy=None) as own:
        await own.send("mine")
        assert await own.recv() == "mine"
        assert "permessage-deflate" in own.response.headers["Sec-WebSocket-Extensions"]
    await tab.peer.socket.close()
    await other.sync()
    assert seen.count("closed /v1/ws") == 1
    await server.stop()
    assert (await other.peer.closed())[0] == 1012


async def test_middleware_that_reads_messages_sees_them_all(serve):
    server = await serve_in_fastapi(serve, seen := [], watches=True)
    await (await server.tab()).op("message.add", type="user", content="Hello")
    assert is_native(server) == {False} and "Hello" in seen[-1]


async def test_without_middleware_a_socket_keeps_no_asgi_call(serve):
    server = await serve(wrap=lambda wire: FastAPI(routes=[Mount("/", wire)]), path="mounted")
    tab = await server.tab()
    await tab.op("message.add", type="user", content="Hello")
    assert is_native(server) == {True} and not server.uvicorn.server_state.tasks
    await server.stop()
    assert (await tab.peer.closed())[0] == 1012


async def test_auth_sees_the_context_variables_of_middleware(serve):
    async def auth(connection, token):
        return Identity(TENANT.get(), "user", ["s1"])

    tab = await (await serve_in_fastapi(serve, [], watches=False, auth=auth, secret=None)).tab()
    await tab.op("message.add", type="user", content="Hello")
    assert tab.state["messages"][0]["by"] == "acme"


async def test_a_cookie_need_not_be_ascii(serve):
    server = await serve(path="mounted")
    peer = await server.connect(additional_headers={"Cookie": "city=Zürich"})
    assert (await peer.ask({"type": "hello", "token": make_token()}))["type"] == "welcome"
