"""The queries that are about many sessions: the list of them, and the features' aggregates."""

from sessionwire.kernel.access import Identity
from sessionwire.kernel.feature import Aggregate
from sessionwire.kernel.session import Session
from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import CrossSessionQuery, SessionsQuery
from sessionwire.records import StoreDamaged

from .failures import store_errors
from .listing import list_sessions
from .node import Node

MAX_AGGREGATED = 1000
MAX_SEARCHED = 100_000
PAGE_SESSIONS = 1000


async def query_across_sessions(node: Node, who: Identity, query: CrossSessionQuery) -> Object:
    if isinstance(query, SessionsQuery):
        return await list_sessions(node.store, who, query, use_index=node.is_indexed)
    aggregate, count = node.features.aggregates[type(query)](), 0
    ids, more = await _find(node, who, query.prefix, aggregate)
    for id in ids:  # One at a time, so that commits and other work can run in between.
        session = Session(id, node.env)  # Not a live one, which would stay in memory for a while.
        with store_errors():
            try:
                session.restore(await node.store.load(id))
            except StoreDamaged as damage:
                node.report_damage(id, damage)
                continue
        # It may have been erased or cleared since it was listed.
        if aggregate.wants(node.features.summarize(session.state, session.internal)):
            aggregate.add(session.state, session.internal)
            count += 1
    return {"sessions": count, "more": more, **aggregate.result()}


async def _find(
    node: Node, who: Identity, prefix: str, aggregate: Aggregate
) -> tuple[list[str], bool]:
    """The most recently active sessions that the aggregate wants, and whether there may be more."""
    found: list[str] = []
    cursor, searched = None, 0
    while searched < MAX_SEARCHED and len(found) <= MAX_AGGREGATED:
        query = SessionsQuery(prefix, cursor=cursor, limit=PAGE_SESSIONS)
        page = await list_sessions(node.store, who, query)
        found += [summary["session"] for summary in page["sessions"] if aggregate.wants(summary)]
        # A page is empty only if the list stopped at its own limit.
        cursor, searched = page["cursor"], searched + (len(page["sessions"]) or MAX_SEARCHED)
        if cursor is None:
            break
    return found[:MAX_AGGREGATED], cursor is not None or len(found) > MAX_AGGREGATED
