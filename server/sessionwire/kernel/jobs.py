"""A session's queue of jobs. A job is committed with the event that calls for it."""

import secrets
from collections.abc import Callable

from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import RowRange
from sessionwire.settings import HOUR

from .access import is_profile
from .feature import NewEvent
from .internal_state import InternalState, Job
from .transaction import NEVER, Transaction, TransientRefusal

REPLY = "reply"
"""Stands for the reply handler among the names of handled events."""
MAX_HOLD_MS = 24 * HOUR
"""The longest that one run can delay the removal of values, in case its handler hangs."""


def enqueue(tx: Transaction, event: NewEvent, op_id: str | None) -> None:
    name, data = event
    handled, replies = tx.registry.handled_anywhere, tx.features.replies
    job = Job(seq=tx.seq, name=name, starts=0, crashes=0)
    if tx.is_limited:
        job["by"] = tx.by
    new: list[Job] = []
    if name in handled:
        _check_may_start_job(tx, name)
        tx.nonce = secrets.token_hex(8)
        stamp = {"at": tx.now, "id": op_id, "by": tx.by or None, "nonce": tx.nonce}
        content = {"data": tx.handler_data or data, "patch": tx.patch}
        tx.put_row("job", str(tx.seq), tx.seq, {**stamp, **content})
        new.append(job)
    parked = name == replies.response_event and tx.internal["parked"].get(replies.id_in(event))
    if parked and "job" in parked:
        if not is_queued(tx.internal, replies.id_in(event)):
            new.append(parked["job"].copy())
    elif REPLY in handled and (target := replies.wants_reply_to(tx, event)):
        new.append({**job, "replyTo": target})
    if not new:
        return
    if len(tx.internal["jobs"]) >= (limit := tx.settings.max_jobs) and not tx.ignores_limits:
        raise TransientRefusal(
            "too_large", f"{limit} jobs are waiting in this session. Try again later."
        )
    add(tx, new)


def add(tx: Transaction, jobs: list[Job]) -> None:
    if not tx.internal["jobs"]:
        extend_lease(tx)  # If this node dies before it starts the job, the lease's timer finds it.
    tx.internal_patch += [("add", ("jobs",), job) for job in jobs]


def were_added(tx: Transaction) -> bool:
    return bool(tx.internal_patch) and tx.internal_patch[-1][:2] == ("add", ("jobs",))


def _check_may_start_job(tx: Transaction, name: str) -> None:
    """Every token opens its own profile, even a token that the app has granted nothing."""
    if not (tx.is_limited and is_profile(tx.state["id"])):
        return
    if not any(name in feature.profile_events for feature in tx.features.all):
        problem = f"A profile session is for preferences, and runs no {name} handler for a user."
        raise SessionwireError("forbidden", f"{problem} Use a session that your token grants.")


def extend_lease(tx: Transaction) -> None:
    tx.set_internal(("leasedAt",), tx.steady)
    tx.set_internal(("leaseUntil",), tx.steady + tx.settings.job_lease)
    tx.wake_by(tx.steady + tx.settings.job_lease)


def values_needed_until(tx: Transaction) -> int:
    """No timer may remove a value before this time, since a handler may have yet to read it."""
    internal = tx.internal
    if not internal["jobs"]:
        return 0
    if not internal["run"] or internal["leaseUntil"] <= tx.steady:  # The run's node may have died.
        return NEVER
    if len(internal["jobs"]) == 1 and tx.features.replies.is_run_waiting(tx.state, internal):
        return 0
    return internal["runStartedAt"] + MAX_HOLD_MS


def target_of(job: Job) -> str:
    """The id of what the job answers or resumes, or ""."""
    return job.get("replyTo") or job.get("resumes", "")


def is_queued(internal: InternalState, target: str) -> bool:
    return any(target_of(job) == target for job in internal["jobs"])


def is_replying(tx: Transaction) -> bool:
    return bool(tx.internal["run"]) and "replyTo" in tx.internal["jobs"][0]


def cancel_replies(tx: Transaction, which: Callable[[Job], bool] = lambda _: True) -> bool:
    """Drop these reply jobs. Returns whether one was running, which loses its lease."""
    queue = tx.internal["jobs"]
    if was_running := is_replying(tx) and which(queue[0]):
        tx.set_internal(("run",), "")
    kept = [job for job in queue if not ("replyTo" in job and which(job))]
    if len(kept) < len(queue):
        tx.set_internal(("jobs",), kept)
    return was_running


def rewrite_events(tx: Transaction, *, scrubbed: bool) -> None:
    """Archive the waiting jobs' events again. A scrubbed event loses its patch."""
    if tx.internal["jobs"] or tx.internal["parked"]:
        for row in tx.get_rows(RowRange("job")):
            value = row.value | {"patch": []} if scrubbed else row.value
            tx.put_row("job", row.key, row.rank, value)
