"""The sessions that the app has open in this process."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from sessionwire.runtime import Runtime
from sessionwire.session import threads
from sessionwire.session.replica import Replica
from sessionwire.session.session import Session

from .local import LocalBackend, check_not_deciding

T = TypeVar("T")


class LocalSessions:
    """Callers share a session for as long as any of them holds it."""

    def __init__(self, runtime: Runtime) -> None:
        self.loop = asyncio.get_running_loop()
        self._runtime = runtime
        self._open: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._backends: WeakKeyDictionary[Replica, LocalBackend] = WeakKeyDictionary()

    async def open(self, session_id: str) -> Session:
        check_not_deciding(self._runtime, session_id)
        session = self._open.get(session_id)
        if session is None or session._replica.events.ended:
            replica = Replica(session_id)
            backend = self._backends[replica] = LocalBackend(self._runtime, replica)
            await backend.join()
            session = self._open[session_id] = Session(replica, backend)
        else:
            # Another node may have written since this replica's last event.
            await session.recent_context(0)
        return session

    def open_blocking(self, session_id: str) -> Session:
        return threads.call(self.loop, lambda: self.open(session_id))

    async def on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the server's loop, also from another thread's."""
        if threads.is_current(self.loop):
            return await work
        return await threads.wait(self.loop, threads.submit(self.loop, lambda: work))

    def close(self) -> None:
        for backend in list(self._backends.values()):
            backend.close()
