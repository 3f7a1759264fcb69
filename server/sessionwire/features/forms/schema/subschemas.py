"""A parsed schema: a tree of subschemas."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sessionwire.protocol.errors import ErrorCode, SessionwireError, quote

from ..data.fields import row_number
from ..data.values import without_empty
from .patterns import PatternCost

MAX_FIELD_LENGTH = 1000
_FOR_OTHER_KEYS = frozenset({"additionalProperties", "unevaluatedProperties"})

# The keywords of JSON Schema 2020-12 that affect validity. The first three hold subschemas.
SINGLE_KEYWORDS = frozenset(
    {"if", "then", "else", "not", "items", "contains", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
LIST_KEYWORDS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
MAP_KEYWORDS = frozenset({"properties", "patternProperties", "dependentSchemas"})
ASSERTIONS = frozenset(
    {"type", "enum", "const", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems", "uniqueItems", "minContains", "maxContains"}
    | {"required", "dependentRequired", "minProperties", "maxProperties"}
)


@dataclass(eq=False, slots=True)
class Subschema:
    key: str
    """The name of this subschema in the validator's document."""
    where: str
    """A JSON pointer into the original schema, for error messages."""
    keywords: dict[str, Any]
    rewritten: Any
    """What the validator gets in place of `keywords`: `false`, or an object."""
    # The subschemas by keyword, for the keywords that hold one, a list of them, or a map of them:
    single: dict[str, "Subschema"] = field(default_factory=dict)
    lists: dict[str, list["Subschema"]] = field(default_factory=dict)
    maps: dict[str, dict[str, "Subschema"]] = field(default_factory=dict)
    properties: dict[str, "Subschema"] = field(default_factory=dict)
    patterns: list[tuple["Subschema", "Subschema"]] = field(default_factory=list)
    """Each of `patternProperties`: a subschema for the name, and one for the value."""

    reads: tuple[str, ...] | None = None
    """The only fields of an object that this subschema depends on. None for many, or all."""
    is_split: bool = False
    """True for a large subschema, whose errors are listed rule by rule. See `find_errors`."""

    # Set by `order_rules`:
    rules: Sequence["Rule"] = ()
    tag: str | None = None
    """The field whose value selects a branch of this union."""
    circular: tuple[str, ...] = ()
    """The fields that a branch both declares and has in its condition."""

    # For `count_checks`:
    pattern: PatternCost | None = None
    required: tuple[str, ...] = ()
    max_errors: float = 1
    """About how many of this subschema's own keywords a value could fail."""
    repeat_cost: float = 0
    """The cost of copying what each error repeats, such as an `enum` or an `x-message`."""
    numbers: int = 0
    """How many numbers `enum` and `const` hold."""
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
    def types(self) -> list[str]:
        types = self.keywords.get("type", [])
        return [types] if type(types) is str else types

    @property
    def union(self) -> tuple["Subschema", ...]:
        return (*self.lists.get("anyOf", ()), *self.lists.get("oneOf", ()))

    @property
    def is_open(self) -> bool:
        """Whether there is a rule for the keys that `properties` doesn't list."""
        return bool(self.patterns) or not _FOR_OTHER_KEYS.isdisjoint(self.single)

    def relevant_part(self, value: Any) -> Any:
        if self.reads is None or type(value) is not dict:
            return value
        return {name: value[name] for name in self.reads if name in value}

    def in_place(self) -> Iterator[tuple[str, "Subschema"]]:
        """The subschemas that may apply to the same value as this one, with their keywords."""
        for keyword in ("$ref", "then", "else", "not", "if", "x-warn"):
            if keyword in self.single:
                yield keyword, self.single[keyword]
        for keyword in ("allOf", "anyOf", "oneOf"):
            for inner in self.lists.get(keyword, ()):
                yield keyword, inner
        for inner in self.maps.get("dependentSchemas", {}).values():
            yield "dependentSchemas", inner


@dataclass(eq=False, slots=True)
class Branch:
    """`sub` applies if `test` gives `outcome`: on `field`, which must be set, or on the object."""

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


def under_keywords(subs: Iterable[Subschema], *keywords: str) -> list[Subschema]:
    return [sub.single[keyword] for sub in subs for keyword in keywords if keyword in sub.single]


def with_branches(subs: Iterable[Subschema]) -> Iterator[Subschema]:
    """The subschemas, and all that could describe the same value under some condition."""
    for sub in subs:
        yield sub
        yield from with_branches(under_keywords([sub], "$ref", "if", "then", "else"))
        yield from with_branches(sub.maps.get("dependentSchemas", {}).values())
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from with_branches(sub.lists.get(keyword, ()))


def default_of(parts: Iterable[Subschema]) -> Any:
    """The outermost default, unless it is empty."""
    default = next((part.keywords["default"] for part in parts if "default" in part.keywords), None)
    return None if without_empty(default) is None else default


def schema_error(where: str, problem: str, code: ErrorCode = "invalid") -> SessionwireError:
    return SessionwireError(code, f'"schema" at {quote(where)} {problem}')


def pattern_error(where: str) -> SessionwireError:
    problem = "must be a regular expression of modest size, with no lookaround or backreference"
    return schema_error(where, f"{problem}, so that it runs in linear time.")


def child_at(node: Any, key: str) -> Any:
    """One step of a JSON pointer. None if it leads nowhere."""
    if type(node) is list:
        row = row_number(key)
        return node[row] if row is not None and row < len(node) else None
    return node.get(key.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None


def pointer(key: str) -> dict[str, str]:
    return {"$ref": f"#/properties/{key}"}
