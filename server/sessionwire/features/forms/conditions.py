"""Which subschemas apply to a value as it is now, and which fields they require."""

from collections.abc import Iterable, Iterator
from typing import Any

from .answers import answered
from .checker import Checker
from .failures import likely_branches
from .subschemas import Subschema


def in_force(checker: Checker, subs: Iterable[Subschema], value: Any) -> Iterator[Subschema]:
    """A missing value is taken for an empty object, to learn what it would require."""
    if value is None:
        value = {}
    for sub in subs:
        yield sub
        if not (sub.one or sub.listed or sub.named):
            continue
        yield from in_force(checker, rules_in_force(checker, sub, value), value)
        for union in ("anyOf", "oneOf"):
            if union in sub.listed:
                yield from _in_union(checker, sub.listed[union], value)


def rules_in_force(checker: Checker, sub: Subschema, value: Any) -> list[Subschema]:
    """What it applies directly to the same value, apart from unions."""
    keywords = ["$ref"]
    if "if" in sub.one:
        keywords.append("then" if checker.accepts(sub.one["if"], value) else "else")
    inner = [sub.one[keyword] for keyword in keywords if keyword in sub.one]
    inner += sub.listed.get("allOf", ())
    if type(value) is dict:
        dependents = sub.named.get("dependentSchemas", {})
        inner += [dependent for name, dependent in dependents.items() if name in value]
    return inner


def required_names(parts: Iterable[Subschema], value: dict[str, Any]) -> dict[str, None]:
    names: list[str] = []
    for part in parts:
        names += part.keywords.get("required", ())
        for name, needed in part.keywords.get("dependentRequired", {}).items():
            if name in value:
                names += needed
    return dict.fromkeys(names)


def default_of(parts: Iterable[Subschema]) -> Any:
    """The outermost default, unless it is empty."""
    default = next((part.keywords["default"] for part in parts if "default" in part.keywords), None)
    return None if answered(default) is None else default


def _in_union(checker: Checker, branches: list[Subschema], value: Any) -> list[Subschema]:
    errors = [checker.errors(branch, value) for branch in branches]
    first, *others = (
        list(in_force(checker, [branches[number]], value)) for number in likely_branches(errors, 1)
    )
    if not others:
        return first
    if type(value) is not dict:
        return []
    # Until the answers settle on a branch, only what all of them require is required.
    shared = required_names(first, value)
    for parts in others:
        also = required_names(parts, value)
        shared = {name: None for name in shared if name in also}
    return [Subschema(key="", where="", keywords={"required": list(shared)}, checks={})]
