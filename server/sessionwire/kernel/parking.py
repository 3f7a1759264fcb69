"""A handler that waits for a person's response is *parked* when other jobs queue behind it.

Its job leaves the queue so that the others can run, while the handler stays alive on its node. The
response queues a job that gives it a new lease. If its node is gone, another calls it afresh.
`target` is the id of what the handler waits for.
"""

from . import jobs, leases, queues
from .internal_state import InternalState, Job, Parked, QueueState
from .transaction import Transaction


def blocks_others(queue: QueueState, target: str) -> bool:
    return any(jobs.target_of(job) != target for job in queue["jobs"][1:])


def is_parked(run: str, target: str, internal: InternalState) -> bool:
    return target in internal["parked"] and internal["parked"][target]["run"] == run


def park(target: str, tx: Transaction) -> None:
    queue, is_waiting = leases.held(tx), tx.features.replies.is_waiting(tx.state, target)
    if not (queue and is_waiting and blocks_others(queue.state, target)):
        return
    _drop_abandoned(tx)
    parked, job = Parked(run=tx.run), queue.jobs[0]
    if "replyTo" not in job:
        parked["job"] = {**job, "resumes": target}
    if "queue" in job:  # An earlier response's job would resume the handler in the wrong queue.
        jobs.cancel_replies(tx, lambda reply: reply["replyTo"] == target)
    tx.set_internal(("parked", target), parked)
    leases.give_back(tx, queue)
    queue.remove_first(tx)


def ask_for_lease(target: str, tx: Transaction) -> None:
    """A parked handler wants to write without a response, as after a timeout of its own."""
    if is_parked(tx.run, target, tx.internal) and not jobs.is_queued(tx.internal, target):
        name = tx.features.replies.response_event
        reply = Job(seq=tx.seq - 1, name=name, starts=0, crashes=0, replyTo=target)
        queues.add(tx, [tx.internal["parked"][target].get("job", reply).copy()])


def release(target: str, tx: Transaction) -> None:
    """The handler was cancelled, so any node may take the response."""
    if is_parked(tx.run, target, tx.internal):
        tx.set_internal(("parked", target, "run"), "")


def _drop_abandoned(tx: Transaction) -> None:
    ended = []
    for target, parked in tx.internal["parked"].items():
        if tx.features.replies.is_waiting(tx.state, target) or jobs.is_queued(tx.internal, target):
            continue
        if "job" in parked:
            ended.append(parked["job"])
        tx.delete_internal(("parked", target))
    jobs.release_events(tx, ended)
