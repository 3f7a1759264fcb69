"""What the server remembers about a session beside its state. Clients never see it.

It is stored, so a new key needs a default and an old key keeps its meaning. Features add keys of
their own. All times are steady times.
"""

from typing import NotRequired, TypedDict

DEFAULT_QUEUE = "replies"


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
    queue: NotRequired[str]
    """Absent for the default queue."""
    eventQueues: NotRequired[list[str]]
    """The queues that had handlers for its event, if there were several."""
    since: NotRequired[int]
    """When its event was due, if that was no activity."""
    series: NotRequired[str]
    """The repeating timer that caused it."""
    failures: NotRequired[int]
    retryAt: NotRequired[int]
    done: NotRequired[list[str]]
    """The handlers that succeeded in an earlier run."""
    owesReport: NotRequired[bool]
    """Its event's job in another queue has failed, and the person has yet to be told."""
    followsFailure: NotRequired[bool]
    """It is for `job-failed`, or a handler of that event has led to it."""
    erased: NotRequired[str]
    """Marks a job for the erase handlers, and is the id of the erased session."""


class FailedJob(TypedDict):
    name: str
    seq: int
    queue: str
    since: int
    callsHandlers: bool


class QueueState(TypedDict):
    jobs: list[Job]
    run: str
    """The id of the run that holds the first job's lease, or ""."""
    runStartedAt: int
    leasedAt: int
    leaseUntil: int
    replies: list[str]
    """The running job's streaming messages, followed by its latest message."""
    failingSince: int
    """When the first retry since the latest success was called for, or 0."""


class Parked(TypedDict):
    run: str
    job: NotRequired[Job]
    """For an event's handler, the job to queue again. A reply handler gets a new job."""


class InternalState(QueueState):
    """It is the default queue too."""

    activeAt: int
    """When an op last made an event, or 0."""
    startedBy: str
    """The user whose op was the first activity, or "". A clear doesn't change it."""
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
    queues: dict[str, QueueState]
    """The other queues, by name."""
    failedJobs: list[FailedJob]
    """Those whose `job-failed` event is due."""
    parked: dict[str, Parked]
    """The parked handlers, by the id of what each waits for."""


def empty_queue() -> QueueState:
    return {
        "jobs": [],
        "run": "",
        "runStartedAt": 0,
        "leasedAt": 0,
        "leaseUntil": 0,
        "replies": [],
        "failingSince": 0,
    }


def empty_internal_state() -> InternalState:
    return {
        "activeAt": 0,
        "startedBy": "",
        "storedAt": 0,
        "retractedAt": 0,
        "sensitive": False,
        "scrubAt": 0,
        "hadStaff": False,
        "staffKeys": [],
        "allowances": {},
        **empty_queue(),
        "queues": {},
        "failedJobs": [],
        "parked": {},
    }
