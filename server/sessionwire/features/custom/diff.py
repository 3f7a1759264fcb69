"""The patch from one JSON value to another."""

from collections.abc import Iterator
from typing import Any

from orjson import dumps

from sessionwire.protocol.patch import Step

Path = tuple[str | int, ...]


def diff(stored: Any, before: Any, after: Any, path: Path) -> Iterator[Step]:
    """The steps that bring `stored` to `after`.

    `before` is `stored` as this version of the app read it. A key that only `stored` has is left
    alone, since a newer version may have written it during a rolling deploy. List items have no
    identity to go by, so they lose such keys.
    """
    if dumps(stored) == dumps(after):  # Unlike `==`, this tells `true` from `1`.
        return
    if type(stored) is type(before) is type(after) is dict:
        yield from (("del", (*path, key)) for key in before if key in stored and key not in after)
        for key, value in after.items():
            if key in stored and key in before:
                yield from diff(stored[key], before[key], value, (*path, key))
            else:
                yield "set", (*path, key), value
    elif type(stored) is type(after) is list:
        yield from _list_steps(stored, after, path)
    else:
        yield "set", path, after


def _list_steps(old: list[Any], new: list[Any], path: Path) -> list[Step]:
    """The shortest of: removing and appending items, setting the list, and changing items."""
    candidates: list[list[Step]] = [_remove_and_append(old, new, path), [("set", path, new)]]
    if len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        candidates.append([step for n, (a, b) in pairs for step in diff(a, a, b, (*path, n))])
    return min(candidates, key=lambda steps: len(dumps(steps)))


def _remove_and_append(old: list[Any], new: list[Any], path: Path) -> list[Step]:
    steps: list[Step] = []
    kept = 0
    for item in old:
        if kept < len(new) and dumps(item) == dumps(new[kept]):
            kept += 1
        else:
            steps.append(("del", (*path, kept)))
    return [*steps, *(("add", path, item) for item in new[kept:])]
