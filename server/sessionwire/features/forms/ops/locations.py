"""Resolving a field's name to a location in a form's data."""

from itertools import islice
from typing import Any, NamedTuple

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.patch import Step

from ..data.fields import field_of, join, row_number, split
from ..data.rows import RowIds
from ..data.values import blank_row
from ..schema.shapes import Shape

_FIELDS_SUGGESTED = 20


class RowRemoved(SessionwireError):
    pass


class Location(NamedTuple):
    path: list[str | int]
    shape: Shape | None
    """None for a value left over from an earlier schema, which can only be removed."""
    value: Any
    existing: int
    """How many keys of the path have a parent that exists."""
    name: str
    """The field with row ids in place of row numbers, as `RowIds` names a list."""

    @property
    def field(self) -> str:
        return field_of(self.path)

    def write_step(self, value: Any) -> Step:
        """The step, relative to the data, that sets this value and creates missing parents."""
        if value is None:
            if isinstance(self.path[-1], str):
                return ("del", self.path)
            value = blank_row(self.value)
        for key in reversed(self.path[self.existing :]):
            value = {key: value}
        return ("set", self.path[: self.existing], value)


def locate(shape: Shape, data: dict[str, Any], ids: RowIds, field: str, max_depth: int) -> Location:
    keys = split(field)
    if len(keys) > max_depth:
        problem = f"{quote(field)} is nested too deeply: at most {max_depth} levels."
        raise SessionwireError("invalid", problem)
    if not keys:
        raise unknown_field(field, shape)
    path: list[str | int] = []
    value: Any = data
    existing, lacks_row, name = 0, False, ""
    for key in keys:
        row = row_number(key) if shape.has_rows and path else None
        child = shape.child(key)
        is_list = type(value) is list or not child or name in ids
        if key.startswith("#") and shape.has_rows and path and is_list:
            if key[1:] not in (known := ids.of(name, value)):
                raise RowRemoved("not_found", f"{quote(field)} is in a row that was removed.")
            row = known.index(key[1:])
        if row is not None and (type(value) is list or not child):
            lacks_row |= type(value) is not list or row >= len(value)
            name = join(name, "#" if lacks_row else f"#{ids.of(name, value)[row]}")
            path.append(row)
            shape, value, existing = shape.row(row), None if lacks_row else value[row], len(path)
            continue
        path.append(key)
        name = join(name, key)
        if type(value) is dict:
            value, existing = value.get(key), len(path)
        else:
            value = None
        if not child:
            if value is not None and len(path) == len(keys):
                return Location(path, None, value, existing, name)
            raise unknown_field(field, shape)
        shape = child
    if lacks_row:
        problem = f"{quote(field)} is in a row that doesn't exist. Add rows with form.insert."
        raise SessionwireError("not_found", problem)
    return Location(path, shape, value, existing, name)


def unknown_field(field: str, parent: Shape | None = None) -> SessionwireError:
    problem = f"The form's schema has no field {quote(field)}."
    if parent and parent.names:
        names = ", ".join(map(quote, islice(parent.names, _FIELDS_SUGGESTED)))
        more = " and others" if len(parent.names) > _FIELDS_SUGGESTED else ""
        problem += f" At that level it has {names}{more}."
    return SessionwireError("invalid", problem)
