"""The rules of a session. They are pure: no clock, socket or store is in their reach."""

from . import retention
from .decide import answer, decide
from .decision import NEVER, Decision, Happened, Missing
from .jobs import enqueue
from .ledger import Ledger, empty_ledger
from .registry import Registry
from .summary import summarize
from .timers import next_timer

__all__ = [
    "NEVER",
    "Decision",
    "Happened",
    "Ledger",
    "Missing",
    "Registry",
    "answer",
    "decide",
    "empty_ledger",
    "enqueue",
    "next_timer",
    "retention",
    "summarize",
]
