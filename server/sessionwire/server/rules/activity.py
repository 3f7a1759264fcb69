"""When a session starts, goes idle and wakes again."""

from collections.abc import Iterator

from ..access import is_profile
from . import jobs, sensitive, workflows
from .decision import NEVER, Decision, Happened, Timer


def start_or_wake(d: Decision) -> None:
    if "startedAt" not in d.state["metadata"]:
        d.set(("metadata", "startedAt"), d.now)
        d.set(("context", "session", "startTime"), d.now)
    if d.state["status"] == "idle":
        d.set(("status",), "active")
        d.set(("context", "session", "restored"), True)
        d.set(("context", "session", "restoredAt"), d.now)


def put_off_timeout(d: Decision) -> None:
    active_at = d.ledger["activeAt"]
    if active_at != d.steady:
        d.note(("activeAt",), d.steady)
    if not active_at or d.state["status"] == "idle" or is_profile(d.state["id"]):
        d.wake_by(d.steady + min(d.settings.idle_timeout, d.settings.retention or NEVER))


def timers(d: Decision) -> Iterator[Timer]:
    ledger = d.ledger
    if is_profile(d.state["id"]):
        can_time_out = ledger["sensitive"] and bool(ledger["forms"])
    else:
        can_time_out = bool(ledger["activeAt"]) and d.state["status"] == "active"
    if can_time_out:
        deadline = ledger["activeAt"] + d.settings.idle_timeout
        yield Timer(max(deadline, jobs.need_values_until(d)), _time_out)


def _time_out(d: Decision) -> Happened:
    if is_profile(d.state["id"]):  # It outlives conversations, so only its forms lose anything.
        sensitive.scrub(d, ())
    else:
        d.set(("status",), "idle")
        workflows.time_out(d)
        sensitive.scrub(d, d.settings.sensitive_paths)
    duration = d.steady - d.ledger["activeAt"]
    return "session-timeout", {"sessionId": d.state["id"], "duration": duration}
