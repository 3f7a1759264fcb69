"""When the setting `retention` erases a session."""

from . import jobs
from .decision import NEVER, Decision


def start(d: Decision) -> None:
    """An op that makes no event still stores a receipt, and that has to expire too."""
    if not (d.ledger["activeAt"] or d.ledger["storedAt"]):
        d.note(("storedAt",), d.now)
        d.wake_by(d.steady + (d.settings.retention or NEVER))


def expiry(d: Decision, last_event_at: int) -> int:
    """On the wall clock, since the steady time can be ahead of it and an erase is for good."""
    since = min(d.ledger["activeAt"], last_event_at) or d.ledger["storedAt"]
    if not (since and d.settings.retention):
        return NEVER
    return max(since + d.settings.retention, jobs.need_values_until(d))
