"""The way in for ops and queries."""

from collections.abc import Iterable
from typing import Any

from sessionwire.features import forms, workflows
from sessionwire.features.chat import components, context, history, messages, streams
from sessionwire.features.chat import conversation as session
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import MessageAdd, MessageResume, Op, SessionClear
from sessionwire.protocol.patch import Path, lookup
from sessionwire.protocol.queries import Query
from sessionwire.protocol.values import same

from . import activity, jobs, sensitive
from .transaction import NewEvent, Queries, Rules, Transaction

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


def decide(tx: Transaction, op: Op, expect: Iterable[tuple[Path, Any]] | None) -> NewEvent | None:
    """Record what an op does, and return its event, or None if it changes nothing."""
    if tx.run:
        jobs.check_lease(tx)
    for path, value in expect or ():
        if not same(_value_at(tx, path), value):
            raise SessionwireError(
                "conflict",
                f'"expect": the value at {quote(path)} is not the expected one. Read it again.',
            )
    new_event = _RULES[type(op)](tx, op)
    if new_event is None:
        return None
    if tx.run and _starts_a_reply(op):
        jobs.note_reply(tx, new_event[1]["messageId"])
    if not tx.internal["sensitive"]:
        sensitive.notice(tx)
    if type(op) is not SessionClear:  # That leaves the session as it was before its first event.
        activity.start_or_wake(tx)
    activity.put_off_timeout(tx)
    return new_event


def _value_at(tx: Transaction, path: Path) -> Any:
    match path:
        case ["components", str(id), *inside] if component := components.archived(tx, id):
            return lookup(component, inside)
    return lookup(tx.state, path)


def _starts_a_reply(op: Op) -> bool:
    if type(op) is MessageAdd:
        return op.streaming or op.type == "assistant"
    return type(op) is MessageResume


def answer(tx: Transaction, query: Query) -> Any:
    """A query's value. It shares objects with the state, so encode it before the next turn."""
    return _QUERIES[type(query)](tx, query)
