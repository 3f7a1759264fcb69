"""The sessions that are in memory, and the engine's start and end."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from cachetools import LRUCache, TTLCache

from sessionwire.kernel import InternalState, Registry
from sessionwire.kernel.access import Identity, is_profile
from sessionwire.kernel.session import Session, gone_mark
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import State
from sessionwire.records import ANY_REV, StoreDamaged, Write
from sessionwire.settings import HOUR, Settings
from sessionwire.storage import Sessions, Store, StoreFailed

from . import tombstones
from .budgets import Budget
from .clock import STEP_MS, NodeClock
from .committer import Committer
from .failures import store_errors
from .hooks import Hooks
from .live_session import LiveSession
from .metrics import Metrics
from .outbox import Flusher
from .peers import EVERYONE
from .presence import Presences
from .requests import Request, Subscriber
from .scheduler import Scheduler
from .watches import Watches

logger = logging.getLogger("sessionwire")

GONE_MS = 30 * 24 * HOUR

CLOCK_NOTE = "clock"


class Runtime:
    def __init__(
        self, store: Store, settings: Settings, clock: NodeClock, registry: Registry, hooks: Hooks
    ) -> None:
        self.store = store
        self.settings = settings
        self.clock = clock
        self.registry = registry
        self.hooks = hooks
        self.on_jobs: Callable[[State, InternalState], None] | None = None
        """Is shown a session after each commit. It may be ahead of the store."""
        self.node = secrets.token_urlsafe(6)
        self.metrics = Metrics(lambda: len(self._rooms))
        self.committer = Committer(store, self.node, clock, self.metrics)
        self.housekeeper = Scheduler(self)
        self.flusher = Flusher()
        self.presences = Presences(store.notifications, self.node, clock, registry)
        self.watches = Watches(store, clock)
        self.on_revoked: list[Callable[[str], None]] = []
        self._rooms: dict[str, LiveSession] = {}
        self._budgets: WeakValueDictionary[str, Budget] = WeakValueDictionary()
        self._reported: TTLCache[str, bool] = TTLCache(10_000, ttl=3600)
        self._newest_tokens: LRUCache[str, int] = LRUCache(50_000)  # When each was issued.
        self._running = False
        self.draining = False
        """The node is shutting down: it starts no job, and reports that it is not ready."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.store.open()
        self.store.notifications.subscribe(self.node, self)
        await self._resume_time()
        self._running = True
        self.housekeeper.start()
        self.presences.peers.start()
        try:
            yield
        finally:
            # Whatever was acknowledged is stored already, so there is nothing to write out.
            self._running = False
            await self.housekeeper.stop()
            await self.watches.stop()
            await self.presences.peers.stop()
            await self.committer.finished()
            rooms = list(self._rooms.values())
            for room in rooms:
                room.close(_stopping())
            await asyncio.gather(self.committer.finished(), *(room.stopped() for room in rooms))
            self.store.notifications.unsubscribe(self.node)
            await self.store.close()

    async def _resume_time(self) -> None:
        """The wall clock may have stepped back since the last run."""
        with suppress(StoreFailed, StoreDamaged):  # Then each session that is loaded tells.
            for newest in await self.store.list_sessions("", None, 1):
                self.clock.follow(newest.active)
                self.clock.latest(newest.at)
            await self.share_step_back()

    async def share_step_back(self) -> None:
        """Tell other nodes and later runs how far back the clock has stepped, or learn it."""
        stored = int(await self.store.read_metadata(CLOCK_NOTE) or 0)
        self.clock.follow_latest(stored)
        if self.clock.is_behind() and (own := self.clock.caught_up_at()) > stored + STEP_MS:
            await self.store.write_metadata(CLOCK_NOTE, b"%d" % own)

    def submit(self, request: Request) -> None:
        if not self._running:
            request.caller.answer(request, _stopping())
            return
        room = self._rooms.get(request.session)
        if room is None:
            room = self._rooms[request.session] = LiveSession(self, request.session)
        room.submit(request)

    def unsubscribe(self, session: str, subscriber: Subscriber) -> None:
        if room := self._rooms.get(session):
            room.subscribers.pop(subscriber, None)
            room.used_at = self.clock.steady()

    def loaded(self, session: str) -> Session | None:
        return room.session if (room := self._rooms.get(session)) else None

    def budget_of(self, sub: str) -> Budget:
        if not (budget := self._budgets.get(sub)):
            budget = self._budgets[sub] = Budget(sub, self.settings.subject_memory)
        return budget

    def forget(self, room: LiveSession) -> None:
        del self._rooms[room.session.id]
        room.closed = True
        if room.budget:
            room.budget.release(room)

    def unload_unused(self) -> None:
        now = self.clock.steady()
        for room in [room for room in self._rooms.values() if not room.subscribers]:
            if room.idle and now - room.used_at >= self.settings.unload_after:
                self.forget(room)

    def report_damage(self, session: str, damage: StoreDamaged) -> None:
        if session not in self._reported:
            self._reported[session] = True
            logger.error(
                "Session %s is damaged, and its data is left as it is: %s", session, damage
            )

    async def erase(self, session: str) -> None:
        """This takes no turn, so that it works on a session that can't be loaded.

        To the session's room it is like another node's commit: what is under way loses the race.
        """
        write = Write(session, ANY_REV, erase=True)
        if not is_profile(session):  # A subject can't choose another id for its profile.
            write.wake = self.clock.steady() + GONE_MS
            write.checkpoint = gone_mark(session, write.wake)
        with store_errors():
            try:
                async with self.store.lock(session) as locked:
                    await locked.commit([write, *await self._tombstone(locked, session)], self.node)
            finally:
                self.on_change([session])
            self.watches.erased(session)
            await self.store.scrub()

    async def _tombstone(self, store: Sessions, id: str) -> list[Write]:
        session = Session(id, self.settings)
        try:
            session.restore(await store.load(id))
            return await tombstones.writes_for(store, session, self.clock.steady())
        except StoreDamaged:
            return []

    async def revoke(self, sub: str) -> None:
        """End a subject's connections on every node, and the tokens that it has so far."""
        with store_errors():
            await self.share_step_back()
            # An issuer's clock may be ahead of ours.
            at = max(self.clock.latest(), self._newest_tokens.get(sub, 0))
            await self.store.revoke(sub, at, self.node)
        self.on_revocation(sub)

    async def is_revoked(self, who: Identity) -> bool:
        if who.issued_at is None:  # The app vouched for it just now.
            return False
        with store_errors():
            revoked_at = await self.store.revoked_at(who.sub)
        if revoked_at is not None and who.issued_at // 1000 <= revoked_at // 1000:
            return True
        self._newest_tokens[who.sub] = max(who.issued_at, self._newest_tokens.get(who.sub, 0))
        return False

    # The `Listener` of the store's notifications

    def on_revocation(self, sub: str) -> None:
        for callback in self.on_revoked:
            callback(sub)

    def on_message(self, node: str, message: bytes) -> None:
        self.presences.peers.hear(node, message)

    def on_reconnect(self) -> None:
        self.presences.peers.ask(EVERYONE)
        for room in self._rooms.values():
            room.doubt()

    def on_erase(self, sessions: Collection[str]) -> None:
        for session in sessions:
            if not tombstones.is_tombstone(session):
                self.watches.erased(session)
        self.on_change(sessions)

    def on_change(self, sessions: Collection[str]) -> None:
        for session in sessions:
            self.watches.changed(session)
            if room := self._rooms.get(session):
                room.changed_elsewhere()


def _stopping() -> SessionwireError:
    return SessionwireError("unavailable", "The server is shutting down.", 1000)
