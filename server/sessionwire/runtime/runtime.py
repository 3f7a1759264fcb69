"""The way in for requests: the sessions that are in memory, and the node's start and end."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager

from sessionwire.kernel.transaction import Environment
from sessionwire.logs import logger
from sessionwire.protocol.state import Audience
from sessionwire.storage import Store

from . import erasure
from .clock import NodeClock, SharedTime
from .failures import shutting_down, store_errors
from .hooks import Hooks
from .indexing import Indexer
from .live_session import LiveSession
from .node import Node
from .outbox import Flusher
from .presence import Presences
from .requests import AwaitableCaller, CheckpointRequest, Request
from .revocations import Revocations
from .scheduler import Scheduler
from .subscribers import Subscriber
from .ticker import Ticker


class Runtime(Node):
    def __init__(self, store: Store, env: Environment, clock: NodeClock, hooks: Hooks) -> None:
        super().__init__(store, env, clock, hooks)
        self._live: dict[str, LiveSession] = {}
        self._is_running = False
        self._time = SharedTime(store, clock)
        self._scheduler = Scheduler(self, self._time, self._live, self.submit)
        self.flusher = Flusher()
        self.ticker = Ticker()
        self.presences = Presences(store.notifications, self.node_id, clock, env.registry)
        self.revocations = Revocations(store, self.node_id, self._time)
        self.metrics.count_sessions = lambda: len(self._live)

    def submit(self, request: Request) -> None:
        if not self._is_running:
            request.caller.answer(request, shutting_down())
            return
        id = request.session
        if (live := self._live.get(id)) is None:
            live = LiveSession(self, id, self._scheduler.checkpoint_soon, self._live.__delitem__)
            self._live[id] = live
        live.submit(request)

    def unsubscribe(self, session: str, subscriber: Subscriber) -> None:
        if live := self._live.get(session):
            live.subscribers.remove(subscriber)
            live.used_at = self.clock.steady()

    def change_audience(self, session: str, subscriber: Subscriber, audience: Audience) -> bool:
        """Returns False if the subscriber gets nothing more until it subscribes again."""
        live = self._live.get(session)
        return live is not None and live.subscribers.change_audience(subscriber, audience)

    async def erase(self, session: str, starter: str | None = None) -> None:
        """This bypasses the session's queue, so that it works on one that can't be loaded.

        The live session sees it as another node's commit, and what is under way loses the race.
        """
        with store_errors():
            try:
                if not await erasure.erase(self, session, starter):
                    return
            finally:
                self.on_change([session])
            self.watches.erased(session)
            if notice := self.erase_notices.get(session):  # Its job needn't wait for a tick.
                self.submit(CheckpointRequest(AwaitableCaller(), notice))
            await self.store.scrub()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.store.open()
        self.store.notifications.subscribe(self.node_id, self)
        await self._time.resume()
        await (indexer := Indexer(self, self.on_change)).start()
        self._is_running = True
        peers = self.presences.peers
        work = (*self._scheduler.start(), *peers.start(), indexer.finish)
        loops = asyncio.create_task(_run_forever(*work))
        try:
            yield
        finally:
            # Whatever was acknowledged is stored already, so there is nothing to write out.
            self._is_running = False
            self._scheduler.stop()
            loops.cancel()
            await asyncio.wait([loops])
            await self.watches.stop()
            await peers.stop()
            await self.committer.finished()
            sessions = list(self._live.values())
            for live in sessions:
                live.close(shutting_down())
            await asyncio.gather(self.committer.finished(), *(live.stop() for live in sessions))
            self.store.notifications.unsubscribe(self.node_id)
            await self.store.close()

    # What other nodes did

    def on_change(self, sessions: Collection[str]) -> None:
        for session in sessions:
            self.watches.changed(session)
            if live := self._live.get(session):
                live.changed_elsewhere()

    def on_erase(self, sessions: Collection[str]) -> None:
        for session in sessions:
            if not erasure.is_tombstone(session):
                self.watches.erased(session)
        self.on_change(sessions)

    def on_revocation(self, sub: str) -> None:
        self.revocations.announce(sub)

    def on_message(self, node: str, message: bytes) -> None:
        self.presences.peers.receive(node, message)

    def on_reconnect(self) -> None:
        self.presences.peers.resync()
        for live in self._live.values():
            live.invalidate()


async def _run_forever(*loops: Callable[[], Awaitable[None]]) -> None:
    async def restart_on_error(loop: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await loop()
            except Exception:
                logger.exception("A background task failed, and starts again")
                await asyncio.sleep(1)

    async with asyncio.TaskGroup() as group:
        for loop in loops:
            group.create_task(restart_on_error(loop))
