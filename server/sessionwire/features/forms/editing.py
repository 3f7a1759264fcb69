"""The ops that change an open form's draft."""

from collections.abc import Collection
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormChoose, FormInsert, FormKeep, FormRemove, FormSet, FormStep
from sessionwire.protocol.patch import Step, lookup
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import check_value, same

from . import records, secrets
from .answers import answered, without_nulls
from .changes import record
from .judging import model_of
from .keystrokes import set_standalone
from .locating import Place, RowRemoved, locate, unknown_field
from .masks import concealed, mask_paths, sent_back, shown_at, without_masks
from .paths import join, parents, without_row
from .records import Notes
from .revising import revise
from .rows import RowIds
from .sensitive import marks_at, redacted
from .transaction import Transaction

_NESTED = (dict, list)


def set_field(tx: Transaction, op: FormSet) -> NewEvent | None:
    form, notes = _open_form(tx, op.form_id)
    schema = records.schema_of(form, notes)
    markings = secrets.markings_of(schema, notes)
    if (
        op.field in schema.standalone
        and not model_of(tx, form)  # Its validators may read any field.
        and not (markings and any(marks_at(marks, [op.field]) for marks in markings))
        and not (notes["refused"] or "review" in form)
        and (form["progress"]["requiredFields"] or not schema.required)  # Else a scrub emptied it.
        and type(op.value) not in _NESTED
        and type(form["data"].get(op.field)) not in _NESTED
        and not (schema.has_defaults and answered(op.value) is None)
    ):
        completion = set_standalone(tx, form, schema, op.field, op.value)
        if completion is not None and notes["marks"]:
            records.note_write(tx, notes, (op.field,))
            records.note_edit(tx, op.form_id, notes["marks"], (op.field,))
        return _progress(op.form_id, op.field, completion)

    place = _locate(tx, form, notes, op.field)
    if not place.shape and op.value is not None:
        raise unknown_field(op.field)
    value = _checked(tx, op.field, op.value, len(place.path))
    sent: Collection[str] = ()
    if markings:
        sent = secrets.by_field(concealed(without_masks(value), markings, place.path)[1])
        value = sent_back(value, shown_at(form["data"], place.path), place.value)
    # A secret always counts as new, or the answer would tell whether it was a good guess.
    step = place.writing(value) if sent or not same(place.value, value) else None
    ids = RowIds(form, tx.seq)
    if step:
        shown = concealed(value, markings, place.path)[0]
        ids.replace(place.name, lookup(form["data"], place.path), shown)
        records.note_edit(tx, op.form_id, [*notes["marks"], *markings], place.path)
    field = place.field
    completion = revise(tx, form, notes, place, step, ids, field, written=field, sent=sent)
    return _progress(op.form_id, field, completion)


def insert_row(tx: Transaction, op: FormInsert) -> NewEvent | None:
    form, notes = _open_form(tx, op.form_id)
    place, ids = _locate_list(tx, form, notes, op.field), RowIds(form, tx.seq)
    if op.row_id in ids.of(place.name, place.value):
        return None
    [row] = _checked(tx, op.field, [op.value], len(place.path))
    if markings := secrets.markings_of(records.schema_of(form, notes), notes):
        row = without_masks(row)
    if any(
        redacted(row, marks_at(marks, (*place.path, 0))) != row
        for marks in (*notes["marks"], *markings)
    ):
        records.note_marked_edit(tx, op.form_id)
    field = place.field
    if type(place.value) is list:
        step: Step = ("add", place.path, row)
        written = join(field, len(place.value))
    else:
        step, written = place.writing([row]), join(field, 0)
    ids.insert(place.name, place.value, op.row_id)
    completion = revise(tx, form, notes, place, step, ids, field, written=written)
    return _progress(op.form_id, field, completion)


