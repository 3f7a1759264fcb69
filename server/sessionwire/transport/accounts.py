"""What one subject may use of a node, across all its sockets, streams and requests."""

import asyncio
import math
from collections.abc import Callable, Collection
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from sessionwire.kernel.access import Identity, is_trusted
from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.runtime import Request, Runtime, query_across_sessions
from sessionwire.settings import KIB, MIB

from .token_bucket import TokenBucket

# How much may be in the engine at once. A read weighs a lot because its answer can be large.
IN_FLIGHT = MIB
OP_WEIGHT = IN_FLIGHT // 512
QUERY_WEIGHT = IN_FLIGHT // 16
STATE_WEIGHT = IN_FLIGHT // 3 + 1
SESSIONS_IN_FLIGHT = 4  # Each may have to be loaded, and that cost is known only afterwards.

TIME_SHARE = 0.5
TIME_BURST_SECONDS = 0.1
LONGEST_REST_SECONDS = 5  # A frozen process or a slow store is not the subject's doing.

SMALL_BYTES = 16 * KIB  # A client that holds no more is never held up by the others' bytes.
MAX_ARRIVING_BYTES = 16 * MIB
MAX_UNSENT_BYTES = 32 * MIB
BACKLOGS = 12  # Times `max_backlog_bytes`.
MAX_STRANGERS = 2000

POLL_SECONDS = 0.05
REMEMBERED_SUBJECTS = 10_000  # One that is forgotten starts again with a full burst.


class Client:
    """A socket, an event stream or an HTTP request, with what it holds."""

    __slots__ = ()

    def arriving_bytes(self) -> int:
        """Of a frame or a body that has not been taken up yet."""
        return 0

    def waiting_bytes(self) -> int:
        """Of messages that wait for their turn."""
        return 0

    def unsent_bytes(self) -> int:
        return 0

    def backlog_bytes(self) -> int:
        """The part of the unsent bytes that it didn't ask for."""
        return 0

    def subscriptions(self) -> Collection[str]:
        return ()

    def presences(self) -> int:
        return 0

    def watches(self) -> int:
        return 0

    def abort(self) -> None:
        """Drop it at once, with all that it holds."""


