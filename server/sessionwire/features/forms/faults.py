"""What the validator finds wrong with a form, at a cost in proportion to the form.

Each error holds a copy of the object that it is about. So a large object isn't handed over once
for all its rules: each rule is asked alone, and gets only the fields that it reads.
"""

from collections.abc import Iterator
from typing import Any

from . import wording
from .checker import Checker
from .conditions import required_names, rules_in_force
from .failures import by_field
from .paths import join
from .subschemas import Subschema


def faults(checker: Checker, sub: Subschema, value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Each field with its error. Of several for one field, the first is the one to show."""
    if not (sub.is_split and type(value) is dict):
        if errors := checker.errors(sub, value):
            yield from by_field(errors, field, sub.view(value)).items()
        return
    yield from by_field(checker.errors_without_rules(sub, value), field, value).items()
    for name in required_names([sub], value):
        if name not in value:
            yield join(field, name), wording.REQUIRED
    for name, inner in sub.properties.items():
        if inner.is_split and name in value:
            yield from faults(checker, inner, value[name], join(field, name))
    for rule in rules_in_force(checker, sub, value):
        yield from faults(checker, rule, value, field)
