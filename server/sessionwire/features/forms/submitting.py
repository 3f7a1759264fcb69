"""Handing a form to the backend, and the backend's answer."""

from typing import Any

import orjson

from sessionwire.kernel.feature import NewEvent
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormComplete, FormFail, FormSubmit
from sessionwire.protocol.patch import Draft, lookup
from sessionwire.protocol.state import Form, Review, Submission
from sessionwire.records import RowRange

from . import read_only, records, secrets
from .answers import answered, is_unticked, value_of
from .branches import applicable
from .changes import record
from .effort import check_effort
from .judging import Judgement, best_judgement
from .lifecycle import show_completed
from .masks import Held, concealed, mask_paths, with_masked_parts
from .opening import with_untouched_defaults
from .permissions import check_schema_still_allowed
from .progress import best_findings, reviewed
from .records import Notes
from .reviewing import differences, named, with_review, without_blank_rows
from .rows import RowIds
from .schema import Schema
from .transaction import Transaction


def submit(tx: Transaction, op: FormSubmit) -> NewEvent | None:
    form, notes = records.find(tx, op.form_id)
    if form["status"] != "open":
        _check_same_answers(form, op)
        return None
    check_schema_still_allowed(tx, form)
    schema = records.schema_of(form, notes)
    markings = secrets.markings_of(schema, notes)
    touched, data = form["validation"]["touched"], secrets.whole_data(form, notes)
    data = with_untouched_defaults(schema, data, form)
    review: dict[str, Review] = {}
    if op.seen is not None:
        check_effort(schema.root, op.seen)
        seen, typed = concealed(op.seen, markings)
        # `seen_at` comes with masks for values that the page showed, but wasn't allowed to store.
        masks_match = op.seen_at is None or op.seen_at >= notes.get("markedAt", 0)
        review = _compare(schema, seen, data, masks_match=masks_match)
        for field in review.keys() - set(touched):
            if value_of(data, field) is False:  # A default, which looks like the unticked box.
                del review[field]
        if typed and not review:
            data = _with_typed_secrets(tx, schema, data, typed)
            records.note_marked_edit(tx, op.form_id)
    counted = data if op.seen is None else named(schema.shape, data)
    assessment = Judgement(tx, form, notes, schema, counted)

    new = with_review(reviewed(form, assessment, [*touched, *assessment.errors], {}), review)
    # The backend's answer was to the attempt before this one.
    new["submission"] = {"attempts": form["submission"]["attempts"] + 1, "lastAttempt": tx.now}
    if not (faults := [*(assessment.errors | review)]):
        new["status"], data = "submitted", assessment.submitted
    new["data"] = secrets.hide(tx, op.form_id, data, markings, notes)
    ids = RowIds(form, tx.seq)
    ids.replace("", form["data"], new["data"], in_place=True)
    record(tx, form, ids.put_in(new))
    records.keep_refusals(tx, op.form_id, notes, ())
    records.note_write(tx, notes, ())
    tx.report_interaction()
    if faults:
        return "form-rejected", {"formId": op.form_id, "fields": faults}
    return "form-submitted", {"formId": op.form_id}


def _with_typed_secrets(
    tx: Transaction, schema: Schema, data: dict[str, Any], typed: Held
) -> dict[str, Any]:
    """A secret that the page shows is written, as comparing it would confirm a guess."""
    draft = Draft(data)
    for text, value in typed.items():
        path = orjson.loads(text)
        if (old := lookup(data, path)) is not None:
            draft.apply(("set", path, with_masked_parts(value, old)))
    whole: dict[str, Any] = draft.value
    if tx.is_user:
        read_only.check_unchanged(schema, data, whole)
    return whole


def _compare(
    schema: Schema, seen: dict[str, Any], data: dict[str, Any], *, masks_match: bool
) -> dict[str, Review]:
    """The fields where the answers aren't those that the person saw."""
    given = answered(named(schema.shape, data)) or {}
    answers = applicable(schema, given, check_effort(schema.root, given))
    return {
        field: "unused"
        if value_of(given, field) is not None and value_of(answers, field) is None
        else "changed"
        for field in differences(
            answered(named(schema.shape, seen)), answers, masks_match=masks_match
        )
    }


