"""How a form enters the state, leaves it once completed, and comes back."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel import jobs
from sessionwire.kernel.feature import NewEvent, Timer
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormReset, FormStart
from sessionwire.protocol.queries import FormQuery, SecretsQuery
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from . import read_only, records, secrets
from .adopting import adopted
from .marking import (
    hide_earlier_copies,
    mark_accepted,
    mark_earlier_copies,
    secret_markings,
    with_marks,
)
from .masks import concealed, without_masks
from .opening import lacks_defaults, open_form, redeploy, start_afresh
from .permissions import choose_schema, note_who_chose, origin_of
from .records import Filed, Notes
from .reviewing import named
from .schema import compiled, digest_of
from .sensitive import Marks
from .transaction import Transaction


def start(tx: Transaction, op: FormStart) -> NewEvent | None:
    live = tx.state["forms"].get(op.form_id)
    earlier, marks = _latest(tx, op.form_id)
    if earlier:
        _check_restart(tx, op, earlier)
    chosen = choose_schema(tx, op, earlier)
    note_who_chose(tx, op, earlier)
    source = adopted(chosen, earlier)
    if live and not op.reset and same(source, live["schema"]) and not lacks_defaults(tx, live):
        return None
    if not live and len(tx.state["forms"]) >= tx.settings.max_forms:
        problem = f"A session holds at most {tx.settings.max_forms} forms."
        raise SessionwireError("too_large", f"{problem} Complete some, or reuse a formId.")

    digest = digest_of(source)
    schema = compiled(digest, source, origin_of(tx, op, chosen, earlier))
    marks_more = bool(schema.marks) and schema.marks not in marks
    if marks_more:
        marks = with_marks(tx, marks, schema.marks)
        if earlier:
            mark_earlier_copies(tx, op.form_id, marks)

    markings = secret_markings(tx, earlier) if earlier else []
    hides_more = bool(earlier and schema.secret_marks) and schema.secret_marks not in markings
    if hides_more:
        markings = with_marks(tx, markings, schema.secret_marks)
        hide_earlier_copies(tx, op.form_id, markings, marks)

    notes = Notes(digest=digest, marks=marks, refused=[])
    if earlier and op.reset:
        tx.retract()
    if not earlier or op.reset:
        start_afresh(tx, op, source, schema, notes, earlier)
    elif not live:
        _bring_back(tx, earlier, marks, markings)
    elif live["status"] == "open":
        if markings:
            notes["secretMarks"] = markings
        is_users_new = tx.is_user and chosen is op.schema and not same(chosen, live["schema"])
        redeploy(tx, live, source, schema, notes, is_trusted=not is_users_new)
    elif marks_more or hides_more:
        # Clients may see no change, but only an event starts the timeout that will scrub it.
        mark_accepted(tx, live, marks, markings)
    else:
        return None
    return "form-started", {"formId": op.form_id}


def reset(tx: Transaction, op: FormReset) -> NewEvent | None:
    form, notes = records.find(tx, op.form_id)
    schema = records.schema_of(form, notes)
    restart = FormStart(op.form_id, form["formType"], data=notes.get("start"), reset=True)
    _check_restart(tx, restart, form)
    tx.retract()
    start = read_only.left_out(schema.shape, named(schema.shape, restart.data or {}))
    # A completed form still has the masks of the secrets that it has lost.
    data = read_only.carried_over(schema, without_masks(secrets.whole_data(form, notes)), start)
    fresh = Notes(digest=notes["digest"], marks=notes["marks"], refused=[])
    open_form(tx, restart, form["schema"], schema, fresh, orjson.loads(orjson.dumps(data)))
    return "form-started", {"formId": op.form_id}


def read(tx: Transaction, query: FormQuery) -> Form:
    form, _ = _latest(tx, query.form_id)
    if form is None:
        raise records.no_such_form(query.form_id)
    return form


def read_secrets(tx: Transaction, query: SecretsQuery) -> dict[str, Any]:
    if notes := records.all_notes(tx).get(query.form_id):
        return secrets.by_field(notes.get("secrets", {}))
    if not tx.get_row("form", query.form_id):
        raise records.no_such_form(query.form_id)
    return {}


def timers(tx: Transaction) -> Iterator[Timer]:
    for form_id, notes in records.all_notes(tx).items():
        if "shownAt" in notes:
            deadline = max(notes["shownAt"] + tx.settings.form_ttl, jobs.values_needed_until(tx))
            yield Timer(deadline, partial(_clean_up, form_id))


def show_completed(tx: Transaction, form_id: str, notes: Notes) -> None:
    """Start the time for which a completed form stays in the state."""
    records.keep_notes(tx, form_id, {**notes, "refused": [], "shownAt": tx.steady})
    tx.wake_by(tx.steady + tx.settings.form_ttl)


def _clean_up(form_id: str, tx: Transaction) -> NewEvent:
    # It has been in the archive since it was completed.
    tx.delete(("forms", form_id))
    records.drop_notes(tx, form_id)
    return "form-cleaned-up", {"formId": form_id}


def _latest(tx: Transaction, form_id: str) -> tuple[Form | None, list[Marks]]:
    if form_id in tx.state["forms"]:
        form, notes = records.find(tx, form_id)
        return form, notes["marks"]
    if row := tx.get_row("form", form_id):
        filed: Filed = row.value
        return filed["form"], filed["marks"]
    return None, []


def _check_restart(tx: Transaction, op: FormStart, earlier: Form) -> None:
    form = f"The form {quote(op.form_id)}"
    if op.form_type != earlier["formType"]:
        problem = f"{form} has the formType {quote(earlier['formType'])}."
        raise SessionwireError("conflict", f"{problem} Use that, or another formId.")
    if op.reset and tx.is_user and earlier["status"] == "submitted":
        problem = f"{form} is submitted, and can't be reset until the backend has answered."
        raise SessionwireError("conflict", problem)


def _bring_back(tx: Transaction, form: Form, marks: list[Marks], markings: list[Marks]) -> None:
    tx.set(("forms", form["id"]), {**form, "data": concealed(form["data"], markings)[0]})
    notes = Notes(digest=digest_of(form["schema"]), marks=marks, refused=[])
    if markings:
        notes["secretMarks"] = markings
    show_completed(tx, form["id"], notes)
