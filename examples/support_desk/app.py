import re
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse

from sessionwire.client import Event, Session
from sessionwire.protocol import Message
from sessionwire.server import Sessionwire

from . import stand_ins

wire = Sessionwire(store="desk.db", guests=True)
app = FastAPI(lifespan=wire.lifespan)
app.mount("/sync", wire)


@app.get("/")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@wire.reply
async def answer(session: Session, message: Message) -> None:
    """A script in place of a model. After an approval, `message` is the answer that asked."""
    text = message["content"].lower()
    async with session.stream() as reply:
        if message["type"] == "assistant":
            call = next(part for part in message["parts"] if part["type"] == "tool")
            if is_approved := call.get("response") is True:
                result = await stand_ins.refund(call["input"]["order"], key=call["id"])
                await reply.tool_result(call["id"], result)
            await reply.append(" It is refunded." if is_approved else " It can't be.")
        elif "refund" in text and (order := re.search(r"\d+", text)):
            await reply.reason("Refunds need a person's approval.", audience="staff")
            await reply.append("I have asked a colleague to approve the refund.")
            await reply.tool("refund", {"order": order[0]}, approval="staff", audience="staff")
        elif "person" in text:
            await session.add_message("system", "The customer wants a person.", audience="staff")
            await session.update(labels=["needs-person"])
            await reply.append("A colleague will be with you shortly.")
        else:
            await reply.append("I can refund an order if you give me its number, or get a person.")


@wire.on("message-ended", "message-added")
async def watch_for_silence(session: Session, event: Event) -> None:
    await session.schedule("timer-silence", after="10m", key="silence")  # It replaces the last.


@wire.on("timer-silence")
async def remind(session: Session, event: Event) -> None:
    last = session.state["messages"][-1]
    if last["type"] == "assistant" and last["status"] == "done":
        await session.add_message("system", "Is there anything else we can do for you?")


@wire.on("message-responded", retries=5, queue="crm")
async def log_decision(session: Session, event: Event) -> None:
    await stand_ins.log_in_crm(f"{event.by} decided on a refund in {session.id}.", key=event.key)


@wire.on("job-failed")
async def tell_staff(session: Session, event: Event) -> None:
    if event.data["queue"] == "crm":
        await session.add_message("system", "The CRM never got this decision.", audience="staff")
