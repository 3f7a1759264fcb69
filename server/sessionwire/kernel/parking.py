"""A handler that awaits a person's response is *parked* when other jobs queue behind it.

Its job leaves the queue, so that they can run, but it lives on in its node. The response queues a
job that gives it a new lease. If that node is gone, another calls the handler anew.
"""

from . import jobs, leases
from .internal_state import InternalState, Job, Parked
from .transaction import Transaction


def holds_others_up(internal: InternalState, message_id: str) -> bool:
    return any(jobs.message_of(job) != message_id for job in internal["jobs"][1:])


def park(message_id: str, tx: Transaction) -> None:
    internal = tx.internal
    waits = leases.holds(tx) and jobs.is_waiting(tx.state, message_id)
    if not (waits and holds_others_up(internal, message_id)):
        return
    jobs.forget_parked(tx, [id for id in internal["parked"] if _is_abandoned(tx, id)])
    parked = Parked(run=tx.run)
    if not jobs.is_replying(tx):
        parked["job"] = {**internal["jobs"][0], "resumes": message_id}
    tx.set_internal(("parked", message_id), parked)
    leases.give_back(tx)
    tx.delete_internal(("jobs", 0))


def _is_abandoned(tx: Transaction, message_id: str) -> bool:
    return not (jobs.is_waiting(tx.state, message_id) or jobs.is_queued(tx.internal, message_id))


def is_parked(run: str, message_id: str, internal: InternalState) -> bool:
    return message_id in internal["parked"] and internal["parked"][message_id]["run"] == run


def ask_for_lease(message_id: str, tx: Transaction) -> None:
    """The handler has something to write, which a timeout of its own can cause too."""
    if is_parked(tx.run, message_id, tx.internal) and not jobs.is_queued(tx.internal, message_id):
        reply = Job(
            seq=tx.seq - 1, name="message-responded", starts=0, crashes=0, replyTo=message_id
        )
        jobs.add(tx, [tx.internal["parked"][message_id].get("job", reply).copy()])


def release(message_id: str, tx: Transaction) -> None:
    """The handler is cut off, so no node need leave the response to it."""
    if is_parked(tx.run, message_id, tx.internal):
        tx.set_internal(("parked", message_id, "run"), "")
