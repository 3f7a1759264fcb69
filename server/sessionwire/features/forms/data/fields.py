"""Field names: the dotted text that clients use, such as `drivers.0.name`."""

import re
from functools import reduce

from sessionwire.protocol.patch import Path

_SEPARATOR = re.compile(r"(?<!\\)\.")
_ROW = re.compile(r"0|[1-9][0-9]{0,14}")


def split(field: str) -> list[str]:
    return [key.replace("\\.", ".") for key in _SEPARATOR.split(field)] if field else []


def join(field: str, key: str | int) -> str:
    """The field one level down. The form itself is the field `""`."""
    key = str(key).replace(".", "\\.")
    return f"{field}.{key}" if field else key


def field_of(path: Path) -> str:
    return reduce(join, path, "")


def row_number(key: str) -> int | None:
    """Refuses leading zeros, so that a field has only one name in `touched` and `errors`."""
    return int(key) if _ROW.fullmatch(key) else None


def is_inside(field: str, outer: str) -> bool:
    return field.startswith(f"{outer}.")


def is_at_or_inside(field: str, outer: str) -> bool:
    return field == outer or is_inside(field, outer)


def parents(field: str) -> list[str]:
    return [field[: dot.start()] for dot in _SEPARATOR.finditer(field)]


def without_row(field: str, rows: str, removed: int) -> str | None:
    """A field's name once a row has left the list `rows`. None for a field in that row."""
    if not is_inside(field, rows):
        return field
    key, dot, rest = field[len(rows) + 1 :].partition(".")
    row = row_number(key)
    if row is None or row < removed:
        return field
    return None if row == removed else f"{rows}.{row - 1}{dot}{rest}"
