"""Random histories on two servers, of which only one is told the staff content.

Whatever a user can get from that one holds none of it, and equals what the other gives.
"""

import asyncio
import json
from dataclasses import dataclass, field
from itertools import count
from random import Random

import pytest

from harness import ManualClock, Tab, make_token
from harness.extra import seeds
from harness.frames import subscribe
from harness.http import Events
from harness.peer import Refused
from sessionwire.adapters import ai_sdk

SECRET = "rhubarb"
STEPS = 120


@dataclass
class Flags:
    reasons: list[str] = field(default_factory=list)


def setup(wire):
    ai_sdk.add_routes(wire)

    @wire.feature("flags", Flags, audience="staff").op
    def add(state: Flags, reason: str) -> None:
        state.reasons.append(reason)


def assert_clean(value):
    text = value if isinstance(value, str) else json.dumps(value)
    assert SECRET not in text


def without_positions(value):
    """A user may learn that something happened, and when."""
    return {key: item for key, item in value.items() if key not in ("seq", "at")}


class Watched(Tab):
    """Ada's copy, kept across sockets and roles. It checks all that she gets as a user."""

    role, held = "user", None

    async def connect(self, server, role):
        self.peer, self.role = await server.peer("ada", role), role
        receive = self.peer.receive

        async def checked():
            message = await receive()
            if message["type"] == "welcome":
                self.role = message["role"]
            if message["type"] in ("event", "ready"):
                self.held = "user" if self.role == "user" else "staff"
            if self.role == "user":
                assert_clean(message)
            return message

        self.peer.receive = checked
        resume = {"after": self.position, "audience": self.held} if self.held else {}
        await self._ask(subscribe() | resume, "ready")
        await self._ask({"type": "watch", "id": "w"}, "result")

    async def become(self, role):
        await self._ask({"type": "hello", "token": make_token("ada", role)}, "welcome")


class World:
    def __init__(self, server, http):
        self.server, self.ada = server, Watched(None, "s1")
        self.api = http(server.url, make_token("ada", "user"))
        self.followed = Tab(None, "s1")  # By polling the event stream.

    async def connect(self):
        await self.ada.connect(self.server, "user")
        self.bot = await self.server.tab(sub="bot")
        self.olga = await self.server.tab(sub="olga", role="operator")

    async def send(self, sender, op, args):
        try:
            await getattr(self, sender).op(op, **args)
        except Refused as refusal:
            return refusal.code, refusal.message

    async def get(self, path, **options):
        response = await self.api.get(path, **options)
        assert_clean(response.text)
        return response

    async def seen_by_a_user(self, copy):
        after = {"Last-Event-ID": "{seq}:{at}".format(**self.followed.position)}
        query = {"follow": "false", "audience": "user"}
        headers = after if self.followed.state else {}
        events = await self.get("/v1/sessions/s1/events", params=query, headers=headers)
        self.followed._take(await Events(events).until())
        await self.ada.sync()
        assert self.followed.state == self.ada.state
        if self.ada.seq:
            await self.server.wire.fork("s1", to=copy)
            await self.get(f"/v1/sessions/{copy}/events?follow=false")
        paths = ["s1/queries/history?limit=1000", "s1/queries/recentContext"]
        paths += ["s1/queries/history?notes=true", f"{copy}/queries/history?limit=1000"]
        for message in self.ada.state["messages"]:
            if "versions" in message:
                paths.append(f"s1/queries/version?messageId={message['id']}&version=1")
        seen = {path: (await self.get(f"/v1/sessions/{path}")).json() for path in paths}
        listed = (await self.get("/v1/sessions?prefix=s1")).json()["sessions"]
        for summary in listed:
            if summary["streaming"]:  # The preview lags then, and any write may refresh it.
                summary.pop("lastMessage", None)
        return seen | {
            "state": self.ada.state,
            "read": without_positions((await self.get("/v1/sessions/s1")).json()),
            "summaries": [without_positions(summary) for summary in listed],
            "copy": (await self.get(f"/v1/sessions/{copy}")).json()["state"],
            "useChat": (await self.get("/v1/ai/chat/s1/messages")).json(),
        }


