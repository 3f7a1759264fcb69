"""The server as an app uses it: an ASGI app, and the place where handlers are registered."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import orjson
from msgspec.structs import asdict
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from sessionwire import logs
from sessionwire.features.custom import AppFeature
from sessionwire.features.forms.registration import registered_form
from sessionwire.features.timers import is_timer_name
from sessionwire.features.workflows.greeting import register_agent
from sessionwire.kernel import failed_jobs
from sessionwire.kernel.access import check_subject
from sessionwire.kernel.internal_state import DEFAULT_QUEUE
from sessionwire.kernel.lifecycle import TIMEOUT_EVENT
from sessionwire.kernel.registry import HandlerRegistry
from sessionwire.kernel.transaction import Environment
from sessionwire.protocol.amounts import Duration
from sessionwire.protocol.clock import Clock, SystemClock
from sessionwire.protocol.encoding import check_session_id
from sessionwire.protocol.ops import Role
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.queries import SessionsQuery, WorkflowsQuery
from sessionwire.protocol.state import Audience
from sessionwire.runtime import Runtime, copying
from sessionwire.runtime.clock import NodeClock
from sessionwire.runtime.copying import Copied
from sessionwire.runtime.hooks import Hooks, Proposal
from sessionwire.session import blocking, threads
from sessionwire.session.session import Session
from sessionwire.settings import ConfigurationError, Settings
from sessionwire.storage import SqliteStore, Store
from sessionwire.storage.encryption import with_encryption
from sessionwire.storage.locations import default_location, store_at
from sessionwire.transport import tokens
from sessionwire.transport.authentication import Auth
from sessionwire.transport.http.calls import AddedRoute, Call
from sessionwire.transport.http.routing import check_reachable

from .cache import Cache
from .features import built_in_features
from .handlers import Handlers, check_callable, check_names, check_options
from .node import Node
from .wrapping import WrappedApp, lifespan_of

logs.logger.addFilter(logs.withhold_messages)

T = TypeVar("T")
HandlerT = TypeVar("HandlerT", bound=Callable[[Any, Any], object])
EraseHandlerT = TypeVar("EraseHandlerT", bound=Callable[[str], object])
HookT = TypeVar("HookT", bound=Callable[[Proposal], object])


class Sessionwire:
    """A sync server. It authenticates with `auth`, a `secret` or a `jwks_url`, or is `open=True`.

    `store` is a SQLite file or a `postgresql://` URL, and `clock` is for tests. Every other keyword
    is a setting, and falls back on its `SESSIONWIRE_` variable. A wrong one raises
    `ConfigurationError`.

    Register handlers, hooks, features and routes before the server starts. The other methods work
    while it runs, from any thread of its process.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        *,
        auth: Auth | None = None,
        open: bool = False,
        clock: Clock | None = None,
        **settings: Any,
    ) -> None:
        self._settings = loaded = Settings.load(settings)
        _check_authentication(loaded, auth, open)
        store = store or default_location()
        if isinstance(store, str | os.PathLike):
            store = store_at(os.fspath(store), loaded.listen_url)
        self._store = with_encryption(store, loaded.encryption_key)
        self._is_shareable = not isinstance(store, SqliteStore)
        self._auth = auth
        self._is_open = open
        self._clock = clock or SystemClock()
        self._node_clock = NodeClock(self._clock)
        self._features, self._registry = built_in_features(), HandlerRegistry()
        self._handlers = Handlers(self._registry, loaded.max_running_jobs)
        self._hooks = Hooks()
        self._routes: list[AddedRoute] = []
        self._node: Node | None = None
        self._is_starting_wrapped_app = False
        self.cache = Cache(loaded.cache_entries, loaded.cache_ttl, self._clock)

    # Running

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """The server runs inside this block. An app that mounts it takes this as its lifespan."""
        if self._is_starting_wrapped_app:  # That app takes this as its lifespan too.
            yield
            return
        if self._node:
            raise RuntimeError("This server is running already. Enter its lifespan only once.")
        env = Environment(self._settings, self._features, self._registry)
        runtime = Runtime(self._store, env, self._node_clock, self._hooks)
        self._node = Node(runtime, self._auth, self._handlers)
        try:
            async with self._node.running(self._routes):
                yield
        finally:
            self._node = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self.lifespan)(scope, receive, send)
        else:
            node = self._running_node()
            node.shutdown.note_request(scope)
            await node.routes(scope, receive, send)

    def wrap(self, app: Callable[..., Any], prefix: str) -> ASGIApp:
        """An ASGI app that serves this under `prefix`, and `app` elsewhere, with both lifespans.

        The lifespan of `app` can use sessions, and handlers run only between its start and its end.
        """
        if not prefix.strip("/"):
            raise ValueError('The prefix must name a path, such as "/sync".')
        mount = Mount("/" + prefix.strip("/"), self)
        return WrappedApp(mount, app, lambda _: self._lifespan_around(app))

    @asynccontextmanager
    async def _lifespan_around(self, app: Callable[..., Any]) -> AsyncIterator[Any]:
        """The app's lifespan can use sessions, and handlers run only while the app is up."""
        async with self.lifespan(), AsyncExitStack() as stack:
            node = self._running_node()
            node.runner.pause()
            self._is_starting_wrapped_app = True
            try:
                state = await stack.enter_async_context(lifespan_of(app))
            finally:
                self._is_starting_wrapped_app = False
            stack.push_async_callback(node.shutdown.run)
            node.runner.resume()
            yield state or None

    # Registering

    def feature(
        self, name: str, state_type: type[T], *, audience: Audience = "user"
    ) -> AppFeature[T]:
        """Add `state[name]` to every session. Its type is a dataclass or a Pydantic model.

        Every field of the type needs a default. A Pydantic model is stored under its aliases, with
        its computed fields. Numbers lie within ±2^53, and values nest `max_depth` levels. Profile
        sessions have the feature too.

        With the audience "staff", users and viewers get neither that key nor its events, and its
        ops are not activity.
        """
        return AppFeature(self._features, name, state_type, audience)

    def reply(self, handler: HandlerT) -> HandlerT:
        """Call `handler(session, message)` whenever a user writes, retries or responds.

        There is one reply handler, and profile sessions don't call it. In it, `stream()` sets
        `replyTo`, and so does `add_message` for an `assistant` or a `component`. Once its last
        message has ended, a crash doesn't make it run again.

        After a response, `message` is the assistant's message that asked, and `stream()` continues
        it. Several of its parts may be `responded` by then, so see to them all. If a crash cut the
        handler off after the response, that message is `interrupted`, and `stream()` starts a new
        one with copies of the parts that asked. Each part's `state` shows how far the first run
        got.

        A handler that waits in `reply.response()` goes on when the response comes. After a restart,
        the response calls it anew. The same goes for a plain function that was cut off because over
        1,000 threads were waiting on its node.
        """
        self._handlers.set_reply(handler)
        return handler

    def on(
        self, *events: str, retries: int = 0, queue: str = DEFAULT_QUEUE
    ) -> Callable[[HandlerT], HandlerT]:
        """Call `handler(session, event)` after each event with one of these names.

        A crash can make it run twice. `event.key` is the same on every try and in every queue, and
        no other event has it, even after a restore. No timer removes values from the state before
        the handler has run, though a queue that keeps failing delays that by a day at most. While
        the store is failing, the handler's writes wait.

        If it raises, it runs again up to `retries` times, and then staff get `job-failed`. If that
        was a `form-submitted` handler, the form reopens after the event's other jobs, if it is
        still `submitted`.

        Each `queue` of a session is ordered by itself, and waits for no other. The default one also
        has the replies. Stored jobs follow a handler that a deploy moves to another queue. A node
        runs up to 200 plain functions of each queue at once, in threads.

        In a profile session, a user's op whose event has handlers is `forbidden`, unless that event
        is `preferences-updated`.
        """
        check_options(retries, queue)
        known = [name for feature in self._features.all for name in feature.events]
        timers = [name for name in events if isinstance(name, str) and is_timer_name(name)]
        known += [TIMEOUT_EVENT, failed_jobs.EVENT, *timers]
        check_names("on", events, known, ", or a timer's: timer-NAME")

        def register(handler: HandlerT) -> HandlerT:
            for event in dict.fromkeys(events):
                self._handlers.add(event, handler, queue, retries)
            return handler

        return register

    def on_erase(self, handler: EraseHandlerT) -> EraseHandlerT:
        """Call `handler(session_id)` after a session is erased or expires, until it succeeds."""
        self._handlers.add_for_erase(handler)
        return handler

    def before(self, *ops: str) -> Callable[[HookT], HookT]:
        """Call `hook(proposal)` before each client's op with one of these names, or any for "*".

        The hook may change `proposal.args`, which must still pass the rules for the sender's role,
        or raise `SessionwireError` to refuse the op. A code that would make the client resend or
        leave becomes `forbidden`. Any other exception, a return value or taking longer than
        `hook_timeout` is logged, and refuses the op as `damaged`. A plain function runs in a
        thread.
        """
        check_names("before", ops, [*self._features.ops, "*"])

        def register(hook: HookT) -> HookT:
            check_callable(hook, "op")
            self._hooks.registered.append((ops, self._handlers.as_async_hook(hook)))
            return hook

        return register

    def add_route(
        self, method: str, path: str, handler: Callable[[Call], Awaitable[object]]
    ) -> None:
        """Serve `await handler(call)` beside the HTTP API, behind the same guards.

        Its result is sent as JSON, `None` as 204, and a Starlette `Response` as it is. A
        `SessionwireError` becomes the API's usual refusal. Any other exception is logged, and sent
        as `damaged`.
        """
        if self._node:
            raise ConfigurationError("Add routes before the server starts.")
        route = AddedRoute(method.upper(), path, handler)
        check_reachable(route, self._routes)
        self._routes.append(route)

    def register_form(self, form_type: str, schema: Mapping[str, Any] | type) -> None:
        """Give this `formType` a JSON Schema, or a Pydantic model. Clients can't replace it."""
        form = registered_form(form_type, schema, self._settings)
        self._features.by_name["forms"].definitions[form_type] = form

    def register_agent(
        self,
        name: str,
        *,
        title: str | None = None,
        commands: Mapping[str, str] | Sequence[str] = (),
        quick: Sequence[str] = (),
    ) -> None:
        """What greetings say of an agent. `commands` are names, or names with descriptions."""
        agents = self._features.by_name["workflows"].definitions
        register_agent(agents, name, title, commands, quick)

    # Using it

    async def session(self, session_id: str) -> Session:
        """A live copy of a session, with every right. It lasts while anything refers to it."""
        node = self._running_node()
        return await node.on_loop(node.sessions.open(session_id))

    def blocking_session(self, session_id: str) -> blocking.Session:
        """The same for threads and synchronous routes."""
        node = self._running_node()
        return blocking.Session(threads.call(node.loop, lambda: node.sessions.open(session_id)))

    async def sessions(
        self,
        prefix: str = "",
        *,
        label: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
        unread: bool = False,
        assignee: str | None = None,
        unassigned: bool = False,
        waiting: bool = False,
    ) -> dict[str, Any]:
        """`{"sessions": [summary], "cursor"}`, most recently active first.

        `unread` goes by the read mark of the admin `server`, which a handler's `mark_read()` moves.
        """
        query = SessionsQuery(prefix, label, cursor, limit, unread, assignee, unassigned, waiting)
        return await self._running_node().query(convert(asdict(query), SessionsQuery, "sessions"))

    async def workflows(self, prefix: str = "") -> dict[str, Any]:
        """The commonest command sequences and hand-overs, and each command's success rate."""
        query = convert({"prefix": prefix}, WorkflowsQuery, "workflows")
        return await self._running_node().query(query)

    async def export_session(self, session_id: str) -> dict[str, Any]:
        """One JSON document with the state, every message and the completed forms."""
        document = await self._running_node().manage(copying.export_session, session_id)
        return dict(orjson.loads(document))

    async def import_session(self, session_id: str, document: Mapping[str, Any] | bytes) -> Copied:
        """Fill an unused id from an export or an AIOX session, or from the bytes of either."""
        file = document if isinstance(document, bytes) else orjson.dumps(document)
        return await self._running_node().manage(copying.import_session, session_id, file)

    async def fork(
        self, session_id: str, *, to: str | None = None, up_to: str | None = None
    ) -> Copied:
        """Copy a session into an unused id, up to and including a message if one is named."""
        check_session_id(session_id)
        check_session_id(to := copying.fork_id(session_id) if to is None else to)
        return await self._running_node().manage(copying.fork, session_id, to, up_to)

    async def erase(self, session_id: str) -> None:
        """Remove a session for good. Its id answers `gone` for 30 days."""
        await self._running_node().manage(Runtime.erase, session_id)

    async def idle(self, session_id: str) -> None:
        """Wait until the session has no handler running, queued or due for a retry.

        After an erase on this node, it waits for the erase handlers.
        """
        check_session_id(session_id)
        node = self._running_node()
        await node.on_loop(node.runner.idle(session_id))

    def token(
        self,
        sub: str,
        role: Role = "user",
        sessions: Sequence[str] | None = None,
        ttl: Duration = "1h",
    ) -> str:
        """Sign a token. By default it grants a user their own prefix, and staff every session."""
        if self._settings.secret is None:
            raise ConfigurationError("Signing a token needs a secret.")
        return tokens.mint(self._settings.secret, sub, role, sessions, ttl, self._node_clock)

    async def revoke(self, sub: str) -> None:
        """End a subject's connections, and the tokens that it has been given so far."""
        check_subject(sub)
        node = self._running_node()
        await node.on_loop(node.runtime.revocations.revoke(sub))

    def _running_node(self) -> Node:
        if not (self._node and self._node.is_running):
            raise RuntimeError(
                "sessionwire is not running: a mounted app gets no lifespan of its own. Add it to "
                "yours, as in FastAPI(lifespan=wire.lifespan), or use wire.wrap(app, prefix) on a "
                "server that runs lifespans, such as uvicorn."
            )
        return self._node


def _check_authentication(settings: Settings, auth: Auth | None, open: object) -> None:
    if not isinstance(open, bool):
        raise ConfigurationError(f"open is {open!r}, but must be True or False.")
    if open == bool(auth or settings.secret or settings.jwks_url):
        raise ConfigurationError(
            "Choose one way in: tokens (secret=, jwks_url= or their SESSIONWIRE_ variables), "
            "your own auth= function, or open=True to let in everyone on this machine."
        )
    if settings.secret is not None:
        tokens.check_secret(settings.secret)
    elif settings.guests:
        raise ConfigurationError("Guests need a secret, which signs their tokens.")
    if auth:
        check_callable(auth, "request", "token")
        if "*" in settings.origins:
            raise ConfigurationError(
                "With auth, the origin * would let any site use your visitors' cookies. "
                "List the origins instead."
            )
