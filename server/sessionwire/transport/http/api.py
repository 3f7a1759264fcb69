"""The endpoints of the HTTP API. Both the router and the OpenAPI document are made from them."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypedDict

from msgspec import Meta, Raw, Struct
from msgspec.json import encode
from prometheus_client import generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from sessionwire.kernel.access import MAX_SUBJECT_LENGTH
from sessionwire.protocol import json_schema
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Ack, Error, Position, SessionId, Welcome
from sessionwire.protocol.ops import Id, Op
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.queries import Query, SessionsQuery, WorkflowsQuery
from sessionwire.protocol.state import Audience, State, Summary
from sessionwire.records import StoreDamaged
from sessionwire.runtime import copying
from sessionwire.runtime.copying import Copied
from sessionwire.storage import StoreFailed

from .. import tokens
from ..access import check_access, erase
from ..authentication import bearer
from ..messages import decode_json, session_id
from . import query_string
from .batch import Batch, PostedOp, posted_ops
from .events import EventStream
from .exchange import Exchange
from .responses import HEADERS, error_response, json_response

Handler = Callable[[Exchange], Awaitable[ASGIApp]]
_SESSION = "/v1/sessions/{session}"


class StoredSession(Struct):
    session: str
    seq: int
    at: int
    state: State


class SessionPage(TypedDict):
    sessions: list[Summary]
    cursor: str | None


class Fork(Struct, rename="camel", forbid_unknown_fields=True):
    to: SessionId | None = None
    up_to: Id | None = None


class Following(Struct):
    follow: bool = True
    audience: Audience | None = None


class Guest(Struct):
    sub: str
    token: str


class Revocation(Struct, forbid_unknown_fields=True):
    sub: Annotated[str, Meta(min_length=1, max_length=MAX_SUBJECT_LENGTH)]


class Health(Struct):
    status: str = "ok"


class Endpoint(NamedTuple):
    handle: Handler
    """Its name is the operation's id, and its docstring the summary."""
    method: str
    path: str
    returns: Any
    """The type of the response's body, or None if it has none."""
    body: Any = None
    query: type[Query] | None = None
    """The query whose arguments the query string holds."""
    public: bool = False


ENDPOINTS: list[Endpoint] = []


def _endpoint(method: str, path: str, returns: Any, **more: Any) -> Callable[[Handler], Handler]:
    def register(handle: Handler) -> Handler:
        ENDPOINTS.append(Endpoint(handle, method, path, returns, **more))
        return handle

    return register


@_endpoint("GET", "/v1/welcome", Welcome)
async def get_welcome(exchange: Exchange) -> Response:
    """Learn who you are, and the server's limits"""
    connections = exchange.connections
    return json_response(connections.welcome(await exchange.admit(), connections.new_id()))


@_endpoint("GET", "/v1/sessions", SessionPage, query=SessionsQuery)
async def list_sessions(exchange: Exchange) -> Response:
    """List the granted sessions, most recently active first"""
    await exchange.admit()
    return await _query(exchange, None, SessionsQuery.name)


@_endpoint("GET", "/v1/workflows", dict, query=WorkflowsQuery)
async def get_workflows(exchange: Exchange) -> Response:
    """Find the common agent workflows"""
    await exchange.admit()
    return await _query(exchange, None, WorkflowsQuery.name)


@_endpoint("GET", _SESSION, StoredSession)
async def get_session(exchange: Exchange) -> Response:
    """Read a session"""
    await exchange.admit()
    return json_response(await exchange.read(_session(exchange)))


@_endpoint("POST", f"{_SESSION}/ops", Ack | list[Ack | Error], body=PostedOp | list[PostedOp])
async def post_ops(exchange: Exchange) -> Response:
    """Apply one op, or an array of them in order"""
    try:
        await exchange.authenticate()  # The ops count toward the rate, in place of the request.
    except SessionwireError:
        await exchange.discard_body()
        raise
    check_access(exchange.who, session := _session(exchange))
    batch = Batch(exchange, session, exchange.count_message)
    ops = posted_ops(await exchange.body(), exchange.runtime.settings.window)
    if type(ops) is not list:
        [answer] = await batch.apply([ops])
        return error_response(answer) if isinstance(answer, Error) else json_response(answer)
    answers = await batch.apply(ops)
    return json_response(answers, retry_after=batch.failure.retry_after if batch.failure else None)


@_endpoint("GET", f"{_SESSION}/events", str)
async def get_events(exchange: Exchange) -> EventStream:
    """Follow a session, with one message in each event's data"""
    await exchange.admit()
    given = query_string.arguments(exchange.request, Following)
    how = convert(given, Following, "events")
    after = _last_position(exchange.request)
    return EventStream(exchange, _session(exchange), after, how.audience, follows=how.follow)


