"""What follows when a new schema calls more of a form's fields sensitive or secret."""

from sessionwire.kernel import jobs
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import Form

from . import records, secrets
from .changes import difference, size_of
from .masks import concealed, mask_paths
from .schema import compiled, digest_of
from .sensitive import Marks
from .transaction import Transaction

_MAX_MARKINGS = 100


def with_marks(tx: Transaction, marks: list[Marks], more: Marks) -> list[Marks]:
    marks = [*marks, more]
    if len(marks) > _MAX_MARKINGS or size_of(marks) > tx.settings.max_op_bytes:
        problem = "This form has had too many x-sensitive or x-secret fields to remember."
        raise SessionwireError("too_large", f"{problem} Mark whole objects, or use a new formId.")
    return marks


def mark_earlier_copies(tx: Transaction, form_id: str, marks: list[Marks]) -> None:
    # Even a value that is no longer in the form may still be in the log.
    records.note_sensitive(tx)
    if row := tx.get_row("form", form_id):
        records.file(tx, row.value["form"], marks, row.rank)


def secret_markings(tx: Transaction, form: Form) -> list[Marks]:
    if notes := records.all_notes(tx).get(form["id"]):
        return secrets.markings_of(records.schema_of(form, notes), notes)
    own = compiled(digest_of(form["schema"]), form["schema"]).secret_marks
    return [own] if own else []


def hide_earlier_copies(
    tx: Transaction, form_id: str, markings: list[Marks], marks: list[Marks]
) -> None:
    """What has just become secret is in the open in the log, in waiting jobs and in the archive."""
    tx.scrubs = True
    jobs.rewrite_events(tx, scrubbed=True)
    if row := tx.get_row("form", form_id):
        form: Form = row.value["form"]
        records.file(tx, {**form, "data": concealed(form["data"], markings)[0]}, marks, row.rank)


def mark_accepted(tx: Transaction, form: Form, marks: list[Marks], markings: list[Marks]) -> None:
    notes = records.without_marked_start(records.all_notes(tx)[form["id"]], markings)
    records.keep_notes(tx, form["id"], {**notes, "marks": marks, "secretMarks": markings})
    data = secrets.whole_data(form, notes)
    # The backend has yet to read the secrets of a submitted form, unless it has lost some already.
    if form["status"] == "submitted" and not mask_paths(data):
        data = secrets.hide(tx, form["id"], data, markings, notes)
    else:
        data = concealed(data, markings)[0]
    tx.patch += difference(("forms", form["id"], "data"), form["data"], data)
