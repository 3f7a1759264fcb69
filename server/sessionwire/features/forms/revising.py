"""Applying one edit to a draft, and working out all that the form shows after it."""

from collections.abc import Callable, Collection
from typing import Any

from sessionwire.protocol.patch import Draft, Step
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from . import read_only, records, secrets
from .answers import answered, value_of
from .assessment import Assessment
from .changes import record
from .defaults import with_defaults
from .judging import CRASHED, Judgement, model_of
from .locating import Place
from .masks import shown_step
from .paths import is_inside, parents
from .progress import reviewed
from .records import Notes
from .reviewing import with_review
from .rows import RowIds
from .transaction import Transaction


def revise(
    tx: Transaction,
    form: Form,
    notes: Notes,
    place: Place,
    step: Step | None,
    ids: RowIds,
    touches: str,
    *,
    written: str | None = None,
    moved: Callable[[str], str | None] = str,
    sent: Collection[str] = (),
) -> int | None:
    """Take a step in the data and validate it all. Returns the completion, if anything changed.

    `written` is the field that gets a new value, and `moved` gives each field's new name.
    `sent` are the fields that the op gives a secret for.
    """
    schema = records.schema_of(form, notes)
    before = secrets.whole_data(form, notes)
    draft = Draft(before)
    if step:
        draft.apply(step)
    if tx.is_user:
        read_only.check_unchanged(schema, before, draft.value)
    touched = [new for old in form["validation"]["touched"] if (new := moved(old)) is not None]
    review = {
        new: reason
        for old, reason in form.get("review", {}).items()
        if (new := moved(old)) is not None
        and not (step and written and (new == written or is_inside(written, new)))
    }
    data = with_defaults(schema, draft.value, [*touched, touches, *review])
    assessment = Judgement(tx, form, notes, schema, data)
    if step and written:
        touched = _touched_after_write(touched, written, assessment)
    touched += _groups_to_show(touches, assessment)
    refusals = {
        new: text
        for old, text in _backends_errors(tx, form, notes, before).items()
        if (new := moved(old)) is not None
        and (not old or same(value_of(before, old), value_of(data, new)))
        and not any(
            new == field or is_inside(new, field) or is_inside(field, new) for field in sent
        )
    }
    new_form = reviewed(form, assessment, [*touched, touches], refusals)
    new_form = with_review(ids.put_in(new_form), review)

    markings, shown = secrets.markings_of(schema, notes), data
    if markings and (step or data is not draft.value):
        shown = secrets.hide(tx, form["id"], data, markings, notes)
    if data is not draft.value:
        new_form["data"] = shown
        records.note_write(tx, notes, ())
    elif step:
        step = shown_step(step, form["data"], shown) if markings else step
        tx.patch.append((step[0], ("forms", form["id"], "data", *step[1]), *step[2:]))
    is_new_secret = bool(step and sent)  # Its mask looks the same, but other tabs have to hear.
    if not record(tx, form, new_form) and not is_new_secret:
        return None
    records.keep_refusals(tx, form["id"], notes, refusals)
    records.note_write(tx, notes, place.path)
    return new_form["progress"]["completion"]


def _backends_errors(
    tx: Transaction, form: Form, notes: Notes, data: dict[str, Any]
) -> dict[str, str]:
    """An import runs no model, and so has taken the model's errors for the backend's."""
    refusals = records.refusals_of(form, notes)
    if not (refusals and model_of(tx, form)):
        return refusals
    own = Judgement(tx, form, notes, records.schema_of(form, notes), data).model_errors
    return {field: text for field, text in refusals.items() if text != own.get(field)}


def _groups_to_show(edited: str, judgement: Judgement) -> list[str]:
    """Nobody edits an object as such, so its validator's error shows with an edit inside it."""
    errors = judgement.model_errors
    return [field for field in ("", *parents(edited)) if errors.get(field, CRASHED) != CRASHED]


def _touched_after_write(touched: list[str], written: str, assessment: Assessment) -> list[str]:
    """Writing an object or a list shows what is wrong with the answers in it, but not the gaps."""
    faulted = assessment.errors | assessment.warnings
    kept = [field for field in touched if field in faulted or not is_inside(field, written)]
    return kept + [
        field
        for field in faulted
        if (field == written or is_inside(field, written))
        and answered(value_of(assessment.answers, field)) is not None
    ]
