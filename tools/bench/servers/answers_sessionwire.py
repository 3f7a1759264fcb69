"""The README's app."""

from sessionwire.client import Session
from sessionwire.protocol import Message
from tools.bench.answers.model import model

from .in_fastapi import app as app
from .in_fastapi import wire


@wire.reply
async def answer(session: Session, message: Message) -> None:
    async with session.stream() as reply:
        async for token in model(await session.history()):
            await reply.append(token)
