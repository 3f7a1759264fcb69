"""`form.start` and `form.reset`: creating a form, or starting it again under a new schema."""

from typing import Any

from sessionwire.kernel import jobs
from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormReset, FormStart
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .. import records
from ..data.diffs import difference
from ..data.fields import join
from ..data.rows import RowIds
from ..data.values import deep_copy, json_size, without_nulls
from ..records import FormMeta, FormRecord, Transaction, new_meta, registered_forms
from ..schema.compiler import Schema, compile_schema, digest_of
from ..schema.shapes import without_unknown_fields
from ..sensitive.marks import Marks, redact, schema_of_others, without_marked
from ..sensitive.masks import mask_paths, mask_secrets, without_masked_answers, without_masks
from ..validation import read_only
from ..validation.defaults import fields_without_default, with_defaults
from ..validation.limits import count_checks
from ..validation.progress import with_validation
from . import schema_choice
from .locations import unknown_field

_MAX_MARK_SETS = 100


def start(tx: Transaction, op: FormStart) -> NewEvent | None:
    old, is_live = records.find_latest(tx, op.form_id), op.form_id in tx.state["forms"]
    earlier = old.form if old else None
    if earlier:
        _check_restart(tx, op, earlier)
    chosen = schema_choice.choose(tx, op, earlier)
    schema_choice.save_owner(tx, op, earlier)
    source = schema_choice.normalize(chosen, earlier)
    if old and is_live and not op.reset and _is_up_to_date(old, source):
        return None
    if not is_live and len(tx.state["forms"]) >= tx.settings.max_forms:
        problem = f"A session holds at most {tx.settings.max_forms} forms."
        raise SessionwireError("too_large", f"{problem} Complete some, or reuse a formId.")

    digest = digest_of(source)
    schema = compile_schema(digest, source, schema_choice.origin_of(tx, op, chosen, earlier))
    marks = _add_mark_set(tx, old.meta["marks"] if old else [], schema.sensitive_marks)
    secret_marks = _add_mark_set(tx, old.secret_marks, schema.secret_marks) if old else []
    has_new_marks = old and _protect_stored_copies(old, marks, secret_marks)

    if not old or op.reset:
        if old:
            tx.retract()
        data = _starting_data(tx, op, schema, old)
        _open(tx, op, source, schema, new_meta(digest, marks), data)
    elif not is_live:
        masked = mask_secrets(old.form["data"], secret_marks)[0]
        tx.set(("forms", old.id), {**old.form, "data": masked})
        old.save_completed(new_meta(old.meta["digest"], marks, secret_marks))
        schema = old.schema
    elif old.form["status"] == "open":
        is_from_user = (
            tx.is_limited and chosen is op.schema and not same(chosen, old.form["schema"])
        )
        new = FormRecord(tx, old.form, new_meta(digest, marks, secret_marks), schema)
        # With a schema of their own, a user could ask the validator anything about a secret.
        _change_schema(old, new, source, keep_secrets=not is_from_user)
    elif has_new_marks:
        # Clients may see no change, but only an event starts the timeout that scrubs the values.
        _mark_submitted(old, marks, secret_marks)
        schema = old.schema
    else:
        return None
    _publish_marks(tx, op.form_id, marks, schema)
    return "form-started", {"formId": op.form_id}


def reset(tx: Transaction, op: FormReset) -> NewEvent | None:
    old = records.find(tx, op.form_id)
    schema, meta = old.schema, old.meta
    restart = FormStart(old.id, old.form["formType"], reset=True)
    _check_restart(tx, restart, old.form)
    tx.retract()
    data = without_unknown_fields(schema.shape, meta.get("start", {}))
    data = read_only.strip(schema.shape, data)
    # A completed form still has the masks of the secrets that it has lost.
    data = read_only.carry_over(schema, without_masks(old.data), data)
    fresh = new_meta(meta["digest"], meta["marks"])
    _open(tx, restart, old.form["schema"], schema, fresh, deep_copy(data))
    _publish_marks(tx, old.id, meta["marks"], schema)
    return "form-started", {"formId": op.form_id}


def _publish_marks(tx: Transaction, form_id: str, marks: list[Marks], schema: Schema) -> None:
    if others := schema_of_others(marks, schema.sensitive_marks):
        tx.set(("forms", form_id, "alsoSensitive"), others)


def _check_restart(tx: Transaction, op: FormStart, earlier: Form) -> None:
    form = f"The form {quote(op.form_id)}"
    if op.form_type != earlier["formType"]:
        problem = f"{form} has the formType {quote(earlier['formType'])}."
        raise SessionwireError("conflict", f"{problem} Use that, or another formId.")
    if op.reset and tx.is_limited and earlier["status"] == "submitted":
        problem = f"{form} is submitted, and can't be reset until the backend has answered."
        raise SessionwireError("conflict", problem)


def _is_up_to_date(record: FormRecord, source: dict[str, Any]) -> bool:
    """A form that was stored or imported may have the right schema, but lack its defaults."""
    form = record.form
    if not same(source, form["schema"]):
        return False
    return form["status"] != "open" or (
        with_defaults(record.schema, record.data, fields_without_default(form)).data is record.data
    )


