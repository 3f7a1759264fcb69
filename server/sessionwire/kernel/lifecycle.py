"""How a session starts, goes idle, wakes, is cleared and expires."""

from collections.abc import Collection, Iterator

from sessionwire.protocol.state import STAFF_KEYS, empty_state

from . import jobs, sensitive, staff
from .access import is_profile
from .feature import NewEvent, Timer
from .internal_state import empty_queue
from .transaction import NEVER, Transaction

TIMEOUT_EVENT = "session-timeout"

# After a clear the log still needs its scrub, and earlier events still need their handlers.
_KEPT_ON_CLEAR = {"activeAt", "startedBy", "sensitive", "queues", "failedJobs"}
_KEPT_ON_CLEAR |= empty_queue().keys() - {"replies"}
# Staff content starts retention and a scrub too, and a client may still hold a copy that has it.
_KEPT_ON_CLEAR |= {"storedAt", "scrubAt", "hadStaff"}


def record_activity(tx: Transaction) -> None:
    """Start or wake the session, and restart its idle timeout."""
    state, active_at = tx.state, tx.internal["activeAt"]
    is_new, is_idle = "startedAt" not in state["metadata"], state["status"] == "idle"
    if (is_new or is_idle) and not tx.clears:
        if is_new:
            tx.set(("metadata", "startedAt"), tx.now)
        if is_idle:
            tx.set(("status",), "active")
            tx.keeps_summary = False
        for feature in tx.features.all:
            feature.on_wake(tx)
    if active_at != tx.steady:
        tx.set_internal(("activeAt",), tx.steady)
    if not active_at or is_idle or is_profile(state["id"]):
        if not active_at and tx.is_user:
            tx.set_internal(("startedBy",), tx.by)
        tx.wake_by(tx.steady + min(tx.settings.idle_timeout, tx.settings.retention or NEVER))


def record_staff_write(tx: Transaction) -> None:
    """It is no activity, so no idle timeout may follow to remove a sensitive value."""
    if sensitive.detect(tx) and not (tx.internal["scrubAt"] or is_profile(tx.state["id"])):
        tx.set_internal(("scrubAt",), tx.steady + tx.settings.idle_timeout)
        tx.wake_by(tx.steady + tx.settings.idle_timeout)


def timers(tx: Transaction) -> Iterator[Timer]:
    active_at = tx.internal["activeAt"]
    if is_profile(tx.state["id"]):
        can_time_out = any(feature.holds_sensitive(tx) for feature in tx.features.all)
    else:
        can_time_out = bool(active_at) and tx.state["status"] == "active"
    if can_time_out:
        deadline = active_at + tx.settings.idle_timeout
        yield Timer(jobs.values_needed_until(tx, deadline), _time_out)
    elif deadline := tx.internal["scrubAt"]:
        yield Timer(jobs.values_needed_until(tx, deadline), _scrub_staff_values)


def _scrub_staff_values(tx: Transaction) -> NewEvent:
    tx.audience = "staff"
    sensitive.scrub_paths(tx, [p for p in tx.settings.sensitive_paths if p[0] in STAFF_KEYS])
    return "session-scrubbed", {}


def _time_out(tx: Transaction) -> NewEvent:
    if is_profile(tx.state["id"]):  # A profile never goes idle, and keeps its preferences.
        sensitive.scrub(tx, ())
    else:
        tx.set(("status",), "idle")
        for feature in tx.features.all:
            feature.on_timeout(tx)
        sensitive.scrub(tx, tx.settings.sensitive_paths)
    duration = tx.steady - tx.internal["activeAt"]
    return TIMEOUT_EVENT, {"sessionId": tx.state["id"], "duration": duration}


def clear(tx: Transaction, keep: Collection[str]) -> bool:
    """Empty the session, except for these keys of the state. Returns False if it was empty."""
    for feature in tx.features.all:
        feature.on_clear(tx)
    staff_keys = staff.keys(tx.internal)
    is_new = "startedAt" not in tx.state["metadata"] and tx.state["status"] == "active"
    if is_new and not any(key in tx.state for key in staff_keys):
        return False
    empty = empty_state(tx.state["id"])
    for key, value in tx.state.items():
        if key in keep:
            continue
        if key not in empty:
            tx.delete((key,))
        elif value != empty.get(key):
            tx.set((key,), empty.get(key))
    for key, value in tx.features.empty_internal_state().items():
        if key not in _KEPT_ON_CLEAR:
            tx.set_internal((key,), value)
    if is_new and all(step[1][0] in staff_keys for step in tx.patch):
        tx.audience = "staff"
    tx.clears = True
    tx.retract()
    tx.delete_all_rows()
    jobs.cancel_replies(tx)
    jobs.rewrite_events(tx, scrubbed=False)
    return True


def start_retention(tx: Transaction) -> None:
    """An op that is no activity still stores a receipt or staff content, which has to expire."""
    if not (tx.internal["activeAt"] or tx.internal["storedAt"]):
        tx.set_internal(("storedAt",), tx.now)
        tx.wake_by(tx.steady + (tx.settings.retention or NEVER))


def expiry(tx: Transaction, last_event_at: int) -> int:
    """When `retention` erases the session. This is a wall time: steady time can run ahead."""
    since = min(tx.internal["activeAt"], last_event_at) or tx.internal["storedAt"]
    if not (since and tx.settings.retention):
        return NEVER
    return jobs.values_needed_until(tx, since + tx.settings.retention)
