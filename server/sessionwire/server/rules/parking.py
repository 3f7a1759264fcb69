"""A reply handler that awaits a person's response is *parked* when other jobs queue behind it.

Its job ends, so that they can run, but it lives on in its node. The job for the response then
gives it a new lease. If that node is gone, another calls the handler anew, as after a restart.
"""

from sessionwire.protocol.state import State

from . import jobs, leases
from .decision import Decision
from .ledger import Job, Ledger


def holds_others_up(ledger: Ledger) -> bool:
    return any(job.get("replyTo") != ledger["replies"][-1] for job in ledger["jobs"][1:])


def park(message_id: str, d: Decision) -> None:
    ledger = d.ledger
    waits = leases.holds(d) and jobs.waits_for_a_person(d.state, ledger)
    if waits and ledger["replies"][-1] == message_id and holds_others_up(ledger):
        leases.finish(None, d)
        d.note(("parked",), {"messageId": message_id, "run": d.run})


def is_parked(run: str, state: State, ledger: Ledger) -> bool:
    parked = ledger["parked"]
    return bool(parked and parked["run"] == run and jobs.is_waiting(state, parked["messageId"]))


def ask_for_lease(d: Decision) -> None:
    """The handler has something to write, which a timeout of its own can cause too."""
    if (parked := d.ledger["parked"]) and is_parked(d.run, d.state, d.ledger):
        message_id = parked["messageId"]
        if all(job.get("replyTo") != message_id for job in d.ledger["jobs"]):
            job = Job(seq=d.seq - 1, name="message-responded", starts=0, crashes=0)
            jobs.add(d, [{**job, "replyTo": message_id}])


def release(d: Decision) -> None:
    if is_parked(d.run, d.state, d.ledger):
        d.note(("parked",), None)
