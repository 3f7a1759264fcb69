"""The ops that change an open form's draft."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormChoose, FormInsert, FormKeep, FormRemove, FormSet, FormStep
from sessionwire.protocol.patch import Draft, Step, lookup
from sessionwire.protocol.values import check_value, same

from .. import records
from ..data.fields import is_at_or_inside, is_inside, join, parents, without_row
from ..data.rows import RowIds
from ..data.values import value_at, without_empty, without_nulls
from ..records import FormRecord, Transaction
from ..schema.compiler import Schema
from ..sensitive.marks import marks_under, redact
from ..sensitive.masks import (
    by_field,
    lookup_masked,
    mask_paths,
    mask_secrets,
    masked_step,
    resolve_masks,
    without_masks,
)
from ..validation import messages, read_only
from ..validation.answers import Answers
from ..validation.defaults import with_defaults
from ..validation.progress import completion, with_review, with_validation
from ..validation.results import ValidationResult, validate_field
from .locations import Location, RowRemoved, locate, unknown_field

_NESTED = (dict, list)


def set_field(tx: Transaction, op: FormSet) -> NewEvent | None:
    record = _find_open(tx, op.form_id)
    schema = record.schema
    if op.field in schema.independent_fields and _can_validate_alone(record, schema, op):
        return _set_alone(record, schema, op.field, op.value)

    location = _locate(record, op.field)
    path, shown, secret_marks = location.path, record.form["data"], record.secret_marks
    if not location.shape and op.value is not None:
        raise unknown_field(op.field)
    value = _checked(tx, op.field, op.value, len(path))
    new_secrets: Collection[str] = ()
    if secret_marks:
        new_secrets = by_field(mask_secrets(without_masks(value), secret_marks, path)[1])
        value = resolve_masks(value, lookup_masked(shown, path), location.value)
    step, ids = None, RowIds(record.form, tx.seq)
    # A secret always counts as a change, or the result would confirm a correct guess.
    if new_secrets or not same(location.value, value):
        step = location.write_step(value)
        ids.replace(location.name, lookup(shown, path), mask_secrets(value, secret_marks, path)[0])
        if any(marks_under(record.all_marks, path)):
            record.save_marked_edit()
    field = location.field
    return _apply(record, location, step, ids, field, written=field, new_secrets=new_secrets)


def _can_validate_alone(record: FormRecord, schema: Schema, op: FormSet) -> bool:
    """Whether `_set_alone` would leave the form just as validating all of it would."""
    form, meta, field, value = record.form, record.meta, op.field, op.value
    has_secrets = schema.secret_marks or "secretMarks" in meta
    return (
        not record.model()  # A model's validators may read any field.
        and not (has_secrets and any(marks_under(record.secret_marks, [field])))
        and not (meta["refused"] or "review" in form)
        # A scrub may have emptied `requiredFields`, which only a full validation restores.
        and not (schema.required and not form["progress"]["requiredFields"])
        and type(value) not in _NESTED
        and type(form["data"].get(field)) not in _NESTED
        and not (schema.has_defaults and without_empty(value) is None)
    )


def _set_alone(record: FormRecord, schema: Schema, field: str, value: Any) -> NewEvent | None:
    """The fast path for a keystroke: validate one field, and adjust the progress."""
    tx, form, form_id = record.tx, record.form, record.id
    validation, progress = form["validation"], form["progress"]
    is_changed = not same(form["data"].get(field), value)
    if field not in validation["touched"]:
        tx.add(("forms", form_id, "validation", "touched"), field)
    elif not is_changed:
        return None
    if is_changed:
        _set_or_delete(tx, ("forms", form_id, "data", field), value)
    tx.set(("forms", form_id, "lastUpdatedAt"), tx.now)
    if (marks := record.meta["marks"]) and any(marks_under(marks, [field])):
        records.request_scrub(tx)
        record.save_marked_edit()

    answer = without_empty(value)
    error, warning = validate_field(schema, field, answer)
    if error != validation["errors"].get(field):
        _set_or_delete(tx, ("forms", form_id, "validation", "errors", field), error)
    if warning != validation["warnings"].get(field):
        _set_or_delete(tx, ("forms", form_id, "validation", "warnings", field), warning)

    completed = progress["completedFields"]
    is_complete = answer is not None and error is None
    if is_complete == (field in completed):
        tx.keeps_summary = True
        return _progress_event(form_id, field, progress["completion"])
    if is_complete:
        tx.add(("forms", form_id, "progress", "completedFields"), field)
    else:
        tx.delete(("forms", form_id, "progress", "completedFields", completed.index(field)))
    counted = progress["requiredFields"] or schema.independent_fields
    percent = completion(counted, {field} ^ set(completed))
    if percent != progress["completion"]:
        tx.set(("forms", form_id, "progress", "completion"), percent)
    else:
        tx.keeps_summary = True
    return _progress_event(form_id, field, percent)


def _set_or_delete(tx: Transaction, path: tuple[str, ...], value: Any) -> None:
    tx.patch.append(("del", path) if value is None else ("set", path, value))


def insert_row(tx: Transaction, op: FormInsert) -> NewEvent | None:
    record = _find_open(tx, op.form_id)
    location, ids = _locate_list(record, op.field), RowIds(record.form, tx.seq)
    path, field, rows = location.path, location.field, location.value
    if op.row_id in ids.of(location.name, rows):
        return None
    [row] = _checked(tx, op.field, [op.value], len(path))
    if record.secret_marks:
        row = without_masks(row)
    if any(redact(row, marks) != row for marks in marks_under(record.all_marks, (*path, 0))):
        record.save_marked_edit()
    if type(rows) is list:
        step: Step = ("add", path, row)
        written = join(field, len(rows))
    else:
        step, written = location.write_step([row]), join(field, 0)
    ids.insert(location.name, rows, op.row_id)
    return _apply(record, location, step, ids, field, written=written)


def choose(tx: Transaction, op: FormChoose) -> NewEvent | None:
    record = _find_open(tx, op.form_id)
    location = _locate_list(record, op.field)
    if mask_paths(lookup_masked(record.form["data"], location.path)):
        raise SessionwireError("invalid", f"{quote(op.field)} holds secrets. Use form.set.")
    old = location.value if type(location.value) is list else []
    new = [value for value in old if not same(value, op.value)]
    if op.chosen and len(new) < len(old):
        return None
    if op.chosen:
        later = set(map(orjson.dumps, op.before or ()))
        positions = (number for number, value in enumerate(new) if orjson.dumps(value) in later)
        new.insert(next(positions, len(new)), op.value)
    return set_field(tx, FormSet(op.form_id, op.field, new))


def remove_row(tx: Transaction, op: FormRemove) -> NewEvent | None:
    record = _find_open(tx, op.form_id)
    try:
        location = _locate(record, op.field)
    except RowRemoved:
        return None
    *list_path, row = location.path
    if not isinstance(row, int):
        problem = f'{quote(op.field)} is not a row, such as "drivers.0".'
        raise SessionwireError("invalid", f"{problem} To remove a value, set it to null.")
    rows, ids = parents(location.field)[-1], RowIds(record.form, tx.seq)
    ids.remove(parents(location.name)[-1], lookup(record.data, list_path), row)
    if True in marks_under(record.all_marks, location.path):
        record.save_marked_edit()  # One mask may stand for the whole list.
    renamed = partial(without_row, rows=rows, removed=row)
    return _apply(record, location, ("del", location.path), ids, rows, renamed=renamed)


def keep(tx: Transaction, op: FormKeep) -> NewEvent:
    progress = records.find(tx, op.form_id).form["progress"]
    tx.keeps_summary = True
    tx.set(("forms", op.form_id, "lastUpdatedAt"), tx.now)
    return "form-progress", {"formId": op.form_id, "completion": progress["completion"]}


def go_to_step(tx: Transaction, op: FormStep) -> NewEvent | None:
    record = _find_open(tx, op.form_id)
    progress = record.form["progress"]
    if not 1 <= op.step <= progress["totalSteps"]:
        problem = f'"step" is {op.step}, but must be from 1 to {progress["totalSteps"]}.'
        raise SessionwireError("invalid", problem)
    if not record.update({**record.form, "progress": {**progress, "currentStep": op.step}}):
        return None
    tx.keeps_summary = True
    return "form-progress", {"formId": op.form_id, "completion": progress["completion"]}


def _apply(
    record: FormRecord,
    location: Location,
    step: Step | None,
    ids: RowIds,
    edited: str,
    *,
    written: str | None = None,
    renamed: Callable[[str], str | None] = str,
    new_secrets: Collection[str] = (),
) -> NewEvent | None:
    """Apply a step to the data, and validate the whole form.

    `edited` is the field that the op touches, and `written` the one that gets a new value.
    `renamed` gives each field's new name, or None if it is gone.
    """
    tx, form, schema = record.tx, record.form, record.schema
    draft = Draft(record.data)
    if step:
        draft.apply(step)
    if tx.is_limited:
        read_only.check_unchanged(schema, record.data, draft.value)
    touched = [new for old in form["validation"]["touched"] if (new := renamed(old)) is not None]
    review = {
        new: reason
        for old, reason in form.get("review", {}).items()
        if (new := renamed(old)) is not None
        and not (step and written and is_at_or_inside(written, new))
    }
    answers = with_defaults(schema, draft.value, [*touched, edited, *review])
    data, result = answers.data, record.validate(answers)
    if step and written:
        touched = _touched_after_write(touched, written, result, answers)
    # Nobody edits an object itself, so a model's error about one shows with an edit inside it.
    touched += [
        field
        for field in ("", *parents(edited))
        if result.model_errors.get(field) not in (None, messages.MODEL_CRASHED)
    ]
    backend_errors = {
        new: text
        for old, text in _backend_errors(record).items()
        if (new := renamed(old)) is not None
        and (not old or same(value_at(record.data, old), value_at(data, new)))
        and not any(is_at_or_inside(new, field) or is_inside(field, new) for field in new_secrets)
    }
    new_form = with_validation(form, result, [*touched, edited], backend_errors)
    new_form = with_review(ids.saved_in(new_form), review)

    added_defaults, masked = data is not draft.value, data
    if record.secret_marks and (step or added_defaults):
        masked = record.save_secrets(data)
    if added_defaults:
        new_form["data"] = masked
        record.request_scrub_if_marked()
    elif step:
        step = masked_step(step, form["data"], masked) if record.secret_marks else step
        tx.patch.append((step[0], ("forms", record.id, "data", *step[1]), *step[2:]))
    # A new secret has the same mask as the old one, but other tabs still need an event.
    if not record.update(new_form) and not new_secrets:
        return None
    record.save_backend_errors(backend_errors)
    record.request_scrub_if_marked(location.path)
    percent = new_form["progress"]["completion"]
    tx.keeps_summary = percent == form["progress"]["completion"]
    return _progress_event(record.id, location.field, percent)


def _backend_errors(record: FormRecord) -> dict[str, str]:
    """An import runs no model, so it stores a model's errors as the backend's. Leave those out."""
    errors = record.backend_errors
    if not (errors and record.model()):
        return errors
    from_model = record.validate(Answers(record.schema, record.data)).model_errors
    return {field: text for field, text in errors.items() if text != from_model.get(field)}


def _touched_after_write(
    touched: list[str], written: str, result: ValidationResult, answers: Answers
) -> list[str]:
    """Writing an object or a list touches the invalid answers in it, but not the missing ones."""
    failing = result.errors | result.warnings
    kept = [field for field in touched if field in failing or not is_inside(field, written)]
    return kept + [
        field
        for field in failing
        if is_at_or_inside(field, written)
        and without_empty(value_at(answers.applicable, field)) is not None
    ]


def _find_open(tx: Transaction, form_id: str) -> FormRecord:
    record = records.find(tx, form_id)
    if (status := record.form["status"]) != "open":
        problem = f"The form {quote(form_id)} is {status}; only an open one can be edited."
        raise SessionwireError("conflict", problem)
    return record


def _locate(record: FormRecord, field: str) -> Location:
    max_depth = record.tx.settings.max_depth
    return locate(record.schema.shape, record.data, RowIds(record.form), field, max_depth)


def _locate_list(record: FormRecord, field: str) -> Location:
    location = _locate(record, field)
    if not (location.shape and location.shape.has_rows):
        problem = f"{quote(field)} is not a list in the form's schema. Use form.set."
        raise SessionwireError("invalid", problem)
    return location


def _checked(tx: Transaction, field: str, value: Any, depth: int) -> Any:
    """The levels above a field count towards the nesting of its value."""
    check_value(field, value, tx.settings.max_depth - depth, tx.settings.max_depth)
    return without_nulls(value)


def _progress_event(form_id: str, field: str, percent: int) -> NewEvent:
    return "form-progress", {"formId": form_id, "field": field, "completion": percent}
