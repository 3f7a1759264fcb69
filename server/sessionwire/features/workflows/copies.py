"""Checking the `workflow` of an export, which anyone may have edited."""

from collections.abc import Collection
from typing import Any

from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.agents import agent_name, command_name
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.values import MAX_NUMBER, check_value
from sessionwire.settings import Settings

from . import tally
from .entries import AGENT_KEYS, KEPT, SESSION_TYPES, TIME_KEYS, command_entry

_REQUIRED = ("sessionType", "commandCount", "commandHistory", "agentTransitions")
_NAMES_IN_KEY = {"pairs": 4, "triples": 6}
_COMMAND_KEYS = ("command", "agent", "timestamp", "success", "result", "error", "undone")


def export(tx: Transaction) -> Object:
    counts = tally.tally_of(tx.internal)
    return {tally.KEY: counts} if any(counts.values()) else {}


def restore(tx: Transaction, document: Object) -> int:
    if "workflow" in (state := document["state"]):
        tx.set(("workflow",), _checked(state["workflow"], "state.workflow", tx.settings))
    if tally.KEY in document:
        tx.set_internal((tally.KEY,), _checked_tally(document[tally.KEY], tx.settings))
    return 0


def _checked_tally(value: object, settings: Settings) -> Object:
    given = _object(value, tally.KEY, ("last", *tally.TABLES))
    last = with_places(given.get("last"), f"{tally.KEY}.last")[-2:]
    checked: Object = {"last": [checked_command(entry, at, settings) for at, entry in last]}
    for name in tally.TABLES:
        table, place = given.get(name), f"{tally.KEY}.{name}"
        if not isinstance(table, dict) or len(table) > tally.MAX_TALLIED:
            raise must_be(place, f"an object of at most {tally.MAX_TALLIED} counts")
        for key, count in table.items():
            names, at = key.split(tally.SEPARATOR), f"{place}[{quote(key)}]"
            if len(names) != _NAMES_IN_KEY.get(name, 2):
                raise must_be(at, f"under {_NAMES_IN_KEY.get(name, 2)} names, one to a line")
            is_trimmed = all(command_name(each, at) == each for each in names)
            if not (is_trimmed and _whole_number(count, at)):
                raise must_be(at, "a count above 0, under trimmed names")
            if name == "failures" and count > checked["commands"].get(key, 0):
                raise must_be(at, "at most the command's count")
        checked[name] = table
    return checked


def _checked(workflow: object, place: str, settings: Settings) -> Object:
    """The workflow as the rules would have kept it. An error names its place within `place`."""
    given = _object(workflow, place, (*_REQUIRED, *AGENT_KEYS, *TIME_KEYS))
    commands = _entries(given.get("commandHistory"), f"{place}.commandHistory")
    transitions = _entries(given.get("agentTransitions"), f"{place}.agentTransitions")
    handovers = [checked_transition(entry, at) for at, entry in transitions]
    return {
        "sessionType": session_type(given.get("sessionType"), f"{place}.sessionType"),
        "commandCount": _whole_number(given.get("commandCount"), f"{place}.commandCount"),
        "commandHistory": [checked_command(entry, at, settings) for at, entry in commands],
        "agentTransitions": [each for each in handovers if each["from"] != each["to"]],
        **{key: agent_name(given[key], f"{place}.{key}") for key in AGENT_KEYS if key in given},
        **{key: _whole_number(given[key], f"{place}.{key}") for key in TIME_KEYS if key in given},
    }


def checked_command(entry: object, place: str, settings: Settings) -> Object:
    given = _object(entry, place, _COMMAND_KEYS)
    for key in ("success", "undone"):
        if not isinstance(given.get(key, False), bool):
            raise must_be(f"{place}.{key}", "true or false")
    if not isinstance(given.get("error", ""), str):
        raise must_be(f"{place}.error", "text")
    check_value(f"{place}.result", given.get("result"), settings.max_depth)
    command = command_name(given.get("command"), f"{place}.command")
    agent = agent_name(given.get("agent"), f"{place}.agent")
    at = _whole_number(given.get("timestamp"), f"{place}.timestamp")
    success, result, error = given.get("success"), given.get("result"), given.get("error")
    kept = command_entry((agent, command), at, success, result, error, settings)
    return kept | {"undone": True} if given.get("undone") else kept


def checked_transition(entry: object, place: str) -> Object:
    given = _object(entry, place, ("from", "to", "timestamp"))
    return {
        "from": agent_name(given.get("from"), f"{place}.from"),
        "to": agent_name(given.get("to"), f"{place}.to"),
        "timestamp": _whole_number(given.get("timestamp"), f"{place}.timestamp"),
    }


def session_type(value: object, place: str) -> str:
    if not isinstance(value, str) or value not in SESSION_TYPES:
        raise must_be(place, f"one of: {', '.join(SESSION_TYPES)}")
    return value


def with_places(entries: object, place: str) -> list[tuple[str, Any]]:
    """Each entry of a list as `(place, entry)`, where the place is for error messages."""
    if not isinstance(entries, list):
        raise must_be(place, "a list")
    return [(f"{place}[{index}]", entry) for index, entry in enumerate(entries)]


def must_be(place: str, expected: str) -> SessionwireError:
    return SessionwireError("invalid", f'"{place}" must be {expected}.')


def _entries(entries: object, place: str) -> list[tuple[str, Any]]:
    if isinstance(entries, list) and len(entries) > KEPT:
        raise must_be(place, f"a list of at most {KEPT} entries")
    return with_places(entries, place)


def _object(value: object, place: str, keys: Collection[str]) -> Object:
    if not isinstance(value, dict):
        raise must_be(place, "an object")
    if unknown := [key for key in value if key not in keys]:
        raise SessionwireError("invalid", f'"{place}" has the unknown key {quote(unknown[0])}.')
    return value


def _whole_number(value: object, place: str) -> int:
    # Half the range, so that a count has room to go on.
    if type(value) is not int or not 0 <= value <= MAX_NUMBER // 2:
        raise must_be(place, "a whole number from 0 to 2^52")
    return value
