"""Bounds on the work that validating one form can take.

The validator can't be interrupted, so the work is counted beforehand. The unit is a check: about
the time that it takes to find and word one error.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from sessionwire.protocol.errors import SessionwireError, quote

from .paths import join
from .shape import is_open
from .subschemas import MAX_FIELD_LENGTH, Subschema
from .weights import EXTREME, FLOAT, OBJECT, RUN, STEP, VALUE, copying

MAX_CHECKS = 20_000
_IDN_FORMATS = ("hostname", "email", "idn-hostname", "idn-email")
_ASKED_ALONE = ("if", "x-warn", "anyOf", "oneOf")
_SPLIT_OFF = ("$ref", "allOf", "then", "else", "dependentSchemas")

_Use = tuple[Subschema, int, float]
"""A subschema that applies to a value, how often its errors are listed, and how often it is run."""

_View = tuple[str, ...] | Literal["split"] | None
"""The fields that a subschema's errors copy. None is all of them."""


def check_effort(sub: Subschema, value: Any) -> float:
    """Returns the number of checks."""
    effort = _Effort()
    effort.visit([(sub, 1, 2)], value, 0, [sub])  # Listing errors runs a subschema twice.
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

    def visit(
        self, uses: list[_Use], value: Any, length: int, asked: Sequence[Subschema] = ()
    ) -> float:
        """Returns the work of copying the value, which each error in it does.

        `asked` are those of the uses that `faults` asks about one by one.
        """
        if length > 2 * MAX_FIELD_LENGTH:
            field = reduce(join, self._path, "")
            raise SessionwireError("too_large", f"The field {quote(field)} needs a shorter name.")
        parts: list[_Use] = []
        views: list[_View] = []
        alone = Counter(asked) if asked and type(value) is dict else None
        for sub, listings, runs in uses:
            is_asked = bool(alone and alone[sub])
            if alone and is_asked:
                alone[sub] -= 1
            self._expand(parts, views, (sub, listings, runs), 0, _view(sub) if is_asked else None)

        floats_before = self._floats
        copies: dict[str, float] = {}
        if type(value) is list:
            copy = OBJECT + self._visit_rows(parts, value, length)
        elif type(value) is dict or value is None:  # A missing object has its missing fields.
            copies = self._visit_fields(parts, views, value or {}, length)
            copy = OBJECT + sum(copies.values())
        else:
            copy = copying(value)
            self._floats += type(value) is float

        # A long or deep name slows everything that is done with an error.
        naming = max(1, length / 200, len(self._path) / 5)
        checks = naming * VALUE
        for (sub, listings, runs), view in zip(parts, views, strict=True):
            if view is None:
                errors = sub.errors * (naming + copy)
            elif view == "split":  # Its missing fields are found without the validator.
                errors = sub.errors * naming + len(sub.checks) * copy
            else:
                errors = sub.errors * (naming + OBJECT + sum(copies.get(name, 0) for name in view))
            checks += listings * (errors + sub.options - 1)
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
        self, parts: list[_Use], views: list[_View], use: _Use, reruns: float, view: _View
    ) -> None:
        """Add a subschema, and all that it applies to the same value."""
        sub, listings, runs = use
        self._spend(listings + runs * RUN)
        views.append(view)
        if sub.is_leaf:
            parts.append((sub, listings, runs))
            return
        # To learn what is unevaluated, the validator runs again all that is below, at every level.
        if "unevaluatedProperties" in sub.one or "unevaluatedItems" in sub.one:
            reruns += runs
        runs += reruns
        parts.append((sub, listings, runs))
        for keyword, inner in sub.in_place():
            # Deep in unions, an error is also copied into each one above it.
            more = (keyword in _ASKED_ALONE) * (1 + listings // 8)
            use = inner, listings + more, runs + more * (1 + listings)
            own = view if view != "split" else _view(inner) if keyword in _SPLIT_OFF else None
            self._expand(parts, views, use, reruns, own)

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

    def _visit_fields(
        self, parts: list[_Use], views: list[_View], value: dict[str, Any], length: int
    ) -> dict[str, float]:
        """Returns the work of copying each."""
        asked: defaultdict[str, list[Subschema]] = defaultdict(list)
        fields: dict[str, list[_Use]] = {key: [] for key in value}
        names = _uses(parts, "propertyNames")
        patterns: list[_Use] = []
        for (sub, listings, runs), view in zip(parts, views, strict=True):
            for name, inner in sub.properties.items():
                fields.setdefault(name, []).append((inner, listings, runs))
                if inner.is_split and view == "split":
                    asked[name].append(inner)
            for name in sub.required:
                fields.setdefault(name, [])
            for keyword in ("additionalProperties", "unevaluatedProperties"):
                if others := sub.one.get(keyword):
                    for key in value.keys() - sub.properties.keys():
                        fields[key].append((others, listings, runs))
            for name_sub, inner in sub.patterns:
                names.append((name_sub, 0, runs + 2))
                patterns.append((inner, listings, runs))
            keys = len(value) + len(sub.required) if sub.reads is None else len(sub.reads)
            self._spend(keys * (runs + len(sub.one)) * RUN)
        self._spend(len(fields) * sum(is_open(sub) for sub, _, _ in parts) * 2 * RUN)
        copies = {}
        for key, uses in fields.items():
            if key not in value and len(uses) == 1 and uses[0][0].is_leaf and not names:
                # It can only be missing, so the validator never sees it.
                self.checks += (VALUE + uses[0][1]) * max(1, (length + len(key)) / 200)
                continue
            self._path.append(key)
            if names:
                self.visit(names, key, length)
            inside = self.visit(
                uses + patterns, value.get(key), length + len(key) + 1, asked.get(key, ())
            )
            if key in value:
                copies[key] = inside + copying(key)
            self._path.pop()
        return copies


def _view(sub: Subschema) -> _View:
    return "split" if sub.is_split else sub.reads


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
