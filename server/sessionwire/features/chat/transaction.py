"""Chat's keys of the internal state."""

from typing import Any

from sessionwire.kernel import transaction
from sessionwire.kernel.internal_state import InternalState


class ChatInternalState(InternalState):
    ranks: dict[str, int]
    """The rank of each message in the state, which is the `seq` of the event that added it."""
    sizes: dict[str, int]
    """The encoded size of each message in the state."""
    archivedRank: int
    """No archived message ranks higher than this."""
    assigneeRank: int
    """The rank of the latest message that an assignee wrote."""
    streams: dict[str, int]
    """When each streaming message was last written to."""
    replies: list[str]
    """The running job's streaming messages, followed by its latest message."""
    stopped: int
    """Messages up to this rank may no longer be answered."""
    opening: str
    """The start of the first user message, which is the default title."""
    openingRank: int
    """The rank of that message, or 0."""
    components: dict[str, int]
    """When each component was last used, except those that are kept for good."""
    hasArchivedComponents: bool


class Transaction(transaction.Transaction):
    """Only tells the type checker about chat's keys."""

    internal: ChatInternalState


def empty_internal_state() -> dict[str, Any]:
    return {
        "ranks": {},
        "sizes": {},
        "archivedRank": 0,
        "assigneeRank": 0,
        "streams": {},
        "replies": [],
        "stopped": 0,
        "opening": "",
        "openingRank": 0,
        "components": {},
        "hasArchivedComponents": False,
    }
