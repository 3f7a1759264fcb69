"""The client's side of the protocol, across any number of sockets. Nothing here does I/O.

The connection calls `hello`, sends the outbox's frames, passes the server's to `receive`, and calls
`connection_lost` when the socket is gone. `receive` raises when the socket must be dropped.
"""

import asyncio
import logging
from itertools import count
from typing import Any, Literal, cast
from weakref import WeakValueDictionary

import msgspec

from sessionwire.protocol import Ack, ErrorCode, Event, SessionwireError, frames
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.encoding import check_prefix, check_session_id, decode_frame, encode_args
from sessionwire.protocol.errors import CLOSING, quote
from sessionwire.protocol.frames import Presence, Ready, Snapshot, Welcome
from sessionwire.protocol.queries import CrossSessionQuery, SessionsQuery
from sessionwire.protocol.state import Audience, audience_of
from sessionwire.session.backend import arguments
from sessionwire.session.signals import Latest

from ._outbox import Outbox, Request
from ._subscription import RequestIds, Subscription
from ._watch import CATCH_UP_SESSIONS, Watch

logger = logging.getLogger("sessionwire.client")

Status = Literal["connecting", "connected", "closed"]


class ClientProtocol:
    def __init__(self, clock: Clock) -> None:
        self.loop = asyncio.get_running_loop()
        self.clock = clock
        self.status: Latest[Status] = Latest("connecting")
        self.outbox = Outbox()
        self.welcome: Welcome | None = None
        """The latest welcome, which may be from an earlier socket."""
        self._audience: Audience | None = None
        self._close_reason: Exception | None = None
        self._subscriptions: dict[str, Subscription] = {}
        # Sessions that were left. The server may send their messages until `unsubscribed`.
        self._leaving: set[str] = set()
        # Unanswered ops keep their session's counter alive, so that a rejoin continues it and
        # the server can't apply those ops after newer ones.
        self._request_ids: WeakValueDictionary[str, RequestIds] = WeakValueDictionary()
        self._watches: dict[str, Watch] = {}
        self._ids = (f"?{number}" for number in count(1))

    # Called for the app

    def join(self, session: str) -> Subscription:
        check_session_id(session)
        welcome = self.welcomed()
        if self._close_reason:
            raise self._close_reason
        if session not in self._subscriptions:
            ids = self._request_ids.setdefault(session, RequestIds())
            subscription = Subscription(session, ids, self.outbox, welcome.limits, self.clock)
            self._subscriptions[session] = subscription
            if self.status.value == "connected" and session not in self._leaving:
                self.outbox.add(subscription.subscribe_request())
        return self._subscriptions[session]

    def leave(self, session: str) -> None:
        if not (subscription := self._subscriptions.pop(session, None)):
            return
        reason = SessionwireError("invalid", f"The session {session} was left. Open it again.")
        subscription.end(reason, requested=True)
        if self.status.value == "connected" and session not in self._leaving:
            self._leaving.add(session)
            encoded = msgspec.json.encode(frames.Unsubscribe(session))
            self.outbox.add(Request(("unsubscribe", session), encoded, subscription))

    def query_across_sessions(self, query: CrossSessionQuery) -> asyncio.Future[Any]:
        args = encode_args(arguments(query), self.welcomed().limits.depth)
        return self._ask({"type": "query", "query": query.name, "args": args})

    def erase(self, session: str) -> asyncio.Future[Any]:
        check_session_id(session)
        return self._ask({"type": "erase", "session": session})

    def _ask(self, message: dict[str, Any]) -> asyncio.Future[Any]:
        if self._close_reason:
            raise self._close_reason
        id, answer = next(self._ids), self.loop.create_future()
        self.outbox.add(Request(id, msgspec.json.encode(message | {"id": id}), None, answer))
        return answer

    def watch(self, prefix: str) -> Watch:
        check_prefix(prefix)
        if self._close_reason:
            raise self._close_reason
        watch = Watch(next(self._ids), prefix)
        self._watches[watch.id] = watch
        if self.status.value == "connected":
            self.outbox.add(watch.request())
        return watch

    def unwatch(self, id: str) -> None:
        if self._watches.pop(id, None) and self.status.value == "connected":
            # `unwatch` goes ahead of the queue, so a watch that is still queued must be dropped.
            self.outbox.discard(lambda request: request.key == id)
            self.outbox.add_urgent(msgspec.json.encode(frames.Unwatch(id)))

    def welcomed(self) -> Welcome:
        assert self.welcome, "a Client exists only after the first welcome"
        return self.welcome

    def close(self, reason: SessionwireError, *, requested: bool) -> None:
        if self._close_reason:
            return
        self._close_reason = reason
        self.status.set("closed", final=True)
        for request in self.outbox.discard(lambda _: True):
            request.fail(reason)
        while self._subscriptions:
            self._subscriptions.popitem()[1].end(reason, requested=requested)
        while self._watches:
            self._watches.popitem()[1].end(None if requested else reason)

    # Called by the connection

    def hello(self, token: str | None) -> None:
        self.outbox.add_urgent(msgspec.json.encode(frames.Hello(token)))

    def ping(self) -> None:
        self.outbox.add_urgent(msgspec.json.encode(frames.Ping()))

    def connection_lost(self) -> None:
        self.status.set("connecting")
        self.outbox.rewind()
        self._leaving.clear()
        for subscription in self._subscriptions.values():
            subscription.interrupt()

    def receive(self, frame: bytes) -> None:
        for message in decode_frame(frame):
            match message:
                case Event() | Snapshot() | Ready() | Presence():
                    self._on_update(message)
                case Ack():
                    self._on_ack(message)
                case frames.Result() if request := self.outbox.settle(message.id):
                    request.succeed(message.value)
                case frames.SummaryChanged() if watch := self._watches.get(message.id):
                    watch.receive(message)
                case frames.Error():
                    self._on_error(message)
                case frames.Unsubscribed():
                    self._on_unsubscribed(message.session)
                case Welcome():
                    self._on_welcome(message)

    def _on_welcome(self, welcome: Welcome) -> None:
        if self.welcome and welcome.sub != self.welcome.sub:
            # The outbox is closed until this check, so no write went out as the new subject.
            error = SessionwireError(
                "unauthorized",
                f"This client belongs to {quote(self.welcome.sub)}, but the new token is for "
                f"{quote(welcome.sub)}. Connect again to change who is signed in.",
            )
            self.close(error, requested=False)
            raise error
        self.welcome, self._audience = welcome, audience_of(welcome.role)
        for subscription in self._subscriptions.values():
            subscription.limits = welcome.limits
        if self.status.value == "connecting":
            resubscribes = [each.subscribe_request() for each in self._subscriptions.values()]
            rewatches = [watch.request() for watch in self._watches.values()]
            self.outbox.open(welcome.limits, resubscribes + rewatches)
            for watch in self._watches.values():
                recent = SessionsQuery(watch.prefix, limit=CATCH_UP_SESSIONS)
                watch.catch_up(self.query_across_sessions(recent))
            self.status.set("connected")

    def _on_update(self, message: Event | Snapshot | Ready | Presence) -> None:
        if not (subscription := self._active_subscription(message.session)):
            return
        if isinstance(message, (Event, Ready)):
            subscription.audience = self._audience
        subscription.replica.receive(message)
        if isinstance(message, Ready):
            subscription.confirm()
        elif isinstance(message, Presence) and self.welcomed().connection in message.set:
            subscription.confirm_presence()

    def _on_ack(self, ack: Ack) -> None:
        if (request := self.outbox.settle(ack.id)) and request.owner:
            request.owner.replica.when_applied(ack.seq, lambda: request.succeed(ack))

    def _on_error(self, message: frames.Error) -> None:
        # A code from a newer server passes through as it is.
        code = cast(ErrorCode, message.code)
        error = SessionwireError(code, message.message, message.retry_after)
        if code in CLOSING:
            raise error  # A request that the error names is resent after reconnecting.
        if message.id is not None:
            if request := self.outbox.settle(message.id):
                request.fail(error)
            if watch := self._watches.pop(message.id, None):
                watch.end(error)
        elif message.session is None:
            if self.status.value == "connecting":
                raise error
            logger.warning("The server refused a message: %s", error)
        elif subscription := self._active_subscription(message.session):
            self._on_session_error(subscription, error)

    def _on_session_error(self, subscription: Subscription, error: SessionwireError) -> None:
        if subscription.ready and error.code in ("invalid", "too_large"):
            logger.warning("The server refused the presence in %s: %s", subscription.id, error)
            subscription.confirm_presence()
            return
        del self._subscriptions[subscription.id]
        subscription.end(error, requested=False)
        # Ops need no subscription and get their own answers, but must not recreate an erased one.
        for request in self.outbox.discard(
            lambda r: r.is_about(subscription.id) and (error.code == "gone" or not r.answer)
        ):
            request.fail(error)

    def _on_unsubscribed(self, session: str) -> None:
        if session in self._leaving:
            self._leaving.remove(session)
            for kind in ("subscribe", "presence", "unsubscribe"):
                self.outbox.settle((kind, session))
            if rejoined := self._subscriptions.get(session):
                self.outbox.add(rejoined.subscribe_request())

    def _active_subscription(self, session: str) -> Subscription | None:
        return None if session in self._leaving else self._subscriptions.get(session)
