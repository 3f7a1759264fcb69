"""The queries: every read that a client can ask for, with its arguments."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from .ops import Id, Role, Version

Prefix = Annotated[str, Meta(max_length=128)]


class Query(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    name: ClassVar[str]
    role: ClassVar[Role] = "viewer"


class RecentContextQuery(Query):
    """The latest messages and the context, cut short for a model's prompt."""

    name = "recentContext"
    count: Annotated[int, Meta(ge=0)] = 10
    notes: bool = False


class HistoryQuery(Query):
    """The page of messages before a given one, or the newest page, oldest first."""

    name = "history"
    before: Id | None = None
    limit: Annotated[int, Meta(ge=1)] = 50
    notes: bool = False


class VersionQuery(Query):
    """A page of one version of a message: the message and what followed it, oldest first."""

    name = "version"
    message_id: Id
    version: Version
    after: Id | None = None


class FormQuery(Query):
    """A form, or if it has left the state, the latest completed one with that id."""

    name = "form"
    form_id: Id


class CompletedFormsQuery(Query):
    """A page of the completed forms, newest first. Each form id has its latest one."""

    name = "completedForms"
    cursor: Annotated[int, Meta(ge=0, le=2**53)] | None = None


class SecretsQuery(Query):
    """A form's `x-secret` values, by field."""

    name = "secrets"
    role = "service"
    form_id: Id


class GreetingQuery(Query):
    """What to tell an agent as it starts: what came before it, and what usually comes next."""

    name = "greeting"
    agent: Id


class WorkflowsQuery(Query):
    """The commonest command sequences and hand-overs in the granted sessions. It has no session."""

    name = "workflows"
    role = "operator"
    prefix: Prefix = ""


class SessionsQuery(Query):
    """A page of the granted sessions' summaries, most recently active first. It has no session."""

    name = "sessions"
    prefix: Prefix = ""
    label: str | None = None
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    unread: bool = False
    assignee: str | None = None
    unassigned: bool = False
    waiting: bool = False


CrossSessionQuery = SessionsQuery | WorkflowsQuery
"""A query about many sessions."""

QUERIES: dict[str, type[Query]] = {query.name: query for query in Query.__subclasses__()}
