"""When a session starts, goes idle and wakes again."""

from collections.abc import Iterator

from sessionwire.features import workflows

from . import jobs, sensitive
from .access import is_profile
from .transaction import NEVER, NewEvent, Timer, Transaction


def start_or_wake(tx: Transaction) -> None:
    if "startedAt" not in tx.state["metadata"]:
        tx.set(("metadata", "startedAt"), tx.now)
        tx.set(("context", "session", "startTime"), tx.now)
    if tx.state["status"] == "idle":
        tx.set(("status",), "active")
        tx.set(("context", "session", "restored"), True)
        tx.set(("context", "session", "restoredAt"), tx.now)


def put_off_timeout(tx: Transaction) -> None:
    active_at = tx.internal["activeAt"]
    if active_at != tx.steady:
        tx.set_internal(("activeAt",), tx.steady)
    if not active_at or tx.state["status"] == "idle" or is_profile(tx.state["id"]):
        tx.wake_by(tx.steady + min(tx.settings.idle_timeout, tx.settings.retention or NEVER))


def timers(tx: Transaction) -> Iterator[Timer]:
    internal = tx.internal
    if is_profile(tx.state["id"]):
        can_time_out = internal["sensitive"] and bool(internal["forms"])
    else:
        can_time_out = bool(internal["activeAt"]) and tx.state["status"] == "active"
    if can_time_out:
        deadline = internal["activeAt"] + tx.settings.idle_timeout
        yield Timer(max(deadline, jobs.need_values_until(tx)), _time_out)


def _time_out(tx: Transaction) -> NewEvent:
    if is_profile(tx.state["id"]):  # It outlives conversations, so only its forms lose anything.
        sensitive.scrub(tx, ())
    else:
        tx.set(("status",), "idle")
        workflows.time_out(tx)
        sensitive.scrub(tx, tx.settings.sensitive_paths)
    duration = tx.steady - tx.internal["activeAt"]
    return "session-timeout", {"sessionId": tx.state["id"], "duration": duration}