class Script:
    """Makes up ops, each as `(sender, op, args, the args without staff content or None)`."""

    def __init__(self, random):
        self.random, self.ids = random, count()
        self.messages, self.notes, self.staff_parts = ["none"], ["none"], ["none"]

    def new_id(self, known, letter):
        known.append(f"{letter}{next(self.ids)}")
        return known[-1]

    def recent(self, known):
        return self.random.choice(known[-5:])

    def for_both(self, state):
        pick, n = self.random.choice, next(self.ids)
        old = {"messageId": self.recent(self.messages)}
        shown = pick(state["messages"] or [{"id": "none"}])
        is_open = [m for m in state["messages"] if m["status"] in ("streaming", "waiting")]
        streaming = {"messageId": pick(is_open or [shown])["id"]}
        tool = {"id": "t", "type": "tool", "name": "refund", "state": "awaiting"}
        tool |= pick([{}, {"approval": "staff"}])
        match pick(range(20)):
            case 0 | 1 | 2:
                new = {"messageId": self.new_id(self.messages, "m"), "content": f"text {n}"}
                return "ada", "message.add", {"type": "user", **new}
            case 3:
                new = {"messageId": self.new_id(self.messages, "m"), "content": f"text {n}"}
                return "olga", "message.add", {"type": "assistant", **new}
            case 4 | 5:
                return "bot", "message.append", {**streaming, "text": f"token {n}"}
            case 6:
                part = pick([{"id": f"p{n}", "type": "text", "text": "plain"}, tool])
                return "bot", "message.part", {**streaming, "part": part}
            case 7:
                return "bot", "message.end", {**streaming, "status": pick(["done", "waiting"])}
            case 8:
                return (
                    pick(["ada", "olga"]),
                    "message.respond",
                    {**streaming, "partId": "t", "value": True},
                )
            case 9:
                return "ada", "message.cancel", pick([{}, streaming])
            case 10 | 11:
                asked = [m["id"] for m in state["messages"] if m["type"] == "user"]
                return "ada", "message.retry", pick([old, {"messageId": pick(asked or ["none"])}])
            case 12 | 13:
                versioned = [m for m in state["messages"] if "versions" in m]
                id = pick(versioned or [shown])["id"]
                return "ada", "message.switch", {"messageId": id, "version": pick([1, 2])}
            case 14:
                return pick(["ada", "bot"]), "message.remove", old
            case 15:
                note = {"messageId": self.recent(self.notes)}  # As if it were not there.
                op, more = pick(
                    [("update", {"content": "x"}), ("react", {"value": 1}), ("remove", {})]
                )
                return "ada", f"message.{op}", pick([note, old]) | more
            case 16:
                return "olga", "session.update", {"assignee": pick(["olga", None])}
            case 17:
                expect = [[[pick(["staff", "staffContext", "flags"])], pick([None, {}])]]
                return "ada", "preferences.update", {"updates": {"n": n}, "expect": expect}
            case 18:
                return "bot", "context.update", {"updates": {"n": n}}
        return pick(
            [("bot", "session.clear", {}), *3 * [("ada", "message.react", old | {"value": n})]]
        )

    def for_staff(self, state):
        pick, text = self.random.choice, f"{SECRET} {next(self.ids)}"
        note = {"messageId": self.recent(self.notes)}
        is_open = [m["id"] for m in state["messages"] if m["status"] == "streaming"]
        streaming = {"messageId": pick(is_open or ["none"])}
        match pick(range(9)):
            case 0 | 1:
                new = {"messageId": self.new_id(self.notes, "n"), "content": text}
                return "olga", "message.add", {"type": "system", "audience": "staff", **new}
            case 2:
                op, more = pick(
                    [("update", {"content": text}), ("react", {"value": text}), ("remove", {})]
                )
                return "olga", f"message.{op}", note | more
            case 3:
                updates = {pick("abc"): pick([text, None])}
                return "bot", "context.update", {"updates": updates, "audience": "staff"}
            case 4:
                return "olga", "flags.add", {"reason": text}
            case 5:
                timer = {"key": pick("ab"), "name": f"timer-{SECRET}", "after": 60_000}
                return "bot", "timer.set", timer | {"data": {"text": text}}
            case 6 | 7:
                return "bot", "message.part", {**streaming, "part": self.staff_part()}
        return "bot", "message.append", {**streaming, "partId": self.staff_parts[-1], "text": text}

    def staff_part(self):
        id = self.new_id(self.staff_parts, SECRET)
        return {"id": id, "type": "reasoning", "text": SECRET, "audience": "staff"}

    def next(self, state):
        chance = self.random.random()
        if chance < 0.35:
            return *self.for_staff(state), None
        if chance < 0.45:
            new = {"messageId": self.new_id(self.messages, "m"), "streaming": chance < 0.42}
            args = {"type": "assistant", "content": "An answer", **new}
            return "bot", "message.add", args | {"parts": [self.staff_part()]}, args
        sender, op, args = self.for_both(state)
        if "part" in args and args["part"]["type"] == "tool" and chance < 0.8:
            part = args["part"] | {"input": SECRET, "audience": "staff"}
            return sender, op, args | {"part": part}, args
        return sender, op, args, args


@pytest.mark.parametrize("seed", seeds(0, 1))
async def test_users_get_no_staff_content_and_the_history_without_it(serve, http, seed):
    random, clock = Random(seed), ManualClock()
    script = Script(random)
    settings = {"setup": setup, "state_messages": 4, "rate": 10**5, "burst": 10**5}
    worlds = told, untold = [World(await serve(clock=clock, **settings), http) for _ in range(2)]
    for world in worlds:
        await world.connect()

    async def step():
        sender, op, args, plain = script.next(untold.ada.state)
        answer = await told.send(sender, op, args)
        if plain is not None:
            assert answer == await untold.send(sender, op, plain), (sender, op, args)
        return plain is None and answer is None

    staff_writes = 0
    for n in range(1, STEPS + 1):
        staff_writes += await step()
        match random.randrange(40):
            case 0:
                await clock.advance(minutes=random.choice([3, 31]))
                for world in worlds:
                    await world.bot.sync()
            case 1:
                for world in worlds:
                    await world.server.restart()
                    await world.connect()
            case 2 | 3:
                await told.ada.become("operator")
                await told.ada.sync(), await told.bot.sync()
                assert told.ada.state == told.bot.state
                await told.send(*script.for_staff(untold.ada.state))
                await (told.ada.become("user") if n % 2 else told.ada.connect(told.server, "user"))
            case 4 | 5:
                await told.ada.connect(told.server, "user")
        await asyncio.gather(told.ada.sync(), untold.ada.sync())
        assert told.ada.state == untold.ada.state
        if n % 40 == 0:
            assert await told.seen_by_a_user(f"c{n}") == await untold.seen_by_a_user(f"c{n}")
    assert staff_writes > STEPS / 10
