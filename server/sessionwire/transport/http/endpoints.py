"""The table of routes, from which both the router and the OpenAPI document are made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from starlette.requests import Request
from starlette.types import ASGIApp

from sessionwire.protocol.frames import Ack, Error
from sessionwire.runtime.copying import Copied

from .api import Api
from .bodies import Fork, Guest, Health, PostedOp, Revocation, SessionPage, StoredSession


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    handle: Callable[[Api, Request], Awaitable[ASGIApp]]
    summary: str
    gives: Any
    """The type of the answer's body, or None if it has none."""
    takes: Any = None
    public: bool = False


ENDPOINTS = [
    Endpoint(
        "GET",
        "/v1/sessions",
        Api.list_sessions,
        "List the granted sessions, most recently active first",
        SessionPage,
    ),
    Endpoint("GET", "/v1/workflows", Api.get_workflows, "Find the common agent workflows", dict),
    Endpoint("GET", "/v1/sessions/{session}", Api.get_session, "Read a session", StoredSession),
    Endpoint(
        "POST",
        "/v1/sessions/{session}/ops",
        Api.post_ops,
        "Apply one op, or an array of them in order",
        Ack | list[Ack | Error],
        takes=PostedOp | list[PostedOp],
    ),
    Endpoint(
        "GET",
        "/v1/sessions/{session}/events",
        Api.get_events,
        "Follow a session, with one message in each event's data",
        str,
    ),
    Endpoint("GET", "/v1/sessions/{session}/queries/{query}", Api.get_query, "Run a query", Any),
    Endpoint("GET", "/v1/sessions/{session}/export", Api.get_export, "Export a session", dict),
    Endpoint(
        "PUT",
        "/v1/sessions/{session}/import",
        Api.put_import,
        "Import an export or an AIOX session file into an unused id",
        Copied,
        takes=dict,
    ),
    Endpoint(
        "POST", "/v1/sessions/{session}/fork", Api.post_fork, "Copy a session", Copied, takes=Fork
    ),
    Endpoint("DELETE", "/v1/sessions/{session}", Api.delete_session, "Erase a session", None),
    Endpoint(
        "POST", "/v1/guests", Api.post_guest, "Get a guest token, or renew one", Guest, public=True
    ),
    Endpoint(
        "POST",
        "/v1/revocations",
        Api.post_revocation,
        "End a subject's connections and its tokens so far",
        None,
        takes=Revocation,
    ),
    Endpoint(
        "GET", "/v1/schema.json", Api.get_schema, "Get the messages' JSON Schema", dict, public=True
    ),
    Endpoint("GET", "/metrics", Api.get_metrics, "Get the figures for Prometheus", bytes),
    Endpoint("GET", "/healthz", Api.get_health, "See that the server is up", Health, public=True),
    Endpoint("GET", "/readyz", Api.get_readiness, "See that the store works", Health, public=True),
]
