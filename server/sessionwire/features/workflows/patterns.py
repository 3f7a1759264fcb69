"""What many workflows have in common."""

from collections import Counter
from heapq import nsmallest
from typing import Any

from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import State

from .tally import SEPARATOR, TABLES, Tables, commands_in, totals

MAX_COUNTED = 100_000
"""The different entries in each table. Past that, the rarer half is dropped."""
# With the longest names, the answer still fits a frame.
MAX_SEQUENCES = 20
MAX_HANDOVERS = 200
MAX_COMMANDS = 200


class Patterns:
    """The `workflows` query. It keeps only counts, so its memory stays small."""

    def __init__(self) -> None:
        self._tables: Tables = {name: Counter() for name in TABLES}

    def wants(self, summary: Object) -> bool:
        return "currentAgent" in summary

    def add(self, state: State, internal: Any) -> None:
        tables = self._tables
        for name, counts in totals(state["workflow"], internal).items():
            tables[name].update(counts)
        for name, table in tables.items():
            if len(table) > MAX_COUNTED and name != "failures":
                for key, _ in table.most_common()[MAX_COUNTED // 2 :]:
                    del table[key]
                    if name == "commands":
                        del tables["failures"][key]

    def result(self) -> Object:
        tables = self._tables
        sequences = _commonest(tables["pairs"] + tables["triples"], MAX_SEQUENCES)
        return {
            "sequences": [{"commands": _named(key), "count": count} for key, count in sequences],
            "handovers": [
                dict(zip(("from", "to"), key.split(SEPARATOR), strict=True), count=count)
                for key, count in _commonest(tables["handovers"], MAX_HANDOVERS)
            ],
            "commands": [
                {
                    **_named(key)[0],
                    "count": count,
                    "successRate": (count - tables["failures"][key]) / count,
                }
                for key, count in _commonest(tables["commands"], MAX_COMMANDS)
            ],
        }


def _named(key: str) -> list[Object]:
    return [{"agent": agent, "command": command} for agent, command in commands_in(key)]


def _commonest(counts: Counter[str], limit: int) -> list[tuple[str, int]]:
    """Ties go by name, so that a dashboard's rows keep their places."""
    return nsmallest(limit, counts.items(), key=lambda item: (-item[1], item[0]))
