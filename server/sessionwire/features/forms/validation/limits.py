"""The limit on the work of validating one form.

The validator can't be interrupted, so its work is counted beforehand, in checks.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from sessionwire.protocol.errors import SessionwireError, quote

from ..data.fields import field_of
from ..schema import costs
from ..schema.costs import copy_cost
from ..schema.subschemas import MAX_FIELD_LENGTH, Subschema

MAX_CHECKS = 20_000
_IDN_FORMATS = ("hostname", "email", "idn-hostname", "idn-email")
_VALIDATED_SEPARATELY = ("if", "x-warn", "anyOf", "oneOf")
_SPLIT_OFF = ("$ref", "allOf", "then", "else", "dependentSchemas")

_Use = tuple[Subschema, int, float]
"""A subschema that applies to a value, how often its errors are listed, and how often it is run."""

_Copied = tuple[str, ...] | Literal["split"] | None
"""The fields that each error of a subschema copies. None means all of them."""

_Part = tuple[Subschema, int, float, _Copied]
"""A `_Use`, with what its errors copy."""


def count_checks(sub: Subschema, value: Any) -> float:
    """Returns the checks that validating a value takes. Raises `too_large` past the limit."""
    counter = _CheckCounter()
    counter.visit([(sub, 1, 2)], value, 0, [sub])  # Listing errors runs a subschema twice.
    return counter.checks


class _CheckCounter:
    def __init__(self) -> None:
        self.checks = 0.0
        self._floats = 0
        self._path: list[str | int] = []

    def _spend(self, checks: float, cause: str = "Use fewer rows or shorter values") -> None:
        self.checks += checks
        if self.checks > MAX_CHECKS:
            problem = f"Validating this form would take more than {MAX_CHECKS:,} checks."
            raise SessionwireError("too_large", f"{problem} {cause}, or split the form.")

    def visit(
        self, uses: list[_Use], value: Any, length: int, separate: Sequence[Subschema] = ()
    ) -> float:
        """Returns the cost of copying the value, as each error about it does.

        `length` is that of the field's name. `separate` are the subschemas that `find_errors`
        passes to the validator one at a time.
        """
        if length > 2 * MAX_FIELD_LENGTH:
            field = field_of(self._path)
            raise SessionwireError("too_large", f"The field {quote(field)} needs a shorter name.")
        parts: list[_Part] = []
        left = Counter(separate) if separate and type(value) is dict else None
        for sub, listings, runs in uses:
            copied = None
            if left and left[sub]:
                left[sub] -= 1
                copied = _copied(sub)
            self._expand(parts, (sub, listings, runs, copied), 0)

        floats_before = self._floats
        copies: dict[str, float] = {}
        if type(value) is list:
            copy = costs.OBJECT + self._visit_rows(parts, value, length)
        elif type(value) is dict or value is None:  # A missing object has its missing fields.
            copies = self._visit_fields(parts, value or {}, length)
            copy = costs.OBJECT + sum(copies.values())
        else:
            copy = copy_cost(value)
            self._floats += type(value) is float

        # A long or deep name slows everything that is done with an error.
        name_cost = max(1, length / 200, len(self._path) / 5)
        checks = name_cost * costs.VALUE
        for sub, listings, runs, copied in parts:
            if copied is None:
                errors = sub.max_errors * (name_cost + copy)
            elif copied == "split":  # Missing fields are found without the validator.
                errors = sub.max_errors * name_cost + len(sub.rewritten) * copy
            else:
                fields = sum(copies.get(name, 0) for name in copied)
                errors = sub.max_errors * (name_cost + costs.OBJECT + fields)
            checks += listings * (errors + sub.repeat_cost - 1)
            checks += runs * sub.repeat_cost / 8
            if sub.numbers and (sub.has_floats or self._floats > floats_before):
                checks += runs * sub.numbers * min(max(copy, costs.FLOAT), costs.TINY_FLOAT / 2)
            if sub.pattern and type(value) is str:
                steps = runs * sub.pattern.steps(value) * costs.PATTERN_STEP
                self._spend(steps, "Use a shorter text or a simpler pattern")
            if sub.reads_whole:
                checks += runs * _reading_cost(sub, value, copy)
        self._spend(checks)
        return copy

    def _expand(self, parts: list[_Part], part: _Part, reruns: float) -> None:
        """Add a subschema to `parts`, with every subschema that it applies to the same value."""
        sub, listings, runs, copied = part
        self._spend(listings + runs * costs.SUBSCHEMA)
        if sub.is_leaf:
            parts.append(part)
            return
        # To find what is unevaluated, the validator reruns every subschema below, at each level.
        if "unevaluatedProperties" in sub.single or "unevaluatedItems" in sub.single:
            reruns += runs
        runs += reruns
        parts.append((sub, listings, runs, copied))
        for keyword, inner in sub.in_place():
            # Deep in unions, an error is also copied into each one above it.
            more = (keyword in _VALIDATED_SEPARATELY) * (1 + listings // 8)
            own = copied if copied != "split" else _copied(inner) if keyword in _SPLIT_OFF else None
            self._expand(parts, (inner, listings + more, runs + more * (1 + listings), own), reruns)

    def _visit_rows(self, parts: list[_Part], rows: list[Any], length: int) -> float:
        every = _uses(parts, "items", "contains", "unevaluatedItems")
        fixed: defaultdict[int, list[_Use]] = defaultdict(list)
        for sub, listings, runs, _ in parts:
            for number, inner in enumerate(sub.lists.get("prefixItems", [])[: len(rows)]):
                fixed[number].append((inner, listings, runs))
        self._spend(len(rows) * sum(runs for _, _, runs, _ in parts) * costs.SUBSCHEMA)
        copy = 0.0
        for number, row in enumerate(rows):
            self._path.append(number)
            copy += self.visit(every + fixed.get(number, []), row, length + 2)
            self._path.pop()
        return copy

    def _visit_fields(
        self, parts: list[_Part], value: dict[str, Any], length: int
    ) -> dict[str, float]:
        """Returns the cost of copying each field."""
        separate: defaultdict[str, list[Subschema]] = defaultdict(list)
        fields: dict[str, list[_Use]] = {key: [] for key in value}
        names = _uses(parts, "propertyNames")
        patterns: list[_Use] = []
        for sub, listings, runs, copied in parts:
            for name, inner in sub.properties.items():
                fields.setdefault(name, []).append((inner, listings, runs))
                if inner.is_split and copied == "split":
                    separate[name].append(inner)
            for name in sub.required:
                fields.setdefault(name, [])
            for keyword in ("additionalProperties", "unevaluatedProperties"):
                if others := sub.single.get(keyword):
                    for key in value.keys() - sub.properties.keys():
                        fields[key].append((others, listings, runs))
            for name_sub, inner in sub.patterns:
                names.append((name_sub, 0, runs + 2))
                patterns.append((inner, listings, runs))
            keys = len(value) + len(sub.required) if sub.reads is None else len(sub.reads)
            self._spend(keys * (runs + len(sub.single)) * costs.SUBSCHEMA)
        self._spend(len(fields) * sum(sub.is_open for sub, _, _, _ in parts) * 2 * costs.SUBSCHEMA)
        copies = {}
        for key, uses in fields.items():
            if key not in value and len(uses) == 1 and uses[0][0].is_leaf and not names:
                # A missing field never reaches the validator.
                self.checks += (costs.VALUE + uses[0][1]) * max(1, (length + len(key)) / 200)
                continue
            self._path.append(key)
            if names:
                self.visit(names, key, length)
            inside = self.visit(
                uses + patterns, value.get(key), length + len(key) + 1, separate.get(key, ())
            )
            if key in value:
                copies[key] = inside + copy_cost(key)
            self._path.pop()
        return copies


def _copied(sub: Subschema) -> _Copied:
    return "split" if sub.is_split else sub.reads


def _uses(parts: list[_Part], *keywords: str) -> list[_Use]:
    return [
        (sub.single[keyword], listings, runs)
        for sub, listings, runs, _ in parts
        for keyword in keywords
        if keyword in sub.single
    ]


def _reading_cost(sub: Subschema, value: Any, copy: float) -> float:
    """The cost of the keywords that read all of a value."""
    checks = copy * (4 if "uniqueItems" in sub.rewritten else 1)
    if type(value) is str and "format" in sub.rewritten:
        steps = len(value) * (60 if sub.rewritten["format"] in _IDN_FORMATS else 4)
        checks += steps * costs.PATTERN_STEP
        if sub.rewritten["format"] == "regex":  # Group names are compared pairwise.
            checks += value.count("<") ** 2 * costs.PATTERN_STEP
    return checks
