"""The rules of a session. They are pure: no clock, socket or store is in their reach."""

from . import retention
from .decide import answer, decide
from .internal_state import InternalState, empty_internal_state
from .jobs import enqueue
from .registry import Registry
from .summary import summarize
from .timers import next_timer
from .transaction import NEVER, NewEvent, RowsNeeded, Transaction

__all__ = [
    "NEVER",
    "InternalState",
    "NewEvent",
    "Registry",
    "RowsNeeded",
    "Transaction",
    "answer",
    "decide",
    "empty_internal_state",
    "enqueue",
    "next_timer",
    "retention",
    "summarize",
]
