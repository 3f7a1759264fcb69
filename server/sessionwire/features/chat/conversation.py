"""The session as a whole: its title, labels and assignee, and starting over."""

from typing import cast

from msgspec import UNSET

from sessionwire.kernel import jobs
from sessionwire.kernel.edits import changed_keys, merge_steps, record, retract_deletions
from sessionwire.kernel.internal_state import empty_internal_state
from sessionwire.kernel.transaction import NewEvent, Rules, Transaction
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object, SessionClear, SessionUpdate
from sessionwire.protocol.state import empty_state

from . import streams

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


def update(tx: Transaction, op: SessionUpdate) -> NewEvent | None:
    given = {"title": op.title, "labels": op.labels, "assignee": op.assignee}
    updates = {key: value for key, value in given.items() if value is not UNSET}
    if tx.is_user and (others := [key for key in updates if key != "title"]):
        raise SessionwireError(
            "forbidden", f'"{others[0]}" takes the service role. A user sets only "title".'
        )
    steps = merge_steps(cast(Object, tx.state["metadata"]), updates)
    if not steps:
        return None
    record(tx, ("metadata",), steps)
    retract_deletions(tx, steps)
    keys = changed_keys(steps)
    if "assignee" in keys and op.assignee is not None:
        streams.stop(tx)
    return "session-updated", {"keys": keys}


def clear(tx: Transaction, op: SessionClear) -> NewEvent | None:
    if "startedAt" not in tx.state["metadata"] and tx.state["status"] == "active":
        return None  # No op has left anything here to clear.
    for key, value in empty_state(tx.state["id"]).items():
        if key != "preferences" and value != tx.state.get(key):
            tx.set((key,), value)
    for key, value in empty_internal_state().items():
        if key not in _OUTLIVE_CLEARING:
            tx.set_internal((key,), value)
    tx.retract()
    tx.delete_all_rows()
    jobs.cancel_replies(tx)
    jobs.refile(tx, scrubbed=False)
    return "session-cleared", {}


RULES: Rules = {SessionUpdate: update, SessionClear: clear}
