"""What the rules remember about a session beside its state. Clients never see it."""

from typing import Any, NotRequired, TypedDict


class Job(TypedDict):
    """The handlers of one event. The event itself is in the archive, unless this is a reply."""

    seq: int
    name: str
    starts: int
    crashes: int
    replyTo: NotRequired[str]
    by: NotRequired[str]
    """The user who caused it, if one did."""
    unhandledAt: NotRequired[int]
    """When a node first found it left waiting: it had no handler for it, or not the parked one."""
    resumes: NotRequired[str]
    """The message in which the event's handler was parked."""


class Parked(TypedDict):
    run: str
    job: NotRequired[Job]
    """An event's job, which the response queues again. A reply gets a new one."""


class InternalState(TypedDict):
    """It is stored: a new key needs a default below, and an old one keeps its meaning."""

    activeAt: int
    """When an op last made an event. It is 0 before the first."""
    storedAt: int
    """When a session that has no event stored its first receipt."""
    retractedAt: int
    """The `seq` of the latest event that took content back."""
    sensitive: bool
    """A sensitive value was stored since the last scrub. Set with the step that stores it."""
    ranks: dict[str, int]
    """The rank of each message in the state: the `seq` of the event that added it."""
    sizes: dict[str, int]
    """The encoded size of each message in the state."""
    archivedRank: int
    """No archived message ranks higher than this."""
    assigneeRank: int
    """The rank of the latest message that an assignee wrote."""
    streams: dict[str, int]
    """When each streaming message was last heard from."""
    stopped: int
    """Messages up to this rank may no longer be answered."""
    opening: str
    """The start of the first user message, which stands in for a title."""
    openingRank: int
    """The rank of that message, or 0 while there is none."""
    components: dict[str, int]
    """When each component was last used. Those that are kept for good are not here."""
    hasArchivedComponents: bool
    forms: dict[str, Any]
    userSchemas: dict[str, bool]
    """The ids of the forms whose schema a user chose. Only those can a user replace."""
    allowances: dict[str, int]
    """How much each user has added to the state past `max_state_memory`."""
    jobs: list[Job]
    run: str
    """The run that holds the first job's lease, or "" if none does."""
    runStartedAt: int
    leasedAt: int
    leaseUntil: int
    replies: list[str]
    """That run's streaming messages, and its latest."""
    parked: dict[str, Parked]
    """By the message that each waits in."""


def empty_internal_state() -> InternalState:
    return {
        "activeAt": 0,
        "storedAt": 0,
        "retractedAt": 0,
        "sensitive": False,
        "ranks": {},
        "sizes": {},
        "archivedRank": 0,
        "assigneeRank": 0,
        "streams": {},
        "stopped": 0,
        "opening": "",
        "openingRank": 0,
        "components": {},
        "hasArchivedComponents": False,
        "forms": {},
        "userSchemas": {},
        "allowances": {},
        "jobs": [],
        "run": "",
        "runStartedAt": 0,
        "leasedAt": 0,
        "leaseUntil": 0,
        "replies": [],
        "parked": {},
    }
