"""Replacing the secrets in a form's data with the mask `{"$secret": true}`, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import Draft, Path, Step, lookup
from sessionwire.protocol.state import Form

from ..data.fields import field_of, parents
from ..data.values import canonical_json, children, map_children
from .marks import Marks, is_fully_marked, marks_under

Secrets = dict[str, Any]
"""Secret values by their JSON-encoded path. A dotted field can't tell the row 0 from a key "0"."""


def is_mask(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and value.get("$secret") is True


def mask_paths(value: Any, path: Path = ()) -> list[Path]:
    if is_mask(value):
        return [path]
    return [found for key, item in children(value) for found in mask_paths(item, (*path, key))]


def masked_fields(data: dict[str, Any]) -> list[str]:
    return [field_of(path) for path in mask_paths(data)]


def by_field(secrets: Secrets) -> dict[str, Any]:
    return {field_of(orjson.loads(path)): value for path, value in secrets.items()}


def without_masks(value: Any) -> Any:
    """Returns None for a mask. A masked row becomes None, so that the other rows don't move."""
    return None if is_mask(value) else map_children(value, lambda _, item: without_masks(item))


def without_masked_answers(form: Form) -> Form:
    """Drop the masks of secrets that are gone, and untouch their fields so that no error shows."""
    lost = set(masked_fields(form["data"]))
    validation = form["validation"].copy()
    validation["touched"] = [
        field for field in validation["touched"] if lost.isdisjoint([field, *parents(field)])
    ]
    return {**form, "data": without_masks(form["data"]) or {}, "validation": validation}


def mask_secrets(value: Any, mark_sets: Sequence[Marks], path: Path = ()) -> tuple[Any, Secrets]:
    """Returns the value at `path` with a mask for each secret, and the secrets."""
    secrets: Secrets = {}
    return _mask(value, marks_under(mark_sets, path), path, secrets), secrets


def _mask(value: Any, mark_sets: list[Marks], path: Path, secrets: Secrets) -> Any:
    if not any(mark_sets) or value in (None, "", [], {}) or is_mask(value):
        return value
    if any(is_fully_marked(value, marks) for marks in mark_sets):
        secrets[orjson.dumps(path).decode()] = value
        return {"$secret": True}
    items = {
        key: _mask(item, marks_under(mark_sets, [key]), (*path, key), secrets)
        for key, item in children(value)
    }
    return items if type(value) is dict else list(items.values())


def with_secrets(data: dict[str, Any], secrets: Mapping[str, Any]) -> dict[str, Any]:
    draft = Draft(data)
    for path, value in secrets.items():
        draft.apply(("set", orjson.loads(path), value))
    result: dict[str, Any] = draft.value
    return result


def resolve_masks(value: Any, masked: Any, actual: Any) -> Any:
    """Replace each mask that a client sent back with its secret, or with None if there is none.

    `masked` is the old value as clients saw it, and `actual` is the old value with its secrets.
    """
    if is_mask(value):
        return actual if is_mask(masked) else None
    old_rows = _old_rows(value, masked) if type(value) is list else None

    def resolve(key: Any, item: Any) -> Any:
        path = [old_rows[key] if old_rows else key]
        return resolve_masks(item, lookup_masked(masked, path), lookup(actual, path))

    return map_children(value, resolve)


def _old_rows(rows: list[Any], masked: Any) -> Sequence[int]:
    """Each row's old number. Masks are all equal, so rows are matched by their other answers."""
    if type(masked) is not list or not mask_paths(masked):
        return range(len(rows))
    numbers: dict[bytes, list[int]] = {}
    for number, row in enumerate(masked):
        numbers.setdefault(canonical_json(row), []).append(number)
    matches = [numbers.get(canonical_json(row), []) for row in rows]
    stayed = all(
        not found
        or (number < len(masked) and canonical_json(masked[number]) == canonical_json(rows[number]))
        for number, found in enumerate(matches)
        if mask_paths(rows[number])
    )
    if stayed and len(rows) >= len(masked):
        return range(len(rows))
    if any(len(found) != 1 and mask_paths(row) for row, found in zip(rows, matches, strict=True)):
        problem = "Rows have moved, and it isn't clear whose secret each mask stands for."
        raise SessionwireError("invalid", f"{problem} Use form.remove, or send the secrets again.")
    return [found[0] if found else len(masked) for found in matches]


def lookup_masked(masked: Any, path: Path) -> Any:
    """Like `lookup`, but a path that leads into a mask gives that mask."""
    for key in path:
        if not is_mask(masked):
            masked = lookup(masked, [key])
    return masked


def masked_step(step: Step, old: dict[str, Any], new: dict[str, Any]) -> Step:
    """Translate a step on the data with secrets into a step from masked `old` to masked `new`."""
    kind, path = step[0], step[1]
    for depth in range(1, len(path) + (kind == "add")):
        if is_mask(lookup(old, path[:depth])) or is_mask(lookup(new, path[:depth])):
            return ("set", path[:depth], lookup(new, path[:depth]))
    if kind == "del":
        return step
    return (kind, path, lookup(new, path)[-1] if kind == "add" else lookup(new, path))
