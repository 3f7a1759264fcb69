"""A handler that awaits a person's response is *parked* when other jobs queue behind it.

Its job leaves the queue, so that they can run, but it lives on in its node. The response queues a
job that gives it a new lease. If that node is gone, another calls the handler anew.
"""

from . import jobs, leases
from .decision import Decision
from .ledger import Job, Ledger, Parked


def holds_others_up(ledger: Ledger, message_id: str) -> bool:
    return any(jobs.message_of(job) != message_id for job in ledger["jobs"][1:])


def park(message_id: str, d: Decision) -> None:
    ledger = d.ledger
    waits = leases.holds(d) and jobs.is_waiting(d.state, message_id)
    if not (waits and holds_others_up(ledger, message_id)):
        return
    jobs.forget_parked(d, [id for id in ledger["parked"] if _is_abandoned(d, id)])
    parked = Parked(run=d.run)
    if not jobs.is_replying(d):
        parked["job"] = {**ledger["jobs"][0], "resumes": message_id}
    d.note(("parked", message_id), parked)
    leases.give_back(d)
    d.forget(("jobs", 0))


def _is_abandoned(d: Decision, message_id: str) -> bool:
    return not (jobs.is_waiting(d.state, message_id) or jobs.is_queued(d.ledger, message_id))


def is_parked(run: str, message_id: str, ledger: Ledger) -> bool:
    return message_id in ledger["parked"] and ledger["parked"][message_id]["run"] == run


def ask_for_lease(message_id: str, d: Decision) -> None:
    """The handler has something to write, which a timeout of its own can cause too."""
    if is_parked(d.run, message_id, d.ledger) and not jobs.is_queued(d.ledger, message_id):
        reply = Job(
            seq=d.seq - 1, name="message-responded", starts=0, crashes=0, replyTo=message_id
        )
        jobs.add(d, [d.ledger["parked"][message_id].get("job", reply).copy()])


def release(message_id: str, d: Decision) -> None:
    """The handler is cut off, so no node need leave the response to it."""
    if is_parked(d.run, message_id, d.ledger):
        d.note(("parked", message_id, "run"), "")
