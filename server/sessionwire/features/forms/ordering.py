"""A subschema's rules, in an order in which one pass can decide a whole chain of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .subschemas import Branch, Rule, Subschema


def order_rules(subschemas: Sequence[Subschema]) -> None:
    for sub in sorted(subschemas, key=lambda sub: sub.height):
        if sub.is_leaf:
            continue
        sub.tag = _tag(sub)
        rules = list(_rules(sub))
        sub.rules = _sorted(rules) if len(rules) > 1 else rules
        circular: set[str] = set()
        for rule in rules:
            if read := {name for branch in rule for name in branch.reads or ()}:
                circular |= read.intersection(_named(rule))
            circular.update(*(branch.sub.circular for branch in rule))
        sub.circular = tuple(circular)


def _rules(sub: Subschema) -> Iterator[Rule]:
    for part in filter(None, (sub.one.get("$ref"), *sub.listed.get("allOf", ()))):
        yield (Branch(part),)
    if test := sub.one.get("if"):
        sides = [side for side in ("then", "else") if side in sub.one]
        yield tuple(Branch(sub.one[side], test=test, outcome=side == "then") for side in sides)
    for name, part in sub.named.get("dependentSchemas", {}).items():
        yield (Branch(part, name),)
    if (tag := sub.tag) is not None:
        yield tuple(Branch(part, tag, _target(part).properties[tag]) for part in _union(sub))
    elif parts := _union(sub):
        yield tuple(map(Branch, parts))


def _sorted(rules: list[Rule]) -> list[Rule]:
    """Each comes after those that name a field which it reads, unless they form a circle."""
    needs: defaultdict[int | str, list[int | str]] = defaultdict(list)
    for number, rule in enumerate(rules):
        needs[number] += [name for branch in _within(rule) for name in branch.reads or ()]
        for name in _named(rule):
            needs[name].append(number)
    order: list[Rule] = []
    seen: set[int | str] = set()
    path: list[tuple[int | str, Iterator[int | str]]] = [("", iter(range(len(rules))))]
    while path:  # A chain can be longer than recursion allows.
        node, rest = path[-1]
        if (need := next((each for each in rest if each not in seen), None)) is not None:
            seen.add(need)
            path.append((need, iter(needs[need])))
        else:
            path.pop()
            order += [rules[node]] if isinstance(node, int) else []
    return order


def _within(rule: Rule) -> list[Branch]:
    branches = list(rule)
    for branch in branches:
        for inner in branch.sub.rules:
            branches += inner
    return branches


def _named(rule: Rule) -> list[str]:
    """A long `required` is left out, since many rules can share one. That only costs a pass."""
    subs = [branch.sub for branch in _within(rule)]
    required = [name for sub in subs if not sub.is_split for name in sub.required]
    return [name for sub in subs for name in sub.properties] + required


def _union(sub: Subschema) -> list[Subschema]:
    branches = (*sub.listed.get("anyOf", ()), *sub.listed.get("oneOf", ()))
    return [branch for branch in branches if branch.types != ["null"]]


def _tag(sub: Subschema) -> str | None:
    """The field, if any, whose answer picks a branch of a union: each has choices for it."""
    objects = [_target(branch).properties for branch in _union(sub)]
    for name in objects[0] if len(objects) > 1 else ():
        if all(name in fields and _is_choice(fields[name]) for fields in objects):
            return name
    return None


def _is_choice(sub: Subschema) -> bool:
    if "const" in sub.keywords or "enum" in sub.keywords:
        return True
    if branches := _union(sub):
        return all(map(_is_choice, branches))
    return "$ref" in sub.one and _is_choice(sub.one["$ref"])


def _target(sub: Subschema) -> Subschema:
    return sub.one.get("$ref", sub)
