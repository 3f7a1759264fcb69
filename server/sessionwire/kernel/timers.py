"""The way in for time."""

from operator import attrgetter

from sessionwire.features import forms
from sessionwire.features.chat import components, streams

from . import activity, leases
from .transaction import Timer, Transaction


def next_timer(tx: Transaction) -> Timer | None:
    """The session's earliest timer, due or not."""
    timers = (
        *leases.timers(tx),
        *streams.timers(tx),
        *forms.timers(tx),
        *components.timers(tx),
        *activity.timers(tx),
    )
    return min(timers, key=attrgetter("deadline"), default=None)
