"""After a job fails: another try after a delay, and in the end the event `job-failed`."""

from collections.abc import Iterator

from sessionwire.settings import HOUR

from . import queues
from .feature import NewEvent, Timer
from .internal_state import FailedJob, Job
from .queues import Queue
from .transaction import Transaction

EVENT = "job-failed"
LONGEST_DELAY_MS = HOUR


def retry_first(tx: Transaction, queue: Queue, done: list[str]) -> None:
    """The job stays at the head of its queue, and the lease's timer brings it back."""
    failures = queue.jobs[0].get("failures", 0)
    first = tx.settings.retry_delay
    due = tx.steady + min(first * 2 ** min(failures, 32), max(first, LONGEST_DELAY_MS))
    changes = {"failures": failures + 1, "retryAt": due, "done": done}
    job = {**queue.jobs[0], **changes}
    job.pop("unhandledAt", None)
    queue.set(tx, ("jobs", 0), job)
    queue.extend_lease(tx, due)
    if not queue.state["failingSince"]:
        queue.set(tx, ("failingSince",), tx.steady)


def report(tx: Transaction, job: Job) -> None:
    """The event comes from a timer, since this transaction may have an event of its own."""
    failed = FailedJob(
        name=job["name"],
        seq=job["seq"],
        queue=queues.name_of(job),
        since=job.get("since", 0),
        callsHandlers="followsFailure" not in job,
    )
    tx.internal_patch.append(("add", ("failedJobs",), failed))
    tx.wake_by(tx.steady)


def calls_handlers(tx: Transaction, event_name: str) -> bool:
    """A failure that a `job-failed` handler has led to calls none, or they could go on for ever."""
    return event_name != EVENT or tx.internal["failedJobs"][0]["callsHandlers"]


def follows_failure(tx: Transaction, event_name: str) -> bool:
    queue = queues.of_run(tx.internal, tx.run)
    return event_name == EVENT or bool(queue and "followsFailure" in queue.jobs[0])


def timers(tx: Transaction) -> Iterator[Timer]:
    if failed := tx.internal["failedJobs"]:
        # Its handlers may hold back the same removals that the job did.
        yield Timer(min(failed[0]["since"], tx.steady), _announce)


def _announce(tx: Transaction) -> NewEvent:
    failed = tx.internal["failedJobs"][0]
    tx.delete_internal(("failedJobs", 0))
    tx.audience = "staff"
    return EVENT, {"name": failed["name"], "seq": failed["seq"], "queue": failed["queue"]}
