"""What the person sees when a handler raises, or its job is given up."""

from sessionwire.protocol.ops import FormFail, MessageEnd
from sessionwire.protocol.state import Message

from ..archive import Span
from . import activity, streams, transcript
from .decision import Decision, Happened
from .forms import submitting
from .ledger import Job

AUTHOR = "server"
ANSWER_FAILED = "Something went wrong with this answer."
FORM_FAILED = "Something went wrong, and the form was not processed. Submit it again."


def report(d: Decision, error: str) -> Happened | None:
    """For the first job. `error` is for a reply's reader: a form gets a general line."""
    job = d.ledger["jobs"][0]
    if job["name"] == "form-submitted":
        return _as_activity(d, _reopen_form(d, job))
    unended = [reply for reply in d.ledger["replies"] if reply in d.ledger["streams"]]
    if unended:
        # Any earlier one times out.
        return _as_activity(d, _end_as_failed(d, unended[-1], error))
    if "replyTo" not in job or d.ledger["replies"]:
        return None
    return _report_no_answer(d, job["replyTo"], error)


def report_if_unanswered(message_id: str, d: Decision) -> Happened | None:
    """For a job that is over."""
    is_answered = any(
        message.get("replyTo") == message_id
        or (
            message["id"] == message_id
            and message["type"] != "user"
            and message["status"] == "done"
        )
        for message in d.state["messages"]
    )
    return None if is_answered else _report_no_answer(d, message_id, ANSWER_FAILED)


def _report_no_answer(d: Decision, message_id: str, error: str) -> Happened | None:
    """`message_id` is the question, or the message in which a person responded."""
    if not (entry := transcript.look_up(d, message_id)) or entry.rank <= d.ledger["stopped"]:
        return None
    asked = entry.message
    if asked["status"] == "waiting":
        return _as_activity(d, _end_as_failed(d, message_id, error))
    message: Message = {
        "id": transcript.new_id(),
        "type": "assistant",
        "content": "",
        "timestamp": d.now,
        "status": "failed",
        "by": AUTHOR,
        "metadata": {"error": error},
    }
    if question := message_id if asked["type"] == "user" else asked.get("replyTo"):
        message["replyTo"] = question
    transcript.insert(d, message)
    d.set(("metadata", "lastActiveAt"), d.now)
    return _as_activity(d, ("message-added", {"messageId": message["id"]}))


def _end_as_failed(d: Decision, message_id: str, error: str) -> Happened | None:
    return streams.end(d, MessageEnd(message_id, "failed", {"error": error}), always_fits=True)


def _reopen_form(d: Decision, job: Job) -> Happened | None:
    seqs = {other["seq"] for other in d.ledger["jobs"] if other["name"] == "form-submitted"}
    submits = [
        (row.rank, row.value["data"]["formId"])
        for row in d.archived_span(Span("job", after=job["seq"] - 1))
        if row.rank in seqs
    ]
    form_id = dict(submits).get(job["seq"], "")
    form = d.state["forms"].get(form_id)
    was_submitted_again = sum(id == form_id for _, id in submits) > 1
    if not form or form["status"] != "submitted" or was_submitted_again:
        return None
    return submitting.fail(d, FormFail(form_id, {"": FORM_FAILED}))


def _as_activity(d: Decision, happened: Happened | None) -> Happened | None:
    """As if the handler had written it, so that the person gets a whole idle timeout to react."""
    if happened:
        d.by = AUTHOR
        activity.start_or_wake(d)
        activity.put_off_timeout(d)
    return happened
