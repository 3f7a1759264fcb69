"""A plain FastAPI WebSocket that sends each token to its session's tabs, and keeps nothing."""

import json
from collections import defaultdict

from fastapi import FastAPI, WebSocket

from tools.bench.answers.model import model

app = FastAPI()
tabs: defaultdict[str, list[WebSocket]] = defaultdict(list)


async def broadcast(session: str, kind: str, text: str = "") -> None:
    frame = json.dumps([kind, text])
    for tab in tabs[session]:
        await tab.send_text(frame)


@app.websocket("/ws")
async def chat(socket: WebSocket) -> None:
    await socket.accept()
    session = await socket.receive_text()
    tabs[session].append(socket)
    try:
        await socket.send_json(["ready", ""])
        async for question in socket.iter_json():
            await broadcast(session, "question", question["content"])
            async for token in model([question]):
                await broadcast(session, "token", token)
            await broadcast(session, "end")
    finally:
        tabs[session].remove(socket)
