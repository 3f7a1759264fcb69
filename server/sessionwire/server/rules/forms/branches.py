"""Fields that only a branch names which doesn't apply. Their values stay in the draft, unused."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .checker import Checker
from .effort import MAX_CHECKS
from .schema import Schema
from .shape import subschemas_for
from .subschemas import Subschema

_MAX_PASSES = 50


def applicable(schema: Schema, answers: dict[str, Any], checks: float) -> dict[str, Any]:
    """The answers without those. Leaving one out can switch further branches, so this repeats."""
    kept = answers
    for _ in range(passes_for(checks) if schema.has_branches else 0):
        earlier, kept = kept, _kept(schema.checker, [schema.root], answers, kept) or {}
        if kept == earlier:
            break
    return kept


def passes_for(checks: float) -> int:
    """How often a form may be gone through. Only a short one can afford a long chain of rules."""
    return max(3, min(_MAX_PASSES, int(MAX_CHECKS / (checks + 1))))


def _kept(checker: Checker, subs: Sequence[Subschema], value: Any, counted: Any) -> Any:
    """`counted` is the value as the conditions see it."""
    if type(value) not in (dict, list) or not value or all(sub.is_leaf for sub in subs):
        return value
    if type(counted) is not type(value):
        counted = value if type(value) is list else {}
    found = list(_branches(checker, subs, counted, True))
    parts = [sub for sub, applies in found if applies]
    if type(value) is list:
        return [
            _kept(checker, subschemas_for(parts, number, checker), row, counted[number])
            or _empty(row)
            for number, row in enumerate(value)
        ]
    unused = {name for sub, applies in found if not applies for name in sub.properties}
    for part in parts:
        unused.difference_update(part.properties, part.keywords.get("required", ()))
        if part.listed:
            unused.difference_update(_tags(part))
    items = (
        (key, _kept(checker, subschemas_for(parts, key, checker), item, counted.get(key)))
        for key, item in value.items()
        if key not in unused
    )
    return {key: item for key, item in items if item is not None} or None


def _empty(row: Any) -> Any:
    return {} if type(row) is dict else row


def _branches(
    checker: Checker, subs: Iterable[Subschema], value: Any, applies: bool
) -> Iterator[tuple[Subschema, bool]]:
    for sub in subs:
        yield sub, applies
        inner = [(part, True) for part in (sub.one.get("$ref"), *sub.listed.get("allOf", ()))]
        if "if" in sub.one:
            holds = applies and checker.accepts(sub.one["if"], value)
            inner += [(sub.one.get("then"), holds), (sub.one.get("else"), not holds)]
        for name, part in sub.named.get("dependentSchemas", {}).items():
            inner.append((part, type(value) is dict and name in value))
        branches, tag = _union(sub), next(_tags(sub), None)
        for branch in branches:
            is_chosen = tag is None or (
                type(value) is dict
                and tag in value
                and checker.accepts(_target(branch).properties[tag], value[tag])
            )
            inner.append((branch, is_chosen))
        for each, holds in inner:
            if each:
                yield from _branches(checker, [each], value, applies and holds)


def _union(sub: Subschema) -> list[Subschema]:
    branches = (*sub.listed.get("anyOf", ()), *sub.listed.get("oneOf", ()))
    return [branch for branch in branches if branch.types != ["null"]]


def _tags(sub: Subschema) -> Iterator[str]:
    """The field, if any, whose answer picks a branch of a union: each has choices for it."""
    objects = [_target(branch).properties for branch in _union(sub)]
    for name in objects[0] if len(objects) > 1 else ():
        if all(name in fields and _is_choice(fields[name]) for fields in objects):
            yield name
            return


def _is_choice(sub: Subschema) -> bool:
    if "const" in sub.keywords or "enum" in sub.keywords:
        return True
    if branches := _union(sub):
        return all(map(_is_choice, branches))
    return "$ref" in sub.one and _is_choice(sub.one["$ref"])


def _target(sub: Subschema) -> Subschema:
    return sub.one.get("$ref", sub)
