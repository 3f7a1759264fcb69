"""What a schema makes of a form's data: the fields that count now, and what is wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sessionwire.protocol.errors import SessionwireError

from . import wording
from .answers import answered, is_unticked
from .branches import applicable
from .checker import Checker
from .conditions import default_of, in_force, required_names
from .effort import check_effort
from .failures import by_field
from .faults import faults
from .masks import is_mask
from .paths import join, parents, split
from .schema import Schema
from .shape import Shape, field_lookup, subschemas_for
from .subschemas import Subschema

_ABSENT = object()
_UNCOUNTED = 20_000  # A lone answer with less weight than this is far from the bounds on effort.


@dataclass
class Findings:
    fields: dict[str, bool]
    """Whether each has an answer."""
    required: list[str]
    errors: dict[str, str]
    warnings: dict[str, str]


class Assessment(Findings):
    """It covers every field, touched or not. In `accepted` data a mask is a valid answer."""

    def __init__(self, schema: Schema, data: dict[str, Any], *, accepted: bool = False) -> None:
        if schema.refusal:
            raise SessionwireError("too_large", schema.refusal)
        self.checks = check_effort(schema.root, data)
        super().__init__({}, [], {}, {})
        self._schema, self._checker = schema, schema.checker
        self._messages: dict[str, str] = {}
        self._stood_for: set[str] = set()
        self._accepted = accepted
        self._masked: set[str] = set()
        self._emptied: list[str] = []
        self._row_numbers: dict[str, list[int]] = {}  # Of the lists that have blank rows.

        self.answers = applicable(schema, answered(data) or {}, self.checks)
        """What counts of the data. Rows are in their places."""
        self.submitted: dict[str, Any] = self._visit(
            schema.shape, [schema.root], self.answers, "", is_field=False
        )
        """What the backend would get."""
        missing = [field for field in self.required if not self.fields[field]]
        errors = dict.fromkeys([*missing, *self._emptied], wording.REQUIRED)
        for field, text in faults(self._checker, schema.root, self.submitted, ""):
            field = self.field_in_draft(field)
            is_masked = self._masked and not self._masked.isdisjoint([field, *parents(field)])
            if field not in self._stood_for and not is_masked:
                errors.setdefault(field, text)
        self.errors = {field: self._messages.get(field, text) for field, text in errors.items()}

    def field_in_draft(self, field: str) -> str:
        """From a field of `submitted`, which has no blank rows."""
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
        """Returns the value to submit, or `_ABSENT`."""
        if self._accepted and is_mask(value):
            self._masked.add(field)
            self.fields[field] = True
            self.required += [field] if is_required else []
            return value
        parts = list(in_force(self._checker, subs, value))
        if message := _own_message(parts):
            self._messages[field] = message
        if warning := _own_warning(self._checker, parts, value):
            self.warnings[field] = warning

        # A field that the schema takes empty, as it does `[]`, asks nothing of the person.
        has_default = self._schema.has_defaults and default_of(parts) is not None
        empties = self._schema.empty_values(shape, subs) if is_required or has_default else []
        is_required = is_required and empties[:1] in ([], [""])

        is_group = bool(shape.names) and (
            type(value) is dict or (value is None and _may_be_object(parts))
        )
        needed = required_names(parts, value or {}) if is_group else {}
        # An optional object asks for nothing until someone starts on it.
        if is_field and not is_required and is_unticked(value) and needed.keys() - (value or {}):
            value, needed = None, {}
        if is_required and needed and value is None:
            self._stood_for.add(field)
        if is_required and not needed:
            self.required.append(field)
        if is_field and (not is_group or (is_required and not needed)):
            self.fields[field] = value is not None

        if type(value) is list and shape.has_rows:
            value = self._visit_rows(shape, parts, value, field) or None
            if value is None and field in self.fields:
                self.fields[field] = False
        elif is_group or type(value) is dict:
            emptied = len(self._emptied)
            inside = self._visit_fields(
                shape, parts if is_group else [], parts, value or {}, needed, field
            )
            if value is not None or (is_required and inside):
                return inside
            del self._emptied[emptied:]
        if value is not None:
            return value
        if empties and not is_required:
            return empties[0]
        if has_default:  # Left out, it would get the default back that the person took away.
            self._emptied.append(field)
        return _ABSENT

    def _visit_fields(
        self,
        shape: Shape,
        listing: Sequence[Subschema],
        parts: Sequence[Subschema],
        value: dict[str, Any],
        needed: dict[str, None],
        field: str,
    ) -> dict[str, Any]:
        inside, lookup = dict(value), field_lookup(parts, self._checker)
        listed = [name for part in listing for name in part.properties]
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
        """A blank row is left out, unless its place has a meaning or it has fields to fill in."""
        kept = {}
        for number, row in enumerate(rows):
            inner = subschemas_for(parts, number, self._checker)
            asks = row == {} and required_names(in_force(self._checker, inner, row), row)
            if row not in (None, "", [], {}) or asks or number < shape.fixed_rows:
                new = self._visit(
                    shape.row(number), inner, row, join(field, number), is_field=False
                )
                kept[number] = row if new is _ABSENT else new
        if len(kept) < len(rows):
            self._row_numbers[field] = list(kept)
        return list(kept.values())


def assess_alone(schema: Schema, field: str, answer: Any) -> tuple[str | None, str | None]:
    """The error and the warning of a field in `schema.standalone`."""
    sub, checker = schema.standalone[field], schema.checker
    length = len(answer) if type(answer) is str else 0
    if sub.weight * (16 + length) > _UNCOUNTED:
        check_effort(sub, answer)
    if answer is None:
        error = wording.REQUIRED if field in schema.required else None
    elif checker.accepts(sub, answer):
        error = None
    else:
        error = by_field(checker.errors(sub, answer), field, answer)[field]
    if not (error and schema.has_messages) and not schema.has_warnings:
        return error, None
    parts = list(in_force(checker, [sub], answer))
    return error and (_own_message(parts) or error), _own_warning(checker, parts, answer)


def _own_message(parts: Sequence[Subschema]) -> str | None:
    return next(filter(None, (part.keywords.get("x-message") for part in parts)), None)


def _own_warning(checker: Checker, parts: Sequence[Subschema], answer: Any) -> str | None:
    if answer is not None:
        for part in parts:
            if "x-warn" in part.one and not checker.accepts(part.one["x-warn"], answer):
                return str(part.keywords["x-warn"]["message"])
    return None


def _may_be_object(parts: Sequence[Subschema]) -> bool:
    return all("object" in part.types for part in parts if part.types)
