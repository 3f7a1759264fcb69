"""Submitting a form, the backend's answer to it, and its clean-up once it is completed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel import jobs, queues
from sessionwire.kernel.feature import NewEvent, Timer
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormComplete, FormFail, FormSubmit
from sessionwire.protocol.patch import lookup
from sessionwire.protocol.state import Form, Review, Submission
from sessionwire.protocol.values import same
from sessionwire.records import RowRange

from .. import records
from ..data.fields import join
from ..data.rows import RowIds
from ..data.values import is_unticked, value_at, without_blank_rows, without_empty
from ..records import FormRecord, Transaction
from ..schema.shapes import without_unknown_fields
from ..sensitive.masks import (
    Secrets,
    is_mask,
    mask_paths,
    mask_secrets,
    masked_fields,
    with_secrets,
    without_masked_answers,
)
from ..validation import read_only
from ..validation.answers import Answers
from ..validation.defaults import fields_without_default, with_defaults
from ..validation.limits import count_checks
from ..validation.progress import with_review, with_validation
from .schema_choice import check_schema_still_allowed


def submit(tx: Transaction, op: FormSubmit) -> NewEvent | None:
    record = records.find(tx, op.form_id)
    form = record.form
    if form["status"] != "open":
        if op.seen is not None:
            _check_same_answers(form, op.seen)
        return None
    check_schema_still_allowed(tx, form)
    answers = with_defaults(record.schema, record.data, fields_without_default(form))
    data = answers.data
    review: dict[str, Review] = {}
    if op.seen is not None:
        count_checks(record.schema.root, op.seen)
        seen, typed_secrets = mask_secrets(op.seen, record.secret_marks)
        review = _changes_since_seen(record, seen, op.seen_at, data)
        if typed_secrets and not review:
            data = _with_typed_secrets(record, data, typed_secrets)
        answers = Answers(record.schema, without_unknown_fields(record.schema.shape, data))
    result = record.validate(answers)

    touched = [*form["validation"]["touched"], *result.errors]
    new = with_review(with_validation(form, result, touched, {}), review)
    # This drops `success` and `result`, which were about the previous attempt.
    new["submission"] = {"attempts": form["submission"]["attempts"] + 1, "lastAttempt": tx.now}
    if not (failing := [*(result.errors | review)]):
        new["status"], data = "submitted", result.submitted
    new["data"] = record.save_secrets(data)
    ids = RowIds(form, tx.seq)
    ids.replace("", form["data"], new["data"], in_place=True)
    record.update(ids.saved_in(new))
    record.save_backend_errors(())
    record.request_scrub_if_marked()
    tx.report_interaction()
    if failing:
        return "form-rejected", {"formId": op.form_id, "fields": failing}
    return "form-submitted", {"formId": op.form_id}


def _changes_since_seen(
    record: FormRecord, seen: dict[str, Any], seen_at: int | None, data: dict[str, Any]
) -> dict[str, Review]:
    """The fields whose answers aren't those that the person saw."""
    shape, touched = record.schema.shape, set(record.form["validation"]["touched"])
    given = without_empty(without_unknown_fields(shape, data)) or {}
    applicable = Answers(record.schema, given).applicable
    seen = without_empty(without_unknown_fields(shape, seen))
    # `seen_at` comes with masks for values that the page showed, but wasn't allowed to store.
    masks_match = seen_at is None or seen_at >= record.meta.get("markedAt", 0)
    return {
        field: "unused"
        if value_at(given, field) is not None and value_at(applicable, field) is None
        else "changed"
        for field in _differences(seen, applicable, masks_match=masks_match)
        # An untouched false is a default, which looks the same as an unticked box.
        if field in touched or value_at(data, field) is not False
    }


def _check_same_answers(form: Form, seen: Any) -> None:
    seen, data = (without_blank_rows(without_empty(each)) for each in (seen, form["data"]))
    for field in _differences(seen, data, masks_match=True):
        if not is_unticked(value_at(seen, field)) or value_at(data, field):
            problem = f"The form {quote(form['id'])} was already submitted, with other answers."
            raise SessionwireError("conflict", problem)


def _differences(seen: Any, answers: Any, field: str = "", *, masks_match: bool) -> Iterator[str]:
    """A mask in `seen` stands for an answer that the page couldn't show."""
    if is_mask(seen):
        if not masks_match or without_empty(answers) is None:
            yield field
    elif type(answers) is dict and is_mask(answers):
        yield from [field] if without_empty(seen) is None else []
    elif {type(seen), type(answers)} <= {dict, type(None)}:
        seen, answers = seen or {}, answers or {}
        for key in seen | answers:
            inner = seen.get(key), answers.get(key), join(field, key)
            yield from _differences(*inner, masks_match=masks_match)
    elif type(seen) is type(answers) is list and len(seen) == len(answers):
        for number, rows in enumerate(zip(seen, answers, strict=True)):
            yield from _differences(*rows, join(field, number), masks_match=masks_match)
    elif not same(without_empty(seen), without_empty(answers)):
        yield field