def _check_same_answers(form: Form, op: FormSubmit) -> None:
    if op.seen is not None:
        seen, data = (without_blank_rows(answered(each)) for each in (op.seen, form["data"]))
        changed = differences(seen, data, masks_match=True)
        if any(
            not is_unticked(value_of(seen, field)) or value_of(data, field) for field in changed
        ):
            problem = f"The form {quote(form['id'])} was already submitted, with other answers."
            raise SessionwireError("conflict", problem)


def complete(tx: Transaction, op: FormComplete) -> NewEvent | None:
    tx.ignores_limits = True
    form, notes = records.find(tx, op.form_id)
    if form["status"] == "completed":
        return None
    new = with_review({**form, "status": "completed", "completedAt": tx.now}, {})
    if not _lost_its_secrets(form, notes):
        schema, data = records.schema_of(form, notes), secrets.whole_data(form, notes)
        new = reviewed(new, best_findings(form, schema, data), form["validation"]["touched"], {})
    new["submission"] = _answered(form["submission"], True, op.result)
    if not form["submission"]["attempts"]:
        new["submission"] |= {"attempts": 1, "lastAttempt": tx.now}
    record(tx, form, new)
    tx.set(
        ("context", "business", "lastFormSubmitted"),
        {"formId": op.form_id, "formType": form["formType"], "completedAt": tx.now},
    )
    records.file(tx, {**new, "lastUpdatedAt": tx.now}, notes["marks"], tx.seq)
    records.note_write(tx, notes, ())
    show_completed(tx, op.form_id, secrets.discard(tx, notes))
    return "form-completed", {"formId": op.form_id}


def reopen_after_failed_job(tx: Transaction, job: Job) -> NewEvent | None:
    seqs = {other["seq"] for other in tx.internal["jobs"] if other["name"] == job["name"]}
    submits = {
        row.rank: row.value["data"]["formId"]
        for row in tx.get_rows(RowRange("job", after=job["seq"] - 1))
        if row.rank in seqs
    }
    form_id = submits.pop(job["seq"], "")
    form = tx.state["forms"].get(form_id)
    was_submitted_again = form_id in submits.values()
    if not form or form["status"] != "submitted" or was_submitted_again:
        return None
    error = "Something went wrong, and the form was not processed. Submit it again."
    return fail(tx, FormFail(form_id, {"": error}))


def fail(tx: Transaction, op: FormFail) -> NewEvent | None:
    tx.ignores_limits = True
    form, notes = records.find(tx, op.form_id)
    if form["status"] == "completed":
        problem = f"The form {quote(op.form_id)} is completed, so it can't fail any more."
        raise SessionwireError("conflict", f"{problem} To open it again, start it with reset.")
    refusals = op.errors or {}
    new: Form = {**form, "status": "open"}
    if _lost_its_secrets(form, notes):
        lost = map(secrets.field_at, mask_paths(form["data"]))
        new = with_review(secrets.unmasked(new), dict.fromkeys(lost, "cleared"))
    findings = best_judgement(tx, new, notes, records.schema_of(form, notes))
    new = reviewed(new, findings, new["validation"]["touched"], refusals)
    new["submission"] = _answered(form["submission"], False, op.result)
    records.keep_refusals(tx, op.form_id, notes, refusals)
    if not record(tx, form, new):
        return None
    records.note_write(tx, notes, ())
    return "form-failed", {"formId": op.form_id}


def _lost_its_secrets(form: Form, notes: Notes) -> bool:
    """A submitted form keeps its masks through a timeout, and in a copy."""
    is_submitted = form["status"] == "submitted"
    return is_submitted and not notes.get("secrets") and bool(mask_paths(form["data"]))


def _answered(submission: Submission, success: bool, result: Any) -> Submission:
    new: Submission = {**submission, "success": success, "result": result}
    if result is None:
        del new["result"]
    return new
