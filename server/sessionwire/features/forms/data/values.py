"""JSON values, and which of them count as empty."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

import orjson

from .fields import row_number, split


def without_empty(value: Any) -> Any:
    """A value without its empty parts, or None if nothing is left. Rows keep their places."""
    kind = type(value)
    if kind is str:
        return value if value and not value.isspace() else None
    if kind is dict:
        kept = {k: new for k, item in value.items() if (new := without_empty(item)) is not None}
        return kept or None
    if kind is list:
        rows = [blank_row(row) if (new := without_empty(row)) is None else new for row in value]
        return rows or None
    return value


def is_unticked(answer: Any) -> bool:
    """Whether an answer holds only unticked boxes, which look the same as no answer."""
    if type(answer) is dict:
        return all(map(is_unticked, answer.values()))
    return answer is None or answer is False


def blank_row(row: Any) -> Any:
    """The placeholder for a row that was emptied."""
    return type(row)() if type(row) in (str, dict, list) else None


def without_blank_rows(value: Any) -> Any:
    if type(value) is list:
        value = [row for row in value if without_empty(row) is not None]
    return map_children(value, lambda _, item: without_blank_rows(item))


def without_nulls(value: Any) -> Any:
    """The state stores a missing answer as an absent key, never as null."""
    return map_children(value, lambda _, item: without_nulls(item))


def value_at(data: Any, field: str) -> Any:
    for key in split(field):
        if type(data) is dict:
            data = data.get(key)
        elif type(data) is list and (row := row_number(key)) is not None and row < len(data):
            data = data[row]
        else:
            return None
    return data


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    if type(value) is dict:
        return value.items()
    return enumerate(value) if type(value) is list else ()


def map_children(value: Any, change: Callable[[Any, Any], Any]) -> Any:
    """Copy an object or a list with `change(key, item)` for each item. Drops keys that get None."""
    if type(value) is dict:
        return {key: new for key, item in value.items() if (new := change(key, item)) is not None}
    return list(starmap(change, enumerate(value))) if type(value) is list else value


def deep_copy(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value))


def canonical_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def json_size(value: Any) -> int:
    return len(orjson.dumps(value))
