"""Forms on their way into an export, and out of one."""

from typing import Any

from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import apply
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange

from . import records
from .lifecycle import show_completed
from .progress import best_findings, reviewed
from .records import Notes
from .schema import compiled, digest_of
from .secrets import without_lost_masks
from .sensitive import Marks


def exported(tx: Transaction) -> tuple[list[Form], dict[str, list[Marks]]]:
    """The completed forms, oldest first, and all that was ever sensitive in each form."""
    filed = [row.value for row in reversed(tx.get_rows(RowRange("form")))]
    marks = {each["form"]["id"]: each["marks"] for each in filed}
    marks |= {id: notes["marks"] for id, notes in records.all_notes(tx).items()}
    return [each["form"] for each in filed], {id: each for id, each in marks.items() if each}


def adopt(tx: Transaction, form: Form, marks: list[Any]) -> None:
    form, notes = _checked(tx, form, marks)
    tx.set(("forms", form["id"]), form)
    (show_completed if form["status"] == "completed" else records.keep_notes)(tx, form["id"], notes)
    _catch_up(tx)


def file(tx: Transaction, form: Form, marks: list[Any], rank: int) -> None:
    form, notes = _checked(tx, form, marks)
    records.file(tx, form, notes["marks"], rank)
    _catch_up(tx)


def _catch_up(tx: Transaction) -> None:
    """The rules expect one form in a turn. A copy's ledger is nobody else's yet."""
    apply(tx.internal, tx.internal_patch)
    tx.internal_patch.clear()


def _checked(tx: Transaction, form: Form, marks: list[Any]) -> tuple[Form, Notes]:
    """Validation and progress are worked out again, since later edits only adjust them."""
    if not all(map(_are_marks, marks)):
        raise SessionwireError("invalid", 'its "sensitiveFields" are not as they were exported.')
    digest = digest_of(form["schema"])
    schema = compiled(digest, form["schema"])
    if schema.marks and schema.marks not in marks:
        marks = [*marks, schema.marks]
    if marks:
        records.note_sensitive(tx)
    errors, form = form["validation"]["errors"], without_lost_masks(form, schema)
    if form["status"] != "open":
        return form, Notes(digest=digest, marks=marks, refused=[])
    assessment = best_findings(form, schema, form["data"])
    touched = form["validation"]["touched"]  # A lost secret's field no longer is.
    shown = set(touched)
    refusals = {  # What the schema doesn't say came from the backend.
        field: text
        for field, text in errors.items()
        if field in shown and text != assessment.errors.get(field)
    }
    form = reviewed(form, assessment, touched, refusals)
    progress, steps = form["progress"], schema.total_steps
    progress["totalSteps"] = steps
    progress["currentStep"] = min(max(progress["currentStep"], 1), steps)
    return form, Notes(digest=digest, marks=marks, refused=list(refusals))


def _are_marks(marks: Any) -> bool:
    match marks:
        case [dict(inside), others] | [dict(inside), others, True]:
            return all(map(_are_marks, [*inside.values(), others]))
    return type(marks) is bool
