"""Running a session's jobs one at a time.

The first job belongs to one **run** until its lease ends. A write names its run and is refused if
that no longer holds the lease, so a node that froze can't write over newer work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from sessionwire.protocol.frames import Event
from sessionwire.protocol.state import Message

from ..settings import HOUR, SECOND
from . import handler_failures, jobs, streams, transcript
from .decision import Decision, Happened, Timer
from .ledger import Job, Ledger
from .registry import REPLY, Registry

# A job whose handler this node lacks is left for a node that has it, as in a rolling deploy.
UNHANDLED_BLOCKS_MS = 30 * SECOND
UNHANDLED_WAITS_MS = 24 * HOUR


class Work(NamedTuple):
    """A job with what its handlers are called with, unless that no longer calls for them."""

    job: Job
    subject: Event | Message | None


def next_job(ledger: Ledger, registry: Registry, steady: int) -> Job | None:
    """The job that this node should start, if only to give it up."""
    for job in () if ledger["run"] else ledger["jobs"]:
        parked = _parked_run(ledger, job)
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


def _parked_run(ledger: Ledger, job: Job) -> str:
    parked = ledger["parked"].get(jobs.message_of(job))
    return parked["run"] if parked else ""


def start(job: Job, d: Decision) -> None:
    if job != next_job(d.ledger, d.registry, d.steady):
        return
    if job != d.ledger["jobs"][0]:
        d.note(("jobs",), [job.copy(), *(other for other in d.ledger["jobs"] if other != job)])
    d.note(("run",), d.run)
    d.note(("runStartedAt",), d.steady)
    d.note(("replies",), [])
    if (message_id := jobs.message_of(job)) in d.ledger["parked"]:
        d.forget(("parked", message_id))
        if _parked_run(d.ledger, job) in d.registry.parked:
            d.note(("replies",), [message_id])
    d.note(("jobs", 0, "starts"), job["starts"] + 1)
    jobs.extend_lease(d)


def holds(d: Decision) -> bool:
    return bool(d.run) and d.run == d.ledger["run"]


def work(d: Decision) -> Work | None:
    if not holds(d):
        return None
    job = d.ledger["jobs"][0].copy()
    if "replyTo" not in job:
        row = d.archived("job", str(job["seq"]))
        event = row and Event(session=d.state["id"], seq=job["seq"], name=job["name"], **row.value)
        return Work(job, event)
    entry = transcript.look_up(d, job["replyTo"])
    if entry and job["name"] == "message-responded":
        # An earlier job, or a producer that waited in place, may have used the answer already.
        status = entry.message["status"]
        if status != "waiting" and not (status == "interrupted" and job["starts"] > 1):
            entry = None
    return Work(job, orjson.loads(orjson.dumps(entry.message)) if entry else None)


def renew(d: Decision) -> None:
    if holds(d):
        jobs.extend_lease(d)


def finish(error: str | None, d: Decision) -> Happened | None:
    """With an `error`, a handler raised or the job is given up, and the person has to learn it."""
    if not holds(d):
        return None
    give_back(d)
    _drop_first(d)
    return None if error is None else handler_failures.report(d, error)


def give_back(d: Decision) -> None:
    d.note(("run",), "")
    if d.state["status"] == "active":  # The idle timeout may have been waiting for this.
        d.wake_by(d.ledger["activeAt"] + d.settings.idle_timeout)


def release(d: Decision) -> Happened | None:
    """The node is shutting down, which is not the job's fault."""
    if not holds(d):
        return None
    d.note(("leaseUntil",), d.steady)
    d.wake_by(d.steady)
    return _take_back(d)


def timers(d: Decision) -> Iterator[Timer]:
    if d.ledger["jobs"]:
        yield Timer(d.ledger["leaseUntil"], _expire)


def _expire(d: Decision) -> Happened | None:
    # With no run, this turn's commit is what brings the waiting job to a node's notice.
    jobs.extend_lease(d)
    for index, job in enumerate(d.ledger["jobs"]):
        is_unclaimed = not (index or d.ledger["run"]) and _parked_run(d.ledger, job)
        if (is_unclaimed or not _handles(d.registry, job)) and "unhandledAt" not in job:
            d.note(("jobs", index, "unhandledAt"), d.steady)
    could_not_renew = d.steady < d.disturbed_at + d.settings.job_lease
    if not d.ledger["run"] or d.ledger["run"] in d.registry.runs or could_not_renew:
        return None
    d.note(("jobs", 0, "crashes"), d.ledger["jobs"][0]["crashes"] + 1)
    return _take_back(d)


def _take_back(d: Decision) -> Happened | None:
    replies = d.ledger["replies"]
    d.note(("run",), "")
    if jobs.is_replying(d) and replies:
        last = transcript.look_up(d, replies[-1])
        if not last or last.message["status"] not in ("streaming", "interrupted"):
            _drop_first(d)
    cut_off = [reply for reply in replies if reply in d.ledger["streams"]]
    return streams.end_all(d, cut_off, "interrupted") if cut_off else None


def _drop_first(d: Decision) -> None:
    job = d.ledger["jobs"][0]
    d.forget(("jobs", 0))
    if "replyTo" not in job:
        d.unfile("job", str(job["seq"]))
