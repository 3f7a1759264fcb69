"""Shapes: the fields and rows that a schema allows under any condition, whatever the data is."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import proxy

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import KIB

from ..sensitive.marks import Marks
from ..sensitive.masks import is_mask
from . import costs
from .costs import MemoryBudget
from .subschemas import Subschema, schema_error, under_keywords, with_branches
from .validator import Validator

MAX_PAIRS = 200_000
_MAX_LOOKUP_CHECKS = 500
_SPARE_BYTES = 32 * KIB


class Shape:
    """A place in the data, with every subschema that could apply there under any condition."""

    def __init__(
        self, subs: Sequence[Subschema], cache: "ShapeCache", is_form: bool = False
    ) -> None:
        self.parts = parts = list(dict.fromkeys(with_branches(subs)))
        self.names = dict.fromkeys(name for part in parts for name in _names(part))
        self.fixed_rows = max((len(p.lists.get("prefixItems", ())) for p in parts), default=0)
        self.patterns = [p for part in parts for name, _ in part.patterns if (p := name.pattern)]
        self.open_parts = sum(part.is_open for part in parts)
        self._lookup = cache.validator.field_lookup(parts)
        # Weak, to avoid a cycle: the garbage collector can't see the validator's native memory,
        # and would free it late.
        self._cache: ShapeCache = proxy(cache)
        self._children: dict[str, Shape] = {}

        self.types = types = {name for part in parts for name in part.types}
        unchecked = all(part.rewritten == {} for part in parts)
        rows = under_keywords(parts, "items", "contains", "unevaluatedItems")
        self.has_rows = bool(unchecked or "array" in types or self.fixed_rows or rows)
        # An object that lists no fields accepts any.
        self._takes_any_key = not self.names and (unchecked or is_form or "object" in types)

    @cached_property
    def is_scalar(self) -> bool:
        """Whether the place holds a single value, with no fields or rows inside."""
        return not (self.names or self.has_rows or self._takes_any_key or self.other_keys.parts)

    @cached_property
    def other_keys(self) -> "Shape":
        """The shape of any key that the schema doesn't list."""
        subs = under_keywords(self.parts, "additionalProperties", "unevaluatedProperties")
        subs += [sub for part in self.parts for _, sub in part.patterns]
        return self._cache.of([sub for sub in subs if sub.rewritten is not False])

    def row(self, number: int) -> "Shape":
        subs = self._cache.validator.subschemas_for(self.parts, number)
        return self._cache.of(subs + under_keywords(self.parts, "contains"))

    def child(self, key: str) -> "Shape | None":
        """None if the schema doesn't name this key."""
        if known := self._children.get(key):
            return known
        self._cache.count_lookup(self, key)
        subs = self._lookup(key)
        if key in self.names:
            return self._children.setdefault(key, self._cache.of(subs))
        if not key or (subs and all(sub.rewritten is False for sub in subs)):
            return None
        # A bare `additionalProperties: true` tolerates other keys, but doesn't make them fields.
        is_field = self._takes_any_key or any(sub.keywords for sub in subs)
        return self._cache.of(subs) if is_field else None


class ShapeCache:
    """The shapes of one schema. Places in the data with the same subschemas share a shape."""

    def __init__(self, root: Subschema, validator: Validator, budget: MemoryBudget) -> None:
        self.validator = validator
        self.budget: MemoryBudget | None = budget
        """None once the schema is compiled."""
        self._known: dict[tuple[Subschema, ...], Shape] = {}
        self._spare = _SPARE_BYTES
        self._pairs = 0
        budget.add(_SPARE_BYTES)
        self.form = Shape([root], self, is_form=True)
        self._build_all(self.form, budget)

    def of(self, subs: list[Subschema]) -> Shape:
        if (shape := self._known.get(key := tuple(subs))) is None:
            shape = Shape(subs, self)
            size = costs.SHAPE_BYTES + costs.ENTRY_BYTES * (len(shape.parts) + len(shape.names))
            if self.budget:
                self.budget.add(size)
            else:  # Keys can match patterns in endless combinations, too many to remember.
                self._spare -= size
            if self._spare >= 0:
                self._known[key] = shape
        return shape

    def count_lookup(self, shape: Shape, key: str) -> None:
        checks = sum(pattern.steps(key) * costs.PATTERN_STEP + 0.2 for pattern in shape.patterns)
        if self.budget:
            self.budget.add(
                checks * costs.BYTES_PER_CHECK + costs.ENTRY_BYTES * (1 + shape.open_parts)
            )
        elif checks > _MAX_LOOKUP_CHECKS:
            problem = f"The field {quote(key)} is too long for the schema's patternProperties."
            raise SessionwireError("too_large", problem)

    def _build_all(self, shape: Shape, budget: MemoryBudget) -> None:
        """Build every shape ahead of time, within the limits on pairs and memory."""
        if not shape.parts:
            return
        rules = len(shape.parts) + len(shape.patterns)
        self._pairs += rules * (1 + shape.fixed_rows)
        # A rule for unlisted keys is tested against each field, so the two counts multiply.
        self._pairs += (shape.open_parts + len(shape.patterns)) * len(shape.names)
        self._pairs += sum(len(part.properties) + len(part.required) for part in shape.parts)
        if self._pairs > MAX_PAIRS:
            problem = f"has more than {MAX_PAIRS:,} pairs of a field and a subschema about it."
            raise schema_error("#", f"{problem} Group the fields into objects.", "too_large")
        # A shape that many places share takes its memory once, but its time for each.
        budget.add(costs.ENTRY_BYTES * (4 + rules * (1 + shape.fixed_rows)))
        for row in range(shape.fixed_rows + shape.has_rows):
            self._build_all(shape.row(row), budget)
        for child in [*filter(None, map(shape.child, shape.names)), shape.other_keys]:
            self._build_all(child, budget)


def _names(part: Subschema) -> Iterator[str]:
    yield from part.properties
    yield from part.keywords.get("required", ())
    for name, needed in part.keywords.get("dependentRequired", {}).items():
        yield name
        yield from needed


def without_unknown_fields(shape: Shape, value: Any) -> Any:
    """Drop the values left over from an earlier schema, which no page shows."""
    if type(value) is list and shape.has_rows:
        return [without_unknown_fields(shape.row(number), row) for number, row in enumerate(value)]
    if type(value) is not dict or not shape.names or is_mask(value):
        return value
    children = ((key, shape.child(key)) for key in value)
    return {key: without_unknown_fields(child, value[key]) for key, child in children if child}


def marks_of(shape: Shape, keyword: str) -> Marks:
    if any(part.keywords.get(keyword) for part in shape.parts):
        return True
    if not shape.parts:
        return False
    others = for_keys = marks_of(shape.other_keys, keyword)
    if shape.has_rows:
        rows = marks_of(shape.row(shape.fixed_rows), keyword)
        # A value that may be a list or an object, each with different marks, is marked whole.
        if rows and others and rows != others:
            return True
        others = others or rows
    if any(marks_of(shape.row(row), keyword) != others for row in range(shape.fixed_rows)):
        return True  # Removing a row would move a sensitive row to a position that isn't marked.
    inside = {
        name: marks_of(child, keyword) for name in shape.names if (child := shape.child(name))
    }
    inside = {key: marks for key, marks in inside.items() if marks != others}
    if type(others) is list and not (inside or for_keys):
        return [{}, others, True]
    return [inside, others] if inside or others else False
