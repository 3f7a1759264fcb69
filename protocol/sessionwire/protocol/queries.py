"""The queries: every read that a client can ask for, with its arguments.

A query changes nothing, and needs no subscription.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from .ops import Id, Role, Version

Prefix = Annotated[str, Meta(max_length=128)]


class Query(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    name: ClassVar[str]
    role: ClassVar[Role] = "viewer"


class RecentContextQuery(Query):
    """The latest messages and the context, cut short for a model's prompt.

    It returns `{messages, currentContext}`. Each message is `{type, content, timestamp}`, whose
    content is its text, or a component's type and summary, cut at 200 characters. `currentContext`
    is `{user?, lastProduct?, cartItemCount}`, from `context.user` and from `lastProductViewed` and
    `cartItems` in `context.business`.

    It looks back through 16 MiB of messages at most, and for a user or viewer through 1 MiB of
    archived ones.
    """

    name = "recentContext"
    count: Annotated[int, Meta(ge=0)] = 10
    """How many messages."""
    notes: bool = False
    """Include the notes. Only staff get them."""


class HistoryQuery(Query):
    """The page of messages before a given one, or the newest page, oldest first.

    It returns `{messages, more}`, archived messages included. Staff also get the staff parts.
    """

    name = "history"
    before: Id | None = None
    """To scroll back, pass the id of a page's first message for as long as `more` is true."""
    limit: Annotated[int, Meta(ge=1)] = 50
    """A page has fewer messages if this many wouldn't fit in a frame."""
    notes: bool = False
    """Include the notes. Only staff get them."""


class VersionQuery(Query):
    """A page of one version of a message: the message and what followed it, oldest first.

    It returns `{messages, more}`. It also works for an archived message, and for one that is itself
    in another version.
    """

    name = "version"
    message_id: Id
    version: Version
    after: Id | None = None
    """Pass the id of a page's last message for as long as `more` is true."""


class FormQuery(Query):
    """A form, or if it has left the state, the latest completed one with that id."""

    name = "form"
    form_id: Id


class CompletedFormsQuery(Query):
    """A page of the completed forms, newest first. Each form id has its latest one.

    It returns `{forms, cursor}`.
    """

    name = "completedForms"
    cursor: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    """From the page before."""


class SecretsQuery(Query):
    """A form's `x-secret` values, by field."""

    name = "secrets"
    role = "service"
    form_id: Id


class GreetingQuery(Query):
    """What to tell an agent as it starts: what came before it, and what usually comes next.

    It returns `{level, text, suggestions, continuingFrom?, cycle?}`, which is the same just before
    and just after that agent is activated.

    `level` is `full`, `quick` or `minimal`, for the session type `new`, `existing` or `workflow`
    that activating would give. `text` is the whole greeting in a few lines. `suggestions` has up to
    three `{agent, command}` that followed the last command in this session, the commonest first, or
    else the agent's quick or first commands.

    A full greeting lacks the other two. `continuingFrom` is the last `{agent, command}`, and
    `cycle` lists the agents from this agent's previous turn to this one.
    """

    name = "greeting"
    agent: Id


class WorkflowsQuery(Query):
    """The commonest command sequences and hand-overs in the granted sessions.

    Send it without a session. It returns `{sequences, handovers, commands, sessions, more}`, with
    the commonest first in each list. `sequences` has up to 20
    `{commands: [{agent, command}], count}`, which are runs of two or three commands. `handovers`
    has up to 200 `{from, to, count}`, and `commands` up to 200
    `{agent, command, count, successRate}`, with a rate from 0 to 1.

    It reads the 1,000 most recently active sessions that have an agent, among the latest 100,000,
    and leaves out damaged ones. `sessions` says how many it read, and `more` whether it stopped
    early. Each call reads the store anew, so don't poll it quickly.

    A session counts 1,000 different commands, and as many hand-overs and runs of each length. Past
    that, or past 100,000 different ones in a query, rare ones can be counted too low.
    """

    name = "workflows"
    role = "operator"
    prefix: Prefix = ""
    """Only ids that start with this."""


class SessionsQuery(Query):
    """A page of the granted sessions' summaries, most recently active first.

    Send it without a session. It returns `{sessions, cursor}`. It shows what is stored, so wait for
    an op's `ack` before you look for its effect. The filters combine, except `assignee` with
    `unassigned`.

    A summary is an object with `session`, `seq`, `at`, `status`, `title`, `labels`, `assignee?`,
    `messageCount`, `lastMessage?`, `unread`, `streaming`, `waiting`, `forms`, `sessionType` and
    `currentAgent?`. An untitled session's `title` is its first user message. `lastMessage` is
    `{type, by, text}`, and lags while the message streams. Both texts are cut at 80 characters.
    `unread` is the caller's own count, and `forms` has each form's `completion` by its id. An
    unreadable summary is just `{session, seq, at, status: "damaged"}`.
    """

    name = "sessions"
    prefix: Prefix = ""
    """Only ids that start with this. Profile sessions show only if it starts with `~`."""
    label: str | None = None
    """Only sessions with this label."""
    cursor: str | None = None
    """From the page before. It is null after the last page, and a short page need not be the
    last."""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    unread: bool = False
    """Only sessions with messages that the caller hasn't read. For a user or viewer, one call
    looks through 100,000 sessions at most."""
    assignee: str | None = None
    """Only sessions that are assigned to this subject."""
    unassigned: bool = False
    """Only sessions with no assignee."""
    waiting: bool = False
    """Only sessions in which a part awaits an answer."""


CrossSessionQuery = SessionsQuery | WorkflowsQuery
"""A query about many sessions."""

QUERIES: dict[str, type[Query]] = {query.name: query for query in Query.__subclasses__()}
