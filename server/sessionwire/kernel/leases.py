"""Running a session's jobs one at a time.

The first job belongs to one **run** until its lease ends. A write names its run and is refused if
that no longer holds the lease, so a node that froze can't write over newer work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from sessionwire.features.chat import handler_failures, streams, transcript
from sessionwire.protocol.frames import Event
from sessionwire.protocol.state import Message
from sessionwire.settings import HOUR, SECOND

from . import jobs
from .internal_state import InternalState, Job
from .registry import REPLY, Registry
from .transaction import NewEvent, Timer, Transaction

# A job whose handler this node lacks is left for a node that has it, as in a rolling deploy.
UNHANDLED_BLOCKS_MS = 30 * SECOND
UNHANDLED_WAITS_MS = 24 * HOUR


class Work(NamedTuple):
    """A job with what its handlers are called with, unless that no longer calls for them."""

    job: Job
    subject: Event | Message | None


def next_job(internal: InternalState, registry: Registry, steady: int) -> Job | None:
    """The job that this node should start, if only to give it up."""
    for job in () if internal["run"] else internal["jobs"]:
        parked = _parked_run(internal, job)
        is_anothers = parked and parked not in registry.parked
        if is_anothers and "unhandledAt" not in job:  # That node has until the next lease timer.
            break
        waited = steady - job.get("unhandledAt", steady)
        if _handles(registry, job) or waited >= UNHANDLED_WAITS_MS:
            return job
        if waited < UNHANDLED_BLOCKS_MS:
            break
    return None


def _handles(registry: Registry, job: Job) -> bool:
    return (REPLY if "replyTo" in job else job["name"]) in registry.handled


def _parked_run(internal: InternalState, job: Job) -> str:
    parked = internal["parked"].get(jobs.message_of(job))
    return parked["run"] if parked else ""


def start(job: Job, tx: Transaction) -> None:
    if job != next_job(tx.internal, tx.registry, tx.steady):
        return
    if job != tx.internal["jobs"][0]:
        tx.set_internal(
            ("jobs",), [job.copy(), *(other for other in tx.internal["jobs"] if other != job)]
        )
    tx.set_internal(("run",), tx.run)
    tx.set_internal(("runStartedAt",), tx.steady)
    tx.set_internal(("replies",), [])
    if (message_id := jobs.message_of(job)) in tx.internal["parked"]:
        tx.delete_internal(("parked", message_id))
        if _parked_run(tx.internal, job) in tx.registry.parked:
            tx.set_internal(("replies",), [message_id])
    tx.set_internal(("jobs", 0, "starts"), job["starts"] + 1)
    jobs.extend_lease(tx)


def holds(tx: Transaction) -> bool:
    return bool(tx.run) and tx.run == tx.internal["run"]


def work(tx: Transaction) -> Work | None:
    if not holds(tx):
        return None
    job = tx.internal["jobs"][0].copy()
    if "replyTo" not in job:
        row = tx.get_row("job", str(job["seq"]))
        event = row and Event(session=tx.state["id"], seq=job["seq"], name=job["name"], **row.value)
        return Work(job, event)
    entry = transcript.look_up(tx, job["replyTo"])
    if entry and job["name"] == "message-responded":
        # An earlier job, or a producer that waited in place, may have used the answer already.
        status = entry.message["status"]
        if status != "waiting" and not (status == "interrupted" and job["starts"] > 1):
            entry = None
    return Work(job, orjson.loads(orjson.dumps(entry.message)) if entry else None)


def renew(tx: Transaction) -> None:
    if holds(tx):
        jobs.extend_lease(tx)


def finish(error: str | None, tx: Transaction) -> NewEvent | None:
    """With an `error`, a handler raised or the job is given up, and the person has to learn it."""
    if not holds(tx):
        return None
    give_back(tx)
    _drop_first(tx)
    return None if error is None else handler_failures.report(tx, error)


def give_back(tx: Transaction) -> None:
    tx.set_internal(("run",), "")
    if tx.state["status"] == "active":  # The idle timeout may have been waiting for this.
        tx.wake_by(tx.internal["activeAt"] + tx.settings.idle_timeout)


def release(tx: Transaction) -> NewEvent | None:
    """The node is shutting down, which is not the job's fault."""
    if not holds(tx):
        return None
    tx.set_internal(("leaseUntil",), tx.steady)
    tx.wake_by(tx.steady)
    return _take_back(tx)


def timers(tx: Transaction) -> Iterator[Timer]:
    if tx.internal["jobs"]:
        yield Timer(tx.internal["leaseUntil"], _expire)


def _expire(tx: Transaction) -> NewEvent | None:
    # With no run, this turn's commit is what brings the waiting job to a node's notice.
    jobs.extend_lease(tx)
    for index, job in enumerate(tx.internal["jobs"]):
        is_unclaimed = not (index or tx.internal["run"]) and _parked_run(tx.internal, job)
        if (is_unclaimed or not _handles(tx.registry, job)) and "unhandledAt" not in job:
            tx.set_internal(("jobs", index, "unhandledAt"), tx.steady)
    could_not_renew = tx.steady < tx.disturbed_at + tx.settings.job_lease
    if not tx.internal["run"] or tx.internal["run"] in tx.registry.runs or could_not_renew:
        return None
    tx.set_internal(("jobs", 0, "crashes"), tx.internal["jobs"][0]["crashes"] + 1)
    return _take_back(tx)


def _take_back(tx: Transaction) -> NewEvent | None:
    replies = tx.internal["replies"]
    tx.set_internal(("run",), "")
    if jobs.is_replying(tx) and replies:
        last = transcript.look_up(tx, replies[-1])
        if not last or last.message["status"] not in ("streaming", "interrupted"):
            _drop_first(tx)
    cut_off = [reply for reply in replies if reply in tx.internal["streams"]]
    return streams.end_all(tx, cut_off, "interrupted") if cut_off else None


def _drop_first(tx: Transaction) -> None:
    job = tx.internal["jobs"][0]
    tx.delete_internal(("jobs", 0))
    if "replyTo" not in job:
        tx.delete_row("job", str(job["seq"]))
