"""Reading a client's schema into subschemas, and refusing what can't be checked safely.

References are followed here and nowhere else. The validator gets a document that this module
writes, in which every `$ref` is ours, so it has nothing to fetch and no cycle to follow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import orjson

from sessionwire.protocol.errors import ErrorCode, SessionwireError, quote
from sessionwire.settings import MIB

from .footprint import REFERENCE_BYTES, SUBSCHEMA_BYTES, Footprint, decoded_bytes
from .paths import row_number
from .patterns import Pattern, measure, parsing_cost
from .weights import RUN, copying, is_extreme

MAX_SUBSCHEMAS = 10_000
MAX_HEIGHT = 100
MAX_FIELD_LENGTH = 1000
_SMALL = 32  # Subschemas or names. Up to here, a cost that grows with their square is no matter.

# The keywords of JSON Schema 2020-12 that bear on validity, by what they hold.
ONE = frozenset(
    {"if", "then", "else", "not", "items", "contains", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
LISTED = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
NAMED = frozenset({"properties", "patternProperties", "dependentSchemas"})
ASSERTIONS = frozenset(
    {"type", "enum", "const", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems", "uniqueItems", "minContains", "maxContains"}
    | {"required", "dependentRequired", "minProperties", "maxProperties"}
)
_READING_ALL_FIELDS = frozenset(
    {"additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"}
    | {"minProperties", "maxProperties", "enum", "const"}
)
_READING_WHOLE = frozenset({"format", "minLength", "maxLength", "uniqueItems", "multipleOf"})


@dataclass(eq=False, slots=True)
class Subschema:
    key: str
    """Its name in the validator's document."""
    where: str
    """Its place in the client's schema, for errors."""
    keywords: dict[str, Any]
    checks: Any
    """What the validator gets in its place: `false`, or an object."""
    one: dict[str, "Subschema"] = field(default_factory=dict)
    listed: dict[str, list["Subschema"]] = field(default_factory=dict)
    named: dict[str, dict[str, "Subschema"]] = field(default_factory=dict)
    patterns: list[tuple["Subschema", "Subschema"]] = field(default_factory=list)
    """Each of `patternProperties`: a subschema for the name, and one for the value."""

    reads: tuple[str, ...] | None = None
    """The only fields of an object that bear on its validity. None if that is many, or all."""
    is_split: bool = False
    """It is large, so its errors are listed rule by rule."""

    # Set by `order_rules`:
    rules: Sequence["Rule"] = ()
    tag: str | None = None
    circular: tuple[str, ...] = ()
    """The fields that decide on a branch which names them."""

    # For counting the effort:
    pattern: Pattern | None = None
    required: tuple[str, ...] = ()
    errors: float = 1
    """About how many of its own keywords a value could fail."""
    options: float = 0
    """The work of copying what its errors repeat, such as an `enum` or an `x-message`."""
    numbers: int = 0
    """How many there are in its `enum` and `const`."""
    has_floats: bool = False
    reads_whole: bool = False
    is_leaf: bool = False

    # With references expanded:
    size: int = 1
    height: int = 1
    longest_field: int = 0
    weight: float = 1
    """Grows with the work that each character of a text can cause."""

    @property
    def properties(self) -> dict[str, "Subschema"]:
        return self.named.get("properties", {})

    @property
    def types(self) -> list[str]:
        types = self.keywords.get("type", [])
        return [types] if type(types) is str else types

    def view(self, value: Any) -> Any:
        """As much of a value as it reads."""
        if self.reads is None or type(value) is not dict:
            return value
        return {name: value[name] for name in self.reads if name in value}

    def in_place(self) -> Iterator[tuple[str, "Subschema"]]:
        """All that it may apply to the same value, by keyword."""
        for keyword in ("$ref", "then", "else", "not", "if", "x-warn"):
            if keyword in self.one:
                yield keyword, self.one[keyword]
        for keyword in ("allOf", "anyOf", "oneOf"):
            for inner in self.listed.get(keyword, ()):
                yield keyword, inner
        for inner in self.named.get("dependentSchemas", {}).values():
            yield "dependentSchemas", inner


