"""Patches and merges as the protocol describes them. This shares no code with the server."""

from typing import Any

MAX_DEPTH = 32


class Refused(Exception):
    pass


def patched(value: Any, patch: Any) -> Any:
    """A new value. The old one is left as it was."""
    for step in patch:
        match step:
            case ["set" | "add" as kind, list(path), operand]:
                value = _stepped(value, kind, path, operand)
            case ["del", [_, *_] as path]:
                value = _stepped(value, "del", path, None)
            case _:
                raise Refused
        if type(value) is not dict:
            raise Refused
    return value


def _stepped(node: Any, kind: str, path: list[Any], operand: Any) -> Any:
    if not path:
        if kind == "set":
            return operand
        if type(node) is list:
            return [*node, operand]
        if type(node) is str and type(operand) is str:
            return node + operand
        raise Refused
    key, *rest = path
    if type(node) is dict and type(key) is str:
        if kind == "set" and not rest:
            return node | {key: operand}
        exists = key in node
    else:
        exists = type(node) is list and type(key) is int and 0 <= key < len(node)
    if not exists:
        raise Refused
    node = node.copy()
    if kind == "del" and not rest:
        del node[key]
    else:
        node[key] = _stepped(node[key], kind, rest, operand)
    return node


def merged(value: Any, updates: Any) -> Any:
    """RFC 7396."""
    if type(updates) is not dict:
        return updates
    result = dict(value) if type(value) is dict else {}
    for key, update in updates.items():
        if update is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), update)
    return result


def updated(state: Any, how: str, change: Any) -> Any:
    """A component's state after `component.update` with a "patch" or with "updates"."""
    if change is None:
        return state
    if type(change) is not (list if how == "patch" else dict) or not _fits(change):
        raise Refused
    if how == "updates":
        return merged(state, change)
    for step in change:
        if not _fits(state := patched(state, [step])):
            raise Refused
    return state


def _fits(value: Any, levels: int = MAX_DEPTH) -> bool:
    if type(value) in (dict, list):
        items = value.values() if type(value) is dict else value
        return levels > 0 and all(_fits(item, levels - 1) for item in items)
    return type(value) not in (int, float) or abs(value) <= 2**53
