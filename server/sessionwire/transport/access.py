"""The access check of all transports. Every op, read and subscription becomes a request here.

It covers all that needs no loaded session: the grant, the role, the size and the arguments.
"""

import asyncio
from time import perf_counter
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from sessionwire.kernel.access import Identity, check_granted, check_role, is_trusted
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Position, SendOp, SendPresence, SendQuery
from sessionwire.protocol.ops import Role
from sessionwire.protocol.parsing import parse_op, parse_query
from sessionwire.protocol.queries import CrossSessionQuery
from sessionwire.protocol.state import Audience, audience_of
from sessionwire.protocol.values import check_value
from sessionwire.runtime import OpRequest, QueryRequest, Runtime, query_across_sessions
from sessionwire.runtime.requests import Caller, ReadRequest, SubscribeRequest, SubscribingCaller

from .accounts import OP_WEIGHT, QUERY_WEIGHT, STATE_WEIGHT, Account


def check_access(
    who: Identity, session: str | None, role: Role = "viewer", action: str = ""
) -> None:
    """For work that needs none of the requests below. `action` names that work in the error."""
    check_role(who, role, action)
    if session is not None:
        check_granted(who, session)


async def erase(runtime: Runtime, who: Identity, session: str) -> None:
    """It ends even if the caller goes away, so that the subscribers are told."""
    is_own = who.role == "user" and runtime.settings.users_may_erase
    check_access(who, session, "user" if is_own else "admin", "Erasing")
    await asyncio.shield(runtime.erase(session, who.sub if is_own else None))


def op_request(
    runtime: Runtime, caller: Caller, who: Identity, message: SendOp, encoded: bytes
) -> OpRequest:
    check_granted(who, message.session)
    settings, size = runtime.settings, len(encoded)
    if size > settings.max_op_bytes:
        raise SessionwireError(
            "too_large", f"This op is {size} bytes, and the limit is {settings.max_op_bytes}."
        )
    op = parse_op(message.op, message.args, settings.max_depth, runtime.features.ops)
    check_role(who, op.role, op.name)
    for path, value in message.expect or ():
        check_value("expect", path, 1)
        check_value("expect", value, settings.max_depth)
    request = OpRequest(caller, who, message, op, encoded)
    request.weight = max(size, OP_WEIGHT)
    return request


def subscribe_request(
    caller: SubscribingCaller,
    who: Identity,
    session: str,
    after: Position | None,
    held: Audience | None,
) -> SubscribeRequest:
    check_granted(who, session)
    request = SubscribeRequest(caller, session, audience_of(who.role), after, held)
    request.weight = QUERY_WEIGHT if is_trusted(who) else STATE_WEIGHT
    return request


def read_request(caller: Caller, who: Identity, session: str) -> ReadRequest:
    check_granted(who, session)
    request = ReadRequest(caller, session, audience_of(who.role))
    request.weight = STATE_WEIGHT
    return request


def presence_data(runtime: Runtime, who: Identity, message: SendPresence) -> Raw:
    check_granted(who, message.session)
    data, limit = encode(message.data), runtime.settings.max_presence_bytes
    if len(data) > limit:
        raise SessionwireError(
            "too_large", f'The presence "data" is {len(data)} bytes, and the limit is {limit}.'
        )
    check_value("data", message.data, runtime.settings.max_depth)
    return Raw(data)


def query_request(
    runtime: Runtime, caller: Caller, who: Identity, message: SendQuery
) -> QueryRequest | CrossSessionQuery:
    """A request for the query's session, or else a query to pass to `run_cross_session`."""
    query = parse_query(message.query, message.args, runtime.features.queries)
    check_role(who, query.role, f"The query {query.name}")
    if isinstance(query, CrossSessionQuery):
        if message.session is not None:
            raise SessionwireError("invalid", f'The query {query.name} takes no "session".')
        return query
    if message.session is None:
        raise SessionwireError("invalid", f'The query {query.name} needs a "session".')
    check_granted(who, message.session)
    request = QueryRequest(caller, who, message.session, message.id, query)
    request.weight = QUERY_WEIGHT
    return request


async def run_cross_session(
    runtime: Runtime, who: Identity, account: Account | None, query: CrossSessionQuery
) -> dict[str, Any]:
    """A subject runs one such query at a time, and is charged the store's time too."""
    if not account:
        return await query_across_sessions(runtime, who, query)
    async with account.cross_session_lock:
        await account.until(account.may_read)
        began = perf_counter()
        try:
            return await query_across_sessions(runtime, who, query)
        finally:
            account.charge(perf_counter() - began)
