"""The way in for ops and queries."""

from collections.abc import Iterable
from typing import Any

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import MessageAdd, MessageResume, Op, SessionClear
from sessionwire.protocol.patch import Path, lookup
from sessionwire.protocol.queries import Query
from sessionwire.protocol.values import same

from . import (
    activity,
    components,
    context,
    forms,
    history,
    jobs,
    messages,
    sensitive,
    session,
    streams,
    workflows,
)
from .decision import Decision, Happened, Queries, Rules

_RULES: Rules = {
    **messages.RULES,
    **streams.RULES,
    **context.RULES,
    **session.RULES,
    **components.RULES,
    **forms.RULES,
    **workflows.RULES,
}
_QUERIES: Queries = {**history.QUERIES, **forms.QUERIES, **workflows.QUERIES}


def decide(d: Decision, op: Op, expect: Iterable[tuple[Path, Any]] | None) -> Happened | None:
    """Record what an op does, and return its event, or None if it changes nothing."""
    if d.run:
        jobs.check_lease(d)
    for path, value in expect or ():
        if not same(_value_at(d, path), value):
            raise SessionwireError(
                "conflict",
                f'"expect": the value at {quote(path)} is not the expected one. Read it again.',
            )
    happened = _RULES[type(op)](d, op)
    if happened is None:
        return None
    if d.run and _starts_a_reply(op):
        jobs.note_reply(d, happened[1]["messageId"])
    if not d.ledger["sensitive"]:
        sensitive.notice(d)
    if type(op) is not SessionClear:  # That leaves the session as it was before its first event.
        activity.start_or_wake(d)
    activity.put_off_timeout(d)
    return happened


def _value_at(d: Decision, path: Path) -> Any:
    match path:
        case ["components", str(id), *inside] if component := components.archived(d, id):
            return lookup(component, inside)
    return lookup(d.state, path)


def _starts_a_reply(op: Op) -> bool:
    if type(op) is MessageAdd:
        return op.streaming or op.type == "assistant"
    return type(op) is MessageResume


def answer(d: Decision, query: Query) -> Any:
    """A query's value. It shares objects with the state, so encode it before the next turn."""
    return _QUERIES[type(query)](d, query)
