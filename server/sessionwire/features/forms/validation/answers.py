"""The answers in a form's data that apply.

A field that is declared only in an inactive branch keeps its value in the draft, but the value is
neither validated nor submitted.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ..data.values import without_empty
from ..schema.compiler import Schema
from ..schema.subschemas import Branch, Subschema
from ..schema.validator import Validator
from .limits import MAX_CHECKS, count_checks

_MAX_PASSES = 50


class Answers:
    """A form's data under a schema. Defaults and validation share what is computed here."""

    def __init__(self, schema: Schema, data: dict[str, Any]) -> None:
        self.schema = schema
        self.data = data

    @cached_property
    def checks(self) -> float:
        return count_checks(self.schema.root, self.data)

    @cached_property
    def applicable(self) -> dict[str, Any]:
        """The data without empty values and inactive fields. Rows keep their numbers."""
        return self.find_applicable(max_passes(self.checks))

    def find_applicable(self, passes: int) -> dict[str, Any]:
        """Another pass is needed if a condition read a value that was dropped or added later."""
        kept = given = without_empty(self.data) or {}
        for _ in range(passes if self.schema.has_branches else 0):
            current = _Pass(self.schema.validator)
            earlier, kept = kept, current.kept([self.schema.root], given, kept) or {}
            if current.is_final or kept == earlier:
                break
        return kept


def max_passes(checks: float) -> int:
    """How many passes over a form are allowed. Only a small form can afford many."""
    return max(3, min(_MAX_PASSES, int(MAX_CHECKS / (checks + 1))))


class RuleEvaluator:
    """Evaluates a value's rules lazily, so each rule sees the caller's updates to `answers`."""

    def __init__(self, validator: Validator, answers: Any) -> None:
        self._validator = validator
        self._answers = answers
        self._read: set[str] = set()
        self._read_all = False

    def parts(
        self, subs: Sequence[Subschema], applies: bool = True
    ) -> Iterator[tuple[Subschema, bool]]:
        """Every subschema in every branch, with whether it applies."""
        for sub in subs:
            yield sub, applies
        for sub in subs:
            for rule in sub.rules:
                sides: dict[bool, list[Subschema]] = {True: [], False: []}
                for branch in rule:
                    sides[applies and self._holds(branch)].append(branch.sub)
                for is_active, side in sides.items():
                    if side:
                        yield from self.parts(side, is_active)

    def has_read(self, name: str) -> bool:
        return self._read_all or name in self._read

    def _holds(self, branch: Branch) -> bool:
        value, reads = self._answers, branch.reads
        self._read.update(reads or ())
        self._read_all |= reads is None
        if branch.field is not None:
            if type(value) is not dict or branch.field not in value:
                return False
            value = value[branch.field]
        return not branch.test or self._validator.is_valid(branch.test, value) == branch.outcome


class _Pass:
    """One pass over the answers. `is_final` stays true if another pass would change nothing."""

    def __init__(self, validator: Validator) -> None:
        self.is_final = True
        self._validator = validator

    def kept(self, subs: Sequence[Subschema], value: Any, earlier: Any) -> Any:
        """The part of a value that applies. `earlier` is the previous pass's result for it."""
        if not value or all(sub.is_leaf for sub in subs):
            return value
        if type(value) is dict:
            return self._fields(subs, value, earlier if type(earlier) is dict else {}) or None
        if type(value) is list:
            return self._rows(subs, value, earlier if type(earlier) is list else value)
        return value

    def _rows(self, subs: Sequence[Subschema], rows: list[Any], earlier: list[Any]) -> list[Any]:
        evaluator = RuleEvaluator(self._validator, earlier)
        parts = [sub for sub, applies in evaluator.parts(subs) if applies]
        kept = [
            self.kept(self._validator.subschemas_for(parts, number), row, earlier[number])
            or ({} if type(row) is dict else row)
            for number, row in enumerate(rows)
        ]
        self.is_final &= not any("if" in part.single for part in parts) or kept == earlier
        return kept

    def _fields(
        self, subs: Sequence[Subschema], value: dict[str, Any], earlier: dict[str, Any]
    ) -> dict[str, Any]:
        answers = dict(earlier)
        evaluator = RuleEvaluator(self._validator, answers)
        circular = {name for sub in subs for name in sub.circular}
        parts: list[Subschema] = []
        in_use: dict[str, bool] = {}
        for part, applies in evaluator.parts(subs):
            names = [*part.properties]
            if applies:
                parts.append(part)
                names += [*part.keywords.get("required", ()), *filter(None, [part.tag])]
            for name in filter(value.__contains__, names):
                in_use[name] = applies or in_use.get(name, False)
                if name not in circular and in_use[name] != (name in answers):
                    self.is_final &= not evaluator.has_read(name)
                    # Drop or restore the answer now, so that later rules in this pass see that.
                    if answers.pop(name, None) is None:
                        answers[name] = earlier.get(name, value[name])
        lookup, kept = self._validator.field_lookup(parts), {}
        for name, item in value.items():
            if not in_use.get(name, True):
                item = None
            elif type(item) in (dict, list):
                item = self.kept(lookup(name), item, earlier.get(name))
            if item is not None:
                kept[name] = item
            self.is_final &= not evaluator.has_read(name) or item == answers.get(name)
        return kept