def choose(tx: Transaction, op: FormChoose) -> NewEvent | None:
    form, notes = _open_form(tx, op.form_id)
    place = _locate_list(tx, form, notes, op.field)
    if mask_paths(shown_at(form["data"], place.path)):
        raise SessionwireError("invalid", f"{quote(op.field)} holds secrets. Use form.set.")
    old = place.value if type(place.value) is list else []
    new = [value for value in old if not same(value, op.value)]
    if op.chosen and len(new) < len(old):
        return None
    if op.chosen:
        later = set(map(orjson.dumps, op.before or ()))
        places = (number for number, value in enumerate(new) if orjson.dumps(value) in later)
        new.insert(next(places, len(new)), op.value)
    return set_field(tx, FormSet(op.form_id, op.field, new))


def remove_row(tx: Transaction, op: FormRemove) -> NewEvent | None:
    form, notes = _open_form(tx, op.form_id)
    try:
        place = _locate(tx, form, notes, op.field)
    except RowRemoved:
        return None
    row = place.path[-1]
    if not isinstance(row, int):
        problem = f'{quote(op.field)} is not a row, such as "drivers.0".'
        raise SessionwireError("invalid", f"{problem} To remove a value, set it to null.")
    rows, ids = parents(place.field)[-1], RowIds(form, tx.seq)
    ids.remove(
        parents(place.name)[-1], lookup(secrets.whole_data(form, notes), place.path[:-1]), row
    )
    markings = [*notes["marks"], *secrets.markings_of(records.schema_of(form, notes), notes)]
    if any(marks_at(marks, place.path) is True for marks in markings):
        records.note_marked_edit(tx, op.form_id)  # One mask may stand for the whole list.
    step, moved = ("del", place.path), partial(without_row, rows=rows, removed=row)
    completion = revise(tx, form, notes, place, step, ids, rows, moved=moved)
    return _progress(op.form_id, place.field, completion)


def keep(tx: Transaction, op: FormKeep) -> NewEvent:
    form, _ = records.find(tx, op.form_id)
    tx.set(("forms", op.form_id, "lastUpdatedAt"), tx.now)
    return "form-progress", {"formId": op.form_id, "completion": form["progress"]["completion"]}


def go_to_step(tx: Transaction, op: FormStep) -> NewEvent | None:
    form, _ = _open_form(tx, op.form_id)
    progress = form["progress"]
    if not 1 <= op.step <= progress["totalSteps"]:
        problem = f'"step" is {op.step}, but must be from 1 to {progress["totalSteps"]}.'
        raise SessionwireError("invalid", problem)
    if not record(tx, form, {**form, "progress": {**progress, "currentStep": op.step}}):
        return None
    return "form-progress", {"formId": op.form_id, "completion": progress["completion"]}


def _open_form(tx: Transaction, form_id: str) -> tuple[Form, Notes]:
    form, notes = records.find(tx, form_id)
    if form["status"] != "open":
        problem = f"The form {quote(form_id)} is {form['status']}; only an open one can be edited."
        raise SessionwireError("conflict", problem)
    return form, notes


def _locate(tx: Transaction, form: Form, notes: Notes, field: str) -> Place:
    data = secrets.whole_data(form, notes)
    schema = records.schema_of(form, notes)
    return locate(schema.shape, data, RowIds(form), field, tx.settings.max_depth)


def _locate_list(tx: Transaction, form: Form, notes: Notes, field: str) -> Place:
    place = _locate(tx, form, notes, field)
    if not (place.shape and place.shape.has_rows):
        problem = f"{quote(field)} is not a list in the form's schema. Use form.set."
        raise SessionwireError("invalid", problem)
    return place


def _checked(tx: Transaction, field: str, value: Any, depth: int) -> Any:
    """The levels above a field count towards the nesting of its value."""
    check_value(field, value, tx.settings.max_depth - depth, tx.settings.max_depth)
    return without_nulls(value)


def _progress(form_id: str, field: str, completion: int | None) -> NewEvent | None:
    if completion is None:
        return None
    return "form-progress", {"formId": form_id, "field": field, "completion": completion}
