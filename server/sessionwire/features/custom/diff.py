"""The patch from one JSON value to another. Values are compared encoded, so `true` is not `1`."""

from typing import Any

from orjson import dumps

from sessionwire.protocol.patch import Step

Path = tuple[str | int, ...]

MANY_STEPS = 100


def diff(stored: Any, before: Any, after: Any, path: Path) -> list[Step]:
    """The steps that bring `stored` to `after`.

    `before` is `stored` as this version of the app read it. A key that only `stored` has is left
    alone, since a newer version may have written it during a rolling deploy. List items have no
    identity to go by, so they lose such keys.
    """
    if dumps(stored) == dumps(after):
        return []
    if type(stored) is type(before) is type(after) is dict and _keeps_order(before, after):
        steps: list[Step] = [("del", (*path, k)) for k in before if k in stored and k not in after]
        for key, value in after.items():
            if key in stored and key in before:
                steps += diff(stored[key], before[key], value, (*path, key))
            else:
                steps.append(("set", (*path, key), value))
        if len(steps) > MANY_STEPS and stored == before:
            return _shortest(steps, [("set", path, after)])
        return steps
    if type(stored) is type(after) is list:
        is_same_set = dumps(before) == dumps(after) and _sorted(stored) == _sorted(after)
        return [] if is_same_set else _list_steps(stored, after, path)
    return [("set", path, after)]


def _keeps_order(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Steps can only append a key."""
    kept = [key for key in before if key in after]
    return kept == list(after)[: len(kept)]


def _sorted(items: list[Any]) -> list[bytes]:
    return sorted(map(dumps, items))


def _list_steps(old: list[Any], new: list[Any], path: Path) -> list[Step]:
    old_json, new_json = list(map(dumps, old)), list(map(dumps, new))
    candidates: list[list[Step]] = [[("set", path, new)]]
    if len(old) == len(new):
        changed = [n for n, item in enumerate(new_json) if item != old_json[n]]
        if len(changed) <= MANY_STEPS:
            edits = [diff(old[n], old[n], new[n], (*path, n)) for n in changed]
            candidates.append([step for steps in edits for step in steps])
    removals: list[Step] = []
    for n, item in enumerate(old_json):
        if (kept := n - len(removals)) == len(new) or item != new_json[kept]:
            removals.append(("del", (*path, kept)))
            if len(removals) > MANY_STEPS:
                break
    else:
        appended = new[len(old) - len(removals) :]
        candidates.append([*removals, *(("add", path, item) for item in appended)])
    return _shortest(*candidates)


def _shortest(*patches: list[Step]) -> list[Step]:
    return min(patches, key=lambda steps: len(dumps(steps)))
