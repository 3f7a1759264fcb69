"""`readOnly` fields, which only the backend may change."""

from collections.abc import Sequence
from typing import Any

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.values import same

from ..data.fields import join
from ..schema.compiler import Schema
from ..schema.shapes import Shape
from ..schema.subschemas import Subschema, default_of
from .conditions import active_subschemas
from .limits import count_checks


def check_unchanged(schema: Schema, old: dict[str, Any], new: dict[str, Any]) -> None:
    if schema.has_read_only:
        count_checks(schema.root, new)
        _check(schema, schema.shape, [schema.root], old, new, "")


def _check(
    schema: Schema, shape: Shape, subs: Sequence[Subschema], old: Any, new: Any, field: str
) -> None:
    if old is new:
        return
    # A field that is in no active branch is checked against every branch.
    parts = (
        list(active_subschemas(schema.validator, subs, new if old is None else old)) or shape.parts
    )
    if _is_read_only(parts):
        # Accepting an equal secret would confirm a guess.
        is_secret = any(part.keywords.get("x-secret") for part in shape.parts)
        if is_secret or not same(default_of(parts) if old is None else old, new):
            raise SessionwireError("forbidden", f"{quote(field)} is read-only.")
        return
    if list in (type(old), type(new)):
        old_rows, new_rows = (rows if type(rows) is list else [] for rows in (old, new))
        for number, before in enumerate(_old_rows(old_rows, new_rows)):
            inner = schema.validator.subschemas_for(parts, number)
            _check(schema, shape.row(number), inner, before, new_rows[number], join(field, number))
    old, new = (fields if type(fields) is dict else {} for fields in (old, new))
    subschemas_of = schema.validator.field_lookup(parts)
    for key in old | new:
        if old.get(key) is not new.get(key) and (child := shape.child(key)):
            _check(schema, child, subschemas_of(key), old.get(key), new.get(key), join(field, key))


def _is_read_only(parts: Sequence[Subschema]) -> bool:
    return any(part.keywords.get("readOnly") is True for part in parts)


def _old_rows(old: list[Any], new: list[Any]) -> list[Any]:
    """The old value of each new row. Rows may be removed, or added at the end."""
    if len(new) >= len(old):
        return old + [None] * (len(new) - len(old))
    rest = iter(old)
    return [next((row for row in rest if row is kept or same(row, kept)), None) for kept in new]


def carry_over(schema: Schema, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """`new`, with the read-only values of `old` that it lacks, except for those inside rows."""
    return _carried(schema.shape, old, new) or {} if schema.has_read_only else new


def _carried(shape: Shape, old: Any, new: Any) -> Any:
    if _is_read_only(shape.parts):
        return old if new is None else new
    if type(old) is not dict or type(new) not in (dict, type(None)):
        return new
    fields = dict(new or {})
    for key in old:
        child = shape.child(key)
        if child and (item := _carried(child, old[key], fields.get(key))) is not None:
            fields[key] = item
    return fields or new


def strip(shape: Shape, data: dict[str, Any]) -> dict[str, Any]:
    """The data without the values that `carry_over` would restore."""
    kept = {}
    for key, item in data.items():
        child = shape.child(key)
        if not child or not _is_read_only(child.parts):
            kept[key] = strip(child, item) if child and type(item) is dict else item
    return kept
