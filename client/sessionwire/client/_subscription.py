"""One session on a connection: the `Backend` that turns its verbs into requests."""

import asyncio
import secrets
from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec

from sessionwire.protocol import Ack, SessionwireError, encoding
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.encoding import Args, Expect
from sessionwire.protocol.frames import Limits, Subscribe
from sessionwire.protocol.state import Audience
from sessionwire.session.replica import Replica
from sessionwire.session.session import Session
from sessionwire.session.signals import Signal

from ._outbox import Outbox, Request


class RequestIds:
    """Numbers one session's requests, so that the server applies each op at most once."""

    def __init__(self) -> None:
        self._name = secrets.token_urlsafe(9)
        self._ops = count(1)
        self._queries = count(1)

    def op_id(self) -> str:
        return f"#{self._name}:{next(self._ops)}"

    def query_id(self) -> str:
        return f"?{self._name}:{next(self._queries)}"


class Subscription:
    def __init__(
        self, session: str, ids: RequestIds, outbox: Outbox, limits: Limits, clock: Clock
    ) -> None:
        self.id = session
        self.loop = asyncio.get_running_loop()
        self.clock = clock
        self.replica = Replica(session)
        self.session = Session(self.replica, self)
        self.limits = limits
        self.ready = False
        """Whether the server has confirmed the subscription on this connection."""
        self.audience: Audience | None = None
        """The audience that the replica's content is for."""
        self._ids = ids
        self._outbox = outbox
        self._changed = Signal()
        self._close_reason: SessionwireError | None = None
        self._presence: bytes | None = None
        self._presence_sent: bytes | None = None
        self._presence_in_flight = False

    # Called by the Session

    def op(self, name: str, args: Args, expect: Expect | None) -> asyncio.Future[Ack]:
        message = self._message("op", name, args)
        if expect is not None:
            message["expect"] = encoding.encode_expect(expect, self.limits.depth)
        return self._request(self._ids.op_id(), message)

    def query(self, name: str, args: Args) -> asyncio.Future[Any]:
        message = self._message("query", name, args)
        return self._request(self._ids.query_id(), message)

    def start_ticks(self, flush: Callable[[], None]) -> bool:
        return False  # A stream joins the text that gathers during each round trip.

    def stop_ticks(self, flush: Callable[[], None]) -> None:
        pass

    def set_presence(self, data: Any) -> None:
        self._check_open()
        encoded = encoding.encode_presence(data, self.limits)
        message = {"type": "presence", "session": self.id, "data": encoded}
        self._presence = msgspec.json.encode(message)
        self._send_presence()

    def _message(self, kind: str, name: str, args: Args) -> dict[str, Any]:
        self._check_open()
        encoded = encoding.encode_args(args, self.limits.depth)
        encoding.check_size(f"This {kind}", len(encoded), self.limits.op_bytes)
        return {"type": kind, "session": self.id, kind: name, "args": encoded}

    def _request(self, id: str, message: dict[str, Any]) -> asyncio.Future[Any]:
        answer = self.loop.create_future()
        encoded = msgspec.json.encode(message | {"id": id})
        self._outbox.add(Request(id, encoded, self, answer))
        return answer

    def _check_open(self) -> None:
        if self._close_reason:
            raise SessionwireError(self._close_reason.code, self._close_reason.message)

    def _send_presence(self) -> None:
        # One update is in flight at a time, so quick changes skip stale values and don't queue.
        latest = self._presence
        if latest and latest != self._presence_sent and self.ready and not self._presence_in_flight:
            self._presence_sent, self._presence_in_flight = latest, True
            self._outbox.add(Request(("presence", self.id), latest, self))

    # Called by the protocol

    async def joined(self) -> Session:
        while not self._close_reason and self.replica.position is None:
            await self._changed.wait()
        self._check_open()
        return self.session

    def subscribe_request(self) -> Request:
        after = self.replica.position
        encoded = msgspec.json.encode(Subscribe(self.id, after, self.audience if after else None))
        return Request(("subscribe", self.id), encoded, self)

    def confirm(self) -> None:
        self._outbox.settle(("subscribe", self.id))
        self.ready = True
        self._send_presence()
        self._changed.notify()

    def confirm_presence(self) -> None:
        if self._outbox.settle(("presence", self.id)):
            self._presence_in_flight = False
            self._send_presence()

    def interrupt(self) -> None:
        self.ready = self._presence_in_flight = False
        self._presence_sent = None
        self.replica.interrupt()

    def end(self, reason: SessionwireError, *, requested: bool) -> None:
        """Later calls raise `reason`. So does `events()`, unless the app asked for this end."""
        self._close_reason = reason
        self.replica.end(None if requested else reason)
        self._changed.notify()
