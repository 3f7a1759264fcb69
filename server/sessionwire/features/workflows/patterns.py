"""What many workflows have in common."""

from collections import Counter
from heapq import nsmallest
from typing import TypeVar

from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import State

from .entries import Command, command_of, not_undone

Key = TypeVar("Key", tuple[str, str], tuple[Command, ...])

SEQUENCE_LENGTHS = (2, 3)
# With the longest names, the answer still fits a frame.
MAX_SEQUENCES = 20
MAX_HANDOVERS = 200
MAX_COMMANDS = 200


class Patterns:
    """The `workflows` query. It keeps only counts, so its memory stays small."""

    def __init__(self) -> None:
        self._sequences: Counter[tuple[Command, ...]] = Counter()
        self._handovers: Counter[tuple[str, str]] = Counter()
        self._runs: Counter[Command] = Counter()
        self._successes: Counter[Command] = Counter()

    def wants(self, summary: Object) -> bool:
        return "currentAgent" in summary

    def add(self, state: State) -> None:
        workflow = state["workflow"]
        history = not_undone(workflow)
        commands = tuple(command_of(entry) for entry in history)
        for length in SEQUENCE_LENGTHS:
            starts = range(len(commands) - length + 1)
            self._sequences.update(commands[start : start + length] for start in starts)
        self._handovers.update((each["from"], each["to"]) for each in workflow["agentTransitions"])
        self._runs.update(commands)
        self._successes.update(command_of(entry) for entry in history if entry["success"])

    def result(self) -> Object:
        return {
            "sequences": [
                {"commands": [{"agent": a, "command": c} for a, c in commands], "count": count}
                for commands, count in _commonest(self._sequences, MAX_SEQUENCES)
            ],
            "handovers": [
                {"from": giver, "to": taker, "count": count}
                for (giver, taker), count in _commonest(self._handovers, MAX_HANDOVERS)
            ],
            "commands": [
                {
                    "agent": agent,
                    "command": command,
                    "count": count,
                    "successRate": self._successes[agent, command] / count,
                }
                for (agent, command), count in _commonest(self._runs, MAX_COMMANDS)
            ],
        }


def _commonest(counts: Counter[Key], limit: int) -> list[tuple[Key, int]]:
    """Ties go by name, so that a dashboard's rows keep their places."""
    return nsmallest(limit, counts.items(), key=lambda item: (-item[1], item[0]))
