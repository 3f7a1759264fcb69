"""The JSON Schema of the protocol, generated from its types."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .frames import PROTOCOL_VERSION, FromClient, FromServer
from .ops import OPS, Op
from .queries import QUERIES
from .state import State

_PART_KEYS = {
    "text": ("text",),
    "reasoning": ("text",),
    "tool": ("name", "input", "output", "state", "response"),
    "file": ("url", "mediaType", "filename", "size"),
}


def json_schema(ops: Mapping[str, type[Op]] = OPS) -> dict[str, Any]:
    """A schema that accepts any one message. Its `$defs` also name each direction and the state."""
    (from_client, from_server, _), defs = msgspec.json.schema_components(
        [FromClient, FromServer, State]
    )
    defs |= type_args_by_name(defs["SendOp"], "op", ops, "#/$defs/{name}")
    defs |= type_args_by_name(defs["SendQuery"], "query", QUERIES, "#/$defs/{name}")
    type_keys_by_part(defs["Part"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"sessionwire protocol, version {PROTOCOL_VERSION}",
        "anyOf": [{"$ref": "#/$defs/ClientMessage"}, {"$ref": "#/$defs/ServerMessage"}],
        "$defs": {"ClientMessage": from_client, "ServerMessage": from_server, **defs},
    }


def type_args_by_name(
    message: dict[str, Any], key: str, kinds: Mapping[str, type], ref_template: str
) -> dict[str, Any]:
    """Make the type of a message's `args` depend on its `key`. Returns the schemas referred to."""
    message["properties"][key], message["allOf"] = {"enum": sorted(kinds)}, []
    referred: dict[str, Any] = {}
    for name, kind in sorted(kinds.items()):
        if arguments := getattr(kind, "arguments", None):
            args, named = arguments.json_schema(ref_template)
        else:
            [args], named = msgspec.json.schema_components([kind], ref_template=ref_template)
        referred |= named
        message["allOf"].append(
            {"if": {"properties": {key: {"const": name}}}, "then": {"properties": {"args": args}}}
        )
    return referred


def type_keys_by_part(part: dict[str, Any]) -> None:
    """A key has its type only in the parts that define it. In any other it is the app's own."""
    keys = part["properties"]
    for optional in ("filename", "size"):
        keys[optional] = {"anyOf": [keys[optional], {"type": "null"}]}
    part["properties"] = {key: keys[key] for key in part["required"]}
    part["allOf"] = [
        {
            "if": {"properties": {"type": {"const": name}}},
            "then": {"properties": {key: keys[key] for key in own}},
        }
        for name, own in _PART_KEYS.items()
    ]
