"""The app that the image runs: a chat for guests, which repeats them. Put your own in its place."""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from sessionwire.adapters import ai_sdk
from sessionwire.client import Session
from sessionwire.protocol import Message
from sessionwire.server import Sessionwire

PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>Chat</title>
<script type="module" src="/sync/v1/client/widget.js"></script>
<sessionwire-chat url="/sync" guest></sessionwire-chat>
"""

wire = Sessionwire(guests=True)  # The store and the secret come from SESSIONWIRE_ variables.
ai_sdk.add_routes(wire)
app = FastAPI(lifespan=wire.lifespan)
app.mount("/sync", wire)


@app.get("/")
async def page() -> HTMLResponse:
    return HTMLResponse(PAGE)


@wire.reply
async def answer(session: Session, message: Message) -> None:
    async with session.stream() as reply:
        await reply.append(f"You said: {message['content']}")
