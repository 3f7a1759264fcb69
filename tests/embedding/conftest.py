import asyncio

import pytest

from harness import ManualClock
from sessionwire.storage import SqliteStore, StoreFailed
from sessionwire.storage.locations import store_at


class Unreliable:
    """A node's view of a store. Frozen, the node gets no further than its next commit."""

    def __init__(self, store):
        self._store, self.awake = store, asyncio.Event()
        self.awake.set()
        self.is_down = False

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def commit(self, writes, node):
        await self.awake.wait()
        if self.is_down:
            raise StoreFailed("the store is down")
        return await self._store.commit(writes, node)


@pytest.fixture
async def node(serve, any_store):
    """Starts another node on one store. They all share the wall clock's start, and no more."""
    shared, start, views = None, ManualClock().wall, []
    if not isinstance(any_store, str):
        shared = SqliteStore(any_store)

    async def node(setup=None, later=0, **settings):
        views.append(Unreliable(shared or store_at(any_store)))
        clock = ManualClock()
        clock.wall = start + later * 1000
        return await serve(views[-1], clock=clock, setup=setup, **settings)

    yield node
    for view in views:
        view.is_down = False
        view.awake.set()