@_endpoint("GET", _SESSION + "/queries/{query}", Any)
async def get_query(exchange: Exchange) -> Response:
    """Run a query"""
    await exchange.admit()
    return await _query(exchange, _session(exchange), exchange.request.path_params["query"])


@_endpoint("GET", f"{_SESSION}/export", dict)
async def get_export(exchange: Exchange) -> Response:
    """Export a session"""
    check_access(await exchange.admit(), session := _session(exchange), "service", "Exporting")
    return json_response(Raw(await copying.export_session(exchange.runtime, session)))


@_endpoint("PUT", f"{_SESSION}/import", Copied, body=dict)
async def put_import(exchange: Exchange) -> Response:
    """Import an export or an AIOX session file into an unused id"""
    check_access(await exchange.admit(), session := _session(exchange), "admin", "Importing")
    body = await exchange.body(exchange.runtime.settings.max_import_bytes)
    return json_response(await copying.import_session(exchange.runtime, session, bytes(body)))


@_endpoint("POST", f"{_SESSION}/fork", Copied, body=Fork)
async def post_fork(exchange: Exchange) -> Response:
    """Copy a session"""
    check_access(await exchange.admit(), session := _session(exchange), "service", "Forking")
    fork = convert(decode_json((await exchange.body()).strip() or b"{}"), Fork, "fork")
    check_access(exchange.who, to := fork.to or copying.fork_id(session))
    return json_response(await copying.fork(exchange.runtime, session, to, fork.up_to))


@_endpoint("DELETE", _SESSION, None)
async def delete_session(exchange: Exchange) -> Response:
    """Erase a session"""
    await erase(exchange.runtime, await exchange.admit(), _session(exchange))
    return Response(status_code=204)


@_endpoint("POST", "/v1/guests", Guest, public=True)
async def post_guest(exchange: Exchange) -> Response:
    """Get a guest token, or renew one"""
    runtime, authenticator = exchange.runtime, exchange.connections.authenticator
    settings = runtime.settings
    if not (settings.guests and settings.secret):
        raise SessionwireError("not_found", "Guests are off. The setting guests turns them on.")
    if old_token := bearer(exchange.request):
        exchange.begin(guest := await authenticator.identify_guest(old_token))
        exchange.count_message()
    else:
        guest = authenticator.new_guest(exchange.request)
    token = tokens.issue(settings.secret, guest, runtime.clock, settings.guest_ttl, guest=True)
    return json_response(Guest(guest.sub, token))


@_endpoint("POST", "/v1/revocations", None, body=Revocation)
async def post_revocation(exchange: Exchange) -> Response:
    """End a subject's connections and its tokens so far"""
    check_access(await exchange.admit(), None, "admin", "Revoking")
    revocation = convert(decode_json(await exchange.body()), Revocation, "revocation")
    await exchange.runtime.revocations.revoke(revocation.sub)
    return Response(status_code=204)


@_endpoint("GET", "/v1/schema.json", dict, public=True)
async def get_schema(exchange: Exchange) -> Response:
    """Get the messages' JSON Schema"""
    return json_response(_encoded_schema(*exchange.runtime.features.ops.values()))


@_endpoint("GET", "/metrics", bytes)
async def get_metrics(exchange: Exchange) -> Response:
    """Get the figures for Prometheus"""
    check_access(await exchange.admit(), None, "admin", "Reading the metrics")
    text = generate_latest(exchange.runtime.metrics.registry)
    return Response(text, headers=HEADERS, media_type="text/plain; version=0.0.4")


@_endpoint("GET", "/healthz", Health, public=True)
async def get_health(exchange: Exchange) -> Response:
    """See that the server is up"""
    return json_response(Health())


@_endpoint("GET", "/readyz", Health, public=True)
async def get_readiness(exchange: Exchange) -> Response:
    """See that the store works"""
    if exchange.runtime.draining:
        raise SessionwireError("unavailable", "The server is shutting down.")
    try:
        await exchange.runtime.store.ping()
    except (StoreFailed, StoreDamaged):
        raise SessionwireError("unavailable", "The store failed.") from None
    return json_response(Health())


async def _query(exchange: Exchange, session: str | None, name: str) -> Response:
    args = query_string.arguments(exchange.request, exchange.runtime.features.queries.get(name))
    return json_response(await exchange.query(session, name, args))


def _session(exchange: Exchange) -> str:
    return session_id(exchange.request.path_params["session"], "path")


@lru_cache(maxsize=1)
def _encoded_schema(*ops: type[Op]) -> Raw:
    return Raw(encode(json_schema({op.name: op for op in ops})))


def _last_position(request: Request) -> Position | None:
    if not (last_id := request.headers.get("last-event-id")):
        return None
    if match := re.fullmatch(r"([0-9]{1,15}):([0-9]{1,15})", last_id):
        return Position(int(match[1]), int(match[2]))
    raise SessionwireError("invalid", "Last-Event-ID must be an id from this stream: SEQ:AT.")