def _starting_data(
    tx: Transaction, op: FormStart, schema: Schema, old: FormRecord | None
) -> dict[str, Any]:
    data: dict[str, Any] = without_nulls(op.data or {})
    count_checks(schema.root, data)  # Looking up the names can run patterns.
    for name in data:
        if not schema.shape.child(name):
            raise unknown_field(join("", name), schema.shape)
    if schema.secret_marks:
        data = without_masks(data) or {}
    is_own_schema = not old or schema_choice.has_user_schema(tx, op.form_id)
    if tx.is_limited and (op.form_type in registered_forms(tx) or not is_own_schema):
        kept = read_only.carry_over(schema, without_masks(old.form["data"]) if old else {}, {})
        data = read_only.carry_over(schema, deep_copy(kept), data)
        read_only.check_unchanged(schema, kept, data)
        if old:  # Read-only secrets are added after the check, which would confirm a guess.
            data = read_only.carry_over(schema, deep_copy(without_masks(old.data)), data)
    return data


def _open(
    tx: Transaction,
    op: FormStart,
    source: dict[str, Any],
    schema: Schema,
    meta: FormMeta,
    data: dict[str, Any],
) -> None:
    """Put a new open form in the state, in place of any form with its id."""
    if start := without_marked(data, [schema.secret_marks]):
        meta["start"] = deep_copy(start)
    answers = with_defaults(schema, data, ())
    if answers.data and any(redact(answers.data, marks) != answers.data for marks in meta["marks"]):
        records.request_scrub(tx)
    if replaced := tx.state["forms"].get(op.form_id):
        records.find(tx, op.form_id).discard_secrets()
        if meta["marks"] or schema.secret_marks:
            meta["markedAt"] = tx.seq
    form: Form = {
        "id": op.form_id,
        "formType": op.form_type,
        "schema": source,
        "status": "open",
        "startedAt": tx.now,
        "lastUpdatedAt": tx.now,
        "data": {},
        "validation": {"errors": {}, "warnings": {}, "touched": []},
        "progress": {
            "requiredFields": [],
            "completedFields": [],
            "completion": 0,
            "currentStep": 1,
            "totalSteps": schema.total_steps,
        },
        "submission": {"attempts": 0},
    }
    record = FormRecord(tx, form, meta, schema)
    record.save_meta(meta)
    form["data"] = record.save_secrets(answers.data)
    if replaced:  # New row ids, so that a late edit to a row of the old form finds no row.
        ids = RowIds(replaced, tx.seq)
        ids.replace("", replaced["data"], form["data"])
        form = ids.saved_in(form)
    tx.set(("forms", op.form_id), with_validation(form, record.validate(answers), (), {}))


def _change_schema(
    old: FormRecord, new: FormRecord, source: dict[str, Any], *, keep_secrets: bool
) -> None:
    """Keep an open form's draft, and validate it against the schema of `new`."""
    meta, form, data = new.meta, old.form, old.data
    meta["refused"] = list(old.meta["refused"])
    if "secrets" in old.meta:
        meta["secrets"] = {}
        if not keep_secrets:
            form = without_masked_answers(form)
            data = form["data"]
    if "start" in old.meta:
        meta["start"] = without_marked(old.meta["start"], new.secret_marks)
    if "markedAt" in old.meta:
        meta["markedAt"] = old.meta["markedAt"]
    new.save_meta(meta)
    new.request_scrub_if_marked()
    answers = with_defaults(new.schema, data, fields_without_default(form))
    touched = form["validation"]["touched"]
    form = with_validation(form, new.validate(answers), touched, old.backend_errors)
    form["data"] = new.save_secrets(answers.data)
    progress = form["progress"]
    progress["totalSteps"] = new.schema.total_steps
    progress["currentStep"] = min(progress["currentStep"], progress["totalSteps"])
    # Replace the schema rather than patch it: the cached old schema still points into it.
    new.tx.set(("forms", new.id, "schema"), source)
    old.update(form)


def _add_mark_set(tx: Transaction, mark_sets: list[Marks], marks: Marks) -> list[Marks]:
    if not marks or marks in mark_sets:
        return mark_sets
    mark_sets = [*mark_sets, marks]
    if len(mark_sets) > _MAX_MARK_SETS or json_size(mark_sets) > tx.settings.max_op_bytes:
        problem = "This form has had too many x-sensitive or x-secret fields to remember."
        raise SessionwireError("too_large", f"{problem} Mark whole objects, or use a new formId.")
    return mark_sets


def _protect_stored_copies(old: FormRecord, marks: list[Marks], secret_marks: list[Marks]) -> bool:
    """Apply new marks to the log, waiting jobs and the archive. Returns whether there are any."""
    tx = old.tx
    more_sensitive, more_secret = marks != old.meta["marks"], secret_marks != old.secret_marks
    if not (more_sensitive or more_secret):
        return False
    if more_sensitive:  # Even a value that has left the form may still be in the log.
        records.request_scrub(tx)
    if more_secret:
        tx.scrubs = True
        jobs.rewrite_events(tx, scrubbed=True)
    if row := tx.get_row("form", old.id):
        form: Form = row.value["form"]
        if more_secret:
            form["data"] = mask_secrets(form["data"], secret_marks)[0]
        records.archive(tx, form, marks, row.rank)
    return True


def _mark_submitted(old: FormRecord, marks: list[Marks], secret_marks: list[Marks]) -> None:
    """A submitted or completed form keeps its schema, and takes only the new marks."""
    meta = records.without_marked_start(old.meta, secret_marks)
    new = FormRecord(old.tx, old.form, {**meta, "marks": marks, "secretMarks": secret_marks})
    new.save_meta(new.meta)
    # Keep a submitted form's secrets for the backend to read, unless some are lost already.
    if old.form["status"] == "submitted" and not mask_paths(old.data):
        masked = new.save_secrets(old.data)
    else:
        masked = mask_secrets(old.data, secret_marks)[0]
    old.tx.patch += difference(("forms", old.id, "data"), old.form["data"], masked)
