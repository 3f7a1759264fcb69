"""Writing a schema's defaults into a form's data, so that they are shown and submitted."""

from collections.abc import Collection, Sequence
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same
from sessionwire.settings import KIB

from ..data.fields import join
from ..data.values import is_unticked, without_empty, without_nulls
from ..schema.compiler import Schema
from ..schema.subschemas import Subschema, default_of, with_branches
from .answers import Answers, RuleEvaluator, max_passes
from .conditions import active_subschemas, required_names

_MAX_BYTES = 256 * KIB


def with_defaults(schema: Schema, data: dict[str, Any], touched: Collection[str]) -> Answers:
    """The result's `data` is the same object if no default was missing.

    A touched field gets no default, because the person has emptied it.
    """
    answers = Answers(schema, data)
    if not schema.has_defaults or schema.limit_error:
        return answers
    filler, passes = _Filler(schema, set(touched)), 0
    while passes < max_passes(answers.checks):  # A default may activate a branch that has more.
        passes += 1
        allowed = max_passes(answers.checks * passes)  # Later passes get less, to bound the total.
        applicable = answers.applicable if passes == 1 else answers.find_applicable(allowed)
        data = filler.filled([schema.root], answers.data, applicable, "", is_required=True)
        if data is answers.data:
            break
        answers = Answers(schema, data)
    return answers


def fields_without_default(form: Form) -> list[str]:
    return [*form["validation"]["touched"], *form.get("review", ())]


class _Filler:
    """Copies only what gains a default. `answer` is the part of `value` that applies."""

    def __init__(self, schema: Schema, touched: set[str]) -> None:
        self._validator = schema.validator
        self._touched = touched
        self._bytes_left = _MAX_BYTES

    def filled(
        self, subs: Sequence[Subschema], value: Any, answer: Any, field: str, *, is_required: bool
    ) -> Any:
        if value is not None and type(value) not in (dict, list):
            return value
        parts = list(active_subschemas(self._validator, subs, answer))
        default = default_of(parts) if value is None and field not in self._touched else None
        if default is not None:
            return self._copy(default)
        if type(value) is list:
            return self._rows(parts, value, answer or [], field)
        if answer is None and not is_required:
            return value  # An optional object gets its defaults once someone starts on it.
        return self._object(subs, parts, value, answer or {}, field, is_required)

    def _rows(self, parts: list[Subschema], rows: list[Any], answers: list[Any], field: str) -> Any:
        new = rows.copy()
        for number, (row, answer) in enumerate(zip(rows, answers, strict=False)):
            if type(row) is dict:
                inner = self._validator.subschemas_for(parts, number)
                new[number] = self.filled(inner, row, answer, join(field, number), is_required=True)
        return rows if all(a is b for a, b in zip(rows, new, strict=True)) else new

    def _object(
        self,
        subs: Sequence[Subschema],
        parts: list[Subschema],
        value: Any,
        answer: Any,
        field: str,
        is_required: bool,
    ) -> Any:
        needed, old = required_names(parts, answer), value or {}
        names = dict.fromkeys(name for part in parts for name in part.properties)
        lookup = self._validator.field_lookup(parts)
        inner = {name: lookup(name) for name in names}
        if not is_required and needed.keys() - answer.keys():
            own = {
                name: item
                for name, item in old.items()
                if not self._is_default(inner.get(name, []), item, join(field, name))
            }
            if is_unticked(without_empty(own)):  # The person emptied the object: drop its defaults.
                return value if len(own) == len(old) else own
        changes = {}
        for name, own_subs in inner.items():
            item, child = old.get(name), join(field, name)
            must_exist = name in needed and not self._accepts_null(own_subs)
            new = self.filled(own_subs, item, answer.get(name), child, is_required=must_exist)
            if new is not item:
                changes[name] = new
        if not changes:
            return value
        return old | (self._in_order(subs, old, answer, changes, field) or changes)

    def _in_order(
        self, subs: Sequence[Subschema], old: Any, answer: Any, changes: dict[str, Any], field: str
    ) -> dict[str, Any]:
        """Apply changes in rule order: skip those an earlier one disables, add those it enables."""
        answers, made = dict(answer), {}
        untagged: set[Subschema] = set()  # Union branches that no tag field selects.
        for part, applies in RuleEvaluator(self._validator, answers).parts(subs):
            for keyword, inner in part.in_place():
                if part in untagged or (keyword in ("anyOf", "oneOf") and part.tag is None):
                    untagged.add(inner)
            for name, sub in part.properties.items() if applies else ():
                if name in made:
                    continue
                new = changes.get(name)
                if new is None and name not in old and part not in untagged:
                    new = self.filled([sub], None, None, join(field, name), is_required=False)
                if new is not None:
                    made[name] = new
                    answers.pop(name, None)
                item = None if name in answers else without_empty(made.get(name, old.get(name)))
                if item is not None:
                    answers[name] = item
        return made

    def _accepts_null(self, subs: Sequence[Subschema]) -> bool:
        names_null = any("null" in part.types for part in with_branches(subs))
        return names_null and all(self._validator.is_valid(sub, None) for sub in subs)

    def _is_default(self, subs: Sequence[Subschema], value: Any, field: str) -> bool:
        parts = active_subschemas(self._validator, subs, value)
        return field not in self._touched and same(default_of(parts), value)

    def _copy(self, default: Any) -> Any:
        text = orjson.dumps(default)
        self._bytes_left -= len(text)
        if self._bytes_left < 0:
            problem = f"The schema's defaults would add more than {_MAX_BYTES} bytes to the form."
            raise SessionwireError("too_large", f"{problem} Use fewer rows or shorter defaults.")
        return without_nulls(orjson.loads(text))
