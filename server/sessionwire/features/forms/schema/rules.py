"""Ordering a subschema's conditional rules, so that one pass can decide a chain of them."""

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
                circular |= read.intersection(_declared_fields(rule))
            circular.update(*(branch.sub.circular for branch in rule))
        sub.circular = tuple(circular)


def _rules(sub: Subschema) -> Iterator[Rule]:
    for part in filter(None, (sub.single.get("$ref"), *sub.lists.get("allOf", ()))):
        yield (Branch(part),)
    if test := sub.single.get("if"):
        sides = [side for side in ("then", "else") if side in sub.single]
        yield tuple(Branch(sub.single[side], test=test, outcome=side == "then") for side in sides)
    for name, part in sub.maps.get("dependentSchemas", {}).items():
        yield (Branch(part, name),)
    if (tag := sub.tag) is not None:
        yield tuple(
            Branch(part, tag, _target(part).properties[tag]) for part in _non_null_branches(sub)
        )
    elif parts := _non_null_branches(sub):
        yield tuple(map(Branch, parts))


def _sorted(rules: list[Rule]) -> list[Rule]:
    """Put each rule after those that declare the fields it reads. `graphlib` refuses cycles."""
    needs: defaultdict[int | str, list[int | str]] = defaultdict(list)
    for number, rule in enumerate(rules):
        needs[number] += [name for branch in _nested_branches(rule) for name in branch.reads or ()]
        for name in _declared_fields(rule):
            needs[name].append(number)
    order: list[Rule] = []
    seen: set[int | str] = set()
    path: list[tuple[int | str, Iterator[int | str]]] = [("", iter(range(len(rules))))]
    while path:  # A chain can be deeper than Python's recursion limit.
        node, rest = path[-1]
        if (need := next((each for each in rest if each not in seen), None)) is not None:
            seen.add(need)
            path.append((need, iter(needs[need])))
        else:
            path.pop()
            order += [rules[node]] if isinstance(node, int) else []
    return order


def _nested_branches(rule: Rule) -> list[Branch]:
    branches = list(rule)
    for branch in branches:
        for inner in branch.sub.rules:
            branches += inner
    return branches


def _declared_fields(rule: Rule) -> list[str]:
    """Skips a long `required`, which many rules can share. That costs at most another pass."""
    subs = [branch.sub for branch in _nested_branches(rule)]
    required = [name for sub in subs if not sub.is_split for name in sub.required]
    return [name for sub in subs for name in sub.properties] + required


def _non_null_branches(sub: Subschema) -> list[Subschema]:
    return [branch for branch in sub.union if branch.types != ["null"]]


def _tag(sub: Subschema) -> str | None:
    """The field that has a `const` or an `enum` in every branch of a union, if there is one."""
    objects = [_target(branch).properties for branch in _non_null_branches(sub)]
    for name in objects[0] if len(objects) > 1 else ():
        if all(name in fields and _is_choice(fields[name]) for fields in objects):
            return name
    return None


def _is_choice(sub: Subschema) -> bool:
    if "const" in sub.keywords or "enum" in sub.keywords:
        return True
    if branches := _non_null_branches(sub):
        return all(map(_is_choice, branches))
    return "$ref" in sub.single and _is_choice(sub.single["$ref"])


def _target(sub: Subschema) -> Subschema:
    return sub.single.get("$ref", sub)
