"""Running a session's jobs one at a time.

A *run* is one try at a job. The first job belongs to one run until its lease ends. Each write of a
handler names its run and is refused without the lease, so a frozen node can't overwrite newer work.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Event
from sessionwire.settings import HOUR, SECOND

from . import jobs, lifecycle
from .feature import NewEvent, Timer
from .internal_state import InternalState, Job
from .transaction import HandlerRegistry, Transaction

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


def next_job(internal: InternalState, registry: HandlerRegistry, steady: int) -> Job | None:
    """The job that this node should start, if only to give it up."""
    for job in () if internal["run"] else internal["jobs"]:
        parked = _parked_run(internal, job)
        if parked and parked not in registry.parked and "unhandledAt" not in job:
            break  # The node on which the handler is parked has until the next lease timer.
        waited = steady - job.get("unhandledAt", steady)
        if _is_handled(registry, job) or waited >= UNHANDLED_WAITS_MS:
            return job
        if waited < UNHANDLED_BLOCKS_MS:
            break
    return None


def start(job: Job, tx: Transaction) -> None:
    internal = tx.internal
    if job != next_job(internal, tx.registry, tx.steady):
        return
    if job != internal["jobs"][0]:
        others = [other for other in internal["jobs"] if other != job]
        tx.set_internal(("jobs",), [job.copy(), *others])
    tx.set_internal(("run",), tx.run)
    tx.set_internal(("runStartedAt",), tx.steady)
    if (target := jobs.target_of(job)) in internal["parked"]:
        tx.delete_internal(("parked", target))
    is_resumed = _parked_run(internal, job) in tx.registry.parked
    tx.features.replies.on_start(tx, target if is_resumed else None)
    tx.set_internal(("jobs", 0, "starts"), job["starts"] + 1)
    jobs.extend_lease(tx)


def holds(tx: Transaction) -> bool:
    return bool(tx.run) and tx.run == tx.internal["run"]


def check(tx: Transaction) -> None:
    if tx.run != tx.internal["run"] or tx.run not in tx.registry.runs:
        raise SessionwireError("conflict", RUN_IS_OVER)


def work(tx: Transaction) -> Work | None:
    if not holds(tx):
        return None
    job = tx.internal["jobs"][0].copy()
    if "replyTo" in job:
        return Work(job, tx.features.replies.argument_of(tx, job))
    row = tx.get_row("job", str(job["seq"]))
    event = row and Event(session=tx.state["id"], seq=job["seq"], name=job["name"], **row.value)
    return Work(job, event)


def renew(tx: Transaction) -> None:
    if holds(tx):
        jobs.extend_lease(tx)


def finish(error: str | None, tx: Transaction) -> NewEvent | None:
    """An `error` says that a handler raised or the job is given up, and the person is told."""
    if not holds(tx):
        return None
    give_back(tx)
    _drop_first(tx)
    if error is None:
        return None
    job = tx.internal["jobs"][0]
    for feature in tx.features.all:
        if report := feature.on_job_failure.get(job["name"]):
            return as_server(tx, report(tx, job))
    return as_server(tx, tx.features.replies.on_failure(tx, job, error))


def as_server(tx: Transaction, event: NewEvent | None) -> NewEvent | None:
    """A failure counts as activity, so that the person gets a whole idle timeout to react."""
    if event:
        tx.by = SERVER
        lifecycle.record_activity(tx)
    return event


def give_back(tx: Transaction) -> None:
    tx.set_internal(("run",), "")
    if tx.state["status"] == "active":  # The idle timeout may have been waiting for the run.
        tx.wake_by(tx.internal["activeAt"] + tx.settings.idle_timeout)


def release(tx: Transaction) -> NewEvent | None:
    """End the lease because the node is shutting down, which doesn't count as a crash."""
    if not holds(tx):
        return None
    tx.set_internal(("leaseUntil",), tx.steady)
    tx.wake_by(tx.steady)
    return _interrupt(tx)


def timers(tx: Transaction) -> Iterator[Timer]:
    if tx.internal["jobs"]:
        yield Timer(tx.internal["leaseUntil"], _expire)


def _expire(tx: Transaction) -> NewEvent | None:
    internal, run = tx.internal, tx.internal["run"]
    jobs.extend_lease(tx)  # With no run, this commit is what makes a node notice the waiting job.
    for index, job in enumerate(internal["jobs"]):
        is_unclaimed = not (index or run) and _parked_run(internal, job)
        if (is_unclaimed or not _is_handled(tx.registry, job)) and "unhandledAt" not in job:
            tx.set_internal(("jobs", index, "unhandledAt"), tx.steady)
    could_not_renew = tx.steady < tx.disturbed_at + tx.settings.job_lease
    if not run or run in tx.registry.runs or could_not_renew:
        return None
    tx.set_internal(("jobs", 0, "crashes"), internal["jobs"][0]["crashes"] + 1)
    return _interrupt(tx)


def _interrupt(tx: Transaction) -> NewEvent | None:
    tx.set_internal(("run",), "")
    if jobs.is_replying(tx) and tx.features.replies.has_replied(tx):
        _drop_first(tx)
    return tx.features.replies.on_interrupt(tx)


def _drop_first(tx: Transaction) -> None:
    job = tx.internal["jobs"][0]
    tx.delete_internal(("jobs", 0))
    if "replyTo" not in job:
        tx.delete_row("job", str(job["seq"]))


def _is_handled(registry: HandlerRegistry, job: Job) -> bool:
    return (jobs.REPLY if "replyTo" in job else job["name"]) in registry.handled


def _parked_run(internal: InternalState, job: Job) -> str:
    parked = internal["parked"].get(jobs.target_of(job))
    return parked["run"] if parked else ""
