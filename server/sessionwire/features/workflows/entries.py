"""What a workflow keeps of each command, and how much of it."""

from typing import Any

import orjson

from sessionwire.features.text import shorten
from sessionwire.protocol.ops import Object
from sessionwire.settings import Settings

KEPT = 50
"""How many commands a workflow keeps, and how many transitions."""
MAX_OUTCOME_BYTES = 16 * 1024
SESSION_TYPES = ("new", "existing", "workflow")
AGENT_KEYS = ("currentAgent", "previousAgent")
TIME_KEYS = ("createdAt", "lastUpdated")

Command = tuple[str, str]
"""An agent's name and a command's name."""


def command_entry(
    command: Command,
    at: int,
    success: bool | None,
    result: Any,
    error: str | None,
    settings: Settings,
) -> Object:
    agent, name = command
    success = error is None if success is None else success
    entry: Object = {"command": name, "agent": agent, "timestamp": at, "success": success}
    # All results and errors together take at most a quarter of the state, so a new one has room.
    limit = max(16, min(MAX_OUTCOME_BYTES, settings.max_state_bytes // (8 * KEPT)))
    for key, outcome in (("result", result), ("error", error)):
        if outcome is not None:
            entry[key] = _within(outcome, limit)
    return entry


def _within(value: Any, limit: int) -> Any:
    """A long value is cut rather than refused, since the command has been run."""
    encoded = orjson.dumps(value)
    if len(encoded) <= limit:
        return value
    text, characters = value if isinstance(value, str) else encoded.decode(), limit
    while (size := len(orjson.dumps(cut := shorten(text, characters)))) > limit:
        characters = characters * limit // size
    return cut


def not_undone(workflow: Object) -> list[Object]:
    """The commands that were not undone, oldest first."""
    return [entry for entry in workflow["commandHistory"] if not entry.get("undone")]


def command_of(entry: Object) -> Command:
    return entry["agent"], entry["command"]


def promoted_type(session_type: str, count: int, handed_over: bool, settings: Settings) -> str:
    """Only a timeout lowers the type."""
    if handed_over or count >= settings.workflow_commands:
        return "workflow"
    return "existing" if count and session_type == "new" else session_type
