"""`message.cancel`: cancelling one message, or pressing Stop."""

from sessionwire.kernel import jobs
from sessionwire.kernel.feature import NewEvent
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol.ops import MessageCancel
from sessionwire.protocol.state import OPEN

from . import stops, streams, transcript
from .entry import Entry
from .transaction import Transaction


def cancel(tx: Transaction, op: MessageCancel) -> NewEvent | None:
    tx.ignores_limits = True
    if op.message_id is None:
        return _stop(tx) if op.seen is None else _stop_as_of(tx, op.seen)
    if transcript.find(tx, op.message_id).message["status"] not in OPEN:
        return None
    return streams.end_all(tx, [op.message_id], "cancelled")


def _stop(tx: Transaction) -> NewEvent:
    """Cancel every open message, and refuse the answers that have yet to begin."""
    ids = [message["id"] for message in tx.state["messages"] if message["status"] in OPEN]
    stops.record_stop(tx, tx.seq)
    jobs.cancel_replies(tx)
    return streams.end_all(tx, ids, "cancelled")


def _stop_as_of(tx: Transaction, seq: int) -> NewEvent | None:
    """A Stop that spares what was asked after this `seq`."""
    last = stops.asked_by(tx, seq)

    def covers(entry: Entry) -> bool:
        id = entry.message.get("replyTo")
        question = transcript.look_up(tx, id) if id else None
        return question.rank <= last if question else entry.rank <= seq

    def covers_job(job: Job) -> bool:
        if job["name"] != tx.features.replies.response_event:
            return job["seq"] <= seq
        responded = transcript.look_up(tx, job["replyTo"])
        return responded is not None and covers(responded)

    entries = list(transcript.in_state(tx))[::-1]
    ids = [e.message["id"] for e in entries if e.message["status"] in OPEN and covers(e)]
    has_jobs = any("replyTo" in job and covers_job(job) for job in tx.internal["jobs"])
    due = (rank <= last and not stops.is_stopped(tx, rank) for rank in _unanswered(entries))
    if not (ids or has_jobs or any(due)):
        return None
    if jobs.cancel_replies(tx, covers_job):
        ids += [id for id in streams.of_run(tx) if id not in ids]
    stops.record_stop(tx, last)
    return streams.end_all(tx, ids, "cancelled")


def _unanswered(entries: list[Entry]) -> list[int]:
    """The ranks of the questions with no answer. One without a `replyTo` answers all before it."""
    questions: dict[str, int] = {}
    for message, rank, *_ in entries:
        if message["type"] == "user":
            questions[message["id"]] = rank
        elif message["type"] == "assistant" and "replyTo" in message:
            questions.pop(message["replyTo"], None)
        elif message["type"] == "assistant":
            questions.clear()
    return list(questions.values())
