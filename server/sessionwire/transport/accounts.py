"""The limits per subject: its share of a node, across all its sockets, streams and requests.

Services and admins have no limits, and so no account.
"""

import asyncio
from collections.abc import Callable, Collection
from time import perf_counter
from weakref import WeakValueDictionary

from cachetools import LRUCache

from sessionwire.kernel.access import Identity, is_trusted
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError
from sessionwire.runtime import Outbox, Request, Runtime
from sessionwire.settings import KIB, MIB

from .rate_limits import TokenBucket, rate_limited

# The total weight of unanswered requests. A read weighs a lot because its answer can be large.
MAX_IN_FLIGHT = MIB
OP_WEIGHT = MAX_IN_FLIGHT // 512
QUERY_WEIGHT = MAX_IN_FLIGHT // 16
STATE_WEIGHT = MAX_IN_FLIGHT // 3 + 1
MAX_SESSIONS_IN_FLIGHT = 4  # A session may need loading, and that cost is known only afterwards.

TIME_SHARE = 0.5
TIME_BURST_SECONDS = 0.1
MAX_THROTTLE_SECONDS = 5  # A frozen process or a slow store is not the subject's fault.

SMALL_BYTES = 16 * KIB  # A client that holds no more than this never waits for memory.
MAX_ARRIVING_BYTES = 16 * MIB
MAX_UNSENT_BYTES = 32 * MIB
MAX_BACKLOGS = 12  # Times `max_backlog_bytes`.
MAX_UNAUTHENTICATED = 2000

POLL_SECONDS = 0.05
MAX_RECENT_SUBJECTS = 10_000  # A forgotten subject starts again with a full burst.


class Client:
    """A socket, an event stream or an HTTP request. Its account adds up what it holds."""

    who: Identity | None = None
    account: "Account | None" = None
    outbox: Outbox | None = None
    subscriptions: Collection[str] = ()
    presences: Collection[str] = ()
    watches: Collection[str] = ()

    def move_to(self, account: "Account | None") -> None:
        """Raise, and change nothing, if the account has too many clients."""
        if account is not self.account:
            if account:
                account.add(self)
            if self.account:
                self.account.remove(self)
            self.account = account
            if self.outbox:
                self.outbox.account = account

    def arriving_bytes(self) -> int:
        """The size so far of an incomplete frame or body."""
        return 0

    def queued_bytes(self) -> int:
        """The size of the messages that were received and not yet handled."""
        return 0

    def unsent_bytes(self) -> int:
        return self.outbox.unsent_bytes if self.outbox else 0

    def backlog_bytes(self) -> int:
        """The unsent bytes that are live events, as opposed to answers."""
        return self.outbox.backlog_bytes if self.outbox else 0

    def abort(self) -> None:
        """Drop the client at once, and free what it holds."""

    def end(self, error: SessionwireError) -> None:
        """Serve the client no further, and tell it why."""

    def shut_down(self) -> None:
        """The server is stopping."""


