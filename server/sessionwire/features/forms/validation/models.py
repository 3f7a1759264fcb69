"""Errors from a registered model: which field each belongs to, and which message is safe."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sessionwire.protocol.patch import lookup

from ..data.fields import join, parents
from ..schema.shapes import Shape
from ..sensitive.marks import Marks, is_fully_marked, marks_under
from . import messages
from .results import SchemaResult

MessageSource = Literal["standard", "literal", "computed"]
"""Where a message comes from: sessionwire, a string literal in the app, or text the app built."""

_Branches = tuple[tuple[str, str | int], ...]
"""The unions on the way to a value: each one's field, and the model's name for the branch."""

# No digit maps to 9, so that no number grows past the largest that JSON can carry.
_OTHER_DIGITS = str.maketrans("0123456789", "1012345678")


class ModelError(NamedTuple):
    path: tuple[tuple[str | int, ...], ...]
    """Each step is a row, a union's branch or a field, followed by the field's aliases."""
    input: Any
    text: str
    source: MessageSource
    kind: Literal["invalid", "mismatch", "missing", "crashed"]
    """A mismatch is a wrong type or tag, which a value has for the other branches of a union."""


Model = Callable[[dict[str, Any]], list[ModelError]]


class _Located(NamedTuple):
    field: str
    shape: Shape
    value: Any
    branches: _Branches
    error: ModelError


def model_errors(
    model: Model, result: SchemaResult, shape: Shape, mark_sets: Sequence[Marks]
) -> dict[str, str]:
    """The model's message for each field in which the schema found no error."""
    if not (errors := model(result.submitted)):
        return {}
    leaking = _leaking_messages(model, errors, result.submitted, mark_sets)
    failing = {outer for field in result.errors for outer in ("", field, *parents(field))}
    found: dict[str, str] = {}
    for each in _in_best_branches([_locate(error, shape, result.submitted) for error in errors]):
        field = result.field_in_draft(each.field)
        if field not in failing and not (failing and each.error.kind == "missing"):
            found.setdefault(field, _message(each, each.error.text in leaking))
    return found


def _message(located: _Located, may_leak: bool) -> str:
    error = located.error
    if error.kind == "crashed":
        return messages.MODEL_CRASHED
    if error.source != "standard" and error.text and not may_leak:
        return error.text
    if custom := messages.custom(located.shape.parts):
        return custom
    # A missing field that the schema lacks is located at its parent, where "fill in" would mislead.
    is_usable = not may_leak and not (error.kind == "missing" and located.value is not None)
    return (is_usable and error.text) or messages.generic(located.field)


def _in_best_branches(found: list[_Located]) -> list[_Located]:
    """Of a union's errors, keep those of the branch with the fewest mismatches, then omissions."""
    unions: dict[tuple[_Branches, str], dict[str | int, list[int]]] = defaultdict(dict)
    for each in found:
        for union, branch in _unions(each):
            counts = unions[union].setdefault(branch, [0, 0])
            counts[0] += each.error.kind == "mismatch"
            counts[1] += each.error.kind == "missing"
    best = {union: min(counts, key=counts.__getitem__) for union, counts in unions.items()}
    return [each for each in found if all(best[union] == name for union, name in _unions(each))]


def _unions(located: _Located) -> Iterator[tuple[tuple[_Branches, str], str | int]]:
    for depth, (field, branch) in enumerate(located.branches):
        yield (located.branches[:depth], field), branch


def _locate(error: ModelError, shape: Shape, data: dict[str, Any]) -> _Located:
    """A branch can have the same name as a field, so prefer the path that ends at the bad value."""

    def score(candidate: _Located) -> tuple[bool, int]:
        return error.input is not None and candidate.value == error.input, -len(candidate.branches)

    candidates = [_Located("", shape, data, (), error)]
    for keys in error.path:
        # Candidates that have reached the same field continue alike, so only the best is kept.
        extended = (new for old in candidates for new in _follow(old, keys))
        by_field = {new.field: new for new in sorted(extended, key=score)}
        candidates = list(by_field.values())
    best: _Located = max(reversed(candidates), key=score)
    return best


def _follow(at: _Located, keys: tuple[str | int, ...]) -> Iterator[_Located]:
    """A step of an error's path either names a branch, or leads to a row or a field."""
    yield at._replace(branches=(*at.branches, (at.field, keys[0])))
    for key in keys:
        if isinstance(key, int):
            is_there = type(at.value) is list and 0 <= key < len(at.value)
            shape = at.shape.row(key) if is_there else None
        else:
            is_there = type(at.value) is dict and (key in at.value or key in at.shape.names)
            shape = at.shape.child(key) if is_there else None
        if shape:
            yield at._replace(field=join(at.field, key), shape=shape, value=lookup(at.value, [key]))
            return


def _leaking_messages(
    model: Model, errors: list[ModelError], data: dict[str, Any], mark_sets: Sequence[Marks]
) -> set[str]:
    """The messages that may reveal a marked value: those that change when marked values do.

    Searching a message for the value would miss a part of the value, and would confirm a guess.
    """
    computed = {error.text for error in errors if error.source == "computed"}
    if not computed or (other := _scrambled(data, mark_sets)) == data:
        return set()
    return computed.difference(error.text for error in model(other))


def _scrambled(value: Any, mark_sets: Sequence[Marks]) -> Any:
    if not any(mark_sets):
        return value
    if any(is_fully_marked(value, marks) for marks in mark_sets):
        mark_sets = [True]
    if type(value) is list:
        return [_scrambled(row, marks_under(mark_sets, [n])) for n, row in enumerate(value)]
    if type(value) is dict:
        return {key: _scrambled(item, marks_under(mark_sets, [key])) for key, item in value.items()}
    if type(value) is str:
        return "".join(map(_other_character, value))
    if type(value) is bool:
        return not value
    if type(value) in (int, float):
        digits, mark, exponent = repr(value).partition("e")
        return type(value)(digits.translate(_OTHER_DIGITS) + mark + exponent)
    return value


def _other_character(character: str) -> str:
    """Another character of the same kind, so that a rule like "needs a digit" fails alike."""
    for first, count in ((ord("0"), 10), (ord("a"), 26), (ord("A"), 26)):
        if 0 <= ord(character) - first < count:
            return chr(first + (ord(character) - first + 1) % count)
    return "!" if character == "?" else "?"
