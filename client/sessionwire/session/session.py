"""A session as an app sees it: its state, its events, and a verb for each op and query."""

from collections.abc import AsyncIterator, Callable, Mapping
from datetime import datetime
from typing import Any, Literal, TypeVar

from msgspec import UNSET, UnsetType

from sessionwire.protocol import Ack, Event, Message, SessionwireError, State, ops, queries
from sessionwire.protocol.agents import Greeting
from sessionwire.protocol.amounts import Duration
from sessionwire.protocol.encoding import Args, Expect, encode_value
from sessionwire.protocol.frames import Member
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience, MessageType

from .backend import Backend, Pending, listed, new_id, read, refuse, start, write
from .handles import ComponentHandle, FormHandle
from .replica import Replica
from .stream import Stream
from .threads import require_current
from .times import duration_ms, instant_ms

T = TypeVar("T")


class Session:
    """A live copy of one session, from `Client.session`.

    Writes apply in the order of the calls. Once a write is awaited, it is durable and `state` shows
    it; a refusal raises `SessionwireError`. A write's `expect` is a list of `(path, value)` that
    must all hold, or it is refused as a `conflict`.

    A value can be, or contain, a dataclass or a Pydantic model, which is sent as an object under
    its aliases. NaN, an infinity, a number beyond ±2^53 and a lone surrogate are `invalid`.

    Writes and queries also work from another thread's event loop. Streams, iterators and
    `set_presence` raise `RuntimeError` there, and `state` may change while you read it.
    """

    def __init__(self, replica: Replica, backend: Backend) -> None:
        self._replica = replica
        self._backend = backend

    def __repr__(self) -> str:
        return f"<Session {self.id} at seq {self.seq}>"

    @property
    def id(self) -> str:
        return self._replica.session

    @property
    def state(self) -> State:
        """The copy itself, which changes as events arrive. Read it, and never write to it."""
        return self._replica.state

    @property
    def seq(self) -> int:
        """The number of the last event that `state` includes."""
        return self._replica.seq

    def events(self) -> AsyncIterator[Event]:
        """Every event from this call on, in order. A gap raises `EventsMissed`.

        Each call has a buffer of its own, of 16 MiB. By the time that you see an event, `state`
        includes it, and maybe later ones. The iterator ends when the session is left or the client
        closes, and raises `SessionwireError` if the session is erased or access is lost.
        """
        require_current(self._backend.loop, "events()")
        return self._replica.events.listen(self._replica)

    def form(self, form_id: str) -> FormHandle:
        return FormHandle(form_id, self._replica, self._backend)

    def component(self, component_id: str) -> ComponentHandle:
        return ComponentHandle(component_id, self._replica, self._backend)

    # Messages

    def stream(
        self,
        *,
        message_id: str | None = None,
        reply_to: str | None = None,
        metadata: Object | None = None,
        resume: str | None = None,
    ) -> Stream:
        """Write an assistant's message in an `async with` block, or `resume` a waiting one."""
        return Stream(self._replica, self._backend, message_id, reply_to, metadata, resume)

    def add_message(
        self,
        type: MessageType,
        content: str | Object | None = None,
        *,
        message_id: str | None = None,
        parts: list[Object] | None = None,
        reply_to: str | None = None,
        metadata: Object | None = None,
        streaming: bool = False,
        audience: Audience = "user",
        expect: Expect | None = None,
    ) -> Pending[str]:
        """Add a message, and give back its id. A `system` message for `"staff"` is a note."""
        # The client makes the id, since the ack of a resent op wouldn't name one the server made.
        chosen = new_id() if message_id is None else message_id
        op = ops.MessageAdd(type, content, chosen, parts, reply_to, metadata, streaming, audience)
        added = write(self._backend, op, expect)

        async def message_id_when_added() -> str:
            await added
            return chosen

        return message_id_when_added()

    def append_text(
        self,
        message_id: str,
        text: str,
        *,
        part_id: str | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Extend a streaming message, or one of its parts. A `conflict` means it was stopped."""
        return write(self._backend, ops.MessageAppend(message_id, text, part_id), expect)

    def set_part(
        self, message_id: str, part: Object, *, expect: Expect | None = None
    ) -> Pending[Ack]:
        """Give an open message a new part, or a new version of one."""
        return write(self._backend, ops.MessagePart(message_id, part), expect)

    def end_message(
        self,
        message_id: str,
        status: Literal["done", "failed", "waiting"] = "done",
        *,
        metadata: Object | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Finish a stream, or with `waiting`, hold it for a person's answer."""
        return write(self._backend, ops.MessageEnd(message_id, status, metadata), expect)

    def resume_message(self, message_id: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Take a `waiting` message back to `streaming`."""
        return write(self._backend, ops.MessageResume(message_id), expect)

    def cancel_message(self, message_id: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Cut one open message short, keeping its text."""
        return write(self._backend, ops.MessageCancel(message_id), expect)

    def stop(self, *, expect: Expect | None = None) -> Pending[Ack]:
        """The Stop button: cancel every open message, and the answers yet to begin."""
        return write(self._backend, ops.MessageCancel(), expect)

    def respond(
        self,
        message_id: str,
        part_id: str,
        value: Any,
        *,
        reason: str | None = None,
        error: str | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Give a person's answer to an `awaiting` part, or a client tool's output or `error`."""
        op = ops.MessageRespond(message_id, part_id, value, reason=reason, error=error)
        return write(self._backend, op, expect)

    def retry_message(
        self,
        message_id: str,
        content: str | Object | None = None,
        *,
        parts: list[Object] | None = None,
        metadata: Object | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Ask again in a new version of this message, edited or as it is."""
        op = ops.MessageRetry(message_id, content, parts, metadata=metadata)
        return write(self._backend, op, expect)

    def switch_message(
        self, message_id: str, version: int, *, expect: Expect | None = None
    ) -> Pending[Ack]:
        """Make another version of this message current, with what followed it."""
        return write(self._backend, ops.MessageSwitch(message_id, version), expect)

    def update_message(
        self,
        message_id: str,
        content: str | Object | None = None,
        *,
        metadata: Object | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Edit a message. `metadata` is merged."""
        return write(self._backend, ops.MessageUpdate(message_id, content, metadata), expect)

    def react(self, message_id: str, value: Any, *, expect: Expect | None = None) -> Pending[Ack]:
        """React to a message, or with `None`, withdraw the reaction."""
        return write(self._backend, ops.MessageReact(message_id, value), expect)

    def remove_message(self, message_id: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Delete a message, also from the history."""
        return write(self._backend, ops.MessageRemove(message_id), expect)

    # The session as a whole

    def update_context(
        self, updates: Object, *, audience: Audience = "user", expect: Expect | None = None
    ) -> Pending[Ack]:
        """Merge at every depth. `None` removes a key. For staff it goes in `staffContext`."""
        return write(self._backend, ops.ContextUpdate(updates, audience), expect)

    def update_preferences(self, updates: Object, *, expect: Expect | None = None) -> Pending[Ack]:
        """Merge at every depth. `None` removes a key."""
        return write(self._backend, ops.PreferencesUpdate(updates), expect)

    def update(
        self,
        *,
        title: str | UnsetType | None = UNSET,
        labels: list[str] | UnsetType | None = UNSET,
        assignee: str | UnsetType | None = UNSET,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Change those that are given. `None` removes one."""
        return write(self._backend, ops.SessionUpdate(title, labels, assignee), expect)

    def clear(self, *, expect: Expect | None = None) -> Pending[Ack]:
        """Empty the session and its history. Preferences stay."""
        return write(self._backend, ops.SessionClear(), expect)

    def mark_read(self, seq: int | None = None, *, expect: Expect | None = None) -> Pending[Ack]:
        """Record that this subject has read up to `seq`, by default all that `state` shows."""
        return write(self._backend, ops.SessionRead(self.seq if seq is None else seq), expect)

    # Timers

    def schedule(
        self,
        name: str,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        every: Duration | None = None,
        data: Object | None = None,
        key: str | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Have the event `name` happen later. It replaces the timer with this `key`, or name.

        `after` and `every` are seconds, a `timedelta`, or text such as "10m", and `after` runs on
        through a step of the clock. `at` needs a time zone and goes by the server's clock, and a
        past time fires at once.

        `every` is at least 100 ms, and by itself also gives the first delay. A repeating timer
        keeps its rhythm, and adds no job to a queue in which an earlier turn still waits.
        """
        try:
            delay, period = duration_ms("after", after), duration_ms("every", every)
            instant = instant_ms("at", at)
        except SessionwireError as refusal:
            return refuse(refusal)
        if delay is None and instant is None:
            delay = period
        op = ops.TimerSet(name if key is None else key, name, delay, instant, period, data)
        return write(self._backend, op, expect)

    def unschedule(self, key: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Delete a timer, if it is still there."""
        return write(self._backend, ops.TimerCancel(key), expect)

    # Agent workflows

    def activate_agent(self, agent: str, *, expect: Expect | None = None) -> Pending[Ack]:
        """Make this agent the current one."""
        return write(self._backend, ops.AgentActivate(agent), expect)

    def record_command(
        self,
        agent: str,
        command: str,
        *,
        success: bool | None = None,
        result: Any = None,
        error: str | None = None,
        expect: Expect | None = None,
    ) -> Pending[Ack]:
        """Unless `success` says otherwise, a command with an `error` failed."""
        op = ops.CommandRecord(agent, command, success, result, error)
        return write(self._backend, op, expect)

    def undo_command(self, *, expect: Expect | None = None) -> Pending[Ack]:
        """Take the newest command that still counts out of greetings and patterns."""
        return write(self._backend, ops.CommandUndo(), expect)

    def greeting(self, agent: str) -> Pending[Greeting]:
        """What to tell this agent as it starts. Asking doesn't activate it."""
        return read(self._backend, queries.GreetingQuery(agent))

    # Queries

    async def history(
        self, *, before: str | None = None, limit: int = 50, notes: bool = False
    ) -> list[Message]:
        """The last `limit` messages, or those before the one with this id; oldest first.

        Fewer than `limit` means that there are no more. Staff get each message with its staff
        parts, and with `notes` the notes among them.
        """
        messages: list[Message] = []
        while True:
            # Large messages make the server end a page early.
            query = queries.HistoryQuery(before, limit - len(messages), notes)
            page = await read(self._backend, query)
            messages[:0] = page["messages"]
            if not (page["more"] and page["messages"] and len(messages) < limit):
                return messages
            before = messages[0]["id"]

    async def read_version(self, message_id: str, version: int) -> list[Message]:
        """One version of a message, with what followed it, without making it current."""
        messages: list[Message] = []
        while True:
            after = messages[-1]["id"] if messages else None
            page = await read(self._backend, queries.VersionQuery(message_id, version, after))
            messages += page["messages"]
            if not page["more"]:
                return messages

    def recent_context(self, count: int = 10, *, notes: bool = False) -> Pending[Object]:
        """A digest of the last `count` messages and of the context, for a prompt."""
        return read(self._backend, queries.RecentContextQuery(count, notes))

    def completed_forms(self, cursor: int | None = None) -> Pending[Object]:
        """A page of them, newest first, as `{forms, cursor}`."""
        return read(self._backend, queries.CompletedFormsQuery(cursor))

    # By name. Only the server knows which names exist.

    def op(
        self, name: str, args: Args | None = None, *, expect: Expect | None = None
    ) -> Pending[Ack]:
        """Send any op, such as one of the app's own."""
        send = _checking_names(self._backend.op)
        return start(self._backend.loop, send, name, args or {}, listed(expect))

    def query(self, name: str, args: Args | None = None) -> Pending[Any]:
        return start(self._backend.loop, _checking_names(self._backend.query), name, args or {})

    # Presence

    @property
    def presence(self) -> Mapping[str, Member]:
        """Who is here, by connection. Only those who call `set_presence` see and are seen."""
        return self._replica.presence.value

    async def presence_updates(self) -> AsyncIterator[Mapping[str, Member]]:
        """`presence` now and after changes. A slow consumer skips to the newest."""
        require_current(self._backend.loop, "presence_updates()")
        async for members in self._replica.presence.updates():
            yield members

    def set_presence(self, data: Any) -> None:
        """Show `data` to the others. It isn't stored, so there is nothing to await."""
        require_current(self._backend.loop, "set_presence()")
        self._backend.set_presence(data)


def _checking_names(request: Callable[..., T]) -> Callable[..., T]:
    """For a request whose name and keys come from the app, and so may not be valid JSON text."""

    def checked(name: str, args: Args, *rest: Any) -> T:
        encode_value("name", name, 0)
        encode_value("args", list(args), 1)
        return request(name, args, *rest)

    return checked
