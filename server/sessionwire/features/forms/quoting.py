"""Finding the messages of a model's validators that give away a secret or sensitive value."""

from collections.abc import Sequence
from typing import Any

from .definitions import Fault, Model
from .sensitive import Marks, fits, marks_at

# No number grows past the largest that JSON can carry.
_OTHER_DIGITS = str.maketrans("0123456789", "1012345678")


def quoting_messages(
    model: Model, faults: list[Fault], data: dict[str, Any], markings: Sequence[Marks]
) -> set[str]:
    """The messages that may repeat a marked value: those that don't come again with other values.

    Searching them for the value would miss a part of it, and would confirm a guess.
    """
    computed = {fault.text for fault in faults if fault.wording == "computed"}
    if not computed or (other := _disguised(data, markings)) == data:
        return set()
    return computed.difference(fault.text for fault in model(other))


def _disguised(value: Any, markings: Sequence[Marks]) -> Any:
    if not any(markings):
        return value
    if not all(fits(value, marks) for marks in markings):
        markings = [True]
    if type(value) is dict:
        return {key: _disguised(item, _inside(markings, key)) for key, item in value.items()}
    if type(value) is list:
        return [_disguised(row, _inside(markings, number)) for number, row in enumerate(value)]
    if type(value) is str:
        return "".join(map(_other_character, value))
    if type(value) is bool:
        return not value
    if type(value) in (int, float):
        digits, mark, exponent = repr(value).partition("e")
        return type(value)(digits.translate(_OTHER_DIGITS) + mark + exponent)
    return value


def _inside(markings: Sequence[Marks], key: str | int) -> list[Marks]:
    return [marks_at(marks, [key]) for marks in markings]


def _other_character(character: str) -> str:
    """Of the same kind, so that a rule such as "needs a digit" still says the same."""
    for first, count in ((ord("0"), 10), (ord("a"), 26), (ord("A"), 26)):
        if 0 <= ord(character) - first < count:
            return chr(first + (ord(character) - first + 1) % count)
    return "!" if character == "?" else "?"
