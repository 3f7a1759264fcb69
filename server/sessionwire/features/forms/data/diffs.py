"""Short patches from one version of a value to the next."""

from typing import Any

from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.values import same

from .values import json_size


def difference(path: Path, old: Any, new: Any) -> list[Step]:
    """Steps that turn `old` into `new`: one for each change, or one `set` if that is shorter."""
    if old is new or same(old, new):
        return []
    at_once: list[Step] = [("set", path, new)]
    if type(old) is dict and type(new) is dict:
        steps = difference_by_key(path, old, new)
    elif type(old) is list and type(new) is list:
        steps = _by_row(path, old, new)
    else:
        return at_once
    return steps if len(steps) == 1 else min(steps, at_once, key=json_size)


def difference_by_key(path: Path, old: Any, new: Any) -> list[Step]:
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
