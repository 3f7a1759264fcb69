"""Turning the validator's errors into one message for each field."""

from collections.abc import Iterator
from typing import Any

from jsonschema_rs import ValidationError

from sessionwire.protocol.patch import Path, lookup

from ..data.fields import join
from ..schema.subschemas import Subschema
from ..schema.validator import Validator
from . import messages
from .conditions import active_rules, likely_branches, required_names


def find_errors(
    validator: Validator, sub: Subschema, value: Any, field: str
) -> Iterator[tuple[str, str]]:
    """Yields fields with their messages. A field's first message is the one to show.

    Each of the validator's errors holds a copy of the object that it is about. To keep the cost
    linear, a large object is validated rule by rule, each time with only the fields the rule reads.
    """
    if not (sub.is_split and type(value) is dict):
        if errors := validator.errors(sub, value):
            yield from ErrorReader(field, sub.relevant_part(value)).read(errors).items()
        return
    yield from ErrorReader(field, value).read(validator.errors_without_rules(sub, value)).items()
    for name in required_names([sub], value):
        if name not in value:
            yield join(field, name), messages.REQUIRED
    for name, inner in sub.properties.items():
        if inner.is_split and name in value:
            yield from find_errors(validator, inner, value[name], join(field, name))
    for rule in active_rules(validator, sub, value):
        yield from find_errors(validator, rule, value, field)


class ErrorReader:
    """Turns the validator's errors about one field's value into a message for each field."""

    def __init__(self, field: str, value: Any) -> None:
        self._field, self._value = field, value
        self._keys_by_number: dict[str, dict[str, str]] = {}  # For each object, by its field.

    def read(self, errors: list[ValidationError]) -> dict[str, str]:
        found: dict[str, str] = {}
        for error in errors:
            for field, text in self._messages(error).items():
                found.setdefault(field, text)
        return found

    def _messages(self, error: ValidationError) -> dict[str, str]:
        path, kind = error.instance_path, error.kind
        field = self._field_at(path[1:])
        details: Any = kind.as_dict()
        if kind.name == "required":
            return {join(field, details["property"]): messages.REQUIRED}
        if kind.name in ("additionalProperties", "unevaluatedProperties"):
            return {join(field, key): messages.UNEXPECTED for key in details["unexpected"]}
        if (branches := details.get("context")) is None:
            return {field: messages.for_error(error, field)}
        if type(error.instance) is dict and sum(not errors for errors in branches) > 1:
            return {field: messages.ONLY_ONE}
        first, *others = (self.read(branches[n]) for n in likely_branches(branches, len(path)))
        # In a union, a field gets an error only if it fails in every likely branch.
        shared = {key: text for key, text in first.items() if all(key in o for o in others)}
        return shared or {field: messages.generic(field)}

    def _field_at(self, path: Path) -> str:
        field, value = self._field, self._value
        for key in path:
            # The validator reports a key that looks like a number as that number: "007" as 7.
            if type(value) is dict and type(key) is int and (key := str(key)) not in value:
                if field not in self._keys_by_number:
                    numbers = {k.removeprefix("+").lstrip("0") or "0": k for k in reversed(value)}
                    self._keys_by_number[field] = numbers
                key = self._keys_by_number[field].get(str(key), key)
            field, value = join(field, key), lookup(value, [key])
        return field