@dataclass(eq=False, slots=True)
class Branch:
    """It applies if `field` has an answer, and `test` gives `outcome` on that or the object."""

    sub: Subschema
    field: str | None = None
    test: Subschema | None = None
    outcome: bool = True

    @property
    def reads(self) -> tuple[str, ...] | None:
        if self.field is not None:
            return (self.field,)
        return self.test.reads if self.test else ()


Rule = tuple[Branch, ...]
"""Branches that are decided together, such as a `then` and its `else`."""


def refuse(where: str, problem: str, code: ErrorCode = "invalid") -> SessionwireError:
    return SessionwireError(code, f'"schema" at {quote(where)} {problem}')


def refuse_pattern(where: str) -> SessionwireError:
    problem = "must be a regular expression of modest size, with no lookaround or backreference"
    return refuse(where, f"{problem}, so that it runs in linear time.")


class Reader:
    """Reads each subschema once, however often it is referred to."""

    def __init__(self, schema: dict[str, Any], footprint: Footprint) -> None:
        self.subschemas: list[Subschema] = []
        self.refusal: str | None = None
        """Set if the patterns are too large. The validator then gets none of them."""
        self._footprint = footprint
        self._patterns: dict[str, Pattern] = {}
        self._patterns_bytes = 0.0
        self._fields: dict[bytes, Subschema] = {}
        self._schema = schema
        self._finished: dict[int, Subschema] = {}
        self._unfinished: set[int] = set()
        self.root = self._read(schema, "#")
        if self.refusal:
            for sub in filter(attrgetter("checks"), self.subschemas):
                sub.checks.pop("pattern", None)
                sub.checks.pop("patternProperties", None)
        else:
            footprint.add(self._patterns_bytes)

    def _read(self, node: Any, where: str) -> Subschema:
        if id(node) in self._finished:
            return self._finished[id(node)]
        if id(node) in self._unfinished:
            raise refuse(where, "refers to itself. Write out a fixed depth instead.", "too_large")
        if type(node) not in (dict, bool):
            raise refuse(where, "must be a schema: an object, true or false.")
        _check_height(len(self._unfinished), where)
        keywords = node if type(node) is dict else {}
        self._check_keywords(keywords, where)
        self._footprint.add(SUBSCHEMA_BYTES)
        sub = Subschema(f"s{len(self.subschemas)}", where, keywords, node is not False and {})
        self.subschemas.append(sub)
        self._unfinished.add(id(node))
        for keyword, value in keywords.items():
            self._read_keyword(sub, keyword, value, f"{where}/{keyword}")
        self._unfinished.remove(id(node))
        sub.errors = max(1, len(ASSERTIONS.intersection(keywords)) - 1, len(sub.required))
        messages = keywords.get("x-message", ""), keywords.get("x-warn", {}).get("message", "")
        sub.options += sum(map(len, messages)) / 200  # Each failing row shows its own copy.
        sub.is_leaf = not (sub.one or sub.listed or sub.named or sub.required)
        sub.reads_whole = not _READING_WHOLE.isdisjoint(keywords)
        sub.reads = _reads(sub)
        if "unevaluatedProperties" in keywords or "unevaluatedItems" in keywords:
            self._footprint.add(sub.size * REFERENCE_BYTES / 3)  # It compiles its own copy of each.
        elif not sub.is_leaf and sub.size + len(sub.required) > _SMALL:
            self._footprint.add(SUBSCHEMA_BYTES)
            sub.is_split = True
        self._finished[id(node)] = sub
        return sub

    def _read_keyword(self, sub: Subschema, keyword: str, value: Any, where: str) -> None:
        if keyword in ASSERTIONS:
            sub.checks[keyword] = value
            if keyword in ("required", "dependentRequired"):
                sub.options += len(value) * RUN if type(value) is dict else 0
                sub.required += tuple(_required(value))
                self._footprint.add(decoded_bytes(value) * 4)
                sub.longest_field = max([sub.longest_field, *map(len, sub.required)])
                _check_length(sub.longest_field, sub.where)
            elif keyword in ("enum", "const") or is_extreme(value):
                self._footprint.add(decoded_bytes(value, each_object=2600))
                sub.options += copying(value)
                numbers = list(_numbers(value))
                sub.numbers += len(numbers)
                sub.has_floats |= float in map(type, numbers)
                sub.weight += copying(value) + len(numbers)
            elif keyword == "pattern" and type(value) is str:
                sub.pattern = self._measured(value, where)
                sub.weight += sub.pattern.width if sub.pattern else 0
        elif keyword == "$ref":
            sub.size -= 1  # Expanding a reference replaces it.
            sub.one[keyword] = self._adopt(sub, *self._follow(value, where))
            sub.checks |= pointer(sub.one[keyword].key)
        elif keyword == "x-warn":
            sub.one[keyword] = self._adopt(sub, value["schema"], f"{where}/schema")
        elif keyword in ONE:
            sub.one[keyword] = self._adopt(sub, value, where)
            # Only a literal `false` makes the validator list the keys that are too many.
            sub.checks[keyword] = value is not False and pointer(sub.one[keyword].key)
        elif keyword in LISTED:
            if type(value) is not list:
                raise refuse(where, "must be a list of schemas.")
            listed = [self._adopt(sub, node, f"{where}/{i}") for i, node in enumerate(value)]
            sub.listed[keyword] = listed
            sub.checks[keyword] = [pointer(child.key) for child in listed]
        elif keyword in NAMED:
            if type(value) is not dict or "" in value:
                raise refuse(where, "must be an object of schemas, with names that aren't empty.")
            named = {k: self._adopt(sub, node, f"{where}/{k}", k) for k, node in value.items()}
            sub.named[keyword] = named
            sub.checks[keyword] = {name: pointer(child.key) for name, child in named.items()}
            if keyword == "patternProperties":
                sub.patterns = [(self._read({"pattern": k}, where), v) for k, v in named.items()]

    def _measured(self, source: str, where: str) -> Pattern | None:
        if source not in self._patterns and self._has_room(parsing_cost(source), where):
            if (pattern := measure(source)) is None:
                raise refuse_pattern(where)
            if self._has_room(pattern.memory, where):
                self._patterns[source] = pattern
        return self._patterns.get(source)

    def _has_room(self, size: float, where: str) -> bool:
        self._patterns_bytes += size
        if self._patterns_bytes > self._footprint.for_patterns and not self.refusal:
            limit = f"{self._footprint.for_patterns // MIB} MiB"
            problem = f"makes the schema's patterns take more than {limit} once compiled."
            advice = "Use maxLength in place of a large count such as {1,500}."
            self.refusal = refuse(where, f"{problem} {advice}").message
        return not self.refusal

    def _read_field(self, node: Any, where: str) -> Subschema:
        """Fields that are alike share one subschema."""
        if type(node) is not dict or not ASSERTIONS.issuperset(node):
            return self._read(node, where)
        if (text := orjson.dumps(node)) not in self._fields:
            self._fields[text] = self._read(node, where)
        return self._fields[text]

    def _adopt(self, parent: Subschema, node: Any, where: str, name: str = "") -> Subschema:
        _check_length(len(name), where)
        self._footprint.add(REFERENCE_BYTES)
        child = self._read_field(node, where) if name else self._read(node, where)
        parent.size += child.size
        parent.weight += child.weight
        parent.height = max(parent.height, child.height + 1)
        parent.longest_field = max(parent.longest_field, child.longest_field + len(name))
        if parent.size > MAX_SUBSCHEMAS:
            problem = f"has more than {MAX_SUBSCHEMAS:,} subschemas once each $ref is expanded."
            raise refuse(parent.where, f"{problem} Split the form.", "too_large")
        _check_height(parent.height, parent.where)
        _check_length(parent.longest_field, parent.where)
        return child

    def _check_keywords(self, keywords: dict[str, Any], where: str) -> None:
        if "$dynamicRef" in keywords:
            raise refuse(where, "uses $dynamicRef. Use $ref.")
        if keywords is not self._schema and not str(keywords.get("$id", "#")).startswith("#"):
            raise refuse(where, "has an $id of its own and a $ref inside. Use $anchor.")
        for mark in ("x-sensitive", "x-secret"):
            if type(keywords.get(mark, False)) is not bool:
                raise refuse(f"{where}/{mark}", "must be true or false.")
        if type(keywords.get("x-message", "")) is not str:
            raise refuse(f"{where}/x-message", "must be text.")
        match keywords:
            case {"x-warn": {"schema": _, "message": str()}}:
                pass
            case {"x-warn": _}:
                raise refuse(f"{where}/x-warn", 'must be {"schema": a schema, "message": text}.')

    def _follow(self, reference: Any, where: str) -> tuple[Any, str]:
        document, _, fragment = str(reference).partition("#")
        if type(reference) is not str or document not in ("", self._schema.get("$id")):
            raise refuse(where, 'leaves the schema. Refer to a part of it, as in "#/$defs/Name".')
        anchor, *keys = unquote(fragment).split("/")
        node = self._anchors.get(anchor) if anchor else self._schema
        for key in keys:
            node = child_at(node, key)
        if node is None:
            raise refuse(where, f"refers to {quote(reference)}, which is not in the schema.")
        return node, f"#{fragment}"

    @cached_property
    def _anchors(self) -> dict[str, Any]:
        nodes = _objects(self._schema)
        return {node["$anchor"]: node for node in nodes if type(node.get("$anchor")) is str}


