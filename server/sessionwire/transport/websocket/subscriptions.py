"""What one connection follows: sessions, their presence, and watches on their summaries."""

from collections.abc import Callable, Collection

from msgspec.json import encode

from sessionwire.kernel.access import Identity, is_granted
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import SendPresence, Subscribe, Watch
from sessionwire.protocol.state import Audience
from sessionwire.runtime import Runtime, SubscribeRequest
from sessionwire.runtime.requests import SubscribingCaller

from ..access import presence_data, subscribe_request
from ..accounts import Client

PRESENCES_PER_SUBSCRIPTION = 4  # A subject's limit, as a multiple of `max_subscriptions`.
MAX_WATCHES = 32  # A watch can match every session, so it costs far more than a subscription.
MAX_WATCHES_PER_SUBJECT = 4 * MAX_WATCHES


class Subscriptions:
    def __init__(
        self, runtime: Runtime, client: Client, subscriber: SubscribingCaller, connection_id: str
    ) -> None:
        self._runtime = runtime
        self._client = client
        self._subscriber = subscriber
        self._id = connection_id
        self.sessions: dict[str, SubscribeRequest] = {}
        self._presences: dict[str, None] = {}
        self._watches: dict[str, tuple[Watch, Callable[[], None]]] = {}
        client.subscriptions = self.sessions
        client.presences, client.watches = self._presences, self._watches

    def subscribe(self, who: Identity, message: Subscribe) -> SubscribeRequest:
        session, account = message.session, self._client.account
        # Catching up a second time would repeat events that this connection has had live.
        after = None if session in self.sessions else message.after
        request = subscribe_request(self._subscriber, who, session, after, message.audience)
        self._check_room(session, self.sessions)
        if account:
            account.check_subscription(session)
        self.sessions[session] = request
        return request

    def set_presence(self, who: Identity, message: SendPresence) -> None:
        session, data = message.session, presence_data(self._runtime, who, message)
        self._check_room(session, self._presences)
        if (account := self._client.account) and session not in self._presences:
            limit = PRESENCES_PER_SUBSCRIPTION * self._runtime.settings.max_subscriptions
            if sum(len(client.presences) for client in account.clients) >= limit:
                raise SessionwireError(
                    "too_large", f"A subject's presence can be in {limit} places. Leave one first."
                )
        self._presences[session] = None
        self._runtime.presences.set(session, self._id, who, data, self._subscriber.outbox)

    def leave(self, session: str) -> bool:
        """Return True if the session was subscribed to. The caller then tells the runtime."""
        if session in self._presences:
            del self._presences[session]
            self._runtime.presences.leave(session, self._id)
        return self.sessions.pop(session, None) is not None

    def not_granted(self, who: Identity) -> list[str]:
        return [each for each in {*self.sessions, *self._presences} if not is_granted(who, each)]

    def change_audience(self, audience: Audience) -> list[str]:
        """Returns the sessions that have to be subscribed to again, for a snapshot."""
        change = self._runtime.change_audience
        return [each for each in self.sessions if not change(each, self._subscriber, audience)]

    def watch(self, who: Identity, message: Watch) -> None:
        account = self._client.account
        total = sum(len(client.watches) for client in account.clients) if account else 0
        is_full = len(self._watches) >= MAX_WATCHES or total >= MAX_WATCHES_PER_SUBJECT
        if is_full and message.id not in self._watches:
            raise SessionwireError(
                "too_large",
                f"A connection can have {MAX_WATCHES} watches, and a subject "
                f"{MAX_WATCHES_PER_SUBJECT}. Unwatch one first.",
            )
        self.unwatch(message.id)
        head, outbox = {"type": "summary", "id": message.id}, self._subscriber.outbox
        stop = self._runtime.watches.add(
            who, message.prefix, lambda summary: outbox.put(encode(head | summary))
        )
        self._watches[message.id] = message, stop

    def unwatch(self, id: str) -> None:
        if id in self._watches:
            _, stop = self._watches.pop(id)
            stop()

    def restart_watches(self, who: Identity) -> None:
        """A watch matches by the grants that it started with, and a new token may have others."""
        for message, _ in list(self._watches.values()):
            self.watch(who, message)

    def close(self) -> None:
        for session in [*self.sessions, *self._presences]:
            if self.leave(session):
                self._runtime.unsubscribe(session, self._subscriber)
        for id in list(self._watches):
            self.unwatch(id)

    def _check_room(self, session: str, joined: Collection[str]) -> None:
        limit = self._runtime.settings.max_subscriptions
        if session not in joined and len(joined) >= limit:
            raise SessionwireError(
                "too_large", f"A connection can be in {limit} sessions. Unsubscribe from one first."
            )
