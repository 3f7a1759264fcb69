"""Forms in a session's export, and restoring them in an import or a fork."""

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
from .records import FormRecord, Transaction, new_meta
from .schema.compiler import compile_schema, digest_of
from .sensitive.masks import mask_paths, mask_secrets, without_masked_answers
from .validation.progress import with_validation


class _State(TypedDict):
    forms: dict[Id, Any]


class _Document(Struct, rename="camel"):
    state: _State
    forms: list[Form] = msgspec.field(default_factory=list)
    sensitive_fields: dict[str, list[Any]] = msgspec.field(default_factory=dict)


class _OneForm(Struct):
    form: Form


def export(tx: Transaction) -> Object:
    """The completed forms, oldest first, and the sensitive marks of each form id."""
    archived = [row.value for row in reversed(tx.get_rows(RowRange("form")))]
    marks = {each["form"]["id"]: each["marks"] for each in archived}
    marks |= {id: meta["marks"] for id, meta in records.all_meta(tx).items()}
    return {
        "forms": [each["form"] for each in archived],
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
            record = _restored(tx, form, marks.get(form["id"], []))
            records.archive(tx, record.form, record.meta["marks"], rank=number + 1)
            _apply_internal_patch(tx)
    for id, form in live.items():
        with at_place(f"state.forms.{id}"):
            convert({"form": form}, _OneForm, "its shape")
        with at_place(f"state.forms.{id}.submission.attempts"):
            check_counter(form["submission"]["attempts"])
        with at_place(f"state.forms.{id}"):
            if form["status"] == "completed" and id not in ids:
                raise SessionwireError("invalid", 'it is completed, but "forms" lacks it.')
            record = _restored(tx, form | {"id": id}, marks.get(id, []))
            tx.set(("forms", id), record.form)
            save = record.save_completed if form["status"] == "completed" else record.save_meta
            save(record.meta)
            _apply_internal_patch(tx)
    return len(completed)


def _apply_internal_patch(tx: Transaction) -> None:
    """Let the next form see these changes. That is safe, as the new session isn't shared yet."""
    apply(tx.internal, tx.internal_patch)
    tx.internal_patch.clear()


def _restored(tx: Transaction, form: Form, marks: list[Any]) -> FormRecord:
    """A copy has no secrets. An open form is validated again, since edits trust its progress."""
    if not all(map(_are_marks, marks)):
        raise SessionwireError("invalid", 'its "sensitiveFields" are not as they were exported.')
    digest = digest_of(form["schema"])
    schema = compile_schema(digest, form["schema"])
    if schema.sensitive_marks and schema.sensitive_marks not in marks:
        marks = [*marks, schema.sensitive_marks]
    if marks:
        records.request_scrub(tx)
    meta = new_meta(digest, marks)
    form = {**form, "data": mask_secrets(form["data"], [schema.secret_marks])[0]}
    if form["status"] != "open":
        return FormRecord(tx, form, meta)
    if mask_paths(form["data"]):
        form = without_masked_answers(form)
    result = FormRecord(tx, form, meta, schema).try_validate(use_model=False)
    touched = dict.fromkeys(form["validation"]["touched"])
    backend_errors = {  # An error that the schema doesn't give came from the backend.
        field: text
        for field, text in form["validation"]["errors"].items()
        if field in touched and text != result.errors.get(field)
    }
    form = with_validation(form, result, touched, backend_errors)
    progress, steps = form["progress"], schema.total_steps
    progress["totalSteps"] = steps
    progress["currentStep"] = min(max(progress["currentStep"], 1), steps)
    return FormRecord(tx, form, {**meta, "refused": list(backend_errors)})


def _are_marks(marks: Any) -> bool:
    match marks:
        case [dict(inside), others] | [dict(inside), others, True]:
            return all(map(_are_marks, [*inside.values(), others]))
    return type(marks) is bool