def child_at(node: Any, key: str) -> Any:
    """One step of a JSON pointer. None if it leads nowhere."""
    if type(node) is list:
        row = row_number(key)
        return node[row] if row is not None and row < len(node) else None
    return node.get(key.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None


def pointer(key: str) -> dict[str, str]:
    return {"$ref": f"#/properties/{key}"}


def _reads(sub: Subschema) -> tuple[str, ...] | None:
    if not _READING_ALL_FIELDS.isdisjoint(sub.keywords):
        return None
    names = [*sub.properties, *sub.required, *sub.named.get("dependentSchemas", ())]
    if type(dependents := sub.keywords.get("dependentRequired")) is dict:
        names += dependents
    for _, inner in sub.in_place():
        if inner.reads is None:
            return None
        names += inner.reads
    reads = tuple(dict.fromkeys(names))
    return reads if len(reads) <= _SMALL else None


def _required(names: Any) -> Iterator[str]:
    """Required names are fields too, though they may have no subschema."""
    if type(names) is str:
        yield names
    elif type(names) in (list, dict):
        for item in names.values() if type(names) is dict else names:
            yield from _required(item)


def _numbers(value: Any) -> Iterator[float]:
    if type(value) in (int, float):
        yield value
    elif type(value) in (list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _numbers(item)


def _check_height(height: int, where: str) -> None:
    if height > MAX_HEIGHT:
        problem = f"nests more than {MAX_HEIGHT} subschemas deep once each $ref is expanded."
        raise refuse(where, problem, "too_large")


def _check_length(length: int, where: str) -> None:
    if length > MAX_FIELD_LENGTH:
        problem = f"names a field of more than {MAX_FIELD_LENGTH:,} characters."
        raise refuse(where, problem, "too_large")


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if type(node) is dict:
        yield node
        node = list(node.values())
    if type(node) is list:
        for item in node:
            yield from _objects(item)
