"""From decoded JSON to typed messages, with errors that say what would be right."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import msgspec
from msgspec import Struct

from .errors import SessionwireError, quote
from .frames import FromClient
from .ops import OPS, AppOp, Object, Op
from .queries import QUERIES, Query
from .values import check_value

T = TypeVar("T", bound=Struct)

_MESSAGES: dict[str, type[FromClient]] = {
    kind.__struct_config__.tag: kind for kind in get_args(FromClient)
}
_VALIDATION_ERROR = re.compile(
    r"(?P<what>.*?)(?: - at `(?:key` in `)?\$\.?(?P<where>[^`]*)`)?", re.DOTALL
)
_ID_PATTERN = re.compile(r"matching regex '\^\[(?P<characters>[^]]+)]\{1,(?P<length>\d+)}")
_UNKNOWN_FIELD = "Object contains unknown field `"


def parse_message(message: Any) -> FromClient:
    if type(message) is not dict:
        raise SessionwireError("invalid", 'A message is a JSON object with a "type".')
    name = message.get("type", "")
    return convert(message, _choose(_MESSAGES, "message type", name), name)


def parse_op(name: str, args: Object, max_depth: int, ops: Mapping[str, type[Op]] = OPS) -> Op:
    kind = ops.get(name) or _choose(ops, "op", name)
    for key, value in args.items():
        if type(value) is not str:
            check_value(key, value, max_depth)
    if kind.arguments:
        return cast(type[AppOp], kind)(args, kind.arguments.decode(args))
    return convert(args, kind, name)


def parse_query(name: str, args: Object, queries: Mapping[str, type[Query]] = QUERIES) -> Query:
    kind = _choose(queries, "query", name)
    for key, value in args.items():
        check_value(key, value, 1)
    return convert(args, kind, name)


def convert(value: Any, kind: type[T], subject: str) -> T:
    """`value` as a `kind`, or an `invalid` error that starts with `subject`."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise SessionwireError("invalid", f"{subject}: {_explain(str(error), kind)}") from None


def _choose(kinds: Mapping[str, type[T]], what: str, name: Any) -> type[T]:
    if type(name) is str and name in kinds:
        return kinds[name]
    raise SessionwireError(
        "invalid", f"Unknown {what} {quote(name)}. Use one of: {', '.join(kinds)}."
    )


def _explain(error: str, kind: type[Struct]) -> str:
    match = _VALIDATION_ERROR.fullmatch(error)
    assert match
    what, where = match["what"], match["where"]
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    if what.startswith(_UNKNOWN_FIELD):
        name = quote(what[len(_UNKNOWN_FIELD) : -1])
        if where:
            return f"unknown field {name} in {quote(where)}."
        return f"unknown field {name}. It takes: {', '.join(fields) or 'nothing'}."
    if what.startswith("Invalid enum value") and where in fields:
        return f'"{where}" must be one of: {", ".join(_choices(fields[where]))}.'
    if rule := _ID_PATTERN.search(what):
        characters = " ".join(re.findall(r"\w-\w|.", rule["characters"]))
        return f"{quote(where)} must be 1 to {rule['length']} of the characters {characters}"
    what = what[0].lower() + what[1:200]
    return f"{quote(where)} is wrong: {what}." if where else f"{what}."


def _choices(kind: Any) -> list[str]:
    """The values of a `Literal`, also inside a union or an `Annotated`. Text goes unquoted."""
    if get_origin(kind) is not Literal:
        return [choice for inner in get_args(kind) for choice in _choices(inner)]
    return [each if type(each) is str else json.dumps(each) for each in get_args(kind)]
