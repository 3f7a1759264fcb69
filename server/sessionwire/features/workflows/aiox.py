"""Reading an AIOX session file. Scripts and people both write these, so it forgives a lot.

- A time is seconds, milliseconds or ISO 8601 text, which is UTC unless it names a zone. A number
  may be in quotes. An entry with no time gets the file's, or else that of the import.
- An entry of `commandHistory` may be just a name. With no agent it belongs to `currentAgent`, or
  else to `unknown`.
- The other lists count too, each command once: `agentSequence` gives the agents, their hand-overs
  and their last commands, `taskHistory` the outcomes, and `lastCommands` the remaining commands.
- `startTime` and `lastActivity` stand for `createdAt` and `lastUpdated`.
- Null and empty text count as absent.
- `sessionType` is the file's, or a higher one if its commands and transitions call for that.
"""

import re
from collections import Counter, deque
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from operator import itemgetter
from typing import Any

import orjson

from sessionwire.kernel.feature import ForeignFormat
from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.agents import agent_name, command_name
from sessionwire.protocol.ops import Object
from sessionwire.protocol.values import check_value
from sessionwire.settings import Settings

from . import tally
from .copies import checked_command, checked_transition, must_be, session_type, with_places
from .entries import AGENT_KEYS, KEPT, TIME_KEYS, promoted_type

UNKNOWN_AGENT = "unknown"

_TYPICAL_KEYS = (
    *("sessionType", "currentAgent", "commandHistory", "agentTransitions"),
    *("lastCommands", "agentSequence"),
)
_TIME_KEYS = {"startTime": "createdAt", "lastActivity": "lastUpdated"} | {k: k for k in TIME_KEYS}
_COPIED_KEYS = ("command", "success", "result", "undone")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_FIRST_MILLIS = 10**11  # As milliseconds this is in 1973, and as seconds in 5138.
_YEAR_10000 = 253_402_300_800_000


def _read(tx: Transaction, document: Object) -> None:
    workflow = _workflow(document, tx.now, tx.settings)
    commands, transitions = workflow["commandHistory"], workflow["agentTransitions"]
    tally.fill(tx, commands[:-KEPT], transitions[:-KEPT])
    workflow |= {"commandHistory": commands[-KEPT:], "agentTransitions": transitions[-KEPT:]}
    tx.set(("workflow",), workflow)
    tx.set(("metadata", "startedAt"), workflow["createdAt"])
    tx.set(("context", "session", "startTime"), workflow["createdAt"])


FORMAT = ForeignFormat(
    'an AIOX session file, which has a "commandHistory" or an "agentSequence"',
    lambda document: any(key in document for key in _TYPICAL_KEYS),
    _read,
)


def _workflow(document: Object, now: int, settings: Settings) -> Object:
    """The file as a `workflow` with all its entries. Unknown keys are left behind."""
    given = _present(document)
    agents = {key: agent_name(given[key], key) for key in AGENT_KEYS if key in given}
    times = {ours: _time(given[key], key) for key, ours in _TIME_KEYS.items() if key in given}
    undated = times.get("lastUpdated", times.get("createdAt", now))
    turns = [_turn(entry, place, undated) for place, entry in _entries(given, "agentSequence")]
    if turns:
        agents = {"currentAgent": turns[-1]["agent"]} | agents
    agent = agents.get("currentAgent", UNKNOWN_AGENT)
    commands = [
        _command(entry, place, agent, undated, settings)
        for place, entry in _entries(given, "commandHistory")
    ]
    commands = _merged(commands, _other_commands(given, turns, agent, undated, settings))
    transitions = [
        transition
        for place, entry in _entries(given, "agentTransitions")
        if (transition := _transition(entry, place, undated))
    ] or [
        {"from": old["agent"], "to": new["agent"], "timestamp": new["timestamp"]}
        for old, new in pairwise(turns)
        if old["agent"] != new["agent"]
    ]
    stated = given.get("sessionType", "new")
    stated = session_type(stated.strip().lower() if isinstance(stated, str) else "", "sessionType")
    dates = [entry["timestamp"] for entry in (*commands, *transitions)] or [undated]
    return {
        "sessionType": promoted_type(stated, len(commands), bool(transitions), settings),
        "commandCount": len(commands),
        "commandHistory": commands,
        "agentTransitions": transitions,
        **(_implied_agents(commands, transitions) | agents),
        **({"createdAt": min(dates), "lastUpdated": max(dates)} | times),
    }


def _entries(given: Object, key: str) -> list[tuple[str, Any]]:
    return [each for each in with_places(given.get(key, []), key) if each[1] not in (None, "")]


