"""Validating a form against its schema: which fields count, and what is wrong with them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sessionwire.protocol.errors import SessionwireError

from ..data.fields import join, parents, split
from ..data.values import is_unticked
from ..schema.compiler import Schema, needs_no_answer
from ..schema.shapes import Shape
from ..schema.subschemas import Subschema, default_of
from ..schema.validator import Validator
from ..sensitive.masks import is_mask
from . import messages
from .answers import Answers
from .conditions import active_subschemas, required_names
from .errors import ErrorReader, find_errors
from .limits import count_checks

_ABSENT = object()
_NEGLIGIBLE_WEIGHT = 20_000  # A single answer that weighs less is far below MAX_CHECKS.


@dataclass
class ValidationResult:
    fields: dict[str, bool]
    """Whether each field has an answer."""
    required: list[str]
    errors: dict[str, str]
    warnings: dict[str, str]


class SchemaResult(ValidationResult):
    """Covers every field, touched or not. With `accepted`, a mask counts as a valid answer."""

    def __init__(self, answers: Answers, *, accepted: bool = False) -> None:
        schema = answers.schema
        if schema.limit_error:
            raise SessionwireError("too_large", schema.limit_error)
        super().__init__({}, [], {}, {})
        self.model_errors: dict[str, str] = {}
        """The part of `errors` that the caller has added from a registered model."""
        self._schema, self._validator = schema, schema.validator
        self._messages: dict[str, str] = {}
        self._expanded: set[str] = set()  # Missing objects, whose required fields get the errors.
        self._accepted = accepted
        self._masked: set[str] = set()
        self._emptied: list[str] = []  # Fields whose default was removed.
        self._row_numbers: dict[str, list[int]] = {}  # For lists that have blank rows.

        self.submitted: dict[str, Any] = self._visit(
            schema.shape, [schema.root], answers.applicable, "", is_field=False
        )
        """What the backend would get."""
        missing = [field for field in self.required if not self.fields[field]]
        errors = dict.fromkeys([*missing, *self._emptied], messages.REQUIRED)
        for field, text in find_errors(self._validator, schema.root, self.submitted, ""):
            field = self.field_in_draft(field)
            is_masked = self._masked and not self._masked.isdisjoint([field, *parents(field)])
            if field not in self._expanded and not is_masked:
                errors.setdefault(field, text)
        self.errors = {field: self._messages.get(field, text) for field, text in errors.items()}

    def field_in_draft(self, field: str) -> str:
        """Translate a field of `submitted`, which has no blank rows, to the draft's row numbers."""
        if not self._row_numbers:
            return field
        draft = ""
        for key in split(field):
            numbers = self._row_numbers.get(draft)
            draft = join(draft, numbers[int(key)] if numbers else key)
        return draft

    def _visit(
        self,
        shape: Shape,
        subs: Sequence[Subschema],
        value: Any,
        field: str,
        *,
        is_field: bool = True,
        is_required: bool = False,
    ) -> Any:
        """Record a value in `fields` and `required`. Returns what to submit, or `_ABSENT`."""
        if self._accepted and is_mask(value):
            self._masked.add(field)
            self.fields[field] = True
            self.required += [field] if is_required else []
            return value
        parts = list(active_subschemas(self._validator, subs, value))
        if message := messages.custom(parts):
            self._messages[field] = message
        if warning := _custom_warning(self._validator, parts, value):
            self.warnings[field] = warning

        # A required field needs no answer if the schema accepts an empty value, such as `[]`.
        has_default = self._schema.has_defaults and default_of(parts) is not None
        empties = self._schema.empty_values(shape, subs) if is_required or has_default else []
        is_required = is_required and not needs_no_answer(empties)

        is_group = bool(shape.names) and (
            type(value) is dict or (value is None and _may_be_object(parts))
        )
        needed = required_names(parts, value or {}) if is_group else {}
        # An optional object asks for nothing until someone starts on it.
        if is_field and not is_required and is_unticked(value) and needed.keys() - (value or {}):
            value, needed = None, {}
        if is_required and not needed:
            self.required.append(field)
        if is_field and (not is_group or (is_required and not needed)):
            self.fields[field] = value is not None

        if type(value) is list and shape.has_rows:
            value = self._visit_rows(shape, parts, value, field) or None
            if value is None and field in self.fields:
                self.fields[field] = False
        elif is_group or type(value) is dict:
            emptied, required = len(self._emptied), len(self.required)
            inside = self._visit_fields(shape, parts, value or {}, needed, field)
            if value is None and len(self.required) > required:
                self._expanded.add(field)
            if value is not None or (is_required and inside):
                return inside
            del self._emptied[emptied:]
        if value is not None:
            return value
        if empties and not is_required:
            return empties[0]
        if has_default:  # If the field were left out, the backend would assume its default.
            self._emptied.append(field)
        return _ABSENT

    def _visit_fields(
        self, shape: Shape, parts: list[Subschema], value: Any, needed: Collection[str], field: str
    ) -> dict[str, Any]:
        inside, lookup = dict(value), self._validator.field_lookup(parts)
        listed = [name for part in parts for name in part.properties] if shape.names else []
        for name in dict.fromkeys([*listed, *needed, *value]):
            if child := shape.child(name):
                inside[name] = self._visit(
                    child,
                    lookup(name),
                    value.get(name),
                    join(field, name),
                    is_field=name in shape.names or not field,
                    is_required=name in needed,
                )
        return {name: item for name, item in inside.items() if item is not _ABSENT}

    def _visit_rows(
        self, shape: Shape, parts: Sequence[Subschema], rows: list[Any], field: str
    ) -> list[Any]:
        """A blank row is left out, unless its position matters or it has required fields."""
        kept = {}
        for number, row in enumerate(rows):
            inner = self._validator.subschemas_for(parts, number)
            asks = row == {} and required_names(active_subschemas(self._validator, inner, row), row)
            if row not in (None, "", [], {}) or asks or number < shape.fixed_rows:
                row_field = join(field, number)
                new = self._visit(shape.row(number), inner, row, row_field, is_field=False)
                kept[number] = row if new is _ABSENT else new
        if len(kept) < len(rows):
            self._row_numbers[field] = list(kept)
        return list(kept.values())


def validate_field(schema: Schema, field: str, answer: Any) -> tuple[str | None, str | None]:
    """The error and the warning for one of the schema's `independent_fields`."""
    sub, validator = schema.independent_fields[field], schema.validator
    length = len(answer) if type(answer) is str else 0
    if sub.weight * (16 + length) > _NEGLIGIBLE_WEIGHT:
        count_checks(sub, answer)
    if answer is None:
        error = messages.REQUIRED if field in schema.required else None
    elif validator.is_valid(sub, answer):
        error = None
    else:
        error = ErrorReader(field, answer).read(validator.errors(sub, answer))[field]
    if not (error and schema.has_messages) and not schema.has_warnings:
        return error, None
    parts = list(active_subschemas(validator, [sub], answer))
    return error and (messages.custom(parts) or error), _custom_warning(validator, parts, answer)


def _custom_warning(validator: Validator, parts: Sequence[Subschema], answer: Any) -> str | None:
    if answer is not None:
        for part in parts:
            if "x-warn" in part.single and not validator.is_valid(part.single["x-warn"], answer):
                return str(part.keywords["x-warn"]["message"])
    return None


def _may_be_object(parts: Sequence[Subschema]) -> bool:
    return all("object" in part.types for part in parts if part.types)
