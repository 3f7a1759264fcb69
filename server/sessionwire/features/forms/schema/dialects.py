"""Rewriting a schema of an earlier draft as JSON Schema 2020-12, which the parser expects."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import orjson

from sessionwire.protocol.errors import SessionwireError, quote

from .subschemas import (
    ASSERTIONS,
    LIST_KEYWORDS,
    MAP_KEYWORDS,
    SINGLE_KEYWORDS,
    child_at,
    schema_error,
)

_CURRENT = "https://json-schema.org/draft/2020-12/schema"
_DRAFT = re.compile(
    r"(?:https?://)?(?:www\.)?json-schema\.org/"
    r"(?:draft[-/](?:0?(?P<before_2019>[4-7])|2019-09|2020-12)/)?(?:hyper-)?schema(?:\.json)?/?#?"
)
_APPLYING = SINGLE_KEYWORDS | LIST_KEYWORDS | {"additionalItems"}
_BY_NAME = MAP_KEYWORDS | {"dependencies"}
_VALIDATING = ASSERTIONS | _APPLYING | _BY_NAME
_MARKS = re.compile(rb'"(?:x-sensitive|x-secret|readOnly)":true')

_Node = dict[str, Any]


def upgrade_draft(source: _Node) -> _Node:
    """Returns `source` itself if nothing needs rewriting. Old keywords count in any draft."""
    draft = _DRAFT.fullmatch(str(source.get("$schema", _CURRENT)))
    if not draft:
        problem = f"is {quote(source['$schema'])}, which is not a draft that this server knows."
        raise schema_error("#/$schema", f"{problem} Use draft-04, 06, 07, 2019-09 or 2020-12.")
    text = orjson.dumps(source)
    schema: _Node = orjson.loads(text)
    nodes = _subschemas(schema)
    pointed_into: set[tuple[int, str]] = set()
    for node in nodes.values():
        if "$recursiveRef" in node:
            node.setdefault("$ref", node.pop("$recursiveRef"))
        if steps := _pointer_steps(schema, node.get("$ref")):
            pointed_into.update((id(parent), key) for parent, key in steps)
            node["$ref"] = _updated_ref(node["$ref"], steps, nodes)
    for node in nodes.values():
        if draft["before_2019"] and "$ref" in node:
            for keyword in _VALIDATING.intersection(node):
                if (id(node), keyword) not in pointed_into and not _has_marks(node[keyword]):
                    del node[keyword]
        _upgrade_id(node, is_root=node is schema)
        _upgrade_bounds(node)
        _upgrade_items(node)
        _upgrade_dependencies(node)
    if orjson.dumps(schema) == text:
        return source
    return schema | {"$schema": _CURRENT} if "$schema" in schema else schema


def _subschemas(schema: _Node) -> dict[int, _Node]:
    """Every subschema by its `id()`. A `$ref` can make one of a value under any keyword."""
    found: dict[int, _Node] = {}
    waiting: list[Any] = [schema]
    while waiting:
        if type(node := waiting.pop()) is dict and id(node) not in found:
            found[id(node)] = node
            waiting += _children(node)
            waiting += [child_at(*step) for step in _pointer_steps(schema, node.get("$ref"))[-1:]]
    return found


def _children(node: _Node) -> Iterator[Any]:
    for keyword, value in node.items():
        if keyword in _APPLYING:
            yield from value if type(value) is list else [value]
        elif type(value) is dict and (keyword in _BY_NAME or keyword in ("definitions", "$defs")):
            yield from value.values()
        elif keyword == "x-warn":
            yield child_at(value, "schema")


def _pointer_steps(schema: _Node, reference: Any) -> list[tuple[Any, str]]:
    """Each key of a JSON pointer, with the node that it is looked up in."""
    anchor, *keys = unquote(str(reference).partition("#")[2]).split("/")
    steps, node = [], schema
    for key in () if anchor else keys:
        steps.append((node, key))
        node = child_at(node, key)
    return steps


def _updated_ref(reference: Any, steps: list[tuple[Any, str]], nodes: dict[int, _Node]) -> Any:
    keys = [_renamed(parent, key) if id(parent) in nodes else key for parent, key in steps]
    if keys == [key for _, key in steps]:
        return reference
    return "/".join([f"{str(reference).partition('#')[0]}#", *keys]).replace("%", "%25")


def _renamed(node: _Node, keyword: str) -> str:
    if type(node.get("items")) is list and keyword in ("items", "additionalItems"):
        return "prefixItems" if keyword == "items" else "items"
    return "dependentSchemas" if keyword == "dependencies" else keyword


def _has_marks(value: Any) -> bool:
    """Dropping a keyword that has one of these inside would leave a field unprotected."""
    return value == "password" or bool(_MARKS.search(orjson.dumps(value)))


def _upgrade_id(node: _Node, *, is_root: bool) -> None:
    keyword = "$id" if "$id" in node else "id"
    if type(node.get(keyword)) is not str:
        return
    document, _, fragment = node[keyword].partition("#")
    if fragment and "/" not in fragment:
        node.setdefault("$anchor", fragment)
    if is_root and document:
        node["$id"] = document
        if keyword == "id":
            del node["id"]
    # An id that is the base of a `$ref` can't be dropped. It stays, and the parser refuses it.
    elif not document or b'"$ref"' not in orjson.dumps(node):
        del node[keyword]


def _upgrade_bounds(node: _Node) -> None:
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is False:
            del node[exclusive]
        elif node.get(exclusive) is True and bound in node:
            node[exclusive] = node.pop(bound)


def _upgrade_items(node: _Node) -> None:
    if type(node.get("items")) is list and "prefixItems" not in node:
        if rows := node.pop("items"):
            node["prefixItems"] = rows
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    elif "prefixItems" in node and "additionalItems" in node and "items" not in node:
        node["items"] = node.pop("additionalItems")


def _upgrade_dependencies(node: _Node) -> None:
    if type(rules := node.pop("dependencies", {})) is not dict:
        raise SessionwireError("invalid", '"schema" has "dependencies" that are not an object.')
    for name, rule in rules.items():
        keyword = "dependentRequired" if type(rule) is list else "dependentSchemas"
        moved = node.setdefault(keyword, {})
        if type(moved) is dict and moved.setdefault(name, rule) != rule:
            problem = f'"schema" has {quote(name)} in both "dependencies" and "{keyword}".'
            raise SessionwireError("invalid", f"{problem} Keep one.")
