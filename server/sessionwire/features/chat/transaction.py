"""Chat's keys of the internal state, and reading a transaction's own steps."""

from typing import Any

from sessionwire.kernel import transaction
from sessionwire.kernel.internal_state import InternalState
from sessionwire.protocol.patch import Draft, Patch
from sessionwire.protocol.state import LastMessage

Arrivals = dict[str, dict[str, int]]
"""By author's key and then by rank, the `seq` at which each recent message last grew."""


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
    mayHaveOpen: bool
    """False only if no message is open, which spares each summary a search."""
    stopped: int
    """Messages up to this rank may no longer be answered."""
    switched: list[list[int]]
    """Nor may those in these ranges of ranks, which a switch brought back."""
    spared: list[int]
    """The ranks of the questions that may be answered although a takeover stopped them."""
    dueAfter: int
    """A hand-back gives the bot no question up to this rank."""
    retried: list[list[int]]
    """The rank of each retried message, with the `seq` of its latest retry."""
    changedAt: int
    """The `seq` at which a person last wrote, or a message was retried, switched or edited."""
    askedAt: dict[str, dict[str, int]]
    """By message and part, the `seq` at which an `awaiting` part was last written.

    The part "" has the latest change to one that only staff could see.
    """
    displaced: str
    """The id of a message that its own switch archived, until the next such change."""
    lineRank: int
    """The highest rank that a row of a stored version has had, or 0."""
    opening: str
    """The start of the first user message, which is the default title."""
    openingRank: int
    """The rank of that message, or 0."""
    closing: LastMessage | None
    """The preview of the last message, for when that is in the archive."""
    closingRank: int
    """The rank of that message, or 0. A later message in the state takes its place."""
    notes: list[list[int]]
    """The rank and the size of each note in the state."""
    archivedNotes: int
    staffSizes: dict[str, int]
    """The encoded size of each message's staff parts in the state."""
    hasPartRows: bool
    """Whether any staff parts have been archived, of any version."""
    noted: Arrivals
    questions: Arrivals
    answers: Arrivals
    marks: dict[str, int]
    """By reader's key, the `seq` up to which they have read."""
    highestMark: int
    staffReaders: list[str]
    """The keys in `marks` that have read as staff, sorted. The index names only those."""
    components: dict[str, int]
    """When each component was last used, except those that are kept for good."""
    hasArchivedComponents: bool


class Transaction(transaction.Transaction):
    """Only tells the type checker about chat's keys."""

    internal: ChatInternalState


def with_steps(root: Any, patch: Patch, key: str) -> Any:
    """A state with the steps so far under one key, for ops that change several messages."""
    draft = None
    for step in patch:
        if step[1][0] == key:
            draft = draft or Draft(root)
            draft.apply(step)
    return draft.value if draft else root


def empty_internal_state() -> dict[str, Any]:
    return {
        "ranks": {},
        "sizes": {},
        "archivedRank": 0,
        "assigneeRank": 0,
        "streams": {},
        "mayHaveOpen": True,
        "stopped": 0,
        "switched": [],
        "spared": [],
        "dueAfter": 0,
        "retried": [],
        "changedAt": 0,
        "askedAt": {},
        "displaced": "",
        "lineRank": 0,
        "opening": "",
        "openingRank": 0,
        "closing": None,
        "closingRank": 0,
        "notes": [],
        "archivedNotes": 0,
        "staffSizes": {},
        "hasPartRows": False,
        "noted": {},
        "questions": {},
        "answers": {},
        "marks": {},
        "highestMark": 0,
        "staffReaders": [],
        "components": {},
        "hasArchivedComponents": False,
    }
