"""Short patches from one version of a form to the next."""

from typing import Any

import orjson

from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .transaction import Transaction


def record(tx: Transaction, old: Form, new: Form) -> bool:
    """Add the steps from `old` to `new`. If the rule has changed anything, also note the time."""
    path = ("forms", old["id"])
    tx.patch += _by_key(path, old, new)
    if tx.patch:
        tx.set((*path, "lastUpdatedAt"), tx.now)
    return bool(tx.patch)


def difference(path: Path, old: Any, new: Any) -> list[Step]:
    """Steps that turn `old` into `new`: piece by piece, or at once if that is shorter."""
    if old is new or same(old, new):
        return []
    at_once: list[Step] = [("set", path, new)]
    if type(old) is dict and type(new) is dict:
        steps = _by_key(path, old, new)
    elif type(old) is list and type(new) is list:
        steps = _by_row(path, old, new)
    else:
        return at_once
    return steps if len(steps) == 1 else min(steps, at_once, key=size_of)


def size_of(value: Any) -> int:
    return len(orjson.dumps(value))


def _by_key(path: Path, old: Any, new: Any) -> list[Step]:
    steps: list[Step] = [("del", (*path, key)) for key in old if key not in new]
    for key, value in new.items():
        if key in old:
            steps += difference((*path, key), old[key], value)
        else:
            steps.append(("set", (*path, key), value))
    return steps


def _by_row(path: Path, old: list[Any], new: list[Any]) -> list[Step]:
    steps: list[Step] = []
    if len(old) == len(new):
        for number, (before, after) in enumerate(zip(old, new, strict=True)):
            steps += difference((*path, number), before, after)
        return steps
    kept = 0
    for item in old:
        if kept < len(new) and same(item, new[kept]):
            kept += 1
        else:
            steps.append(("del", (*path, kept)))
    return steps + [("add", path, item) for item in new[kept:]]
