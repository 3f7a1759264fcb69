"""When the setting `retention` erases a session."""

from . import jobs
from .transaction import NEVER, Transaction


def start(tx: Transaction) -> None:
    """An op that makes no event still stores a receipt, and that has to expire too."""
    if not (tx.internal["activeAt"] or tx.internal["storedAt"]):
        tx.set_internal(("storedAt",), tx.now)
        tx.wake_by(tx.steady + (tx.settings.retention or NEVER))


def expiry(tx: Transaction, last_event_at: int) -> int:
    """On the wall clock, since the steady time can be ahead of it and an erase is for good."""
    since = min(tx.internal["activeAt"], last_event_at) or tx.internal["storedAt"]
    if not (since and tx.settings.retention):
        return NEVER
    return max(since + tx.settings.retention, jobs.need_values_until(tx))
