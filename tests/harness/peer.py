"""A bare protocol client that shares no code with the product."""

import asyncio
import itertools
import json
import marshal
from collections import deque
from contextlib import contextmanager

import pytest
from websockets.exceptions import ConnectionClosed

_writers = itertools.count(1)


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message = error["code"], error["message"]


@contextmanager
def refused(code, naming=""):
    """The block gets this error, with these words in its message."""
    with pytest.raises(Refused) as caught:
        yield
    assert caught.value.code == code, caught.value.message
    assert naming in caught.value.message


def patched(state, patch):
    for kind, path, *value in marshal.loads(marshal.dumps(patch, 2)):  # A quick deep copy.
        if not path:
            state = value[0]
            continue
        parent = state
        for key in path[:-1]:
            parent = parent[key]
        if kind == "set":
            parent[path[-1]] = value[0]
        elif kind == "del":
            del parent[path[-1]]
        else:
            parent[path[-1]] += value if isinstance(parent[path[-1]], list) else value[0]
    return state


class Peer:
    """One socket, message by message."""

    def __init__(self, socket):
        self.socket = socket
        self.welcome = None
        self._received = deque()

    async def send(self, *messages):
        await self.socket.send(json.dumps(messages, ensure_ascii=False, separators=(",", ":")))

    async def receive(self):
        while not self._received:
            async with asyncio.timeout(20):
                frame = json.loads(await self.socket.recv())
            assert isinstance(frame, list)
            self._received.extend(frame)
        return self._received.popleft()

    async def until(self, *types):
        """Every message up to and including the next one of these types."""
        messages = [await self.receive()]
        while messages[-1]["type"] not in types:
            messages.append(await self.receive())
        return messages

    async def ask(self, message):
        await self.send(message)
        return await self.receive()

    async def closed(self):
        """Read to the end, and return the close code and the messages before it."""
        messages = []
        try:
            while True:
                messages.append(await self.receive())
        except ConnectionClosed:
            return self.socket.close_code, messages


class Tab:
    """A peer that is subscribed to one session, and keeps its replica."""

    def __init__(self, peer, session):
        self.peer, self.session = peer, session
        self.state, self.seq, self.at = None, 0, 0
        self.events = []
        self._ids = (f"#w{writer}:{n}" for writer in [next(_writers)] for n in itertools.count(1))

    @property
    def position(self):
        return {"seq": self.seq, "at": self.at}

    async def subscribe(self, after=None):
        message = {"type": "subscribe", "session": self.session}
        return await self._ask(message | ({"after": after} if after else {}), "ready")

    async def op(self, op, /, expect=None, **args):
        """Send an op, and return its event, or None if it made none. An error raises Refused."""
        message = {"type": "op", "session": self.session, "id": next(self._ids), "op": op}
        await self._ask(message | {"args": args} | ({"expect": expect} if expect else {}), "ack")
        return next((e for e in self.events[:-20:-1] if e.get("id") == message["id"]), None)

    async def query(self, query, /, **args):
        message = {"type": "query", "id": "q", "session": self.session, "query": query}
        return (await self._ask(message | {"args": args}, "result"))["value"]

    async def sync(self):
        """Catch up with the session, due timers included, and return the events that it took."""
        seen = len(self.events)
        await self.query("recentContext", count=0)
        return self.events[seen:]

    async def next_event(self):
        """Wait for an event without sending anything."""
        self._take(await self.peer.until("event"))
        return self.events[-1]

    async def _ask(self, message, answer_type):
        await self.peer.send(message)
        messages = await self.peer.until(answer_type, "error")
        self._take(messages)
        if messages[-1]["type"] == "error":
            raise Refused(messages[-1])
        return messages[-1]

    def _take(self, messages):
        for message in messages:
            if message["type"] == "event":
                assert message["seq"] == self.seq + 1
                self.events.append(message)
            if message["type"] in ("event", "snapshot"):
                self.state = patched(self.state, message["patch"])
            if message["type"] in ("event", "ready"):
                self.seq, self.at = message["seq"], message["at"]
