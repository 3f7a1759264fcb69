"""What the person sees when a handler raises, or its job is given up."""

from sessionwire.features.forms import submitting
from sessionwire.kernel import activity
from sessionwire.kernel.internal_state import Job
from sessionwire.kernel.transaction import NewEvent, Transaction
from sessionwire.protocol.ops import FormFail, MessageEnd
from sessionwire.protocol.state import Message
from sessionwire.records import RowRange

from . import streams, transcript

AUTHOR = "server"
ANSWER_FAILED = "Something went wrong with this answer."
FORM_FAILED = "Something went wrong, and the form was not processed. Submit it again."


def report(tx: Transaction, error: str) -> NewEvent | None:
    """For the first job. `error` is for a reply's reader: a form gets a general line."""
    job = tx.internal["jobs"][0]
    if job["name"] == "form-submitted":
        return _as_activity(tx, _reopen_form(tx, job))
    unended = [reply for reply in tx.internal["replies"] if reply in tx.internal["streams"]]
    if unended:
        # Any earlier one times out.
        return _as_activity(tx, _end_as_failed(tx, unended[-1], error))
    if "replyTo" not in job or tx.internal["replies"]:
        return None
    return _report_no_answer(tx, job["replyTo"], error)


def report_if_unanswered(message_id: str, tx: Transaction) -> NewEvent | None:
    """For a job that is over."""
    is_answered = any(
        message.get("replyTo") == message_id
        or (
            message["id"] == message_id
            and message["type"] != "user"
            and message["status"] == "done"
        )
        for message in tx.state["messages"]
    )
    return None if is_answered else _report_no_answer(tx, message_id, ANSWER_FAILED)


def _report_no_answer(tx: Transaction, message_id: str, error: str) -> NewEvent | None:
    """`message_id` is the question, or the message in which a person responded."""
    if not (entry := transcript.look_up(tx, message_id)) or entry.rank <= tx.internal["stopped"]:
        return None
    asked = entry.message
    if asked["status"] == "waiting":
        return _as_activity(tx, _end_as_failed(tx, message_id, error))
    message: Message = {
        "id": transcript.new_id(),
        "type": "assistant",
        "content": "",
        "timestamp": tx.now,
        "status": "failed",
        "by": AUTHOR,
        "metadata": {"error": error},
    }
    if question := message_id if asked["type"] == "user" else asked.get("replyTo"):
        message["replyTo"] = question
    transcript.insert(tx, message)
    tx.set(("metadata", "lastActiveAt"), tx.now)
    return _as_activity(tx, ("message-added", {"messageId": message["id"]}))


def _end_as_failed(tx: Transaction, message_id: str, error: str) -> NewEvent | None:
    return streams.end(tx, MessageEnd(message_id, "failed", {"error": error}), always_fits=True)


def _reopen_form(tx: Transaction, job: Job) -> NewEvent | None:
    seqs = {other["seq"] for other in tx.internal["jobs"] if other["name"] == "form-submitted"}
    submits = [
        (row.rank, row.value["data"]["formId"])
        for row in tx.get_rows(RowRange("job", after=job["seq"] - 1))
        if row.rank in seqs
    ]
    form_id = dict(submits).get(job["seq"], "")
    form = tx.state["forms"].get(form_id)
    was_submitted_again = sum(id == form_id for _, id in submits) > 1
    if not form or form["status"] != "submitted" or was_submitted_again:
        return None
    return submitting.fail(tx, FormFail(form_id, {"": FORM_FAILED}))


def _as_activity(tx: Transaction, new_event: NewEvent | None) -> NewEvent | None:
    """As if the handler had written it, so that the person gets a whole idle timeout to react."""
    if new_event:
        tx.by = AUTHOR
        activity.start_or_wake(tx)
        activity.put_off_timeout(tx)
    return new_event
