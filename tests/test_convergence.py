"""Random ops from several clients, on two nodes, through cut connections and restarts."""

import copy
import json
import random
from collections import Counter

import pytest

from harness import ManualClock
from harness.extra import seeds
from harness.frames import op, subscribe
from harness.peer import patched
from sessionwire.storage import SqliteStore

SCHEMA = {
    "type": "object",
    "required": ["email"],
    "properties": {
        "email": {"type": "string", "format": "email", "x-sensitive": True},
        "rows": {"type": "array", "items": {"type": "object", "properties": {"n": {"minimum": 2}}}},
    },
}


def random_op(rng, state):
    def value(depth=2):
        simple = [None, True, 0, 1, "", "é😀", "ada@example.com"]
        nested = [[value(depth - 1)], {rng.choice("ab"): value(depth - 1)}] if depth else []
        return rng.choice(simple + nested)

    ids = [message["id"] for message in state["messages"][-3:]] if state else []
    message = {"messageId": rng.choice([*ids, *ids, f"~{rng.randrange(60)}"])}
    form, component = {"formId": rng.choice("fg")}, {"componentId": rng.choice("cd")}
    part = {"id": rng.choice("pq"), "type": "tool", "name": "t", "state": "awaiting"}
    field = rng.choice(["email", "rows.0.n", "rows.1.n"])
    return rng.choice(
        [
            *[("message.add", {"type": "user", "content": "I love these boots"})] * 3,
            *[("message.add", {"type": "assistant", "streaming": True})] * 2,
            ("message.add", {"type": "component", "content": {"type": "t", **component}}),
            *[("message.append", message | {"text": rng.choice(["", "token "])})] * 3,
            ("message.part", message | {"part": part}),
            ("message.respond", message | {"partId": "p", "value": value()}),
            ("message.end", message | {"status": rng.choice(["done", "waiting"])}),
            ("message.resume", message),
            ("message.cancel", rng.choice([message, {}])),
            ("message.retry", message),
            ("message.switch", message | {"version": rng.choice([1, 2])}),
            ("message.update", message | {"metadata": {"a": value()}}),
            ("message.react", message | {"value": value()}),
            ("message.remove", message),
            ("context.update", {"updates": {"user": {rng.choice(["email", "a"]): value()}}}),
            ("preferences.update", {"updates": {rng.choice("ab"): value()}}),
            ("session.update", {"title": rng.choice([None, "a", "b"])}),
            ("session.clear" if rng.random() < 0.1 else "session.update", {}),
            ("form.start", form | {"formType": "t", "schema": SCHEMA, "reset": rng.random() < 0.2}),
            *[("form.set", form | {"field": field, "value": value(1)})] * 3,
            ("form.insert", form | {"field": "rows", "value": {}}),
            ("form.remove", form | {"field": "rows.0"}),
            (rng.choice(["form.submit", "form.complete", "form.fail"]), form),
            ("component.register", component | {"type": "t", "state": {"items": []}}),
            ("component.update", component | {"updates": {"a": value()}}),
            ("component.update", component | {"patch": [["add", ["items"], value()]]}),
            ("component.interact", component | {"type": "click", "data": value()}),
        ]
    )


class Client:
    """Follows docs/protocol.md, and nothing else."""

    def __init__(self, name):
        self.name, self.sent = name, 0
        self.peer = self.state = self.position = self.snapshot = None
        self.unanswered, self.acked, self.events = {}, [], {}
        self.ready = False

    async def connect(self, node):
        if self.peer:
            self.peer.socket.transport.abort()
        self.peer, self.snapshot, self.ready = await node.peer(self.name), None, False
        await self.peer.send(subscribe(after=self.position), *self.unanswered.values())

    async def write(self, *ops):
        messages = []
        for name, args in ops:
            self.sent += 1
            id = f"#{self.name}:{self.sent}"
            self.unanswered[id] = message = op(id, name, **copy.deepcopy(args))
            messages.append(message)
        await self.peer.send(*messages)

    async def read(self, at_most=10**6):
        for _ in range(at_most):
            if self.ready and not self.unanswered:
                return
            self.take(await self.peer.receive())

    def take(self, message):
        match message["type"]:
            case "snapshot":
                self.snapshot = patched(self.snapshot, message["patch"])
            case "ready":
                self.state, self.snapshot, self.ready = self.snapshot or self.state, None, True
            case "event":
                assert message["seq"] == self.position["seq"] + 1
                self.state = patched(self.state, message["patch"])
                self.events[message["seq"]] = message
            case "ack":
                self.acked.append(self.unanswered.pop(message["id"]))
            case "error":
                assert message["code"] in ("not_found", "conflict", "too_large", "invalid"), message
                del self.unanswered[message["id"]]
        if message["type"] in ("ready", "event"):
            self.position = {"seq": message["seq"], "at": message["at"]}


def tally(number):
    """An op that leaves a mark for good."""
    return "preferences.update", {"updates": {"tally": {str(number): True}}}


@pytest.mark.parametrize("seed", [0, *seeds(1, 2, 3)])
async def test_replicas_converge_and_each_op_applies_once(serve, tmp_path, seed):
    rng, clock, store = random.Random(seed), ManualClock(), SqliteStore(tmp_path / "shared.db")
    settings = {
        "state_messages": 5,
        "max_log_events": 40,
        "max_state_bytes": rng.choice([6000, 10**6]),
    }
    nodes = [await serve(store, clock=clock, **settings) for _ in range(1 + seed % 2)]
    clients = [Client(name) for name in ("ada", "bo", "cy")]
    for client in clients:
        await client.connect(rng.choice(nodes))

    for step in range(300):
        client, roll = rng.choice(clients), rng.random()
        if roll < 0.5:
            ops = [random_op(rng, client.state) for _ in range(rng.randint(1, 5))]
            await client.write(*ops, *([tally(step)] if roll < 0.2 else []))
        elif roll < 0.8:
            await client.read(rng.randint(1, 30))
        elif roll < 0.9:
            await client.connect(rng.choice(nodes))
        elif roll < 0.98:
            await clock.advance(rng.choice([0.01, 1, 6, 6, 130, 310, 1900, 3700]))
        else:
            for node in nodes:
                await node.stop()
            for node in nodes:
                await node.start()
            for client in clients:
                await client.connect(rng.choice(nodes))

    for client in clients:
        await client.read()
    for client in clients:  # A query comes back only after every earlier event.
        await client.peer.send({"type": "query", "id": "q", "session": "s1", "query": "history"})
        for message in await client.peer.until("result"):
            client.take(message)
    for node in nodes:
        await node.stop()
    truth = await (await nodes[0].start()).tab()

    events = {}
    for client in clients:
        assert json.dumps(client.state, sort_keys=True) == json.dumps(truth.state, sort_keys=True)
        for seq, event in client.events.items():
            assert events.setdefault(seq, event) == event
    assert max(Counter(event["id"] for event in events.values() if "id" in event).values()) == 1
    acked = [message["args"].get("updates", {}) for c in clients for message in c.acked]
    tallied = {number for updates in acked for number in updates.get("tally", ())}
    assert tallied == set(truth.state["preferences"]["tally"])
    history = (await truth.query("history", limit=10**6))["messages"]
    assert len({message["id"] for message in history}) == truth.state["metadata"]["messageCount"]
