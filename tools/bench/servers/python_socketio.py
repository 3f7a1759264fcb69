"""A python-socketio server that relays each op to its room, acknowledges it, and keeps nothing."""

import gc
import socket
from typing import Any

import orjson
import socketio
import uvloop
from aiohttp import web


class FastJson:
    """orjson, in the shape of the standard `json` module."""

    loads = staticmethod(orjson.loads)

    @staticmethod
    def dumps(value: object, **_options: object) -> str:
        return orjson.dumps(value).decode()


server = socketio.AsyncServer(
    async_mode="aiohttp",
    transports=["websocket"],
    http_compression=False,
    json=FastJson,
    # Saves a task per op, and keeps a client's ops in order.
    async_handlers=False,
)


async def join(sid: str, _environ: object, auth: dict[str, str]) -> None:
    await server.enter_room(sid, auth["session"])


async def relay(_sid: str, op: dict[str, Any]) -> None:
    await server.emit("event", op, room=op["session"])


def main() -> None:
    server.on("connect", join)
    server.on("op", relay)
    app = web.Application()
    server.attach(app)
    listener = socket.create_server(("127.0.0.1", 0))
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, loop=uvloop.new_event_loop(), access_log=None, print=None)


if __name__ == "__main__":
    main()
