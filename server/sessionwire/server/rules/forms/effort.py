"""Bounds on the work that validating one form can take.

The validator can't be interrupted, so the work is counted beforehand. The unit is a check: about
the time that it takes to find and word one error.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from sessionwire.protocol.errors import SessionwireError, quote

from .paths import join
from .subschemas import MAX_FIELD_LENGTH, Subschema
from .weights import EXTREME, FLOAT, OBJECT, RUN, STEP, VALUE, copying

MAX_CHECKS = 20_000
_IDN_FORMATS = ("hostname", "email", "idn-hostname", "idn-email")

_Use = tuple[Subschema, int, float]
"""A subschema that applies to a value, how often its errors are listed, and how often it is run."""


def check_effort(sub: Subschema, value: Any) -> float:
    """Returns the number of checks."""
    effort = _Effort()
    effort.visit([(sub, 1, 2)], value, 0)  # Listing errors runs a subschema twice.
    return effort.checks


class _Effort:
    def __init__(self) -> None:
        self.checks = 0.0
        self._floats = 0
        self._path: list[str | int] = []

    def _spend(self, checks: float, cause: str = "Use fewer rows or shorter values") -> None:
        self.checks += checks
        if self.checks > MAX_CHECKS:
            problem = f"Validating this form would take more than {MAX_CHECKS:,} checks."
            raise SessionwireError("too_large", f"{problem} {cause}, or split the form.")

    def visit(self, uses: list[_Use], value: Any, length: int) -> float:
        """Returns the work of copying the value, which each error in it does."""
        if length > 2 * MAX_FIELD_LENGTH:
            field = reduce(join, self._path, "")
            raise SessionwireError("too_large", f"The field {quote(field)} needs a shorter name.")
        parts: list[_Use] = []
        for sub, listings, runs in uses:
            self._expand(parts, sub, listings, runs, 0)

        floats_before = self._floats
        if type(value) is list:
            copy = OBJECT + self._visit_rows(parts, value, length)
        elif type(value) is dict or value is None:  # A missing object has its missing fields.
            copy = OBJECT + self._visit_fields(parts, value or {}, length)
        else:
            copy = copying(value)
            self._floats += type(value) is float

        # A long or deep name slows everything that is done with an error.
        naming = max(1, length / 200, len(self._path) / 5)
        checks = naming * VALUE
        for sub, listings, runs in parts:
            checks += listings * (sub.errors * (naming + copy) + sub.options - 1)
            checks += runs * sub.options / 8
            if sub.numbers and (sub.has_floats or self._floats > floats_before):
                checks += runs * sub.numbers * min(max(copy, FLOAT), EXTREME / 2)
            if sub.pattern and type(value) is str:
                steps = runs * sub.pattern.steps(value) * STEP
                self._spend(steps, "Use a shorter text or a simpler pattern")
            if sub.reads_whole:
                checks += runs * _reading(sub, value, copy)
        self._spend(checks)
        return copy

    def _expand(
        self, parts: list[_Use], sub: Subschema, listings: int, runs: float, reruns: float
    ) -> None:
        """Add a subschema, and all that it applies to the same value."""
        self._spend(listings + runs * RUN)
        if sub.is_leaf:
            parts.append((sub, listings, runs))
            return
        # To learn what is unevaluated, the validator runs again all that is below, at every level.
        if "unevaluatedProperties" in sub.one or "unevaluatedItems" in sub.one:
            reruns += runs
        runs += reruns
        parts.append((sub, listings, runs))
        for inner, is_asked in _in_place(sub):
            # Deep in unions, an error is also copied into each one above it.
            more = is_asked * (1 + listings // 8)
            self._expand(parts, inner, listings + more, runs + more * (1 + listings), reruns)

    def _visit_rows(self, parts: list[_Use], rows: list[Any], length: int) -> float:
        every = _uses(parts, "items", "contains", "unevaluatedItems")
        fixed: defaultdict[int, list[_Use]] = defaultdict(list)
        for sub, listings, runs in parts:
            for number, inner in enumerate(sub.listed.get("prefixItems", [])[: len(rows)]):
                fixed[number].append((inner, listings, runs))
        self._spend(len(rows) * sum(runs for _, _, runs in parts) * RUN)
        copy = 0.0
        for number, row in enumerate(rows):
            self._path.append(number)
            copy += self.visit(every + fixed.get(number, []), row, length + 2)
            self._path.pop()
        return copy

    def _visit_fields(self, parts: list[_Use], value: dict[str, Any], length: int) -> float:
        fields: dict[str, list[_Use]] = {key: [] for key in value}
        names = _uses(parts, "propertyNames")
        patterns: list[_Use] = []
        for sub, listings, runs in parts:
            for name, inner in sub.properties.items():
                fields.setdefault(name, []).append((inner, listings, runs))
            for name in sub.required:
                fields.setdefault(name, [])
            for keyword in ("additionalProperties", "unevaluatedProperties"):
                if others := sub.one.get(keyword):
                    for key in value.keys() - sub.properties.keys():
                        fields[key].append((others, listings, runs))
            for name_sub, inner in sub.patterns:
                names.append((name_sub, 0, runs + 2))
                patterns.append((inner, listings, runs))
            self._spend(len(value) * (runs + len(sub.one)) * RUN)
        self._spend(len(fields) * len(parts) * 2 * RUN)
        copy = 0.0
        for key, uses in fields.items():
            if key not in value and len(uses) == 1 and uses[0][0].is_leaf and not names:
                # It can only be missing, so the validator never sees it.
                self.checks += (VALUE + uses[0][1]) * max(1, (length + len(key)) / 200)
                continue
            self._path.append(key)
            if names:
                self.visit(names, key, length)
            inside = self.visit(uses + patterns, value.get(key), length + len(key) + 1)
            copy += inside + copying(key) if key in value else 0
            self._path.pop()
        return copy


def _in_place(sub: Subschema) -> Iterator[tuple[Subschema, bool]]:
    """With each, whether an assessment also asks about it alone."""
    for keyword in ("$ref", "then", "else", "not", "if", "x-warn"):
        if keyword in sub.one:
            yield sub.one[keyword], keyword in ("if", "x-warn")
    for keyword in ("allOf", "anyOf", "oneOf"):
        for inner in sub.listed.get(keyword, ()):
            yield inner, keyword != "allOf"
    for inner in sub.named.get("dependentSchemas", {}).values():
        yield inner, False


def _uses(parts: list[_Use], *keywords: str) -> list[_Use]:
    return [
        (sub.one[keyword], listings, runs)
        for sub, listings, runs in parts
        for keyword in keywords
        if keyword in sub.one
    ]


def _reading(sub: Subschema, value: Any, copy: float) -> float:
    """The work of the keywords that go through all of a value."""
    checks = copy * (4 if "uniqueItems" in sub.checks else 1)
    if type(value) is str and "format" in sub.checks:
        checks += len(value) * (60 if sub.checks["format"] in _IDN_FORMATS else 4) * STEP
        if sub.checks["format"] == "regex":  # It compares the name of each group with every other.
            checks += value.count("<") ** 2 * STEP
    return checks
