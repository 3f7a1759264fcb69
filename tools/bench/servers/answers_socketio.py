"""A python-socketio app that emits each token to its session's room, and keeps nothing."""

import socketio

from tools.bench.answers.model import model

server = socketio.AsyncServer(async_mode="asgi")
app = socketio.ASGIApp(server)


async def join(sid: str, _environ: object, auth: dict[str, str]) -> None:
    await server.enter_room(sid, auth["session"])


async def answer(_sid: str, question: dict[str, str]) -> None:
    room = question["session"]
    await server.emit("question", question["content"], room=room)
    async for token in model([question]):
        await server.emit("token", token, room=room)
    await server.emit("end", "", room=room)


server.on("connect", join)
server.on("question", answer)
