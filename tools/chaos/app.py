"""The README's app, with more handlers, a clock that can be stepped, and failures on cue."""

import asyncio
import json
import mmap
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI

from sessionwire.client import Event, Session
from sessionwire.protocol import Message
from sessionwire.protocol.clock import SystemClock
from sessionwire.server import Sessionwire

from .planted import PLANTS

if plant := os.environ["CHAOS_PLANT"]:
    PLANTS[plant]()
# Faults should often find a reply under way. uvicorn takes up to 0.1 s to notice a SIGTERM.
TOKEN_SECONDS = 0.08 if plant == "no-drain" else 0.02


class OffsetClock(SystemClock):
    def __init__(self, path: str) -> None:
        with Path(path).open("rb") as file:
            self._offset = memoryview(mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)).cast("q")

    def now(self) -> int:
        return super().now() + self._offset[0]


wire = Sessionwire(clock=OffsetClock(os.environ["CHAOS_CLOCK"]))
app = FastAPI(lifespan=wire.lifespan)
app.mount("/sync", wire)


def effect(session: Session, cause: str | int, **details: object) -> None:
    """Stands for a tool call or a payment. The harness copies it into the node's log."""
    line = json.dumps({"session": session.id, "cause": cause, "time": time.time(), **details})
    os.write(1, f"effect {line}\n".encode())


async def model(history: list[Message]) -> AsyncIterator[str]:
    question = [message for message in history if message["type"] == "user"][-1]
    for word in str(question["content"]).split():
        if word == "fail-midway":
            raise RuntimeError("As asked")
        yield f"{word} "
        await asyncio.sleep(TOKEN_SECONDS)


async def answer(session: Session, message: Message) -> None:
    effect(session, message["id"])
    if "fail-at-once" in message["content"]:
        raise RuntimeError("As asked")
    async with session.stream() as reply:
        async for token in model(await session.history()):
            await reply.append(token)


async def accept(session: Session, event: Event) -> None:
    form = session.form(event.data["formId"])
    if form.current and form.current["formType"] == "signup":
        await asyncio.sleep(0.3)  # Time for an idle timeout to come first.
    current = form.current
    # A job can run again after its form was completed.
    is_due = current and current["status"] == "submitted"
    read = {"card": current["data"].get("card")} if current and is_due else {}
    effect(session, event.seq, key=event.key, **read)
    if current and is_due:
        if current["formType"] == "fail-once" and current["submission"]["attempts"] == 1:
            raise RuntimeError("As asked")
        await form.complete()


async def remind(session: Session, event: Event) -> None:
    has_failed = "failed" in session.state["preferences"]
    raises = event.name == "timer-doomed" or (event.name == "timer-flaky" and not has_failed)
    effect(session, event.seq, key=event.key, name=event.name, raises=raises)
    if raises:
        await session.update_preferences({"failed": True})
        raise RuntimeError("As asked")
    if event.name == "timer-once":
        await session.update(title="Reminded")


if os.environ["CHAOS_HANDLERS"]:
    wire.reply(answer)
    wire.on("form-submitted")(accept)
    wire.on("timer-flaky", "timer-doomed", queue="crm", retries=2)(remind)
    wire.on("timer-once", "timer-never")(remind)
