"""The page of ops and queries."""

import json
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import msgspec

from sessionwire.protocol import ops, queries

from .markdown import described, field_docstrings, index, introduction, prose, table

Kind = type[ops.Op] | type[queries.Query]
Schema = dict[str, Any]

_ID = msgspec.json.schema(ops.Id)


def page() -> Iterator[str]:
    yield "# Ops and queries"
    yield from _section("Ops", "Op", ops, ops.OPS)
    yield from _section("Queries", "Query", queries, queries.QUERIES)


def _section(title: str, noun: str, module: ModuleType, kinds: Mapping[str, Kind]) -> Iterator[str]:
    descriptions = {name: described(name, kind.__doc__) for name, kind in kinds.items()}
    yield f"## {title}"
    yield introduction(module)
    yield index(noun, descriptions)
    for name, kind in kinds.items():
        summary, _, details = descriptions[name].partition("\n\n")
        yield f"### `{name}`"
        yield f"{summary} Role: `{kind.role}`."
        yield table(("Argument", "Type", "Default", "Meaning"), _arguments(kind))
        yield details


def _arguments(kind: Kind) -> Iterator[tuple[str, ...]]:
    docstrings = field_docstrings(kind)
    schemas = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    for field in msgspec.structs.fields(kind):
        if field.required:
            default = "required"
        elif field.default is None:
            default = "none"
        elif field.default is msgspec.UNSET:
            default = "unchanged"
        else:
            default = f"`{json.dumps(field.default)}`"
        schema = schemas[field.encode_name]
        choices = schema.get("anyOf", [schema])
        if field.default is None:  # Then null only says what leaving it out says.
            choices = [choice for choice in choices if choice.get("type") != "null"]
        types = " or ".join(map(_type, choices))
        yield f"`{field.encode_name}`", types, default, prose(docstrings.get(field.name, ""))


def _type(schema: Schema) -> str:
    match schema:
        case {"enum": values}:
            return " or ".join(f"`{json.dumps(value)}`" for value in values)
        case {"pattern": pattern}:
            return f"string matching `{pattern.partition('$')[0]}$`"
        case _ if _ID.items() <= schema.items():
            return "id"
        case {"maxLength": most}:
            return f"string of up to {most:,} characters"
        case {"maxItems": most, "items": items}:
            return f"list of up to {most:,} {_type(items)}s"
        case {"type": "array", "items": items}:
            return f"list of {_type(items)}s"
        case {"type": "array"}:
            return "list"
        case {"additionalProperties": values}:
            return f"object of {_type(values)}s"
        case {"type": name, "minimum": least, "maximum": most}:
            return f"{name} from {least} to {most:,}"
        case {"type": name, "minimum": least}:
            return f"{name} from {least}"
    return str(schema.get("type", "any"))
