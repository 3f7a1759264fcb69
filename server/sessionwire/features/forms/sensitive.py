"""Which parts of a form's data are sensitive, in a shape that outlives the schema that said so."""

from collections.abc import Iterable
from typing import Any

from .answers import blank
from .shape import Shape

Marks = bool | list[Any]
"""All of a value, none of it, or `[marks by key or row, marks for the others]`. It is stored.

A third item, `True`, says that the marks are for the rows of a list and fit no object.
"""


def marks_of(shape: Shape, keyword: str) -> Marks:
    if any(part.keywords.get(keyword) for part in shape.parts):
        return True
    if not shape.parts:
        return False
    others = for_keys = marks_of(shape.other_keys, keyword)
    if shape.has_rows:
        rows = marks_of(shape.row(shape.fixed_rows), keyword)
        # A value that may be a list or an object, each with marks of its own, goes whole.
        if rows and others and rows != others:
            return True
        others = others or rows
    if any(marks_of(shape.row(row), keyword) != others for row in range(shape.fixed_rows)):
        return True  # Removing a row would move a sensitive one to a place that isn't marked.
    inside = {
        name: marks_of(child, keyword) for name in shape.names if (child := shape.child(name))
    }
    inside = {key: marks for key, marks in inside.items() if marks != others}
    if type(others) is list and not (inside or for_keys):
        return [{}, others, True]
    return [inside, others] if inside or others else False


def fits(value: Any, marks: Marks) -> bool:
    """Whether some of it is unmarked. A draft of the wrong shape could hold the rest anywhere."""
    if isinstance(marks, bool):
        return not marks
    return (type(value) is dict and len(marks) == 2) or (type(value) is list and not marks[0])


def marks_at(marks: Marks, path: Iterable[str | int]) -> Marks:
    for key in path:
        if isinstance(marks, bool):
            break
        if len(marks) > 2 and not str(key).isdecimal():
            return True
        marks = marks[0].get(str(key), marks[1])
    return marks


def redacted(value: Any, marks: Marks) -> Any:
    """A value without what is marked, or None if that is all of it."""
    if isinstance(marks, bool):
        return None if marks else value
    if not fits(value, marks):
        return value if value in ([], {}) else None
    if type(value) is dict:
        items = ((key, redacted(item, marks_at(marks, [key]))) for key, item in value.items())
        return {key: item for key, item in items if item is not None}
    if value and marks[1] is True:
        return None
    rows = [redacted(row, marks[1]) for row in value]
    return [blank(old) if new is None else new for old, new in zip(value, rows, strict=True)]


def without_marked(data: dict[str, Any], markings: Iterable[Marks]) -> dict[str, Any]:
    for marks in markings:
        data = redacted(data, marks) or {}
    return data
