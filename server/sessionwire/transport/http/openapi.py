"""The OpenAPI document, generated from the endpoints and the types that they check."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from inspect import getdoc
from typing import Any

import msgspec

from sessionwire.kernel.feature import Features
from sessionwire.protocol.frames import Error, SessionId
from sessionwire.protocol.ops import Op
from sessionwire.protocol.queries import CrossSessionQuery, Query
from sessionwire.protocol.schema import type_args_by_name, type_keys_by_part
from sessionwire.protocol.state import Audience

from .api import ENDPOINTS, Endpoint, get_events, get_query
from .responses import STATUSES

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"


def openapi(root_path: str, features: Features) -> Json:
    document = _document(tuple(features.ops.values()), tuple(features.queries.values()))
    return document | {"servers": [{"url": root_path or "/"}]}


@lru_cache(maxsize=1)
def _document(ops: Sequence[type[Op]], queries: Sequence[type[Query]]) -> Json:
    schemas = _Schemas()
    paths: Json = {}
    for endpoint in ENDPOINTS:
        for path, operation in _operations(endpoint, schemas, queries).items():
            paths.setdefault(path, {})[endpoint.method.lower()] = operation
    by_name = {op.name: op for op in ops}
    schemas.named |= type_args_by_name(schemas.named["PostedOp"], "op", by_name, _REFERENCE)
    type_keys_by_part(schemas.named["Part"])
    statuses = ", ".join(f"{status} {code}" for code, status in STATUSES.items())
    return {
        "openapi": "3.1.0",
        "info": {"title": "sessionwire", "version": version("sessionwire")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": {"description": statuses, "content": schemas.content(Error)}},
            "schemas": schemas.named,
        },
    }


class _Schemas:
    """Describes types, and collects the named ones that the descriptions refer to."""

    def __init__(self) -> None:
        self.named: Json = {}

    def of(self, kind: Any) -> Json:
        (schema,), named = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        self.named = named | self.named
        return schema

    def content(self, kind: Any) -> Json:
        if kind is bytes:
            return {"text/plain": {"schema": self.of(str)}}
        media_type = "text/event-stream" if kind is str else "application/json"
        return {media_type: {"schema": self.of(kind)}}


def _operations(
    endpoint: Endpoint, schemas: _Schemas, queries: Sequence[type[Query]]
) -> dict[str, Json]:
    """The operations by path. Each query gets its own path, since their parameters differ."""
    operation = _operation(endpoint, schemas)
    parameters = operation["parameters"]
    if endpoint.handle is get_query:
        return {
            endpoint.path.replace("{query}", query.name): operation
            | {
                "operationId": f"query_{query.name}",
                "summary": (getdoc(query) or "").partition("\n")[0],
                "description": getdoc(query),
                "parameters": parameters + _parameters(query),
            }
            for query in queries
            if not issubclass(query, CrossSessionQuery)
        }
    if endpoint.query:
        parameters += _parameters(endpoint.query)
    if endpoint.handle is get_events:
        parameters.append({"name": "Last-Event-ID", "in": "header", "schema": schemas.of(str)})
        parameters.append({"name": "follow", "in": "query", "schema": schemas.of(bool)})
        parameters.append({"name": "audience", "in": "query", "schema": schemas.of(Audience)})
    return {endpoint.path: operation}


def _operation(endpoint: Endpoint, schemas: _Schemas) -> Json:
    success: Json = {"204": {"description": "Done"}}
    if endpoint.returns:
        success = {"200": {"description": "Done", "content": schemas.content(endpoint.returns)}}
    session = {"name": "session", "in": "path", "required": True, "schema": schemas.of(SessionId)}
    operation: Json = {
        "operationId": endpoint.handle.__name__,
        "summary": endpoint.handle.__doc__,
        "parameters": [session] if "{session}" in endpoint.path else [],
        "responses": success | {"default": {"$ref": "#/components/responses/Error"}},
    }
    if endpoint.body:
        operation["requestBody"] = {"required": True, "content": schemas.content(endpoint.body)}
    if endpoint.public:
        operation["security"] = [{}, {"token": []}]
    return operation


def _parameters(query: type[Query]) -> list[Json]:
    schema = msgspec.json.schema(query)["$defs"][query.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]