class Account:
    """Time that is spent inside `with account:` is charged to it.

    That is real time, whatever the server's clock says, since it is what the others wait for.
    """

    def __init__(self, runtime: Runtime, sub: str) -> None:
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._sub = sub
        self.clients: dict[Client, None] = {}  # Oldest first.
        self.listing = asyncio.Lock()
        self._pace = TokenBucket(settings.rate, settings.burst, runtime.clock)
        self._turns = 0
        self._in_flight = 0
        self._sessions_in_flight: dict[str, int] = {}
        self._arriving: dict[Client, int] = {}  # Oldest first, and none of the small.
        self._rests_until = 0.0
        self._depth = 0
        self._began = 0.0
        self._waiters: dict[Callable[[], object], None] = {}
        self._poll: asyncio.Handle | None = None
        self._is_woken = False
        self._next_turn: Cancellable | None = None

    def add(self, client: Client) -> None:
        if len(self.clients) >= (limit := self._settings.max_connections):
            raise SessionwireError(
                "rate_limited",
                f"A subject can have {limit} sockets, streams and requests open. Close one first.",
                5000,
            )
        self.clients[client] = None

    def remove(self, client: Client) -> None:
        self.clients.pop(client, None)
        self._arriving.pop(client, None)
        self.wake()

    # Time

    def __enter__(self) -> None:
        if not self._depth:
            self._began = perf_counter()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.spend(perf_counter() - self._began)

    def spend(self, seconds: float) -> None:
        now = perf_counter()
        start = max(self._rests_until, now - seconds - TIME_BURST_SECONDS)
        self._rests_until = min(start + seconds / TIME_SHARE, now + LONGEST_REST_SECONDS)

    def has_time(self) -> bool:
        now = perf_counter()
        if self._depth:
            self.spend(now - self._began)
            self._began = now
        return now >= self._rests_until

    # The rate

    def take_turn(self) -> bool:
        """If there is none, the waiters are woken when there is."""
        if (seconds := self._pace.take()) and not self._next_turn:
            self._next_turn = self._runtime.clock.call_later(seconds, self._on_turn)
        self._turns += not seconds
        return not seconds

    def require_turn(self) -> None:
        if seconds := self._pace.take():
            raise SessionwireError(
                "rate_limited",
                f"A subject may send {self._settings.rate} messages, requests or ops a second.",
                math.ceil(seconds * 1000),
            )

    def _on_turn(self) -> None:
        self._next_turn = None
        self.wake()

    # The engine

    def may_submit(self, session: str) -> bool:
        busy = self._sessions_in_flight
        return self._in_flight < IN_FLIGHT and (len(busy) < SESSIONS_IN_FLIGHT or session in busy)

    def submit(self, request: Request) -> None:
        """The caller times this call, and passes the request to `settle` when it is answered."""
        request.sub = self._sub
        self._in_flight += request.weight
        busy = self._sessions_in_flight
        busy[request.session] = busy.get(request.session, 0) + 1
        self._runtime.submit(request)
        self._rests_until -= request.cost / TIME_SHARE  # Or this part would be charged twice.

    def settle(self, request: Request) -> None:
        self._in_flight -= request.weight
        busy = self._sessions_in_flight
        busy[request.session] -= 1
        if not busy[request.session]:
            del busy[request.session]
        self.spend(request.cost)
        self.wake()

    # Memory

    def note_arriving(self, client: Client) -> None:
        if (size := client.arriving_bytes()) > SMALL_BYTES and client in self.clients:
            self._arriving[client] = size
        else:
            self._arriving.pop(client, None)

    def may_receive(self, client: Client) -> bool:
        """The oldest may always go on, or unfinished frames could wait for each other."""
        arriving = self._arriving
        return client not in arriving or (
            (sum(arriving.values()) < MAX_ARRIVING_BYTES or client is next(iter(arriving)))
            and self.may_queue()
        )

    def may_queue(self) -> bool:
        # More than one window, so that a single client past its own is told so.
        return sum(each.waiting_bytes() for each in self.clients) < 2 * self._settings.window_bytes

    def may_read(self, holder: Client | None = None) -> bool:
        """A `holder` keeps what it has read until it has read more, so the largest may go on."""
        sizes = [each.unsent_bytes() for each in self.clients]
        return sum(sizes) < MAX_UNSENT_BYTES or bool(holder and holder.unsent_bytes() >= max(sizes))

    def is_behind(self) -> bool:
        backlog = sum(each.backlog_bytes() for each in self.clients)
        return backlog > BACKLOGS * max(self._settings.max_backlog_bytes, MIB)

    def check_room_for(self, session: str) -> None:
        """Tabs that follow the same session share one place."""
        limit = self._settings.max_subscriptions
        each = [client.subscriptions() for client in self.clients]
        if sum(map(len, each)) < limit or any(session in sessions for sessions in each):
            return
        if len(set().union(*each)) >= limit:
            raise SessionwireError(
                "too_large", f"A subject can be in {limit} sessions. Unsubscribe from one first."
            )

    # Waiting

    def wait(self, retry: Callable[[], object]) -> None:
        """Call this once, when there may be room again."""
        self._waiters[retry] = None
        if not self._poll:  # Nothing signals that time has passed, or that a socket has drained.
            rest = self._rests_until - perf_counter()
            seconds = max(rest, 0.001) if rest > 0 else POLL_SECONDS
            self._poll = asyncio.get_running_loop().call_later(seconds, self._retry)

    async def until(self, has_room: Callable[[], bool] = lambda: True) -> None:
        while not (self.has_time() and has_room()):
            retry = asyncio.Event()
            self.wait(retry.set)
            await retry.wait()

    def wake(self) -> None:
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
            turns = self._turns
            retry()
            if self._turns != turns:
                served.append(retry)
        for retry in served:  # Whoever has had something goes to the back of the line.
            if retry in waiters:
                waiters[retry] = waiters.pop(retry)


class Strangers(Account):
    """The sockets that are not known to be anyone's yet.

    The honest can't be told from the others, but they are quick. So a newcomer is never refused,
    and the oldest makes room for it.
    """

    def add(self, client: Client) -> None:
        self.clients[client] = None
        if len(self.clients) > MAX_STRANGERS:
            self._evict(next(iter(self.clients)))

    def note_arriving(self, client: Client) -> None:
        super().note_arriving(client)
        while client in self._arriving and sum(self._arriving.values()) > MAX_ARRIVING_BYTES:
            self._evict(next(iter(self._arriving)))

    def may_receive(self, client: Client) -> bool:
        return True

    def _evict(self, client: Client) -> None:
        self.remove(client)
        client.abort()


class Accounts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.strangers = Strangers(runtime, "")
        self._in_use: WeakValueDictionary[str, Account] = WeakValueDictionary()
        # Connecting again must not bring a new burst.
        self._recent: LRUCache[str, Account] = LRUCache(REMEMBERED_SUBJECTS)

    def of(self, who: Identity) -> Account | None:
        """A trusted role has no limits, and so no account."""
        if is_trusted(who):
            return None
        self._recent[who.sub] = account = self.named(who.sub)
        return account

    def named(self, sub: str) -> Account:
        if not (account := self._in_use.get(sub)):
            account = self._in_use[sub] = Account(self._runtime, sub)
        return account


async def survey_for(
    account: Account | None, runtime: Runtime, who: Identity, query: CrossSessionQuery
) -> dict[str, Any]:
    """One at a time for a subject, and it pays for the store's time too."""
    if not account:
        return await query_across_sessions(runtime, who, query)
    async with account.listing:
        await account.until(account.may_read)
        began = perf_counter()
        try:
            return await query_across_sessions(runtime, who, query)
        finally:
            account.spend(perf_counter() - began)
