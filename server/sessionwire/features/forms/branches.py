"""Fields that only a branch names which doesn't apply. Their values stay in the draft, unused."""

from collections.abc import Iterator, Sequence
from typing import Any

from .checker import Checker
from .effort import MAX_CHECKS
from .schema import Schema
from .shape import field_lookup, subschemas_for
from .subschemas import Branch, Subschema

_MAX_PASSES = 50


def applicable(schema: Schema, answers: dict[str, Any], checks: float) -> dict[str, Any]:
    """The answers without those. It repeats if a condition saw a value that changed afterwards."""
    kept = answers
    for _ in range(passes_for(checks) if schema.has_branches else 0):
        one = _Pass(schema.checker)
        earlier, kept = kept, one.kept([schema.root], answers, kept) or {}
        if one.is_final or kept == earlier:
            break
    return kept


def passes_for(checks: float) -> int:
    """How often a form may be gone through. Only a short one can afford many."""
    return max(3, min(_MAX_PASSES, int(MAX_CHECKS / (checks + 1))))


class Branching:
    """Decides the rules of one value, each on `counted` as it is by then."""

    def __init__(self, checker: Checker, counted: Any) -> None:
        self._checker = checker
        self._counted = counted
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
                chosen = [applies and self._holds(branch) for branch in rule]
                for outcome in (True, False):
                    if side := [
                        b.sub for b, is_on in zip(rule, chosen, strict=True) if is_on is outcome
                    ]:
                        yield from self.parts(side, outcome)

    def has_read(self, name: str) -> bool:
        return self._read_all or name in self._read

    def _holds(self, branch: Branch) -> bool:
        value, reads = self._counted, branch.reads
        self._read.update(reads or ())
        self._read_all |= reads is None
        if branch.field is not None:
            if type(value) is not dict or branch.field not in value:
                return False
            value = value[branch.field]
        return not branch.test or self._checker.accepts(branch.test, value) == branch.outcome


class _Pass:
    def __init__(self, checker: Checker) -> None:
        self.is_final = True
        self._checker = checker

    def kept(self, subs: Sequence[Subschema], value: Any, earlier: Any) -> Any:
        """`earlier` is what the pass before kept of the value."""
        if not value or all(sub.is_leaf for sub in subs):
            return value
        if type(value) is dict:
            return self._fields(subs, value, earlier if type(earlier) is dict else {}) or None
        if type(value) is list:
            return self._rows(subs, value, earlier if type(earlier) is list else value)
        return value

    def _rows(self, subs: Sequence[Subschema], rows: list[Any], earlier: list[Any]) -> list[Any]:
        parts = [sub for sub, applies in Branching(self._checker, earlier).parts(subs) if applies]
        kept = [
            self.kept(subschemas_for(parts, number, self._checker), row, earlier[number])
            or ({} if type(row) is dict else row)
            for number, row in enumerate(rows)
        ]
        self.is_final &= not any("if" in part.one for part in parts) or kept == earlier
        return kept

    def _fields(
        self, subs: Sequence[Subschema], value: dict[str, Any], earlier: dict[str, Any]
    ) -> dict[str, Any]:
        counted = dict(earlier)
        branching = Branching(self._checker, counted)
        circular = {name for sub in subs for name in sub.circular}
        parts: list[Subschema] = []
        in_use: dict[str, bool] = {}
        for part, applies in branching.parts(subs):
            names = [*part.properties]
            if applies:
                parts.append(part)
                names += [*part.keywords.get("required", ()), *filter(None, [part.tag])]
            for name in filter(value.__contains__, names):
                in_use[name] = applies or in_use.get(name, False)
                if name not in circular and in_use[name] != (name in counted):
                    self.is_final &= not branching.has_read(name)
                    if counted.pop(name, None) is None:
                        counted[name] = earlier.get(name, value[name])
        lookup, kept = field_lookup(parts, self._checker), {}
        for name, item in value.items():
            if not in_use.get(name, True):
                item = None
            elif type(item) in (dict, list):
                item = self.kept(lookup(name), item, earlier.get(name))
            if item is not None:
                kept[name] = item
            self.is_final &= not branching.has_read(name) or item == counted.get(name)
        return kept
