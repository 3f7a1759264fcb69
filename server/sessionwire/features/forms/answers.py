"""Which values in a form's data are answers, and which are empty."""

from typing import Any

from .paths import row_number, split


def answered(value: Any) -> Any:
    """A value without its empty parts, or None if nothing is left. Rows keep their places."""
    kind = type(value)
    if kind is str:
        return value if value and not value.isspace() else None
    if kind is dict:
        kept = {key: left for key, item in value.items() if (left := answered(item)) is not None}
        return kept or None
    if kind is list:
        return [blank(row) if (left := answered(row)) is None else left for row in value] or None
    return value


def is_unticked(answer: Any) -> bool:
    """Whether it is empty but for boxes that aren't ticked, which look the same as no answer."""
    if type(answer) is dict:
        return all(map(is_unticked, answer.values()))
    return answer is None or answer is False


def blank(row: Any) -> Any:
    """What holds the place of a row that was emptied."""
    return type(row)() if type(row) in (str, dict, list) else None


def without_nulls(value: Any) -> Any:
    """In the state, a key that has no value is absent."""
    if type(value) is dict:
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if type(value) is list:
        return [without_nulls(row) for row in value]
    return value


def value_of(data: Any, field: str) -> Any:
    for key in split(field):
        if type(data) is dict:
            data = data.get(key)
        elif type(data) is list and (row := row_number(key)) is not None and row < len(data):
            data = data[row]
        else:
            return None
    return data
