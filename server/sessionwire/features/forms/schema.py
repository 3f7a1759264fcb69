"""A form's schema, compiled once and shared by every form that uses it."""

from collections.abc import Sequence
from hashlib import blake2b
from threading import Lock
from typing import Any, Literal

import orjson
from cachetools import LRUCache

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import MIB

from .checker import Checker
from .conditions import default_of
from .footprint import USERS_PATTERNS_BYTES, Footprint, decoded_bytes
from .ordering import order_rules
from .paths import join, row_number, split
from .sensitive import marks_of
from .shape import Shape, Shapes
from .subschemas import Reader, Subschema, refuse

Origin = Literal["user", "backend", "store"]
"""Who brings a schema. One that a form already has is never refused, whatever its size."""

_FEW_SUBSCHEMAS = 8  # With no more than this, a short answer can't pass the bounds on effort.
_SMALL_BYTES = MIB


class Schema:
    def __init__(self, source: dict[str, Any], origin: Origin) -> None:
        footprint = Footprint(is_users=origin == "user")
        footprint.add(decoded_bytes(source))
        reader = Reader(source, footprint)
        if reader.refusal and origin != "store":
            raise SessionwireError("too_large", reader.refusal)
        self.refusal = reader.refusal
        """Why a stored form can't be validated any more."""
        self.root = reader.root
        # We find the missing fields ourselves: the validator would copy all the data for each.
        required = self.root.checks.pop("required", [])
        if type(required) is not list or not all(type(name) is str and name for name in required):
            raise refuse("#/required", "must be a list of field names.")
        self.checker = Checker(reader.subschemas)
        if "object" not in (self.root.types or ["object"]):
            raise refuse("#/type", 'must be "object", with the fields under "properties".')
        self._shapes = Shapes(self.root, self.checker, footprint)
        order_rules(reader.subschemas)
        self.shape = self._shapes.form
        used = {keyword for sub in reader.subschemas for keyword in sub.keywords}
        self.marks = "x-sensitive" in used and marks_of(self.shape, "x-sensitive")
        self.secret_marks = "x-secret" in used and marks_of(self.shape, "x-secret")
        if self.secret_marks is True:
            raise refuse("#", "has x-secret on the whole form. Put it on the fields.")
        self.total_steps = self._count_steps(source.get("x-steps", []))
        self.required = frozenset(name for name in required if not self._may_be_empty(name))
        self.has_warnings = "x-warn" in used
        self.has_messages = "x-message" in used
        self.has_read_only = "readOnly" in used
        self.has_defaults = any(default_of([sub]) is not None for sub in reader.subschemas)
        self.has_branches = any(map(_has_branches, reader.subschemas))
        self.standalone = {} if self.refusal else self._standalone_fields()
        self.footprint = footprint.bytes
        self._shapes.footprint = None

    def empty_values(self, shape: Shape, subs: Sequence[Subschema]) -> list[Any]:
        """What a field that was left empty can be submitted as, best first."""
        empties: dict[str, Any] = {"null": None, "array": [], "object": {}, "string": ""}
        return [
            value
            for name, value in empties.items()
            if name in shape.types and all(self.checker.accepts(sub, value) for sub in subs)
        ]

    def _may_be_empty(self, name: str) -> bool:
        shape, sub = self.shape.child(name), self.root.properties.get(name)
        return self.empty_values(shape, [sub])[:1] not in ([], [""]) if shape and sub else False

    def _count_steps(self, steps: Any) -> int:
        if type(steps) is not list or any(type(step) is not list for step in steps):
            raise refuse("#/x-steps", 'must be a list of lists of fields: [["name"], ["email"]].')
        for step in steps:
            for field in step:
                if type(field) is not str or not self._names(field):
                    raise refuse("#/x-steps", f"lists {quote(field)}, which is not a field.")
        return len(steps) or 1

    def _names(self, field: str) -> bool:
        shape: Shape | None = self.shape
        for key in split(field):
            if shape:
                row = row_number(key) if shape.has_rows else None
                shape = shape.child(key) if row is None else shape.row(row)
        return bool(field and shape)

    def _standalone_fields(self) -> dict[str, Subschema]:
        """The fields whose value has no bearing on any other, so that each is checked alone."""
        root = self.root
        if (
            root.checks.keys() - {"type", "properties", "additionalProperties"}
            or "x-warn" in root.one
        ):
            return {}
        plain = {
            name: sub
            for name, sub in root.properties.items()
            if (shape := self.shape.child(name))
            and shape.is_plain
            and len(shape.parts) <= _FEW_SUBSCHEMAS
            and join("", name) == name
            and not any("readOnly" in part.keywords for part in shape.parts)
        }
        # With nothing required, completion is a share of all fields, so their number must be fixed.
        is_fixed = len(plain) == len(root.properties) and not self.shape.other_keys.parts
        return plain if self.required or is_fixed else {}


def _has_branches(sub: Subschema) -> bool:
    """Whether some of its fields may not apply. A union with null alone hides none."""
    union = (*sub.listed.get("anyOf", ()), *sub.listed.get("oneOf", ()))
    is_choice = sum(not branch.is_leaf for branch in union) > 1
    return is_choice or "if" in sub.one or "dependentSchemas" in sub.named


def digest_of(source: dict[str, Any]) -> str:
    return blake2b(orjson.dumps(source), digest_size=16).hexdigest()


def _cache(size: int) -> LRUCache[str, Schema]:
    """A schema that is larger than the whole cache has it to itself."""
    return LRUCache(size, lambda schema: min(int(schema.footprint), size))


# Users can't push out the backend's schemas, nor a few large schemas all the ordinary ones.
_backends, _small, _large = _cache(128 * MIB), _cache(40 * MIB), _cache(24 * MIB)
_lock = Lock()


def compiled(digest: str, source: dict[str, Any], origin: Origin = "store") -> Schema:
    """The digest is kept in the ledger, so that a keystroke doesn't encode the schema."""
    with _lock:
        schema = _backends.get(digest) or _small.get(digest) or _large.get(digest)
    if schema and origin == "store":
        return schema
    # What was compiled for another origin may be past this one's limits.
    if (
        not schema
        or schema.refusal
        or (origin == "user" and schema.footprint > USERS_PATTERNS_BYTES)
    ):
        schema = Schema(source, origin)
    with _lock:
        if origin == "backend" or digest in _backends:
            _backends[digest] = schema
        else:
            (_small if schema.footprint <= _SMALL_BYTES else _large)[digest] = schema
    return schema
