"""From the places that a model names to the fields of the form."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sessionwire.protocol.patch import lookup

from .definitions import Fault
from .paths import join
from .shape import Shape

_Branches = tuple[tuple[str, str | int], ...]
_Union = tuple[_Branches, str]
"""The branches that it is inside, and its field."""


class Blamed(NamedTuple):
    field: str
    shape: Shape
    value: Any
    branches: _Branches
    """Each union on the way, by its field, and the model's name for the branch."""
    fault: Fault


def blame(faults: Iterable[Fault], shape: Shape, data: dict[str, Any]) -> list[Blamed]:
    """Of a union's faults, only those of the branch that fits the answers best are kept."""
    found = [_located(fault, shape, data) for fault in faults]
    unions: dict[_Union, dict[str | int, list[int]]] = defaultdict(dict)
    for each in found:
        for union, branch in _unions(each):
            counts = unions[union].setdefault(branch, [0, 0])
            counts[0] += each.fault.kind == "misfit"
            counts[1] += each.fault.kind == "missing"
    best = {union: min(counts, key=counts.__getitem__) for union, counts in unions.items()}
    return [each for each in found if all(best[union] == name for union, name in _unions(each))]


def _unions(blamed: Blamed) -> Iterator[tuple[_Union, str | int]]:
    for depth, (field, branch) in enumerate(blamed.branches):
        yield (blamed.branches[:depth], field), branch


def _located(fault: Fault, shape: Shape, data: dict[str, Any]) -> Blamed:
    """A branch may have a field's name, so the reading that ends at the faulty value wins."""

    def fit(reading: Blamed) -> tuple[bool, int]:
        return fault.input is not None and reading.value == fault.input, -len(reading.branches)

    readings = [Blamed("", shape, data, (), fault)]
    for keys in fault.place:
        # Two readings that have reached the same field go on alike.
        going_on = (new for old in readings for new in _next(old, keys))
        by_field = {new.field: new for new in sorted(going_on, key=fit)}
        readings = list(by_field.values())
    best: Blamed = max(reversed(readings), key=fit)
    return best


def _next(at: Blamed, keys: tuple[str | int, ...]) -> Iterator[Blamed]:
    """A key is a branch's name, or leads to a row or a field."""
    yield at._replace(branches=(*at.branches, (at.field, keys[0])))
    for key in keys:
        if isinstance(key, int):
            is_there = type(at.value) is list and 0 <= key < len(at.value)
            shape = at.shape.row(key) if is_there else None
        else:
            is_there = type(at.value) is dict and (key in at.value or key in at.shape.names)
            shape = at.shape.child(key) if is_there else None
        if shape:
            yield at._replace(field=join(at.field, key), shape=shape, value=lookup(at.value, [key]))
            return