def _with_typed_secrets(record: FormRecord, data: dict[str, Any], typed: Secrets) -> dict[str, Any]:
    """A secret in `seen` is written rather than compared, since comparing would confirm a guess."""
    merged = {
        path: _merged(value, old)
        for path, value in typed.items()
        if (old := lookup(data, orjson.loads(path))) is not None
    }
    new = with_secrets(data, merged)
    if record.tx.is_limited:
        read_only.check_unchanged(record.schema, data, new)
    record.save_marked_edit()
    return new


def _merged(typed: Any, old: Any) -> Any:
    """A secret object that was only partly retyped arrives as a mask with those parts added."""
    if type(typed) is not dict:
        return typed
    parts = {key: _merged(item, lookup(old, [key])) for key, item in typed.items()}
    parts.pop("$secret", None)
    return old | parts if type(old) is dict else parts


def complete(tx: Transaction, op: FormComplete) -> NewEvent | None:
    tx.ignores_limits = True
    record = records.find(tx, op.form_id)
    form = record.form
    if form["status"] == "completed":
        return None
    new = with_review({**form, "status": "completed", "completedAt": tx.now}, {})
    if not _has_lost_secrets(record):
        result = record.try_validate(use_model=False)
        new = with_validation(new, result, form["validation"]["touched"], {})
    new["submission"] = _with_outcome(form["submission"], True, op.result)
    if not form["submission"]["attempts"]:
        new["submission"] |= {"attempts": 1, "lastAttempt": tx.now}
    record.update(new)
    last = {"formId": op.form_id, "formType": form["formType"], "completedAt": tx.now}
    tx.set(("context", "business", "lastFormSubmitted"), last)
    records.archive(tx, {**new, "lastUpdatedAt": tx.now}, record.meta["marks"], tx.seq)
    record.request_scrub_if_marked()
    record.save_completed(record.discard_secrets())
    return "form-completed", {"formId": op.form_id}


def fail(tx: Transaction, op: FormFail) -> NewEvent | None:
    tx.ignores_limits = True
    record = records.find(tx, op.form_id)
    form, errors = record.form, op.errors or {}
    if form["status"] == "completed":
        problem = f"The form {quote(op.form_id)} is completed, so it can't fail any more."
        raise SessionwireError("conflict", f"{problem} To open it again, start it with reset.")
    new: Form = {**form, "status": "open"}
    if _has_lost_secrets(record):
        lost = masked_fields(form["data"])
        new = with_review(without_masked_answers(new), dict.fromkeys(lost, "cleared"))
    result = FormRecord(tx, new, record.meta).try_validate(use_model=True)
    new = with_validation(new, result, new["validation"]["touched"], errors)
    new["submission"] = _with_outcome(form["submission"], False, op.result)
    record.save_backend_errors(errors)
    if not record.update(new):
        return None
    record.request_scrub_if_marked()
    return "form-failed", {"formId": op.form_id}


def reopen_after_failed_job(tx: Transaction, job: Job) -> NewEvent | None:
    seqs = {other["seq"] for other in queues.all_jobs(tx.internal) if other["name"] == job["name"]}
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


def _has_lost_secrets(record: FormRecord) -> bool:
    """A submitted form keeps its masks, but not its secrets, after a timeout and in a copy."""
    is_submitted = record.form["status"] == "submitted"
    return is_submitted and not record.meta.get("secrets") and bool(mask_paths(record.form["data"]))


def _with_outcome(submission: Submission, success: bool, result: Any) -> Submission:
    new: Submission = {**submission, "success": success, "result": result}
    if result is None:
        del new["result"]
    return new


def clean_up_timers(tx: Transaction) -> Iterator[Timer]:
    for form_id, meta in records.all_meta(tx).items():
        if "shownAt" in meta:
            deadline = jobs.values_needed_until(tx, meta["shownAt"] + tx.settings.form_ttl)
            yield Timer(deadline, partial(_clean_up, form_id))


def _clean_up(form_id: str, tx: Transaction) -> NewEvent:
    records.find(tx, form_id).delete()  # The archive has had the form since it was completed.
    return "form-cleaned-up", {"formId": form_id}
