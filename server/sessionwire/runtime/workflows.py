"""The `workflows` query: patterns in the most recently active sessions that have an agent."""

from typing import Any

from sessionwire.features.workflows import Patterns
from sessionwire.kernel.access import Identity
from sessionwire.kernel.session import Session
from sessionwire.protocol.queries import SessionsQuery, WorkflowsQuery
from sessionwire.records import StoreDamaged

from .failures import store_errors
from .listing import list_sessions
from .runtime import Runtime

MAX_SESSIONS = 1000
MAX_SUMMARIES = 100_000
"""The search for sessions with an agent stops here."""
SUMMARIES_PER_PAGE = 1000


async def survey_workflows(
    runtime: Runtime, who: Identity, query: WorkflowsQuery
) -> dict[str, Any]:
    sessions, more = await _with_an_agent(runtime, who, query.prefix)
    patterns, read = Patterns(), 0
    for session in sessions:  # One at a time: commits and other work get their turns in between.
        workflow = await _stored_workflow(runtime, session)
        if "currentAgent" in workflow:  # It may have been erased or cleared since it was listed.
            patterns.add(workflow)
            read += 1
    return {"sessions": read, "more": more, **patterns.report()}


async def _with_an_agent(runtime: Runtime, who: Identity, prefix: str) -> tuple[list[str], bool]:
    found: list[str] = []
    cursor, seen = None, 0
    while seen < MAX_SUMMARIES and len(found) <= MAX_SESSIONS:
        query = SessionsQuery(prefix, cursor=cursor, limit=SUMMARIES_PER_PAGE)
        page = await list_sessions(runtime.store, who, query)
        found += [each["session"] for each in page["sessions"] if "currentAgent" in each]
        # A page is empty only if the list gave up at its own limit.
        cursor, seen = page["cursor"], seen + (len(page["sessions"]) or MAX_SUMMARIES)
        if cursor is None:
            break
    return found[:MAX_SESSIONS], cursor is not None or len(found) > MAX_SESSIONS


async def _stored_workflow(runtime: Runtime, id: str) -> dict[str, Any]:
    """Read past the rooms, which would keep every session in memory for a while."""
    session = Session(id, runtime.settings)
    with store_errors():
        try:
            session.restore(await runtime.store.load(id))
        except StoreDamaged as damage:
            runtime.report_damage(id, damage)
            return {}
    return session.state["workflow"]
