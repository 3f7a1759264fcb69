"""AG-UI agents in a session. Needs the `ag-ui` extra."""

from ._events import pipe
from ._messages import to_messages
from ._run import run

__all__ = ["pipe", "run", "to_messages"]
