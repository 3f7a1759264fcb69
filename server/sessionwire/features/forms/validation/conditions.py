"""Which subschemas apply to a value as it is now, and which fields they require."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jsonschema_rs import ValidationError

from ..schema.subschemas import Subschema
from ..schema.validator import Validator


def active_subschemas(
    validator: Validator, subs: Iterable[Subschema], value: Any
) -> Iterator[Subschema]:
    """A missing value is treated as an empty object, to find what it would require."""
    if value is None:
        value = {}
    for sub in subs:
        yield sub
        if not (sub.single or sub.lists or sub.maps):
            continue
        yield from active_subschemas(validator, active_rules(validator, sub, value), value)
        for union in ("anyOf", "oneOf"):
            if union in sub.lists:
                yield from _in_union(validator, sub.lists[union], value)


def active_rules(validator: Validator, sub: Subschema, value: Any) -> list[Subschema]:
    """The subschemas that `sub` applies directly to the same value, apart from unions."""
    keywords = ["$ref"]
    if "if" in sub.single:
        keywords.append("then" if validator.is_valid(sub.single["if"], value) else "else")
    inner = [sub.single[keyword] for keyword in keywords if keyword in sub.single]
    inner += sub.lists.get("allOf", ())
    if type(value) is dict:
        dependents = sub.maps.get("dependentSchemas", {})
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


def _in_union(validator: Validator, branches: list[Subschema], value: Any) -> list[Subschema]:
    errors = [validator.errors(branch, value) for branch in branches]
    first, *others = (
        list(active_subschemas(validator, [branches[number]], value))
        for number in likely_branches(errors, 1)
    )
    if not others:
        return first
    if type(value) is not dict:
        return []
    # Until the answers settle on a branch, only what all of them require is required.
    also = [required_names(parts, value) for parts in others]
    shared = [name for name in required_names(first, value) if all(name in each for each in also)]
    return [Subschema(key="", where="", keywords={"required": shared}, rewritten={})]


def likely_branches(branches: Sequence[list[ValidationError]], depth: int) -> list[int]:
    """The branches of a union that a value may be meant for, given its errors under each.

    The wrong type rules a branch out, and so does the wrong tag. `depth` is the length of the
    value's own `instance_path`.
    """

    def mismatch(errors: list[ValidationError]) -> int:
        worst = 0
        for error in errors:
            keyword, below = error.kind.name, len(error.instance_path) - depth
            if keyword == "type" and not below:
                worst = max(worst, 3 if error.kind.value == ["null"] else 2)
            elif keyword in ("const", "enum") and below <= 1:
                worst = max(worst, 1)
        return worst

    mismatches = [mismatch(errors) for errors in branches]
    least = min(mismatches)
    return [number for number, value in enumerate(mismatches) if value == least]
