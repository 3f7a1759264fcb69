"""The session as a whole: its title, labels and assignee, and starting over."""

from typing import cast

from msgspec import UNSET

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object, SessionClear, SessionUpdate
from sessionwire.protocol.state import empty_state

from . import jobs, streams
from .decision import Decision, Happened, Rules
from .edits import changed_keys, merge_steps, record, retract_deletions
from .ledger import empty_ledger

# The log still holds what was cleared and needs its scrub, and what happened still needs handling.
_OUTLIVE_CLEARING = (
    "activeAt",
    "sensitive",
    "jobs",
    "run",
    "runStartedAt",
    "leasedAt",
    "leaseUntil",
)


def update(d: Decision, op: SessionUpdate) -> Happened | None:
    given = {"title": op.title, "labels": op.labels, "assignee": op.assignee}
    updates = {key: value for key, value in given.items() if value is not UNSET}
    if d.is_user and (others := [key for key in updates if key != "title"]):
        raise SessionwireError(
            "forbidden", f'"{others[0]}" takes the service role. A user sets only "title".'
        )
    steps = merge_steps(cast(Object, d.state["metadata"]), updates)
    if not steps:
        return None
    record(d, ("metadata",), steps)
    retract_deletions(d, steps)
    keys = changed_keys(steps)
    if "assignee" in keys and op.assignee is not None:
        streams.stop(d)
    return "session-updated", {"keys": keys}


def clear(d: Decision, op: SessionClear) -> Happened | None:
    if "startedAt" not in d.state["metadata"] and d.state["status"] == "active":
        return None  # No op has left anything here to clear.
    for key, value in empty_state(d.state["id"]).items():
        if key != "preferences" and value != d.state.get(key):
            d.set((key,), value)
    for key, value in empty_ledger().items():
        if key not in _OUTLIVE_CLEARING:
            d.note((key,), value)
    d.retract()
    d.unfile_all()
    jobs.cancel_replies(d)
    jobs.refile(d, scrubbed=False)
    return "session-cleared", {}


RULES: Rules = {SessionUpdate: update, SessionClear: clear}
