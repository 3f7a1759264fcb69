"""The queries that are about many sessions."""

from typing import Any

from sessionwire.kernel.access import Identity
from sessionwire.protocol.queries import CrossSessionQuery, SessionsQuery

from .listing import list_sessions
from .runtime import Runtime
from .workflows import survey_workflows


async def query_across_sessions(
    runtime: Runtime, who: Identity, query: CrossSessionQuery
) -> dict[str, Any]:
    if isinstance(query, SessionsQuery):
        return await list_sessions(runtime.store, who, query)
    return await survey_workflows(runtime, who, query)
