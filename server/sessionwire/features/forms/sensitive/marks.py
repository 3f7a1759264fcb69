"""Marks: which parts of a form's data a schema calls sensitive or secret.

Marks are stored with the form, so they still apply after its schema has been replaced.
"""

from collections.abc import Iterable
from typing import Any

from sessionwire.protocol.patch import Path

from ..data.values import blank_row, map_children

Marks = bool | list[Any]
"""True for all of a value, False for none of it, or `[marks by key, marks for other keys or rows]`.

A third item, True, says that the value should be a list. This is a stored format.
"""


def is_fully_marked(value: Any, marks: Marks) -> bool:
    """A value of the wrong type counts as fully marked: the marked part could be anywhere in it."""
    if isinstance(marks, bool):
        return marks
    return not ((type(value) is dict and len(marks) == 2) or (type(value) is list and not marks[0]))


def marks_at(marks: Marks, path: Iterable[str | int]) -> Marks:
    for key in path:
        if isinstance(marks, bool):
            break
        if len(marks) > 2 and not str(key).isdecimal():
            return True
        marks = marks[0].get(str(key), marks[1])
    return marks


def marks_under(mark_sets: Iterable[Marks], path: Path) -> list[Marks]:
    return [marks_at(marks, path) for marks in mark_sets]


def schema_of_others(mark_sets: Iterable[Marks], own: Marks) -> dict[str, Any] | None:
    """For clients, the marks that a form's own schema doesn't show, as a schema."""
    others = [_as_schema(marks) for marks in mark_sets if marks != own]
    return {"allOf": others} if others else None


def _as_schema(marks: Marks) -> dict[str, Any]:
    if isinstance(marks, bool):
        return {"x-sensitive": True} if marks else {}
    schema = {"properties": {key: _as_schema(each) for key, each in marks[0].items() if each}}
    if marks[1]:
        schema["items" if len(marks) > 2 else "additionalProperties"] = _as_schema(marks[1])
    return schema


def redact(value: Any, marks: Marks) -> Any:
    """A value without its marked parts, or None if all of it is marked."""
    if isinstance(marks, bool):
        return None if marks else value
    if is_fully_marked(value, marks):
        return value if value in ([], {}) else None
    if type(value) is dict:
        return map_children(value, lambda key, item: redact(item, marks_at(marks, [key])))
    if value and marks[1] is True:
        return None
    rows = [redact(row, marks[1]) for row in value]
    return [blank_row(old) if new is None else new for old, new in zip(value, rows, strict=True)]


def without_marked(data: dict[str, Any], mark_sets: Iterable[Marks]) -> dict[str, Any]:
    for marks in mark_sets:
        data = redact(data, marks) or {}
    return data
