"""Writing a schema's defaults into a form's data, so that they are shown and submitted."""

from collections.abc import Collection, Sequence
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.values import same
from sessionwire.settings import KIB

from .answers import answered, is_unticked, without_nulls
from .branches import Branching, applicable, passes_for
from .conditions import default_of, in_force, required_names
from .effort import check_effort
from .paths import join
from .schema import Schema
from .shape import field_lookup, subschemas_for
from .subschemas import Subschema

_MAX_BYTES = 256 * KIB


def with_defaults(schema: Schema, data: dict[str, Any], touched: Collection[str]) -> dict[str, Any]:
    """The same object if nothing is missing. A touched field was emptied, and stays so."""
    if not schema.has_defaults or schema.refusal:
        return data
    filler, passes = _Filler(schema, set(touched)), 0
    while passes < passes_for(checks := check_effort(schema.root, data)):
        answers = applicable(schema, answered(data) or {}, checks * (passes + 1))
        earlier, data = data, filler.filled([schema.root], data, answers, "", is_required=True)
        if data is earlier:  # Else a default may have opened a branch that has more.
            break
        passes += 1
    return data


class _Filler:
    def __init__(self, schema: Schema, touched: set[str]) -> None:
        self._checker = schema.checker
        self._touched = touched
        self._room = _MAX_BYTES

    def filled(
        self, subs: Sequence[Subschema], value: Any, answer: Any, field: str, *, is_required: bool
    ) -> Any:
        if value is not None and type(value) not in (dict, list):
            return value
        parts = list(in_force(self._checker, subs, answer))
        default = default_of(parts) if value is None and field not in self._touched else None
        if default is not None:
            return self._copy(default)
        if type(value) is list:
            return self._rows(parts, value, answer or [], field)
        if answer is None and not is_required:
            return value  # An optional object gets its defaults once someone starts on it.
        return self._object(subs, parts, value, answer or {}, field, is_required)

    def _rows(self, parts: list[Subschema], rows: list[Any], answers: list[Any], field: str) -> Any:
        new = rows.copy()
        for number, (row, answer) in enumerate(zip(rows, answers, strict=False)):
            if type(row) is dict:
                inner = subschemas_for(parts, number, self._checker)
                new[number] = self.filled(inner, row, answer, join(field, number), is_required=True)
        return rows if all(a is b for a, b in zip(rows, new, strict=True)) else new

    def _object(
        self,
        subs: Sequence[Subschema],
        parts: list[Subschema],
        value: Any,
        answer: Any,
        field: str,
        is_required: bool,
    ) -> Any:
        needed, old = required_names(parts, answer), value or {}
        names = dict.fromkeys(name for part in parts for name in part.properties)
        lookup = field_lookup(parts, self._checker)
        inner = {name: lookup(name) for name in names}
        if not is_required and needed.keys() - answer.keys():
            own = {
                name: item
                for name, item in old.items()
                if not self._is_default(inner.get(name, []), item, join(field, name))
            }
            if is_unticked(answered(own)):  # What was started has been taken back.
                return value if len(own) == len(old) else own
        changes = {}
        for name, own_subs in inner.items():
            item, child = old.get(name), join(field, name)
            new = self.filled(own_subs, item, answer.get(name), child, is_required=name in needed)
            if new is not item:
                changes[name] = new
        if not changes:
            return value
        return old | (self._in_order(subs, old, answer, changes, field) or changes)

    def _in_order(
        self, subs: Sequence[Subschema], old: Any, answer: Any, changes: dict[str, Any], field: str
    ) -> dict[str, Any]:
        """The changes that still apply after those before them, and the defaults these lead to."""
        counted, made = dict(answer), {}
        untagged: set[Subschema] = set()  # Only `in_force` knows which of these is meant.
        for part, applies in Branching(self._checker, counted).parts(subs):
            for keyword, inner in part.in_place():
                if part in untagged or (keyword in ("anyOf", "oneOf") and part.tag is None):
                    untagged.add(inner)
            for name, sub in part.properties.items() if applies else ():
                if name in made:
                    continue
                new = changes.get(name)
                if new is None and name not in old and part not in untagged:
                    new = self.filled([sub], None, None, join(field, name), is_required=False)
                if new is not None:
                    made[name] = new
                    counted.pop(name, None)
                if (
                    name not in counted
                    and (item := answered(made.get(name, old.get(name)))) is not None
                ):
                    counted[name] = item
        return made

    def _is_default(self, subs: Sequence[Subschema], value: Any, field: str) -> bool:
        parts = in_force(self._checker, subs, value)
        return field not in self._touched and same(default_of(parts), value)

    def _copy(self, default: Any) -> Any:
        text = orjson.dumps(default)
        self._room -= len(text)
        if self._room < 0:
            problem = f"The schema's defaults would add more than {_MAX_BYTES} bytes to the form."
            raise SessionwireError("too_large", f"{problem} Use fewer rows or shorter defaults.")
        return without_nulls(orjson.loads(text))
