"""Handing a form to the backend, and the backend's answer."""

from typing import Any

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormComplete, FormFail, FormSubmit
from sessionwire.protocol.state import Form, Submission

from ..context import interacted
from ..decision import Decision, Happened
from . import records, secrets
from .assessment import Assessment, Findings
from .changes import record
from .lifecycle import check_schema_still_allowed, show_completed
from .masks import mask_paths
from .progress import best_findings, reviewed
from .records import Notes


def submit(d: Decision, op: FormSubmit) -> Happened | None:
    form, notes = records.find(d, op.form_id)
    if form["status"] != "open":
        return None
    check_schema_still_allowed(d, form)
    assessment = Assessment(records.schema_of(form, notes), secrets.whole_data(form, notes))
    new = reviewed(form, assessment, [*form["validation"]["touched"], *assessment.errors], {})
    # The backend's answer was to the attempt before this one.
    new["submission"] = {"attempts": form["submission"]["attempts"] + 1, "lastAttempt": d.now}
    if not assessment.errors:
        new["status"] = "submitted"
        markings = secrets.markings_of(records.schema_of(form, notes), notes)
        new["data"] = secrets.hide(d, op.form_id, assessment.answers, markings, notes)
    record(d, form, new)
    records.keep_refusals(d, op.form_id, notes, ())
    interacted(d)
    if assessment.errors:
        return "form-rejected", {"formId": op.form_id, "fields": list(assessment.errors)}
    return "form-submitted", {"formId": op.form_id}


def complete(d: Decision, op: FormComplete) -> Happened | None:
    form, notes = records.find(d, op.form_id)
    if form["status"] == "completed":
        return None
    new: Form = {**form, "status": "completed", "completedAt": d.now}
    if not _lost_its_secrets(form, notes):
        new = reviewed(new, _assess(form, notes), form["validation"]["touched"], {})
    new["submission"] = _answered(form["submission"], True, op.result)
    if not form["submission"]["attempts"]:
        new["submission"] |= {"attempts": 1, "lastAttempt": d.now}
    record(d, form, new)
    d.set(
        ("context", "business", "lastFormSubmitted"),
        {"formId": op.form_id, "formType": form["formType"], "completedAt": d.now},
    )
    records.file(d, {**new, "lastUpdatedAt": d.now}, notes["marks"], d.seq)
    records.note_write(d, notes, ())
    show_completed(d, op.form_id, secrets.discard(d, notes))
    return "form-completed", {"formId": op.form_id}


def fail(d: Decision, op: FormFail) -> Happened | None:
    form, notes = records.find(d, op.form_id)
    if form["status"] == "completed":
        problem = f"The form {quote(op.form_id)} is completed, so it can't fail any more."
        raise SessionwireError("conflict", f"{problem} To open it again, start it with reset.")
    refusals = op.errors or {}
    new: Form = {**form, "status": "open"}
    if _lost_its_secrets(form, notes):
        new = secrets.unmasked(new)
    new = reviewed(new, _assess(new, notes), new["validation"]["touched"], refusals)
    new["submission"] = _answered(form["submission"], False, op.result)
    records.keep_refusals(d, op.form_id, notes, refusals)
    if not record(d, form, new):
        return None
    records.note_write(d, notes, ())
    return "form-failed", {"formId": op.form_id}


def _assess(form: Form, notes: Notes) -> Findings:
    return best_findings(form, records.schema_of(form, notes), secrets.whole_data(form, notes))


def _lost_its_secrets(form: Form, notes: Notes) -> bool:
    """A submitted form keeps its masks through a timeout, and in a copy."""
    is_submitted = form["status"] == "submitted"
    return is_submitted and not notes.get("secrets") and bool(mask_paths(form["data"]))


def _answered(submission: Submission, success: bool, result: Any) -> Submission:
    new: Submission = {**submission, "success": success, "result": result}
    if result is None:
        del new["result"]
    return new
