"""Making and recording steps that are relative to one value in the state."""

from collections.abc import Iterable
from typing import Any

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Patch, Path, Step, lookup
from sessionwire.protocol.values import same

from .transaction import Transaction


def merge(tx: Transaction, path: Path, updates: Object) -> list[str]:
    """Merge into the object at a path, and return the keys that change."""
    steps = merge_steps(lookup(tx.state, path), updates)
    record(tx, path, steps)
    retract_deletions(tx, steps)
    return changed_keys(steps)


def merge_steps(target: Object, updates: Object, path: Path = ()) -> list[Step]:
    """The steps of a JSON Merge Patch (RFC 7396), without those that would change nothing."""
    steps: list[Step] = []
    for key, value in updates.items():
        current = target.get(key)
        if value is None:
            if key in target:
                steps.append(("del", (*path, key)))
        elif type(value) is dict and type(current) is dict:
            steps += merge_steps(current, value, (*path, key))
        elif not same(current, value):
            steps.append(("set", (*path, key), without_nulls(value)))
    return steps


def without_nulls(value: Any) -> Any:
    """The result of merging the value into nothing. Nulls inside a list stay."""
    if type(value) is not dict:
        return value
    return {key: without_nulls(item) for key, item in value.items() if item is not None}


def changed_keys(steps: Iterable[Step]) -> list[str]:
    return list(dict.fromkeys(step[1][0] for step in steps))


def retract_deletions(tx: Transaction, steps: Iterable[Step]) -> None:
    if any(step[0] == "del" for step in steps):
        tx.retract()


def record(tx: Transaction, base: Path, steps: Patch) -> None:
    """Record steps whose paths start at `base`."""
    # Each step repeats its path, so a small merge under a long key could encode to gigabytes.
    if sum(len(str(key)) for step in steps for key in step[1]) > tx.settings.max_event_bytes:
        raise SessionwireError(
            "too_large",
            f"This change would make an event of more than {tx.settings.max_event_bytes} bytes."
            " Split it into several ops.",
        )
    tx.patch += [(step[0], (*base, *step[1]), *step[2:]) for step in steps]
