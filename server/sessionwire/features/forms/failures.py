"""From the validator's errors to one error for each field."""

from collections.abc import Sequence
from typing import Any

from jsonschema_rs import ValidationError

from sessionwire.protocol.patch import Path, lookup

from . import wording
from .paths import join

Errors = Sequence[ValidationError]
_Spellings = dict[str, dict[str, str]]
"""For each object, by field: how its keys spell each number."""


def by_field(errors: Errors, base: str, value: Any) -> dict[str, str]:
    """Word the errors that a `Checker` found in the value of the field `base`."""
    return _by_field(errors, base, value, {})


def _by_field(errors: Errors, base: str, value: Any, spellings: _Spellings) -> dict[str, str]:
    found: dict[str, str] = {}
    for error in errors:
        for field, text in _failures(error, base, value, spellings).items():
            found.setdefault(field, text)
    return found


def likely_branches(branches: Sequence[Errors], depth: int) -> list[int]:
    """The branches of a union that a value may be meant for, given its errors under each.

    The wrong type rules a branch out, and so does the wrong tag. `depth` is the length of the
    value's own `instance_path`.
    """

    def misfit(errors: Errors) -> int:
        worst = 0
        for error in errors:
            keyword, below = error.kind.name, len(error.instance_path) - depth
            if keyword == "type" and not below:
                worst = max(worst, 3 if error.kind.value == ["null"] else 2)
            elif keyword in ("const", "enum") and below <= 1:
                worst = max(worst, 1)
        return worst

    misfits = [misfit(errors) for errors in branches]
    least = min(misfits)
    return [number for number, value in enumerate(misfits) if value == least]


def _failures(
    error: ValidationError, base: str, value: Any, spellings: _Spellings
) -> dict[str, str]:
    path = error.instance_path
    field = _field_at(path[1:], base, value, spellings)
    kind = error.kind
    details: Any = kind.as_dict()
    if kind.name == "required":
        return {join(field, details["property"]): wording.REQUIRED}
    if kind.name in ("additionalProperties", "unevaluatedProperties"):
        return {join(field, key): wording.UNEXPECTED for key in details["unexpected"]}
    if "context" in details:
        branches = details["context"]
        if type(error.instance) is dict and sum(not errors for errors in branches) > 1:
            return {field: wording.ONLY_ONE}
        likely = likely_branches(branches, len(path))
        first, *others = (_by_field(branches[number], base, value, spellings) for number in likely)
        # A field is to blame only if it fails whichever branch was meant.
        shared = {key: text for key, text in first.items() if all(key in o for o in others)}
        return shared or {field: wording.unclear(field)}
    return {field: wording.word(error, field)}


def _field_at(path: Path, field: str, value: Any, spellings: _Spellings) -> str:
    for key in path:
        if type(value) is dict and type(key) is int:
            # The validator reports a key that looks like a number as that number: "007" as 7.
            key = str(key)
            if key not in value:
                if field not in spellings:
                    spellings[field] = {
                        k.removeprefix("+").lstrip("0") or "0": k for k in reversed(value)
                    }
                key = spellings[field].get(key, key)
        field, value = join(field, key), lookup(value, [key])
    return field
