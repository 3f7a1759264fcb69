import asyncio

from sessionwire.storage import SqliteStore, StoreFailed


class WatchedStore(SqliteStore):
    """The real store, with its commits counted, and held back or failed on request."""

    def __init__(self, path):
        super().__init__(path)
        self.writes, self.loads, self.rows_read = [], [], []
        self.failure = None  # "before" or "after" the commit has happened.
        self.may_commit = asyncio.Event()
        self.may_commit.set()
        self.committing = asyncio.Event()
        self._written = asyncio.Event()

    def hold(self):
        self.may_commit.clear()
        self.committing.clear()

    async def load(self, session, known_rev=0):
        self.loads.append(session)
        return await super().load(session, known_rev)

    async def read_archive(self, session, lookup):
        rows = await super().read_archive(session, lookup)
        self.rows_read += rows
        return rows

    async def commit(self, writes, node):
        self.committing.set()
        await self.may_commit.wait()
        if self.failure == "before":
            raise StoreFailed("the disk is full")
        conflicts = await super().commit(writes, node)
        if self.failure == "after":
            raise StoreFailed("the answer was lost")
        self.writes.append(writes)
        self._written.set()
        return conflicts

    async def written(self, condition):
        """Wait until a write that meets the condition has been committed."""
        async with asyncio.timeout(20):
            while not any(condition(write) for writes in self.writes for write in writes):
                self._written.clear()
                await self._written.wait()


class Notified(asyncio.Queue):
    """A listener that queues its notifications."""

    def on_change(self, sessions):
        self.put_nowait(list(sessions))

    def on_erase(self, sessions):
        self.put_nowait({"erased": list(sessions)})

    def on_message(self, node, message):
        if not message.startswith(b'{"number"'):  # A node's presence.
            self.put_nowait((node, message))

    def on_reconnect(self):
        self.put_nowait("reconnected")

    def on_revocation(self, sub):
        self.put_nowait(sub)
