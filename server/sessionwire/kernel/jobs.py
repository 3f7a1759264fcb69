"""The jobs that events call for. A job is committed with its event."""

import secrets
from collections.abc import Callable

from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import RowRange
from sessionwire.settings import HOUR

from . import failed_jobs, queues
from .access import is_profile
from .feature import NewEvent
from .internal_state import DEFAULT_QUEUE, InternalState, Job, QueueState
from .registry import REPLY
from .transaction import NEVER, Transaction, TransientRefusal

MAX_HOLD_MS = 24 * HOUR
"""The longest that one run, or a queue that keeps failing, can delay the removal of values."""


def enqueue(tx: Transaction, event: NewEvent, op_id: str | None) -> None:
    name, handled, replies = event[0], tx.registry.handled_anywhere, tx.features.replies
    names = handled.get(name) or (tx.timer and tx.timer.queues)
    new = _for_handlers(tx, event, op_id, sorted(names)) if names else []
    parked = name == replies.response_event and tx.internal["parked"].get(replies.id_in(event))
    if parked and "job" in parked:
        if not is_queued(tx.internal, replies.id_in(event)):
            new.append(parked["job"].copy())
    elif REPLY in handled and (target := replies.wants_reply_to(tx, event)):
        new.append({**_new_job(tx, name), "replyTo": target})
    if not new:
        return
    if _is_full(tx, tx.internal) and not tx.ignores_limits and any("queue" not in j for j in new):
        raise _too_many(tx)
    queues.add(tx, new)


def _new_job(tx: Transaction, name: str) -> Job:
    job = Job(seq=tx.seq, name=name, starts=0, crashes=0)
    if tx.is_limited:
        job["by"] = tx.by
    return job


def _for_handlers(
    tx: Transaction, event: NewEvent, op_id: str | None, names: list[str]
) -> list[Job]:
    """A job in each of the named queues. They share its archived copy."""
    name, data = event
    if not failed_jobs.calls_handlers(tx, name):
        return []
    _check_may_start_job(tx, name)
    job = _new_job(tx, name)
    if len(names) > 1:
        job["eventQueues"] = names
    if tx.audience == "staff":
        job["since"] = tx.timer.deadline if tx.timer else tx.steady
    if tx.timer and tx.timer.series:
        job["series"] = tx.timer.series
    if failed_jobs.follows_failure(tx, name):
        job["followsFailure"] = True
    each: list[Job] = [
        job if queue == DEFAULT_QUEUE else {**job, "queue": queue} for queue in names
    ]
    if new := [job for job in each if _admit(tx, job)]:
        tx.nonce = secrets.token_hex(8)
        stamp = {"at": tx.now, "id": op_id, "by": tx.by or None, "nonce": tx.nonce}
        content = {"data": tx.handler_data or data, "patch": tx.patch}
        tx.put_row("job", str(tx.seq), tx.seq, {**stamp, **content})
    return new


def _admit(tx: Transaction, job: Job) -> bool:
    """A full queue fails the job and spares the op, unless a person waits for that job."""
    queue = queues.named(tx.internal, queues.name_of(job)).state
    if "series" in job and any(
        other.get("series") == job["series"] and not other["starts"] for other in queue["jobs"]
    ):
        return False
    # The default queue refuses an op instead, but can't refuse an app's timer or a failure.
    if not _is_full(tx, queue) or not ("queue" in job or (tx.timer and "since" in job)):
        return True
    if any(job["name"] in feature.on_job_failure for feature in tx.features.all):
        raise _too_many(tx)
    failed_jobs.report(tx, job)
    return False


def _is_full(tx: Transaction, queue: QueueState) -> bool:
    return len(queue["jobs"]) >= tx.settings.max_jobs


def _too_many(tx: Transaction) -> TransientRefusal:
    return TransientRefusal(
        "too_large", f"{tx.settings.max_jobs} jobs are waiting in this session. Try again later."
    )


