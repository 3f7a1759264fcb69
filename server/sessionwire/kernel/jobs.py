"""A session's queue of jobs. One is committed with each event that a handler is waiting for."""

import secrets

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import State
from sessionwire.records import RowRange
from sessionwire.settings import HOUR

from .access import is_profile
from .internal_state import InternalState, Job
from .registry import REPLY
from .transaction import NEVER, NewEvent, Transaction, TransientRefusal

RUN_IS_OVER = (
    "This handler's run is over: it returned, was stopped, or lost its lease. To write after that, "
    "use wire.session()."
)
LONGEST_HOLD_MS = 24 * HOUR
"""How long one run can put off the removal of values, so that a hung handler can't for ever."""
_NEEDS_A_REPLY = ("message-added", "message-retried", "message-responded")


def enqueue(tx: Transaction, new_event: NewEvent, op_id: str | None, always_fits: bool) -> None:
    name, data = new_event
    jobs: list[Job] = []
    job = Job(seq=tx.seq, name=name, starts=0, crashes=0)
    if tx.is_user:
        job["by"] = tx.by
    handled = tx.registry.handled_anywhere
    if name in handled:
        _check_may_cause_work(tx, name)
        tx.nonce = secrets.token_hex(8)
        event = {"at": tx.now, "id": op_id, "by": tx.by or None, "data": data, "patch": tx.patch}
        tx.put_row("job", str(tx.seq), tx.seq, event | {"nonce": tx.nonce})
        jobs.append(job)
    parked = tx.internal["parked"].get(data["messageId"]) if name == "message-responded" else None
    if parked and "job" in parked:
        jobs += [] if is_queued(tx.internal, data["messageId"]) else [parked["job"].copy()]
    elif REPLY in handled and name in _NEEDS_A_REPLY and _asks(tx, name, data["messageId"]):
        jobs.append({**job, "replyTo": data["messageId"]})
    if not jobs:
        return
    if len(tx.internal["jobs"]) >= tx.settings.max_jobs and not always_fits:
        raise TransientRefusal(
            "too_large",
            f"{tx.settings.max_jobs} jobs are waiting in this session. Try again later.",
        )
    add(tx, jobs)


def add(tx: Transaction, jobs: list[Job]) -> None:
    if not tx.internal["jobs"]:
        extend_lease(tx)  # If this node dies before it starts the job, the timer finds it.
    tx.internal_patch += [("add", ("jobs",), job) for job in jobs]


def _check_may_cause_work(tx: Transaction, name: str) -> None:
    """Every token opens its own profile, also one that the app has granted nothing."""
    if tx.is_user and is_profile(tx.state["id"]) and name != "preferences-updated":
        problem = f"A profile session is for preferences, and runs no {name} handler for a user."
        raise SessionwireError("forbidden", f"{problem} Use a session that your token grants.")


def _asks(tx: Transaction, name: str, message_id: str) -> bool:
    if (
        "assignee" in tx.state["metadata"]
        or (tx.run and is_replying(tx))
        or is_profile(tx.state["id"])
    ):
        return False
    if name == "message-responded":
        return True
    added = (step[2] for step in tx.patch if step[0] == "add" and step[1] == ("messages",))
    messages = added if name == "message-added" else tx.state["messages"]
    return any(message["id"] == message_id and message["type"] == "user" for message in messages)


def extend_lease(tx: Transaction) -> None:
    tx.set_internal(("leasedAt",), tx.steady)
    tx.set_internal(("leaseUntil",), tx.steady + tx.settings.job_lease)
    tx.wake_by(tx.steady + tx.settings.job_lease)


def need_values_until(tx: Transaction) -> int:
    """No timer removes anything before this, since the handlers may have yet to read it."""
    jobs = tx.internal["jobs"]
    if not jobs:
        return 0
    if not tx.internal["run"] or tx.internal["leaseUntil"] <= tx.steady:  # Its node may have died.
        return NEVER
    if len(jobs) == 1 and is_asking(tx.state, tx.internal):
        return 0
    return tx.internal["runStartedAt"] + LONGEST_HOLD_MS


def is_asking(state: State, internal: InternalState) -> bool:
    """Whether the running job's latest message is `waiting`."""
    if (
        not (internal["run"] and internal["replies"])
        or internal["replies"][-1] in internal["streams"]
    ):
        return False
    return is_waiting(state, internal["replies"][-1])


def is_waiting(state: State, message_id: str) -> bool:
    return any(m["id"] == message_id and m["status"] == "waiting" for m in state["messages"])


def message_of(job: Job) -> str:
    """The message that it answers or goes on in, if any."""
    return job.get("replyTo") or job.get("resumes", "")


def is_queued(internal: InternalState, message_id: str) -> bool:
    return any(message_of(job) == message_id for job in internal["jobs"])


def forget_parked(tx: Transaction, message_ids: list[str]) -> None:
    for message_id in message_ids:
        if job := tx.internal["parked"][message_id].get("job"):
            tx.delete_row("job", str(job["seq"]))
        tx.delete_internal(("parked", message_id))


def is_replying(tx: Transaction) -> bool:
    return bool(tx.internal["run"]) and "replyTo" in tx.internal["jobs"][0]


def check_lease(tx: Transaction) -> None:
    if tx.run != tx.internal["run"] or tx.run not in tx.registry.runs:
        raise SessionwireError("conflict", RUN_IS_OVER)


def note_reply(tx: Transaction, message_id: str) -> None:
    streaming = [reply for reply in tx.internal["replies"] if reply in tx.internal["streams"]]
    tx.set_internal(("replies",), [*streaming, message_id])


def cancel_replies(tx: Transaction) -> None:
    """Drop the queued reply jobs, and take a running one's lease."""
    if is_replying(tx):
        tx.set_internal(("run",), "")
    kept = [job for job in tx.internal["jobs"] if "replyTo" not in job]
    if len(kept) < len(tx.internal["jobs"]):
        tx.set_internal(("jobs",), kept)


def refile(tx: Transaction, *, scrubbed: bool) -> None:
    """File the waiting events again. A scrubbed one keeps its ids, and loses its values."""
    if tx.internal["jobs"] or tx.internal["parked"]:
        for row in tx.get_rows(RowRange("job")):
            tx.put_row(
                "job", row.key, row.rank, row.value | {"patch": []} if scrubbed else row.value
            )
