"""The README's app, with a plain function for a handler."""

from sessionwire.client.blocking import Session
from sessionwire.protocol import Message
from tools.bench.answers.model import blocking_model

from .in_fastapi import app as app
from .in_fastapi import wire


@wire.reply
def answer(session: Session, message: Message) -> None:
    with session.stream() as reply:
        for token in blocking_model(session.history()):
            reply.append(token)