def were_added(tx: Transaction) -> bool:
    """Whether the transaction has added a job to the default queue."""
    return bool(tx.internal_patch) and tx.internal_patch[-1][:2] == ("add", ("jobs",))


def _check_may_start_job(tx: Transaction, name: str) -> None:
    """Every token opens its own profile, even a token that the app has granted nothing."""
    if not (tx.is_limited and is_profile(tx.state["id"])):
        return
    if not any(name in feature.profile_events for feature in tx.features.all):
        problem = f"A profile session is for preferences, and runs no {name} handler for a user."
        raise SessionwireError("forbidden", f"{problem} Use a session that your token grants.")


def values_needed_until(tx: Transaction, deadline: int) -> int:
    """When a value that is due for removal may go, since a handler may have yet to read it.

    A job that came up after the deadline, with no activity, doesn't count. Otherwise a repeating
    timer could put the removal off for ever.
    """
    internal = tx.internal
    if queues.are_empty(internal):
        return deadline
    if any(failed["since"] <= deadline for failed in internal["failedJobs"]):
        return NEVER
    holds = [
        _held_until(tx, queue.state)
        for queue in queues.every(internal)
        if any(job.get("since", 0) <= deadline for job in queue.jobs)
    ]
    return max([deadline, *holds])


def _held_until(tx: Transaction, queue: QueueState) -> int:
    if queue["failingSince"]:
        return queue["failingSince"] + MAX_HOLD_MS
    if not queue["run"] or queue["leaseUntil"] <= tx.steady:  # The run's node may have died.
        return NEVER
    if len(queue["jobs"]) == 1 and tx.features.replies.is_run_waiting(tx.state, tx.internal, queue):
        return 0
    return queue["runStartedAt"] + MAX_HOLD_MS


def target_of(job: Job) -> str:
    """The id of what the job answers or resumes, or ""."""
    return job.get("replyTo") or job.get("resumes", "")


def is_queued(internal: InternalState, target: str) -> bool:
    return any(target_of(job) == target for job in queues.all_jobs(internal))


def is_replying(tx: Transaction) -> bool:
    return bool(tx.internal["run"]) and "replyTo" in tx.internal["jobs"][0]


def is_from_reply(tx: Transaction) -> bool:
    """Whether the transaction is the reply handler's own."""
    return tx.run == tx.internal["run"] and is_replying(tx)


def cancel_replies(tx: Transaction, which: Callable[[Job], bool] = lambda _: True) -> bool:
    """Drop these reply jobs. Returns whether one was running, which loses its lease."""
    queue = tx.internal["jobs"]
    if was_running := is_replying(tx) and which(queue[0]):
        tx.set_internal(("run",), "")
    kept = [job for job in queue if not ("replyTo" in job and which(job))]
    if len(kept) < len(queue):
        tx.set_internal(("jobs",), kept)
    return was_running


def release_events(tx: Transaction, ended: list[Job]) -> None:
    """Delete the archived events of these jobs, unless another queue's job has yet to get them."""
    parked = [each["job"] for each in tx.internal["parked"].values() if "job" in each]
    for job in ended:
        others = [*queues.all_jobs(tx.internal), *parked] if "eventQueues" in job else []
        if not any(is_sibling(job, other) and other not in ended for other in others):
            tx.delete_row("job", str(job["seq"]))


def is_sibling(job: Job, other: Job) -> bool:
    """Whether they are one event's jobs in two queues."""
    is_same_event = job["seq"] == other["seq"] and "replyTo" not in other
    return is_same_event and job.get("queue") != other.get("queue")


def rewrite_events(tx: Transaction, *, scrubbed: bool) -> None:
    """Archive the waiting jobs' events again. A scrubbed event loses its patch."""
    if tx.internal["parked"] or not queues.are_empty(tx.internal):
        for row in tx.get_rows(RowRange("job")):
            value = row.value | {"patch": []} if scrubbed else row.value
            tx.put_row("job", row.key, row.rank, value)
