"""Which fields a schema names, whatever the data is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from weakref import proxy

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import KIB

from .checker import Checker
from .footprint import BYTES_PER_CHECK, ENTRY_BYTES, SHAPE_BYTES, Footprint
from .subschemas import Subschema, refuse
from .weights import STEP

MAX_PAIRS = 200_000
_MAX_LOOKUP_CHECKS = 500
_FEW_PARTS = 4
_SPARE_BYTES = 32 * KIB


def subschemas_for(parts: Sequence[Subschema], key: str | int, checker: Checker) -> list[Subschema]:
    """What the subschemas of an object or a list say about one key or row of it."""
    found: list[Subschema] = []
    for part in parts:
        if isinstance(key, int):
            own = part.listed.get("prefixItems", [])[key : key + 1]
            rest = part.one.get("items")
        else:
            own = [part.properties[key]] if key in part.properties else []
            own += [sub for name, sub in part.patterns if checker.accepts(name, key)]
            rest = part.one.get("additionalProperties")
        found += own or ([rest] if rest else [])
    last_resort = "unevaluatedItems" if isinstance(key, int) else "unevaluatedProperties"
    return found or _all(parts, last_resort)


def field_lookup(parts: Sequence[Subschema], checker: Checker) -> Callable[[str], list[Subschema]]:
    """`subschemas_for` for many keys. Each goes only through the parts that can be about it."""
    if len(parts) <= _FEW_PARTS:
        return lambda key: subschemas_for(parts, key, checker)
    listing: defaultdict[str, list[int]] = defaultdict(list)
    for number, part in enumerate(parts):
        for name in part.properties:
            listing[name].append(number)
    open_parts = [number for number, part in enumerate(parts) if is_open(part)]
    return lambda key: subschemas_for(
        [parts[number] for number in sorted({*listing.get(key, ()), *open_parts})], key, checker
    )


def is_open(part: Subschema) -> bool:
    """Whether it says something about keys that it doesn't list."""
    one = part.one
    return bool(part.patterns) or "additionalProperties" in one or "unevaluatedProperties" in one


def _all(parts: Iterable[Subschema], *keywords: str) -> list[Subschema]:
    return [part.one[keyword] for part in parts for keyword in keywords if keyword in part.one]


def _with_branches(subs: Iterable[Subschema]) -> Iterator[Subschema]:
    for sub in subs:
        yield sub
        yield from _with_branches(_all([sub], "$ref", "if", "then", "else"))
        yield from _with_branches(sub.named.get("dependentSchemas", {}).values())
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from _with_branches(sub.listed.get(keyword, ()))


class Shapes:
    """The shapes of one schema. Places that have the same subschemas share one.

    A shape works for as long as its `Schema` is held.
    """

    def __init__(self, root: Subschema, checker: Checker, footprint: Footprint) -> None:
        self.checker = checker
        self.footprint: Footprint | None = footprint
        """It is here for as long as the schema is being compiled."""
        self._known: dict[tuple[Subschema, ...], Shape] = {}
        self._spare = _SPARE_BYTES
        self._pairs = 0
        footprint.add(_SPARE_BYTES)
        self.form = Shape([root], self, is_form=True)
        self._explore(self.form, footprint)

    def of(self, subs: list[Subschema]) -> "Shape":
        if (shape := self._known.get(key := tuple(subs))) is None:
            shape = Shape(subs, self)
            size = SHAPE_BYTES + ENTRY_BYTES * (len(shape.parts) + len(shape.names))
            if self.footprint:
                self.footprint.add(size)
            else:  # Keys can match patterns in endless combinations, too many to remember.
                self._spare -= size
            if self._spare >= 0:
                self._known[key] = shape
        return shape

    def count_lookup(self, shape: "Shape", key: str) -> None:
        checks = sum(pattern.steps(key) * STEP + 0.2 for pattern in shape.patterns)
        if self.footprint:
            self.footprint.add(checks * BYTES_PER_CHECK + ENTRY_BYTES * (1 + shape.open_parts))
        elif checks > _MAX_LOOKUP_CHECKS:
            problem = f"The field {quote(key)} is too long for the schema's patternProperties."
            raise SessionwireError("too_large", problem)

    def _explore(self, shape: "Shape", footprint: Footprint) -> None:
        """A rule for unlisted keys is asked about each field, so the two multiply."""
        if not shape.parts:
            return
        rules = len(shape.parts) + len(shape.patterns)
        self._pairs += rules * (1 + shape.fixed_rows)
        self._pairs += (shape.open_parts + len(shape.patterns)) * len(shape.names)
        self._pairs += sum(len(part.properties) + len(part.required) for part in shape.parts)
        if self._pairs > MAX_PAIRS:
            problem = f"has more than {MAX_PAIRS:,} pairs of a field and a subschema about it."
            raise refuse("#", f"{problem} Group the fields into objects.", "too_large")
        # A shape that many places share takes its memory once, but its time for each.
        footprint.add(ENTRY_BYTES * (4 + rules * (1 + shape.fixed_rows)))
        for row in range(shape.fixed_rows + shape.has_rows):
            self._explore(shape.row(row), footprint)
        for child in [*filter(None, map(shape.child, shape.names)), shape.other_keys]:
            self._explore(child, footprint)


