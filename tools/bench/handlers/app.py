"""The app under test, for `sessionwire serve tools.bench.handlers.app:wire`."""

import asyncio
import os
from time import monotonic

from msgspec import json

from sessionwire.client import Session
from sessionwire.protocol import Message
from sessionwire.server import Sessionwire

from .schedule import Schedule, token

wire = Sessionwire(store=os.environ["BENCH_STORE"])


@wire.reply
async def answer(session: Session, message: Message) -> None:
    schedule = json.decode(message["content"], type=Schedule)
    async with session.stream() as reply:
        for number in range(schedule.tokens):
            # A handler that is late doesn't move the schedule, so its delay is measured too.
            if (early := schedule.due(number) - monotonic()) > 0:
                await asyncio.sleep(early)
            await reply.append(token(number))
