"""Agent workflows: which agent ran which command, and what to tell the next one."""

from .aiox import from_aiox, is_aiox
from .checking import checked
from .greeting import QUERIES
from .patterns import Patterns
from .recording import RULES, time_out

__all__ = ["QUERIES", "RULES", "Patterns", "checked", "from_aiox", "is_aiox", "time_out"]
