"""Parsing a schema into subschemas, and refusing what can't be validated safely.

References are followed here. Each `$ref` that the validator sees is one that this module wrote,
so the validator has nothing to fetch and no cycle to follow.
"""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import orjson

from sessionwire.protocol.errors import quote
from sessionwire.settings import MIB

from . import costs
from .costs import MemoryBudget, copy_cost, decoded_bytes, is_tiny_float
from .patterns import PatternCost, parsing_cost, pattern_cost
from .subschemas import (
    ASSERTIONS,
    LIST_KEYWORDS,
    MAP_KEYWORDS,
    MAX_FIELD_LENGTH,
    SINGLE_KEYWORDS,
    Subschema,
    child_at,
    pattern_error,
    pointer,
    schema_error,
)

MAX_SUBSCHEMAS = 10_000
MAX_HEIGHT = 100
_SMALL = 32  # Subschemas or names. Up to this many, a quadratic cost is negligible.
_READING_ALL_FIELDS = frozenset(
    {"additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"}
    | {"minProperties", "maxProperties", "enum", "const"}
)
_READING_WHOLE = frozenset({"format", "minLength", "maxLength", "uniqueItems", "multipleOf"})


class Parser:
    """Reads each subschema once, however often it is referred to."""

    def __init__(self, schema: dict[str, Any], budget: MemoryBudget) -> None:
        self.subschemas: list[Subschema] = []
        self.limit_error: str | None = None
        """Set if the patterns are too large. The validator then gets none of them."""
        self._budget = budget
        self._patterns: dict[str, PatternCost] = {}
        self._patterns_bytes = 0.0
        self._fields: dict[bytes, Subschema] = {}
        self._schema = schema
        self._finished: dict[int, Subschema] = {}
        self._unfinished: set[int] = set()
        self.root = self._read(schema, "#")
        if self.limit_error:
            for sub in filter(attrgetter("rewritten"), self.subschemas):
                sub.rewritten.pop("pattern", None)
                sub.rewritten.pop("patternProperties", None)
        else:
            budget.add(self._patterns_bytes)

    def _read(self, node: Any, where: str) -> Subschema:
        if id(node) in self._finished:
            return self._finished[id(node)]
        if id(node) in self._unfinished:
            problem = "refers to itself. Write out a fixed depth instead."
            raise schema_error(where, problem, "too_large")
        if type(node) not in (dict, bool):
            raise schema_error(where, "must be a schema: an object, true or false.")
        _check_height(len(self._unfinished), where)
        keywords = node if type(node) is dict else {}
        self._check_keywords(keywords, where)
        self._budget.add(costs.SUBSCHEMA_BYTES)
        sub = Subschema(f"s{len(self.subschemas)}", where, keywords, node is not False and {})
        self.subschemas.append(sub)
        self._unfinished.add(id(node))
        for keyword, value in keywords.items():
            self._read_keyword(sub, keyword, value, f"{where}/{keyword}")
        self._unfinished.remove(id(node))
        sub.max_errors = max(1, len(ASSERTIONS.intersection(keywords)) - 1, len(sub.required))
        messages = keywords.get("x-message", ""), keywords.get("x-warn", {}).get("message", "")
        sub.repeat_cost += sum(map(len, messages)) / 200  # Each failing row shows its own copy.
        sub.is_leaf = not (sub.single or sub.lists or sub.maps or sub.required)
        sub.reads_whole = not _READING_WHOLE.isdisjoint(keywords)
        sub.reads = _fields_read(sub)
        if "unevaluatedProperties" in keywords or "unevaluatedItems" in keywords:
            # For these keywords, the validator compiles a second copy of each subschema.
            self._budget.add(sub.size * costs.REFERENCE_BYTES / 3)
        elif not sub.is_leaf and sub.size + len(sub.required) > _SMALL:
            self._budget.add(costs.SUBSCHEMA_BYTES)
            sub.is_split = True
        self._finished[id(node)] = sub
        return sub

    def _read_keyword(self, sub: Subschema, keyword: str, value: Any, where: str) -> None:
        if keyword in ASSERTIONS:
            sub.rewritten[keyword] = value
            if keyword in ("required", "dependentRequired"):
                sub.repeat_cost += len(value) * costs.SUBSCHEMA if type(value) is dict else 0
                sub.required += tuple(_descendants(value, str))
                self._budget.add(decoded_bytes(value) * 4)
                sub.longest_field = max([sub.longest_field, *map(len, sub.required)])
                _check_length(sub.longest_field, sub.where)
            elif keyword in ("enum", "const") or is_tiny_float(value):
                self._budget.add(decoded_bytes(value, each_object=2600))
                sub.repeat_cost += copy_cost(value)
                numbers = list(_descendants(value, int, float))
                sub.numbers += len(numbers)
                sub.has_floats |= float in map(type, numbers)
                sub.weight += copy_cost(value) + len(numbers)
            elif keyword == "pattern" and type(value) is str:
                sub.pattern = self._pattern_cost(value, where)
                sub.weight += sub.pattern.width if sub.pattern else 0
        elif keyword == "$ref":
            sub.size -= 1  # Expanding a reference replaces it.
            sub.single[keyword] = self._read_child(sub, *self._resolve(value, where))
            sub.rewritten |= pointer(sub.single[keyword].key)
        elif keyword == "x-warn":
            sub.single[keyword] = self._read_child(sub, value["schema"], f"{where}/schema")
        elif keyword in SINGLE_KEYWORDS:
            sub.single[keyword] = self._read_child(sub, value, where)
            # Only a literal `false` makes the validator list the unexpected keys.
            sub.rewritten[keyword] = value is not False and pointer(sub.single[keyword].key)
        elif keyword in LIST_KEYWORDS:
            if type(value) is not list:
                raise schema_error(where, "must be a list of schemas.")
            listed = [self._read_child(sub, node, f"{where}/{i}") for i, node in enumerate(value)]
            sub.lists[keyword] = listed
            sub.rewritten[keyword] = [pointer(child.key) for child in listed]
        elif keyword in MAP_KEYWORDS:
            if type(value) is not dict or "" in value:
                problem = "must be an object of schemas, with names that aren't empty."
                raise schema_error(where, problem)
            named = {k: self._read_child(sub, node, f"{where}/{k}", k) for k, node in value.items()}
            sub.maps[keyword] = named
            sub.rewritten[keyword] = {name: pointer(child.key) for name, child in named.items()}
            if keyword == "properties":
                sub.properties = named
            elif keyword == "patternProperties":
                sub.patterns = [(self._read({"pattern": k}, where), v) for k, v in named.items()]

    def _pattern_cost(self, source: str, where: str) -> PatternCost | None:
        if source not in self._patterns and self._reserve(parsing_cost(source), where):
            if (pattern := pattern_cost(source)) is None:
                raise pattern_error(where)
            if self._reserve(pattern.memory, where):
                self._patterns[source] = pattern
        return self._patterns.get(source)

    def _reserve(self, size: float, where: str) -> bool:
        """Count memory for patterns. Returns whether they are still within their limit."""
        self._patterns_bytes += size
        if self._patterns_bytes > self._budget.patterns_limit and not self.limit_error:
            limit = f"{self._budget.patterns_limit // MIB} MiB"
            problem = f"makes the schema's patterns take more than {limit} once compiled."
            advice = "Use maxLength in place of a large count such as {1,500}."
            self.limit_error = schema_error(where, f"{problem} {advice}").message
        return not self.limit_error

    def _read_field(self, node: Any, where: str) -> Subschema:
        """Fields with identical assertions share one subschema."""
        if type(node) is not dict or not ASSERTIONS.issuperset(node):
            return self._read(node, where)
        if (text := orjson.dumps(node)) not in self._fields:
            self._fields[text] = self._read(node, where)
        return self._fields[text]

    def _read_child(self, parent: Subschema, node: Any, where: str, name: str = "") -> Subschema:
        _check_length(len(name), where)
        self._budget.add(costs.REFERENCE_BYTES)
        child = self._read_field(node, where) if name else self._read(node, where)
        parent.size += child.size
        parent.weight += child.weight
        parent.height = max(parent.height, child.height + 1)
        parent.longest_field = max(parent.longest_field, child.longest_field + len(name))
        if parent.size > MAX_SUBSCHEMAS:
            problem = f"has more than {MAX_SUBSCHEMAS:,} subschemas once each $ref is expanded."
            raise schema_error(parent.where, f"{problem} Split the form.", "too_large")
        _check_height(parent.height, parent.where)
        _check_length(parent.longest_field, parent.where)
        return child

    def _check_keywords(self, keywords: dict[str, Any], where: str) -> None:
        if "$dynamicRef" in keywords:
            raise schema_error(where, "uses $dynamicRef. Use $ref.")
        if keywords is not self._schema and not str(keywords.get("$id", "#")).startswith("#"):
            raise schema_error(where, "has an $id of its own and a $ref inside. Use $anchor.")
        for mark in ("x-sensitive", "x-secret"):
            if type(keywords.get(mark, False)) is not bool:
                raise schema_error(f"{where}/{mark}", "must be true or false.")
        if type(keywords.get("x-message", "")) is not str:
            raise schema_error(f"{where}/x-message", "must be text.")
        match keywords:
            case {"x-warn": {"schema": _, "message": str()}}:
                pass
            case {"x-warn": _}:
                problem = 'must be {"schema": a schema, "message": text}.'
                raise schema_error(f"{where}/x-warn", problem)

    def _resolve(self, reference: Any, where: str) -> tuple[Any, str]:
        document, _, fragment = str(reference).partition("#")
        if type(reference) is not str or document not in ("", self._schema.get("$id")):
            problem = 'leaves the schema. Refer to a part of it, as in "#/$defs/Name".'
            raise schema_error(where, problem)
        anchor, *keys = unquote(fragment).split("/")
        node = self._anchors.get(anchor) if anchor else self._schema
        for key in keys:
            node = child_at(node, key)
        if node is None:
            raise schema_error(where, f"refers to {quote(reference)}, which is not in the schema.")
        return node, f"#{fragment}"

    @cached_property
    def _anchors(self) -> dict[str, Any]:
        nodes = _descendants(self._schema, dict)
        return {node["$anchor"]: node for node in nodes if type(node.get("$anchor")) is str}


def _fields_read(sub: Subschema) -> tuple[str, ...] | None:
    if not _READING_ALL_FIELDS.isdisjoint(sub.keywords):
        return None
    names = [*sub.properties, *sub.required, *sub.maps.get("dependentSchemas", ())]
    if type(dependents := sub.keywords.get("dependentRequired")) is dict:
        names += dependents
    for _, inner in sub.in_place():
        if inner.reads is None:
            return None
        names += inner.reads
    reads = tuple(dict.fromkeys(names))
    return reads if len(reads) <= _SMALL else None


def _check_height(height: int, where: str) -> None:
    if height > MAX_HEIGHT:
        problem = f"nests more than {MAX_HEIGHT} subschemas deep once each $ref is expanded."
        raise schema_error(where, problem, "too_large")


def _check_length(length: int, where: str) -> None:
    if length > MAX_FIELD_LENGTH:
        problem = f"names a field of more than {MAX_FIELD_LENGTH:,} characters."
        raise schema_error(where, problem, "too_large")


def _descendants(value: Any, *types: type) -> Iterator[Any]:
    """The values of these types in a JSON value, itself included."""
    if type(value) in types:
        yield value
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _descendants(item, *types)
