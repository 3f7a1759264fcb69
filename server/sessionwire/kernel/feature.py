"""The interface between the kernel and a feature. Built-in features and an app's own both use it.

`Tx` is the `Transaction`, as the feature types it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

from sessionwire.protocol.ops import Object, Op
from sessionwire.protocol.patch import Path
from sessionwire.protocol.queries import Query, SessionsQuery
from sessionwire.protocol.state import STAFF_KEYS, Audience, State
from sessionwire.records import RowKey

from .internal_state import InternalState, Job, QueueState, empty_internal_state

Tx = TypeVar("Tx")

NewEvent = tuple[str, Object]
"""The name and the data of an event. Its patch is in the transaction."""


class Timer(NamedTuple):
    deadline: int
    fire: Callable[[Any], NewEvent | None]
    """Takes a transaction, and has to end the timer or move it into the future."""
    series: str = ""
    """Names a timer that repeats, so that its turns don't pile up in a queue of jobs."""
    queues: Collection[str] = ()
    """Where its event gets jobs if no running node has a handler for it."""


class Aggregate(Protocol):
    """Computes the answer to a query about many sessions."""

    def wants(self, summary: Object) -> bool: ...

    def add(self, state: State, internal: Any) -> None: ...

    def result(self) -> Object: ...


class ForeignFormat(NamedTuple):
    """Another program's file that can be imported."""

    description: str
    matches: Callable[[Object], bool]
    read: Callable[[Any, Object], None]


class Replies(Protocol):
    """What the job queue asks of the feature that has a reply handler and waits for people."""

    response_event: str
    """The name of the event in which a person responds to a waiting handler."""

    def id_in(self, event: NewEvent) -> str:
        """What a response is about."""

    def wants_reply_to(self, tx: Any, event: NewEvent) -> str | None:
        """The id of what the reply handler should answer because of this event, if anything."""

    def argument_of(self, tx: Any, job: Job) -> Any:
        """What the reply handler is called with, or None if the reply is no longer wanted."""

    def is_waiting(self, state: State, id: str) -> bool: ...

    def is_run_waiting(self, state: State, internal: Any, queue: QueueState) -> bool:
        """Whether the queue's running job has asked a person, and writes nothing else."""

    def has_replied(self, tx: Any) -> bool:
        """Whether the running reply job has done its work, and so must not run again."""

    def on_interrupt(self, tx: Any, queue: QueueState) -> NewEvent | None: ...

    def on_failure(self, tx: Any, queue: QueueState, error: str) -> NewEvent | None: ...


def _nothing(*_: Any) -> Any:
    return None


def _defined(hooks: Iterable[Callable[..., None]]) -> list[Callable[..., None]]:
    return [hook for hook in hooks if hook is not _nothing]


@dataclass(frozen=True, slots=True)
class Feature(Generic[Tx]):
    name: str
    ops: Mapping[type[Op], Callable[[Tx, Any], NewEvent | None]]
    """Each op's rule. A rule returns None if the op changes nothing."""
    events: Collection[str]
    """The names that `@wire.on` accepts."""
    queries: Mapping[type[Query], Callable[[Tx, Any], Any]] = field(default_factory=dict)
    aggregates: Mapping[type[Query], Callable[[], Aggregate]] = field(default_factory=dict)
    definitions: dict[str, Any] = field(default_factory=dict)
    """What the app has registered with the feature, by name."""

    # State
    audience: Audience = "user"
    """Who gets the state's key of the feature's name."""
    internal_state: Callable[[], Mapping[str, Any]] = dict
    """The feature's keys of the internal state, with their defaults."""
    summarize: Callable[[Object, State, Any], None] = _nothing
    """Adds to a summary, from the state and the internal state. Users get it too."""
    timers: Callable[[Tx], Iterable[Timer]] = lambda _: ()

    # The archive
    row_kinds: Collection[str] = ()
    read_archived: Callable[[Tx, Path], Any] = _nothing
    """The value that a path of the state had before it was archived, for `expect`."""
    new_row: Callable[[Op], RowKey | None] = _nothing
    """The row that an op will check for and rarely find, so that a batch can be checked at once."""

    # The session's life
    on_wake: Callable[[Tx], None] = _nothing
    """The session gets its first event, or its first after going idle."""
    on_interaction: Callable[[Tx], None] = _nothing
    """A feature has reported that a person did something."""
    on_clear: Callable[[Tx], None] = _nothing
    """The session is cleared, even if it has no content and so gets no event."""
    on_timeout: Callable[[Tx], None] = _nothing
    holds_sensitive: Callable[[Tx], bool] = lambda _: False
    """Whether `scrub` may have work to do. Only then does a profile session time out."""
    scrub: Callable[[Tx], None] = _nothing
    """Takes the feature's sensitive values out of the state and the archive."""

    # Jobs
    replies: Replies | None = None
    on_job_failure: Mapping[str, Callable[[Tx, Job], NewEvent | None]] = field(default_factory=dict)
    """By event name: how to tell the person that its handler failed."""
    profile_events: Collection[str] = ()
    """The events with which a user may start a job in their profile session."""

    # Copies
    export: Callable[[Tx], Object] = lambda _: {}
    """The feature's keys of an export, which has the whole state already."""
    restore: Callable[[Tx, Object], int] = lambda *_: 0
    """Checks the feature's part of an export, fills a session, and returns the highest rank."""
    truncate: Callable[[Object, str], None] = _nothing
    """Cuts an export off after the item with this id, for a fork."""
    foreign_formats: Collection[ForeignFormat] = ()


class Features:
    """A server's features, with an index of their ops and queries."""

    replies: Replies

    def __init__(self, features: Iterable[Feature[Any]]) -> None:
        self.by_name: dict[str, Feature[Any]] = {}
        self.all = self.by_name.values()
        self.ops: dict[str, type[Op]] = {}
        self.queries: dict[str, type[Query]] = {SessionsQuery.name: SessionsQuery}
        self.op_rules: dict[type[Op], Callable[[Any, Any], NewEvent | None]] = {}
        self.query_rules: dict[type[Query], Callable[[Any, Any], Any]] = {}
        self.aggregates: dict[type[Query], Callable[[], Aggregate]] = {}
        self.staff_keys = set(STAFF_KEYS)
        for feature in features:
            self.register(feature)

    def register(self, feature: Feature[Any]) -> None:
        """Add a feature, or index it again after it has gained an op."""
        self.by_name[feature.name] = feature
        self.ops |= {op.name: op for op in feature.ops}
        self.queries |= {query.name: query for query in (*feature.queries, *feature.aggregates)}
        self.op_rules |= feature.ops
        self.query_rules |= feature.queries
        self.aggregates |= feature.aggregates
        # Most ops call these, so leave out the features that have none.
        self.on_interaction = _defined(each.on_interaction for each in self.all)
        self._summarizers = _defined(each.summarize for each in self.all)
        if feature.audience == "staff":
            self.staff_keys.add(feature.name)
        if feature.replies:
            self.replies = feature.replies

    def empty_internal_state(self) -> InternalState:
        defaults: Object = dict(empty_internal_state())
        for feature in self.all:
            defaults |= feature.internal_state()
        return cast(InternalState, defaults)

    def summarize(self, state: State, internal: InternalState) -> Object:
        summary: Object = {"status": state["status"]}
        for summarize in self._summarizers:
            summarize(summary, state, internal)
        return summary
