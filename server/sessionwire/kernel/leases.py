"""Running each queue's jobs one at a time.

A *run* is one try at a job. A queue's first job belongs to one run until its lease ends. Each write
of a handler names its run and is refused without the lease, so a frozen node can't overwrite newer
work.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Event
from sessionwire.settings import HOUR, SECOND

from . import failed_jobs, jobs, lifecycle, queues
from .feature import NewEvent, Timer
from .internal_state import DEFAULT_QUEUE, InternalState, Job
from .queues import Queue
from .registry import HandlerRegistry
from .transaction import Transaction

SERVER = "server"
"""The author of what the server writes in a handler's place."""
RUN_IS_OVER = (
    "This handler's run is over: it returned, was stopped, or lost its lease. To write after that, "
    "use wire.session()."
)
# A job whose handler this node lacks is left for a node that has it, as in a rolling deploy.
UNHANDLED_BLOCKS_MS = 30 * SECOND
UNHANDLED_WAITS_MS = 24 * HOUR


class Work(NamedTuple):
    job: Job
    argument: Any
    """What the handlers are called with, or None if they should no longer be called."""


class Outcome(NamedTuple):
    error: str | None = None
    """Says that a handler raised or the job is given up, in words for the person."""
    retry_without: list[str] | None = None
    """If the job should run again, the handlers that have succeeded."""


def next_job(
    internal: InternalState, queue: Queue, registry: HandlerRegistry, steady: int
) -> Job | None:
    """The job that this node should start, if only to give it up."""
    for job in () if queue.state["run"] else queue.jobs:
        if job.get("retryAt", 0) > steady:
            break
        if internal["queues"] and _is_awaited_elsewhere(internal, job):
            continue
        parked = _parked_run(internal, job)
        if parked and parked not in registry.parked and "unhandledAt" not in job:
            break  # The node on which the handler is parked has until the next lease timer.
        waited = steady - job.get("unhandledAt", steady)
        if registry.queues_served_by(job) or waited >= UNHANDLED_WAITS_MS:
            return job
        if waited < UNHANDLED_BLOCKS_MS:
            break
    return None


def start(job: Job, tx: Transaction) -> None:
    internal, queue = tx.internal, queues.named(tx.internal, queues.name_of(job))
    if job != next_job(internal, queue, tx.registry, tx.steady):
        return
    if job != queue.jobs[0]:
        others = [other for other in queue.jobs if other != job]
        queue.set(tx, ("jobs",), [job.copy(), *others])
    queue.set(tx, ("run",), tx.run)
    queue.set(tx, ("runStartedAt",), tx.steady)
    if (target := jobs.target_of(job)) in internal["parked"]:
        tx.delete_internal(("parked", target))
    is_resumed = _parked_run(internal, job) in tx.registry.parked
    queue.set(tx, ("replies",), [target] if is_resumed else [])
    queue.set(tx, ("jobs", 0, "starts"), job["starts"] + 1)
    queue.extend_lease(tx)


def held(tx: Transaction) -> Queue | None:
    """The queue whose lease the transaction's run holds."""
    return queues.of_run(tx.internal, tx.run)


def holds(tx: Transaction) -> bool:
    return held(tx) is not None


def check(tx: Transaction) -> None:
    if not (tx.run == tx.internal["run"] or held(tx)) or tx.run not in tx.registry.runs:
        raise SessionwireError("conflict", RUN_IS_OVER)


def work(tx: Transaction) -> Work | None:
    if not (queue := held(tx)):
        return None
    job = queue.jobs[0].copy()
    if "replyTo" in job:
        return Work(job, tx.features.replies.argument_of(tx, job))
    if "erased" in job:
        return Work(job, job["erased"])
    row = tx.get_row("job", str(job["seq"]))
    event = row and Event(session=tx.state["id"], seq=job["seq"], name=job["name"], **row.value)
    return Work(job, event)


def renew(tx: Transaction) -> None:
    if queue := held(tx):
        queue.extend_lease(tx)


