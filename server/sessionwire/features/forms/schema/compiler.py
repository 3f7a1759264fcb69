"""A compiled schema, and the cache that shares it between all the forms that use it."""

from collections.abc import Sequence
from hashlib import blake2b
from math import inf
from threading import Lock
from typing import Any, Literal

import orjson
from cachetools import LRUCache

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import MIB

from ..data.fields import join, row_number, split
from .costs import USER_PATTERN_BYTES, MemoryBudget, decoded_bytes
from .parser import Parser
from .rules import order_rules
from .shapes import Shape, ShapeCache, marks_of
from .subschemas import Subschema, default_of, schema_error
from .validator import Validator

Origin = Literal["user", "backend", "store"]
"""Where a schema comes from. A stored schema is never refused for its memory."""

_FEW_SUBSCHEMAS = 8  # With at most this many, a short answer can't exceed MAX_CHECKS.
_SMALL_BYTES = MIB


class Schema:
    def __init__(self, source: dict[str, Any], origin: Origin) -> None:
        budget = MemoryBudget(from_user=origin == "user")
        budget.add(decoded_bytes(source))
        parser = Parser(source, budget)
        if parser.limit_error and origin != "store":
            raise SessionwireError("too_large", parser.limit_error)
        self.limit_error = parser.limit_error
        """Set for a stored schema that exceeds the limits, and so can't validate."""
        self.root = parser.root
        # Missing fields are found without the validator, which would copy all the data for each.
        required = self.root.rewritten.pop("required", [])
        if type(required) is not list or not all(type(name) is str and name for name in required):
            raise schema_error("#/required", "must be a list of field names.")
        self.validator = Validator(parser.subschemas)
        if "object" not in (self.root.types or ["object"]):
            raise schema_error("#/type", 'must be "object", with the fields under "properties".')
        self._shapes = ShapeCache(self.root, self.validator, budget)
        order_rules(parser.subschemas)
        self.shape = self._shapes.form
        used = {keyword for sub in parser.subschemas for keyword in sub.keywords}
        self.sensitive_marks = "x-sensitive" in used and marks_of(self.shape, "x-sensitive")
        self.secret_marks = "x-secret" in used and marks_of(self.shape, "x-secret")
        if self.secret_marks is True:
            raise schema_error("#", "has x-secret on the whole form. Put it on the fields.")
        self.total_steps = self._count_steps(source.get("x-steps", []))
        self.required = frozenset(name for name in required if not self._may_be_empty(name))
        self.has_warnings = "x-warn" in used
        self.has_messages = "x-message" in used
        self.has_read_only = "readOnly" in used
        self.has_defaults = any(default_of([sub]) is not None for sub in parser.subschemas)
        self.has_branches = any(map(_has_branches, parser.subschemas))
        self.independent_fields = {} if self.limit_error else self._independent_fields()
        self.memory = budget.bytes
        self._shapes.budget = None

    def empty_values(self, shape: Shape, subs: Sequence[Subschema]) -> list[Any]:
        """What a field that was left empty can be submitted as, best first."""
        empties: dict[str, Any] = {"null": None, "array": [], "object": {}, "string": ""}
        return [
            value
            for name, value in empties.items()
            if name in shape.types and all(self.validator.is_valid(sub, value) for sub in subs)
        ]

    def _may_be_empty(self, name: str) -> bool:
        shape, sub = self.shape.child(name), self.root.properties.get(name)
        return bool(shape and sub and needs_no_answer(self.empty_values(shape, [sub])))

    def _count_steps(self, steps: Any) -> int:
        if type(steps) is not list or any(type(step) is not list for step in steps):
            problem = 'must be a list of lists of fields: [["name"], ["email"]].'
            raise schema_error("#/x-steps", problem)
        for step in steps:
            for field in step:
                if type(field) is not str or not self._has_field(field):
                    raise schema_error("#/x-steps", f"lists {quote(field)}, which is not a field.")
        return len(steps) or 1

    def _has_field(self, field: str) -> bool:
        shape: Shape | None = self.shape
        for key in split(field):
            if shape:
                row = row_number(key) if shape.has_rows else None
                shape = shape.child(key) if row is None else shape.row(row)
        return bool(field and shape)

    def _independent_fields(self) -> dict[str, Subschema]:
        """The fields that affect no other field, and so can be validated alone."""
        root = self.root
        rules = root.rewritten.keys() - {"type", "properties", "additionalProperties"}
        if rules or "x-warn" in root.single:
            return {}
        scalars = {
            name: sub
            for name, sub in root.properties.items()
            if (shape := self.shape.child(name))
            and shape.is_scalar
            and len(shape.parts) <= _FEW_SUBSCHEMAS
            and join("", name) == name
            and not any("readOnly" in part.keywords for part in shape.parts)
        }
        # With nothing required, completion is a share of all fields, so their number must be fixed.
        is_fixed = len(scalars) == len(root.properties) and not self.shape.other_keys.parts
        return scalars if self.required or is_fixed else {}


def needs_no_answer(empty_values: list[Any]) -> bool:
    """Whether a required field with these `empty_values` may stay empty. Blank text won't do."""
    return any(value != "" for value in empty_values)


def _has_branches(sub: Subschema) -> bool:
    """Whether some of a subschema's fields may not apply. A union with only null hides none."""
    is_choice = sum(not branch.is_leaf for branch in sub.union) > 1
    return is_choice or "if" in sub.single or "dependentSchemas" in sub.maps


def digest_of(source: dict[str, Any]) -> str:
    return blake2b(orjson.dumps(source), digest_size=16).hexdigest()


def _cache(size: int) -> LRUCache[str, Schema]:
    """A schema that is larger than the whole cache evicts everything else."""
    return LRUCache(size, lambda schema: min(int(schema.memory), size))


# Separate caches, so that users can't evict the backend's schemas, nor large schemas small ones.
_backends, _small, _large = _cache(128 * MIB), _cache(40 * MIB), _cache(24 * MIB)
_lock = Lock()


def compile_schema(digest: str, source: dict[str, Any], origin: Origin = "store") -> Schema:
    """The digest is stored with the form, so that a keystroke doesn't encode the schema."""
    with _lock:
        schema = _backends.get(digest) or _small.get(digest) or _large.get(digest)
    if schema and origin == "store":
        return schema
    # A schema that was compiled for another origin may exceed the limits of this origin.
    recheck_above = USER_PATTERN_BYTES if origin == "user" else inf
    if not schema or schema.limit_error or schema.memory > recheck_above:
        schema = Schema(source, origin)
    with _lock:
        if origin == "backend" or digest in _backends:
            _backends[digest] = schema
        else:
            (_small if schema.memory <= _SMALL_BYTES else _large)[digest] = schema
    return schema
