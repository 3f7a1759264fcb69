"""Fields, as the dotted text that clients see and as paths into a form's data."""

import re

_SEPARATOR = re.compile(r"(?<!\\)\.")
_ROW = re.compile(r"0|[1-9][0-9]{0,14}")


def split(field: str) -> list[str]:
    return [key.replace("\\.", ".") for key in _SEPARATOR.split(field)] if field else []


def join(field: str, key: str | int) -> str:
    """The field one level down. The form itself is the field `""`."""
    key = str(key).replace(".", "\\.")
    return f"{field}.{key}" if field else key


def row_number(key: str) -> int | None:
    """Only one spelling counts, so that a field has one name in `touched` and `errors`."""
    return int(key) if _ROW.fullmatch(key) else None


def is_inside(field: str, outer: str) -> bool:
    return field.startswith(f"{outer}.")


def parents(field: str) -> list[str]:
    return [field[: dot.start()] for dot in _SEPARATOR.finditer(field)]


def without_row(field: str, rows: str, removed: int) -> str | None:
    """What a field is called once a row has left the list `rows`; None if it left with it."""
    if not is_inside(field, rows):
        return field
    key, dot, rest = field[len(rows) + 1 :].partition(".")
    row = row_number(key)
    if row is None or row < removed:
        return field
    return None if row == removed else f"{rows}.{row - 1}{dot}{rest}"
