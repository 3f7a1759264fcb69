"""The parts of a running server, put together and taken down in order."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar

from sessionwire.protocol.encoding import check_session_id
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.runtime import Runtime, query_across_sessions
from sessionwire.runtime.jobs.runner import Runner
from sessionwire.session import threads
from sessionwire.transport.authentication import Auth, Authenticator
from sessionwire.transport.connections import Connections
from sessionwire.transport.http.calls import AddedRoute
from sessionwire.transport.http.routing import router
from sessionwire.transport.uvicorn_internals import server_of_lifespan

from .handlers import Handlers
from .invocation import invoke
from .local import SERVER, LocalSessions, check_not_in_hook
from .shutdown import Shutdown

T = TypeVar("T")


class Node:
    """A `Sessionwire` makes a new one for each lifespan."""

    def __init__(self, runtime: Runtime, auth: Auth | None, handlers: Handlers) -> None:
        self.loop = asyncio.get_running_loop()
        self.runtime = runtime
        self.connections = Connections(runtime, Authenticator(runtime, auth))
        self.sessions = LocalSessions(runtime)
        self.runner = Runner(runtime, partial(invoke, runtime, handlers))
        self.is_running = False

    @asynccontextmanager
    async def running(self, added_routes: Sequence[AddedRoute]) -> AsyncIterator[None]:
        async with self.runtime.running():
            self.routes = router(self.connections, added_routes, self.runner.waiters)
            grace = self.runtime.settings.shutdown_grace / 1000
            self.shutdown = Shutdown(self.runner, self.connections, grace)
            self.is_running = True
            try:
                with _start_up_objects_frozen():
                    yield
            except BaseException:
                self.shutdown.skip_grace()
                raise
            finally:
                await self.shutdown.run()
                self.is_running = False
                self.sessions.close()

    async def on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the server's loop, also from another thread's."""
        if threads.is_current(self.loop):
            return await work
        return await threads.wait(self.loop, threads.submit(self.loop, lambda: work))

    async def manage(self, work: Callable[..., Coroutine[Any, Any, T]], id: str, *args: Any) -> T:
        """Await `work(runtime, id, *args)`, which reads or replaces the whole session `id`."""
        check_session_id(id)
        check_not_in_hook(self.runtime, id)
        return await self.on_loop(work(self.runtime, id, *args))

    async def query(self, query: CrossSessionQuery) -> dict[str, Any]:
        return await self.on_loop(query_across_sessions(self.runtime, SERVER, query))


@contextmanager
def _start_up_objects_frozen() -> Iterator[None]:
    """A full collection would walk every imported module, and stall all streams for 0.1 s."""
    # Past this count the app has frozen them itself. Python 3.12 starts with a few frozen.
    if not server_of_lifespan() or gc.get_freeze_count() > 10_000:
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
