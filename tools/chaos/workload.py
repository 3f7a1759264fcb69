"""Clients that write sessions together, and record their ops, answers and events."""

import asyncio
import gzip
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from sessionwire.client import Client, Event, EventsMissed, Session, SessionwireError
from sessionwire.protocol import Ack

from .plan import Plan

ROLES = {"ada": "user", "bob": "user", "bot": "service"}
# With the replies, a session stays under the 1,000 events that a server will replay.
OPS_PER_CLIENT = 170
QUESTIONS = ["how are you"] * 8 + ["now fail-at-once", "now fail-midway please"]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "rows": {"type": "array"}},
    "required": ["name"],
}


@dataclass
class Progress:
    acknowledged: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    finishing: bool = False


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.02)


class Tab:
    """One client in one session."""

    def __init__(
        self, name: str, session: Session, random: Random, on_ack: Callable[[], None]
    ) -> None:
        self.session = session
        self.sent: list[dict[str, Any]] = []
        self._name, self._random, self._on_ack = name, random, on_ack
        self._marks: Iterator[str] = (f"<{name}{n}>" for n in count(1))
        self._shown: list[Event | None] = []
        self._states: list[msgspec.Raw] = []
        self._record_state()
        self.watching = asyncio.create_task(self._watch(session.events()))

    def history(self) -> dict[str, Any]:
        self._record_state()
        return {"name": self._name, "sent": self.sent, "shown": self._shown, "states": self._states}

    def _record_state(self) -> None:
        state = {"seq": self.session.seq, "state": self.session.state}
        self._states.append(msgspec.Raw(msgspec.json.encode(state)))

    async def _watch(self, events: AsyncIterator[Event]) -> None:
        with suppress(StopAsyncIteration, SessionwireError):
            while True:
                try:
                    self._shown.append(await anext(events))
                except EventsMissed:
                    self._shown.append(None)
                    self._record_state()

    def send(self, op: str, mark: str = "", expect: Any = None, **args: Any) -> Awaitable[None]:
        """`mark` is a text that only this op carries, and that its event has to show."""
        entry = {"op": op, "mark": mark, "args": args, "expect": expect}
        self.sent.append(entry)
        return self._record_answer(entry, self.session.op(op, args, expect=expect))

    async def _record_answer(self, entry: dict[str, Any], answer: Awaitable[Ack]) -> None:
        try:
            entry["ack"] = await answer
        except SessionwireError as refusal:
            entry["refusal"] = {"code": refusal.code, "message": refusal.message}
        else:
            self._on_ack()

    async def _pipeline(self, ops: Iterator[Awaitable[None]]) -> None:
        """A few ops at a time, so that a fault finds some sent and some not."""
        window = self._random.choice([1, 8, 32, 32])
        waiting = []
        for op in ops:
            waiting.append(op)
            if len(waiting) == window:
                await asyncio.gather(*waiting)
                waiting = []
        await asyncio.gather(*waiting)

    async def write(self, plan: Plan, progress: Progress) -> None:
        while len(self.sent) < OPS_PER_CLIENT and not progress.finishing:
            if ROLES[self._name] == "service":
                abandon = plan.abandon_streams and self._random.random() < 0.05
                await self._pipeline(self._stream(abandon))
            else:
                await self.ask(self._random.choice(QUESTIONS))
                await self._order("fail-once" if self._random.random() < 0.1 else "order")
            await self._count()

    def ask(self, question: str) -> Awaitable[None]:
        mark = next(self._marks)
        return self.send("message.add", mark, type="user", content=f"{mark} {question}")

    async def _order(self, form_type: str) -> None:
        id = next(self._marks).strip("<>")

        def has_failed() -> bool:
            form = self.session.state["forms"].get(id)
            return not form or "success" in form["submission"]

        await self._pipeline(self._form(id, form_type))
        if form_type == "fail-once":
            await until(has_failed)
            await self.send("form.submit", formId=id)

    def _stream(self, abandon: bool) -> Iterator[Awaitable[None]]:
        id = next(self._marks).strip("<>")
        yield self.send("message.add", id, type="assistant", messageId=id, streaming=True)
        for _ in range(self._random.randint(5, 30)):
            mark = next(self._marks)
            yield self.send("message.append", mark, messageId=id, text=mark)
        if not abandon:
            yield self.send("message.end", messageId=id)

    def _form(self, id: str, form_type: str) -> Iterator[Awaitable[None]]:
        yield self.send("form.start", id, formId=id, formType=form_type, schema=SCHEMA)
        for n in range(self._random.randint(20, 50)):
            op, field = ("form.insert", "rows") if n % 2 else ("form.set", "name")
            mark = next(self._marks)
            yield self.send(op, mark, formId=id, field=field, value=mark)
        yield self.send("form.submit", formId=id)

    def _count(self) -> Awaitable[None]:
        """All three race to raise one counter."""
        seen, mark = self.session.state["preferences"].get("count"), next(self._marks)
        updates = {"count": (seen or 0) + 1, "by": mark}
        expect = [[["preferences", "count"], seen]]
        return self.send("preferences.update", mark, expect, updates=updates)


def _is_settled(tabs: list[Tab]) -> bool:
    """Jobs run in order, so with the last question answered there is no more to come."""
    messages = tabs[0].session.state["messages"]
    questions = [m["id"] for m in messages if m["type"] == "user"]
    answered = {m.get("replyTo") for m in messages if m["status"] == "done"}
    return answered.issuperset(questions[-1:]) and len({tab.session.seq for tab in tabs}) == 1


async def write_session(
    id: str, clients: dict[str, Client], plan: Plan, progress: Progress, folder: Path
) -> None:
    """Write one session, and leave its history in `folder`. The checker reports one that hung."""
    tabs: list[Tab] = []

    def on_ack() -> None:
        progress.acknowledged += 1
        progress.changed.set()
        if not timeout.expired():
            timeout.reschedule(asyncio.get_running_loop().time() + plan.timeout)

    async def take_part(name: str, client: Client) -> None:
        tab = Tab(name, await client.session(id), Random(f"{plan.seed} {id} {name}"), on_ack)
        tabs.append(tab)
        await tab.write(plan, progress)

    finished = False
    with suppress(TimeoutError):
        async with asyncio.timeout(plan.timeout) as timeout:
            await asyncio.gather(*(take_part(name, client) for name, client in clients.items()))
            await tabs[0].ask(QUESTIONS[0])
            await until(lambda: _is_settled(tabs))
            finished = True
    history = {"session": id, "finished": finished, "clients": [tab.history() for tab in tabs]}
    for client in clients.values():
        client.leave(id)
    await asyncio.gather(*(tab.watching for tab in tabs))
    (folder / f"{id}.clients.gz").write_bytes(gzip.compress(msgspec.json.encode(history), 1))
