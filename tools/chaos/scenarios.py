"""Scenarios in which the server drops a session's log, so each keeps its own record to check."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random
from typing import Any, TypeVar

import aiohttp
from websockets.exceptions import WebSocketException

from sessionwire.client import Client

from .bare_socket import Json, Refused, ask, connected
from .node import token
from .plan import FOREVER
from .workload import until

T = TypeVar("T")

ATTEMPT_SECONDS = 3
SIGNUP = {"properties": {"card": {"type": "string", "x-sensitive": True}}, "required": ["card"]}


async def sign_up(client: Client, record: Json) -> None:
    """Submit a sensitive answer, again if a step of the clock has removed it before the submit."""
    session = await client.session(record["session"])
    record["card"] = f"card of {session.id}"

    def status() -> str:
        form = session.state["forms"].get("f")
        return form["status"] if form else "completed"

    async def op(name: str, **args: Any) -> None:
        ack = await session.op(name, {"formId": "f", **args})
        await until(lambda: session.seq >= ack.seq and status() != "submitted")

    await op("form.start", formType="signup", schema=SIGNUP)
    while status() == "open":
        await op("form.set", field="card", value=record["card"])
        await op("form.submit")
    client.leave(session.id)


async def set_timers(client: Client, random: Random, record: Json) -> None:
    """Set three timers, replace one and cancel one, and record the events until a last one's."""
    session = await client.session(record["session"])
    events = session.events()
    shown = record["events"] = []

    async def read_until(name: str) -> None:
        while not any(event["name"] == name for event in shown):
            event = await anext(events)
            shown.append({"seq": event.seq, "name": event.name, "data": event.data})

    await session.schedule("timer-never", after=FOREVER, key="timer-once")
    await session.schedule("timer-never", after=FOREVER)
    await session.unschedule("timer-never")
    await session.schedule("timer-once", after=random.uniform(0.1, 1))
    await session.schedule("timer-flaky", after=0.2)
    await session.schedule("timer-doomed", after=random.uniform(0.3, 1))
    await read_until("job-failed")
    await read_until("session-updated")  # The handler of timer-once, whose queue may be behind.
    await session.schedule("timer-last", after=1)
    await read_until("timer-last")
    client.leave(session.id)


async def erase_profile(url: str, random: Random, record: Json) -> None:
    """Send four ops three times: first, once their conditions have flipped, and after an erase.

    Each goes on a new connection. To the server, that is a tab that never got its answer.
    """
    user = token(record["session"], "user")

    async def exchange(answer: str, **request: Any) -> list[Json]:
        async with connected(url, user) as (socket, welcome):
            record["profile"] = welcome["profile"]
            return await ask(socket, answer, session=welcome["profile"], **request)

    async def prefer(id: str, if_open: bool | None) -> str:
        op: Json = {"op": "preferences.update", "args": {"updates": {id.strip("#"): True}}}
        op |= {"expect": [[["preferences", "open"], if_open]]}
        try:
            answers = await _retry(lambda: exchange("ack", type="op", id=id, **op))
        except Refused as refusal:
            return refusal.code
        return "duplicate" if answers[-1].get("duplicate") else "applied"

    async def send_all() -> Json:
        await asyncio.sleep(random.uniform(0, 0.5))
        answers = {id: await prefer(id, None) for id in ("yes", "#yes:1")}
        answers |= {id: await prefer(id, True) for id in ("no", "#no:1")}
        shown = await _retry(lambda: exchange("ready", type="subscribe"))
        return {"answers": answers, "snapshot": [s for m in shown for s in m.get("patch", [])]}

    async def erase() -> None:
        headers = {"Authorization": f"Bearer {token('eraser', 'admin')}"}
        address = f"{url}/v1/sessions/{record['profile']}"
        async with aiohttp.request("DELETE", address, headers=headers) as response:
            if not response.ok:
                code = "unavailable" if response.status == 503 else str(response.status)
                raise Refused(code, await response.text())

    record["first"] = await send_all()
    await prefer("open", None)
    record["late"] = await send_all()
    await _retry(erase)
    record["erased"] = await send_all()


async def _retry(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            with suppress(OSError, WebSocketException, aiohttp.ClientError):
                return await asyncio.wait_for(attempt(), ATTEMPT_SECONDS)
        except Refused as refusal:
            if refusal.code != "unavailable":
                raise
        await asyncio.sleep(0.1)