class Account:
    """The time spent inside `with account:` is charged to the subject.

    That is real time, not the server's clock, because real time is what other subjects wait for.
    """

    def __init__(self, runtime: Runtime, sub: str) -> None:
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._sub = sub
        self.clients: dict[Client, None] = {}  # Oldest first.
        self.cross_session_lock = asyncio.Lock()
        self._bucket = TokenBucket(settings.rate, settings.burst, runtime.clock)
        self._tokens_taken = 0
        self._refill_timer: Cancellable | None = None
        self._in_flight = 0
        self._sessions_in_flight: dict[str, int] = {}
        self._arriving: dict[Client, int] = {}  # Oldest first. Only those past `SMALL_BYTES`.
        self._throttled_until = 0.0
        self._nesting = 0
        self._entered_at = 0.0
        self._waiters: dict[Callable[[], object], None] = {}
        self._poll: asyncio.Handle | None = None
        self._is_woken = False

    def add(self, client: Client) -> None:
        if len(self.clients) >= (limit := self._settings.max_connections):
            raise rate_limited(
                f"A subject can have {limit} sockets, streams and requests open. Close one first.",
                5,
            )
        self.clients[client] = None

    def remove(self, client: Client) -> None:
        self.clients.pop(client, None)
        self._arriving.pop(client, None)
        self._wake()

    # The share of the server's time

    def __enter__(self) -> None:
        if not self._nesting:
            self._entered_at = perf_counter()
        self._nesting += 1

    def __exit__(self, *_: object) -> None:
        self._nesting -= 1
        if not self._nesting:
            self.charge(perf_counter() - self._entered_at)

    def charge(self, seconds: float) -> None:
        now = perf_counter()
        start = max(self._throttled_until, now - seconds - TIME_BURST_SECONDS)
        self._throttled_until = min(start + seconds / TIME_SHARE, now + MAX_THROTTLE_SECONDS)

    def has_time(self) -> bool:
        now = perf_counter()
        if self._nesting:
            self.charge(now - self._entered_at)
            self._entered_at = now
        return now >= self._throttled_until

    # The rate of messages

    def try_count_message(self) -> bool:
        """Return False if the subject is past its rate. Waiters are woken once it no longer is."""
        if (seconds := self._bucket.take()) and not self._refill_timer:
            self._refill_timer = self._runtime.clock.call_later(seconds, self._on_refill)
        self._tokens_taken += not seconds
        return not seconds

    def count_message(self) -> None:
        """Raise if the subject is past its rate."""
        if seconds := self._bucket.take():
            rule = f"A subject may send {self._settings.rate} messages, requests or ops a second."
            raise rate_limited(rule, seconds)

    def _on_refill(self) -> None:
        self._refill_timer = None
        self._wake()

    # Requests in flight

    def may_submit(self, session: str) -> bool:
        busy = self._sessions_in_flight
        return self._in_flight < MAX_IN_FLIGHT and (
            len(busy) < MAX_SESSIONS_IN_FLIGHT or session in busy
        )

    def submit(self, request: Request) -> None:
        """`Runtime.submit`, counted. The caller times this call, and later calls `answered`."""
        request.sub = self._sub
        self._in_flight += request.weight
        busy = self._sessions_in_flight
        busy[request.session] = busy.get(request.session, 0) + 1
        self._runtime.submit(request)
        # `answered` charges the whole cost, and the caller has timed this part of it too.
        self._throttled_until -= request.cost / TIME_SHARE

    def answered(self, request: Request) -> None:
        self._in_flight -= request.weight
        busy = self._sessions_in_flight
        busy[request.session] -= 1
        if not busy[request.session]:
            del busy[request.session]
        self.charge(request.cost)
        self._wake()

    # Memory

    def note_arriving(self, client: Client) -> None:
        if (size := client.arriving_bytes()) > SMALL_BYTES and client in self.clients:
            self._arriving[client] = size
        else:
            self._arriving.pop(client, None)

    def may_receive(self, client: Client) -> bool:
        # The oldest sender is exempt from the total, or incomplete frames could deadlock.
        arriving = self._arriving
        return client not in arriving or (
            (sum(arriving.values()) < MAX_ARRIVING_BYTES or client is next(iter(arriving)))
            and self.may_queue()
        )

    def may_queue(self) -> bool:
        # Two windows, so that a lone client past its window gets the error and is not just stalled.
        return sum(each.queued_bytes() for each in self.clients) < 2 * self._settings.window_bytes

    def may_read(self, holder: Client | None = None) -> bool:
        """A `holder` frees earlier reads only after this one, so the largest holder is exempt."""
        sizes = [each.unsent_bytes() for each in self.clients]
        return sum(sizes) < MAX_UNSENT_BYTES or bool(holder and holder.unsent_bytes() >= max(sizes))

    def is_behind(self) -> bool:
        backlog = sum(each.backlog_bytes() for each in self.clients)
        return backlog > MAX_BACKLOGS * max(self._settings.max_backlog_bytes, MIB)

    def check_subscription(self, session: str) -> None:
        """A session counts once, however many of the subject's tabs follow it."""
        limit = self._settings.max_subscriptions
        each = [client.subscriptions for client in self.clients]
        if sum(map(len, each)) < limit or any(session in sessions for sessions in each):
            return
        if len(set().union(*each)) >= limit:
            raise SessionwireError(
                "too_large", f"A subject can be in {limit} sessions. Unsubscribe from one first."
            )

    # Waiting for room

    def wait(self, retry: Callable[[], object]) -> None:
        """Call `retry` once, when there may be room again."""
        self._waiters[retry] = None
        if not self._poll:  # Nothing signals that time has passed, or that a socket has drained.
            remaining = self._throttled_until - perf_counter()
            seconds = max(remaining, 0.001) if remaining > 0 else POLL_SECONDS
            self._poll = asyncio.get_running_loop().call_later(seconds, self._retry)

    async def until(self, has_room: Callable[[], bool] = lambda: True) -> None:
        """Wait until the subject has time, and `has_room` holds."""
        while not (self.has_time() and has_room()):
            retry = asyncio.Event()
            self.wait(retry.set)
            await retry.wait()

    def _wake(self) -> None:
        if self._waiters and not self._is_woken:
            self._is_woken = True
            asyncio.get_running_loop().call_soon(self._retry)

    def _retry(self) -> None:
        if self._poll:
            self._poll.cancel()
        self._poll, self._is_woken = None, False
        waiters, served = self._waiters, []
        for retry in list(waiters):
            if not self.has_time():
                self.wait(retry)
                break
            del waiters[retry]
            taken = self._tokens_taken
            retry()
            if self._tokens_taken != taken:
                served.append(retry)
        for retry in served:  # Round robin: a waiter that got a message through goes last.
            if retry in waiters:
                waiters[retry] = waiters.pop(retry)


class UnauthenticatedAccount(Account):
    """Shared by all sockets whose hello has not been accepted yet.

    Honest clients can't be told from abusive ones, but they finish quickly. So a new socket is
    never refused, and the oldest is dropped to make room.
    """

    def add(self, client: Client) -> None:
        self.clients[client] = None
        if len(self.clients) > MAX_UNAUTHENTICATED:
            self._drop(next(iter(self.clients)))

    def note_arriving(self, client: Client) -> None:
        super().note_arriving(client)
        while client in self._arriving and sum(self._arriving.values()) > MAX_ARRIVING_BYTES:
            self._drop(next(iter(self._arriving)))

    def may_receive(self, client: Client) -> bool:
        return True

    def _drop(self, client: Client) -> None:
        self.remove(client)
        client.abort()


class Accounts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.unauthenticated = UnauthenticatedAccount(runtime, "")
        self._in_use: WeakValueDictionary[str, Account] = WeakValueDictionary()
        # Keeps idle accounts alive, so that connecting again brings no new burst.
        self._recent: LRUCache[str, Account] = LRUCache(MAX_RECENT_SUBJECTS)

    def of(self, who: Identity) -> Account | None:
        if is_trusted(who):
            return None
        self._recent[who.sub] = account = self.of_subject(who.sub)
        return account

    def of_subject(self, sub: str) -> Account:
        if not (account := self._in_use.get(sub)):
            account = self._in_use[sub] = Account(self._runtime, sub)
        return account
