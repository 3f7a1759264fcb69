"""AG-UI agents in a session. Needs the `ag-ui` extra."""

from ._events import pipe
from ._run import run, to_messages

__all__ = ["pipe", "run", "to_messages"]