class Shape:
    """A place in the data, with every subschema that could apply there under any condition."""

    def __init__(self, subs: Sequence[Subschema], shapes: Shapes, is_form: bool = False) -> None:
        self.parts = parts = list(dict.fromkeys(_with_branches(subs)))
        self.names = dict.fromkeys(name for part in parts for name in _names(part))
        self.fixed_rows = max((len(p.listed.get("prefixItems", ())) for p in parts), default=0)
        self.patterns = [p for part in parts for name, _ in part.patterns if (p := name.pattern)]
        self.open_parts = sum(map(is_open, parts))
        self._lookup = field_lookup(parts, shapes.checker)
        # With a cycle, the validator's memory would wait for a collector that can't see its size.
        self._shapes: Shapes = proxy(shapes)
        self._children: dict[str, Shape] = {}

        self.types = types = {name for part in parts for name in part.types}
        unchecked = all(part.checks == {} for part in parts)
        rows = _all(parts, "items", "contains", "unevaluatedItems")
        self.has_rows = bool(unchecked or "array" in types or self.fixed_rows or rows)
        # An object that lists no fields is taken to be a bag for any.
        self._is_bag = not self.names and (unchecked or is_form or "object" in types)

    @cached_property
    def is_plain(self) -> bool:
        """It holds one answer, and has no fields or rows inside."""
        return not (self.names or self.has_rows or self._is_bag or self.other_keys.parts)

    @cached_property
    def other_keys(self) -> "Shape":
        """All that could apply to a key that the schema doesn't list."""
        subs = _all(self.parts, "additionalProperties", "unevaluatedProperties")
        subs += [sub for part in self.parts for _, sub in part.patterns]
        return self._shapes.of([sub for sub in subs if sub.checks is not False])

    def row(self, number: int) -> "Shape":
        subs = subschemas_for(self.parts, number, self._shapes.checker)
        return self._shapes.of(subs + _all(self.parts, "contains"))

    def child(self, key: str) -> "Shape | None":
        """None if the schema doesn't name this key."""
        if known := self._children.get(key):
            return known
        self._shapes.count_lookup(self, key)
        subs = self._lookup(key)
        if key in self.names:
            return self._children.setdefault(key, self._shapes.of(subs))
        if not key or (subs and all(sub.checks is False for sub in subs)):
            return None
        # A bare `additionalProperties: true` tolerates other keys, but doesn't make them fields.
        return self._shapes.of(subs) if self._is_bag or any(sub.keywords for sub in subs) else None


def _names(part: Subschema) -> Iterator[str]:
    yield from part.properties
    yield from part.keywords.get("required", ())
    for name, needed in part.keywords.get("dependentRequired", {}).items():
        yield name
        yield from needed
