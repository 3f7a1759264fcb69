"""A session's queue of jobs. One is committed with each event that a handler is waiting for."""

import secrets

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import State

from ..access import is_profile
from ..archive import Span
from ..settings import HOUR
from .decision import NEVER, Decision, Happened, TryAgain
from .ledger import Job, Ledger
from .registry import REPLY

RUN_IS_OVER = (
    "This handler's run is over: it returned, was stopped, or lost its lease. To write after that, "
    "use wire.session()."
)
LONGEST_HOLD_MS = 24 * HOUR
"""How long one run can put off the removal of values, so that a hung handler can't for ever."""
_NEEDS_A_REPLY = ("message-added", "message-retried", "message-responded")


def enqueue(d: Decision, happened: Happened, op_id: str | None, always_fits: bool) -> None:
    name, data = happened
    jobs: list[Job] = []
    job = Job(seq=d.seq, name=name, starts=0, crashes=0)
    if d.is_user:
        job["by"] = d.by
    handled = d.registry.handled_anywhere
    if name in handled:
        _check_may_cause_work(d, name)
        d.nonce = secrets.token_hex(8)
        event = {"at": d.now, "id": op_id, "by": d.by or None, "data": data, "patch": d.patch}
        d.file("job", str(d.seq), d.seq, event | {"nonce": d.nonce})
        jobs.append(job)
    parked = d.ledger["parked"].get(data["messageId"]) if name == "message-responded" else None
    if parked and "job" in parked:
        jobs += [] if is_queued(d.ledger, data["messageId"]) else [parked["job"].copy()]
    elif REPLY in handled and name in _NEEDS_A_REPLY and _asks(d, name, data["messageId"]):
        jobs.append({**job, "replyTo": data["messageId"]})
    if not jobs:
        return
    if len(d.ledger["jobs"]) >= d.settings.max_jobs and not always_fits:
        raise TryAgain(
            "too_large", f"{d.settings.max_jobs} jobs are waiting in this session. Try again later."
        )
    add(d, jobs)


def add(d: Decision, jobs: list[Job]) -> None:
    if not d.ledger["jobs"]:
        extend_lease(d)  # If this node dies before it starts the job, the timer finds it.
    d.ledger_patch += [("add", ("jobs",), job) for job in jobs]


def _check_may_cause_work(d: Decision, name: str) -> None:
    """Every token opens its own profile, also one that the app has granted nothing."""
    if d.is_user and is_profile(d.state["id"]) and name != "preferences-updated":
        problem = f"A profile session is for preferences, and runs no {name} handler for a user."
        raise SessionwireError("forbidden", f"{problem} Use a session that your token grants.")


def _asks(d: Decision, name: str, message_id: str) -> bool:
    if "assignee" in d.state["metadata"] or (d.run and is_replying(d)) or is_profile(d.state["id"]):
        return False
    if name == "message-responded":
        return True
    added = (step[2] for step in d.patch if step[0] == "add" and step[1] == ("messages",))
    messages = added if name == "message-added" else d.state["messages"]
    return any(message["id"] == message_id and message["type"] == "user" for message in messages)


def extend_lease(d: Decision) -> None:
    d.note(("leasedAt",), d.steady)
    d.note(("leaseUntil",), d.steady + d.settings.job_lease)
    d.wake_by(d.steady + d.settings.job_lease)


def need_values_until(d: Decision) -> int:
    """No timer removes anything before this, since the handlers may have yet to read it."""
    jobs = d.ledger["jobs"]
    if not jobs:
        return 0
    if not d.ledger["run"] or d.ledger["leaseUntil"] <= d.steady:  # Its node may have died.
        return NEVER
    if len(jobs) == 1 and is_asking(d.state, d.ledger):
        return 0
    return d.ledger["runStartedAt"] + LONGEST_HOLD_MS


def is_asking(state: State, ledger: Ledger) -> bool:
    """Whether the running job's latest message is `waiting`."""
    if not (ledger["run"] and ledger["replies"]) or ledger["replies"][-1] in ledger["streams"]:
        return False
    return is_waiting(state, ledger["replies"][-1])


def is_waiting(state: State, message_id: str) -> bool:
    return any(m["id"] == message_id and m["status"] == "waiting" for m in state["messages"])


def message_of(job: Job) -> str:
    """The message that it answers or goes on in, if any."""
    return job.get("replyTo") or job.get("resumes", "")


def is_queued(ledger: Ledger, message_id: str) -> bool:
    return any(message_of(job) == message_id for job in ledger["jobs"])


def forget_parked(d: Decision, message_ids: list[str]) -> None:
    for message_id in message_ids:
        if job := d.ledger["parked"][message_id].get("job"):
            d.unfile("job", str(job["seq"]))
        d.forget(("parked", message_id))


def is_replying(d: Decision) -> bool:
    return bool(d.ledger["run"]) and "replyTo" in d.ledger["jobs"][0]


def check_lease(d: Decision) -> None:
    if d.run != d.ledger["run"] or d.run not in d.registry.runs:
        raise SessionwireError("conflict", RUN_IS_OVER)


def note_reply(d: Decision, message_id: str) -> None:
    streaming = [reply for reply in d.ledger["replies"] if reply in d.ledger["streams"]]
    d.note(("replies",), [*streaming, message_id])


def cancel_replies(d: Decision) -> None:
    """Drop the queued reply jobs, and take a running one's lease."""
    if is_replying(d):
        d.note(("run",), "")
    kept = [job for job in d.ledger["jobs"] if "replyTo" not in job]
    if len(kept) < len(d.ledger["jobs"]):
        d.note(("jobs",), kept)


def refile(d: Decision, *, scrubbed: bool) -> None:
    """File the waiting events again. A scrubbed one keeps its ids, and loses its values."""
    if d.ledger["jobs"] or d.ledger["parked"]:
        for row in d.archived_span(Span("job")):
            d.file("job", row.key, row.rank, row.value | {"patch": []} if scrubbed else row.value)