def _turn(entry: Any, place: str, undated: int) -> Object:
    """An entry of `agentSequence`: an agent started, and perhaps ran a command."""
    if not isinstance(entry, dict):
        return {"agent": agent_name(entry, place), "timestamp": undated}
    given = _present(entry)
    at = _time_at(given, "activatedAt", place, undated)
    turn = {"agent": agent_name(given.get("agentId"), f"{place}.agentId"), "timestamp": at}
    if "lastCommand" in given:
        turn["command"] = command_name(given["lastCommand"], f"{place}.lastCommand")
    return turn


def _task(entry: Any, place: str, agent: str, undated: int) -> Object:
    if not isinstance(entry, dict):
        raise must_be(place, "an object")
    given = _present(entry)
    at = _time_at(given, "completedAt", place, undated)
    return {
        "command": command_name(given.get("task"), f"{place}.task"),
        "agent": agent_name(given.get("agentId", agent), f"{place}.agentId"),
        "timestamp": at,
        "success": given.get("success") is not False,
    }


def _other_commands(
    given: Object, turns: list[Object], agent: str, undated: int, settings: Settings
) -> list[Object]:
    """Those outside `commandHistory`. `lastCommands` repeats the newest by name alone."""
    tasks = [_task(entry, place, agent, undated) for place, entry in _entries(given, "taskHistory")]
    dated = sorted([*(t for t in turns if "command" in t), *tasks], key=itemgetter("timestamp"))
    named = [
        _command(entry, place, agent, undated, settings)
        for place, entry in _entries(given, "lastCommands")
    ]
    found = [_command(entry, "agentSequence", agent, undated, settings) for entry in dated]
    return [each | {"command": _bare_name(each)} for each in _merged(found, named)]


def _merged(commands: list[Object], others: list[Object]) -> list[Object]:
    """Add those of `others` that `commands` lacks, each where the order of `others` puts it."""
    to_come = Counter(map(_bare_name, others))
    lacking = to_come - Counter(map(_bare_name, commands))
    left, merged = deque(commands), []
    for other in others:
        while left and not to_come[_bare_name(left[0])]:
            merged.append(left.popleft())
        to_come[name := _bare_name(other)] -= 1
        if left and _bare_name(left[0]) == name:
            merged.append(left.popleft())
        elif lacking[name]:
            lacking[name] -= 1
            merged.append(other)
    return [*merged, *left]


def _bare_name(entry: Object) -> str:
    """AIOX writes some commands as they are typed, after a star."""
    name: str = entry["command"]
    return name.lstrip("* ") or name


def _command(entry: Any, place: str, agent: str, undated: int, settings: Settings) -> Object:
    if not isinstance(entry, str | dict):
        raise must_be(place, "an object or a command's name")
    given = _present({"command": entry} if isinstance(entry, str) else entry)
    known: Object = {key: given[key] for key in _COPIED_KEYS if key in given}
    known["agent"] = given.get("agent", agent)
    known["timestamp"] = _time_at(given, "timestamp", place, undated)
    if error := given.get("error"):
        check_value(f"{place}.error", error, settings.max_depth)
        known["error"] = error if isinstance(error, str) else orjson.dumps(error).decode()
    return checked_command(known, place, settings)


def _transition(entry: Any, place: str, undated: int) -> Object | None:
    """Neither the first agent nor the same one again is a transition."""
    if not isinstance(entry, dict):
        raise must_be(place, "an object")
    given = _present(entry)
    to = agent_name(given.get("to"), f"{place}.to")
    at = _time_at(given, "timestamp", place, undated)
    kept = checked_transition({"from": given.get("from", to), "to": to, "timestamp": at}, place)
    return None if kept["from"] == to else kept


def _implied_agents(commands: list[Object], transitions: list[Object]) -> dict[str, str]:
    if transitions:
        return {"currentAgent": transitions[-1]["to"], "previousAgent": transitions[-1]["from"]}
    agent = commands[-1]["agent"] if commands else UNKNOWN_AGENT
    return {} if agent == UNKNOWN_AGENT else {"currentAgent": agent}


def _present(values: Object) -> Object:
    return {key: value for key, value in values.items() if value is not None and value != ""}


def _time_at(entry: Object, key: str, place: str, undated: int) -> int:
    return _time(entry[key], f"{place}.{key}") if key in entry else undated


def _time(value: Any, place: str) -> int:
    millis: float = -1
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value.strip().upper())
            millis = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
    elif type(value) in (int, float):
        millis = value if value >= _FIRST_MILLIS else value * 1000
    if not 0 <= millis < _YEAR_10000:
        raise must_be(place, "a time since 1970: seconds, milliseconds or ISO 8601 text")
    return round(millis)