def finish(outcome: Outcome, tx: Transaction) -> NewEvent | None:
    if not (queue := held(tx)):
        return None
    job, replies = queue.jobs[0], tx.features.replies
    give_back(tx, queue)
    if outcome.retry_without is not None:
        failed_jobs.retry_first(tx, queue, list(outcome.retry_without))
        return replies.on_interrupt(tx, queue.state)
    _drop_first(tx, queue)
    if outcome.error is None:
        queue.note_recovery(tx)
    elif not ("replyTo" in job or "erased" in job):
        failed_jobs.report(tx, job)
    if outcome.error is None and "owesReport" not in job:
        return None
    for feature in tx.features.all:
        if report := feature.on_job_failure.get(job["name"]):
            return None if _leave_report_to_others(tx, job) else as_server(tx, report(tx, job))
    return as_server(tx, replies.on_failure(tx, queue.state, outcome.error or ""))


def _leave_report_to_others(tx: Transaction, job: Job) -> bool:
    """A named queue's failure must not undo what the event's other jobs are still working on."""
    for queue in queues.every(tx.internal) if "queue" in job else ():
        for index, other in enumerate(queue.jobs):
            if jobs.is_sibling(job, other):
                queue.set(tx, ("jobs", index, "owesReport"), True)
                return True
    return False


def as_server(tx: Transaction, event: NewEvent | None) -> NewEvent | None:
    """A failure counts as activity, so that the person gets a whole idle timeout to react."""
    if event:
        tx.by = SERVER
        lifecycle.record_activity(tx)
    return event


def give_back(tx: Transaction, queue: Queue) -> None:
    queue.set(tx, ("run",), "")
    if tx.state["status"] == "active":  # The idle timeout may have been waiting for the run.
        tx.wake_by(tx.internal["activeAt"] + tx.settings.idle_timeout)


def release(tx: Transaction) -> NewEvent | None:
    """End the lease because the node is shutting down, which doesn't count as a crash."""
    if not (queue := held(tx)):
        return None
    queue.extend_lease(tx, tx.steady)
    return _interrupt(tx, queue)


def timers(tx: Transaction) -> Iterator[Timer]:
    for queue in queues.every(tx.internal):
        if queue.jobs:
            yield Timer(queue.state["leaseUntil"], partial(_expire, queue))


def _expire(queue: Queue, tx: Transaction) -> NewEvent | None:
    run = queue.state["run"]
    queue.extend_lease(tx)  # With no run, this commit is what makes a node notice the waiting job.
    for index, job in enumerate(queue.jobs):
        is_unclaimed = not (index or run) and _parked_run(tx.internal, job)
        if "unhandledAt" not in job and (is_unclaimed or not tx.registry.queues_served_by(job)):
            queue.set(tx, ("jobs", index, "unhandledAt"), tx.steady)
    could_not_renew = tx.steady < tx.disturbed_at + tx.settings.job_lease
    if not run or run in tx.registry.runs or could_not_renew:
        return None
    queue.set(tx, ("jobs", 0, "crashes"), queue.jobs[0]["crashes"] + 1)
    return _interrupt(tx, queue)


def _interrupt(tx: Transaction, queue: Queue) -> NewEvent | None:
    queue.set(tx, ("run",), "")
    is_reply = queue.name == DEFAULT_QUEUE and jobs.is_replying(tx)
    if is_reply and (tx.features.replies.has_replied(tx) or _pass_to_response(tx, queue)):
        _drop_first(tx, queue)
    return tx.features.replies.on_interrupt(tx, queue.state)


def _pass_to_response(tx: Transaction, queue: Queue) -> bool:
    """If the run had got a response, that job goes on with it. Starting over would ask again."""
    for index, job in enumerate(queue.jobs):
        if index and job.get("replyTo") in queue.state["replies"][-1:]:
            queue.set(tx, ("jobs", index, "starts"), 1)  # As if it had been the one cut off.
            return True
    return False


def _drop_first(tx: Transaction, queue: Queue) -> None:
    queue.remove_first(tx)
    if "replyTo" not in queue.jobs[0]:
        jobs.release_events(tx, queue.jobs[:1])


def _is_awaited_elsewhere(internal: InternalState, job: Job) -> bool:
    """A handler in another queue has asked, and so gets the first chance at the response."""
    running = (each for each in internal["queues"].values() if each["run"])
    return any(job.get("replyTo") in each["replies"] for each in running)


def _parked_run(internal: InternalState, job: Job) -> str:
    parked = internal["parked"].get(jobs.target_of(job))
    return parked["run"] if parked else ""
