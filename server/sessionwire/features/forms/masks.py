"""Swapping the secrets in a form's data for masks, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import Draft, Path, Step, lookup

from .sensitive import Marks, fits, marks_at

Held = dict[str, Any]
"""Secrets by their path, as JSON: unlike a dotted field, that can't stand for two places."""


def is_mask(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and value.get("$secret") is True


def mask_paths(value: Any, path: Path = ()) -> list[Path]:
    if is_mask(value):
        return [path]
    return [found for key, item in _inside(value) for found in mask_paths(item, (*path, key))]


def without_masks(value: Any) -> Any:
    """None if that is all of it. A row keeps its place."""
    if is_mask(value):
        return None
    return _rebuilt(value, ((key, without_masks(item)) for key, item in _inside(value)))


def concealed(value: Any, markings: Sequence[Marks], path: Path = ()) -> tuple[Any, Held]:
    """The value at a path with a mask for each secret, and those secrets."""
    held: Held = {}
    return _conceal(value, [marks_at(marks, path) for marks in markings], path, held), held


def _conceal(value: Any, markings: list[Marks], path: Path, held: Held) -> Any:
    if not any(markings) or value in (None, "", [], {}) or is_mask(value):
        return value
    if not all(fits(value, marks) for marks in markings):
        held[orjson.dumps(path).decode()] = value
        return {"$secret": True}
    items = {
        key: _conceal(item, [marks_at(marks, [key]) for marks in markings], (*path, key), held)
        for key, item in _inside(value)
    }
    return items if type(value) is dict else list(items.values())


def revealed(data: dict[str, Any], held: Mapping[str, Any]) -> dict[str, Any]:
    draft = Draft(data)
    for path, value in held.items():
        draft.apply(("set", orjson.loads(path), value))
    whole: dict[str, Any] = draft.value
    return whole


def with_masked_parts(typed: Any, old: Any) -> Any:
    """A secret of which only parts were typed comes as a mask with those parts added."""
    if type(typed) is not dict:
        return typed
    parts = {key: with_masked_parts(item, lookup(old, [key])) for key, item in typed.items()}
    parts.pop("$secret", None)
    return old | parts if type(old) is dict else parts


def sent_back(value: Any, shown: Any, whole: Any) -> Any:
    """A new value, with each mask replaced by what it stood for in the old one, if anything."""
    if is_mask(value):
        return whole if is_mask(shown) else None
    if type(value) is list:
        origins: Iterable[str | int] = _old_rows(value, shown)
    else:
        origins = [key for key, _ in _inside(value)]
    items = (
        (key, sent_back(item, shown_at(shown, [old]), lookup(whole, [old])))
        for (key, item), old in zip(_inside(value), origins, strict=True)
    )
    return _rebuilt(value, items)


def _old_rows(rows: list[Any], shown: Any) -> Sequence[int]:
    """Where each row was before. Masks all look alike, so a row is known by its other answers."""
    if type(shown) is not list or not mask_paths(shown):
        return range(len(rows))
    places: dict[bytes, list[int]] = {}
    for number, row in enumerate(shown):
        places.setdefault(looks(row), []).append(number)
    alike = [places.get(looks(row), []) for row in rows]
    stayed = all(
        not found or (number < len(shown) and looks(shown[number]) == looks(rows[number]))
        for number, found in enumerate(alike)
        if mask_paths(rows[number])
    )
    if stayed and len(rows) >= len(shown):
        return range(len(rows))
    if any(len(found) != 1 and mask_paths(row) for row, found in zip(rows, alike, strict=True)):
        problem = "Rows have moved, and it isn't clear whose secret each mask stands for."
        raise SessionwireError("invalid", f"{problem} Use form.remove, or send the secrets again.")
    return [found[0] if found else len(shown) for found in alike]


def looks(row: Any) -> bytes:
    return orjson.dumps(row, option=orjson.OPT_SORT_KEYS)


def shown_at(shown: Any, path: Path) -> Any:
    """A mask stands for all that is inside it."""
    for key in path:
        if not is_mask(shown):
            shown = lookup(shown, [key])
    return shown


def shown_step(step: Step, old: dict[str, Any], new: dict[str, Any]) -> Step:
    """A step that was taken with the secrets in, as a step between the data with their masks."""
    kind, path = step[0], step[1]
    for depth in range(1, len(path) + (kind == "add")):
        if is_mask(lookup(old, path[:depth])) or is_mask(lookup(new, path[:depth])):
            return ("set", path[:depth], lookup(new, path[:depth]))
    if kind == "del":
        return step
    return (kind, path, lookup(new, path)[-1] if kind == "add" else lookup(new, path))


def _inside(value: Any) -> Iterable[tuple[Any, Any]]:
    if type(value) is dict:
        return value.items()
    return enumerate(value) if type(value) is list else ()


def _rebuilt(value: Any, items: Iterable[tuple[Any, Any]]) -> Any:
    if type(value) is dict:
        return {key: item for key, item in items if item is not None}
    return [item for _, item in items] if type(value) is list else value
