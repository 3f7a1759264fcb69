"""What the server remembers about a session beside its state. Clients never see it.

It is stored, so a new key needs a default and an old key keeps its meaning. Features add keys of
their own. All times are steady times.
"""

from typing import NotRequired, TypedDict


class Job(TypedDict):
    """A call of the app's handlers that is queued or running."""

    seq: int
    name: str
    """The `seq` and the name of the event that caused the job."""
    starts: int
    crashes: int
    replyTo: NotRequired[str]
    """Marks a job for the reply handler, and is the id of what it answers."""
    by: NotRequired[str]
    """The user who caused the job, if one did."""
    unhandledAt: NotRequired[int]
    """When a node first found that it could not run the job."""
    resumes: NotRequired[str]
    """The id of the wait in which the event's handler was parked."""


class Parked(TypedDict):
    run: str
    job: NotRequired[Job]
    """For an event's handler, the job to queue again. A reply handler gets a new job."""


class InternalState(TypedDict):
    activeAt: int
    """When an op last made an event, or 0."""
    storedAt: int
    """The wall time at which a session with no event stored its first receipt."""
    retractedAt: int
    """The `seq` of the latest event that took content back."""
    sensitive: bool
    """Whether a sensitive value has been stored since the last scrub."""
    scrubAt: int
    """When to scrub a value that staff stored, if no idle timeout is on its way, or 0."""
    hadStaff: bool
    """Whether staff's and users' copies of the session may ever have differed."""
    staffKeys: list[str]
    """The keys of an app's features that were stored for staff."""
    allowances: dict[str, int]
    """How much each user has added to the state past `max_state_memory`."""
    jobs: list[Job]
    run: str
    """The id of the run that holds the first job's lease, or ""."""
    runStartedAt: int
    leasedAt: int
    leaseUntil: int
    parked: dict[str, Parked]
    """The parked handlers, by the id of what each waits for."""


def empty_internal_state() -> InternalState:
    return {
        "activeAt": 0,
        "storedAt": 0,
        "retractedAt": 0,
        "sensitive": False,
        "scrubAt": 0,
        "hadStaff": False,
        "staffKeys": [],
        "allowances": {},
        "jobs": [],
        "run": "",
        "runStartedAt": 0,
        "leasedAt": 0,
        "leaseUntil": 0,
        "parked": {},
    }
