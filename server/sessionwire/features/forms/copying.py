"""Forms on their way into an export, and out of one."""

from typing import Any, TypedDict

import msgspec
from msgspec import Struct

from sessionwire.kernel.copies import at_place, check_counter, check_limit, check_nesting
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Id, Object
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.patch import apply
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange

from . import records
from .lifecycle import show_completed
from .progress import best_findings, reviewed
from .records import Notes
from .schema import compiled, digest_of
from .secrets import without_lost_masks
from .transaction import Transaction


class _State(TypedDict):
    forms: dict[Id, Any]


class _Document(Struct, rename="camel"):
    state: _State
    forms: list[Form] = msgspec.field(default_factory=list)
    sensitive_fields: dict[str, list[Any]] = msgspec.field(default_factory=dict)


class _OneForm(Struct):
    form: Form


def export(tx: Transaction) -> Object:
    """The completed forms, oldest first, and all that was ever sensitive in each form."""
    filed = [row.value for row in reversed(tx.get_rows(RowRange("form")))]
    marks = {each["form"]["id"]: each["marks"] for each in filed}
    marks |= {id: notes["marks"] for id, notes in records.all_notes(tx).items()}
    return {
        "forms": [each["form"] for each in filed],
        "sensitiveFields": {id: each for id, each in marks.items() if each},
    }


def restore(tx: Transaction, document: Object) -> int:
    convert(document, _Document, "import")
    live, completed = document["state"]["forms"], document.get("forms", [])
    marks = document.get("sensitiveFields", {})
    check_limit("forms", len(live), tx.settings.max_forms)
    check_nesting(tx, "state.forms", live)
    check_nesting(tx, "forms", completed)
    check_nesting(tx, "sensitiveFields", marks, factor=2)
    ids = set()
    for number, form in enumerate(completed):
        with at_place(f"forms[{number}]"):
            if form["id"] in ids or form["status"] != "completed":
                raise SessionwireError("invalid", "each is completed, and has an id of its own.")
            ids.add(form["id"])
            form, notes = _checked(tx, form, marks.get(form["id"], []))
            records.file(tx, form, notes["marks"], rank=number + 1)
            _catch_up(tx)
    for id, form in live.items():
        with at_place(f"state.forms.{id}"):
            convert({"form": form}, _OneForm, "its shape")
        with at_place(f"state.forms.{id}.submission.attempts"):
            check_counter(form["submission"]["attempts"])
        with at_place(f"state.forms.{id}"):
            if form["status"] == "completed" and id not in ids:
                raise SessionwireError("invalid", 'it is completed, but "forms" lacks it.')
            form, notes = _checked(tx, form | {"id": id}, marks.get(id, []))
            tx.set(("forms", id), form)
            (show_completed if form["status"] == "completed" else records.keep_notes)(tx, id, notes)
            _catch_up(tx)
    return len(completed)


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
