"""How a form enters the state, leaves it once completed, and comes back."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormReset, FormStart
from sessionwire.protocol.queries import FormQuery, SecretsQuery
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .. import jobs
from ..decision import Decision, Happened, Timer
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


def start(d: Decision, op: FormStart) -> Happened | None:
    live = d.state["forms"].get(op.form_id)
    earlier, marks = _latest(d, op.form_id)
    if earlier:
        _check_restart(d, op, earlier)
    chosen = choose_schema(d, op, earlier)
    note_who_chose(d, op, earlier)
    source = adopted(chosen, earlier)
    if live and not op.reset and same(source, live["schema"]) and not lacks_defaults(d, live):
        return None
    if not live and len(d.state["forms"]) >= d.settings.max_forms:
        problem = f"A session holds at most {d.settings.max_forms} forms."
        raise SessionwireError("too_large", f"{problem} Complete some, or reuse a formId.")

    digest = digest_of(source)
    schema = compiled(digest, source, origin_of(d, op, chosen, earlier))
    marks_more = bool(schema.marks) and schema.marks not in marks
    if marks_more:
        marks = with_marks(d, marks, schema.marks)
        if earlier:
            mark_earlier_copies(d, op.form_id, marks)

    markings = secret_markings(d, earlier) if earlier else []
    hides_more = bool(earlier and schema.secret_marks) and schema.secret_marks not in markings
    if hides_more:
        markings = with_marks(d, markings, schema.secret_marks)
        hide_earlier_copies(d, op.form_id, markings, marks)

    notes = Notes(digest=digest, marks=marks, refused=[])
    if earlier and op.reset:
        d.retract()
    if not earlier or op.reset:
        start_afresh(d, op, source, schema, notes, earlier)
    elif not live:
        _bring_back(d, earlier, marks, markings)
    elif live["status"] == "open":
        if markings:
            notes["secretMarks"] = markings
        is_users_new = d.is_user and chosen is op.schema and not same(chosen, live["schema"])
        redeploy(d, live, source, schema, notes, is_trusted=not is_users_new)
    elif marks_more or hides_more:
        # Clients may see no change, but only an event starts the timeout that will scrub it.
        mark_accepted(d, live, marks, markings)
    else:
        return None
    return "form-started", {"formId": op.form_id}


def reset(d: Decision, op: FormReset) -> Happened | None:
    form, notes = records.find(d, op.form_id)
    schema = records.schema_of(form, notes)
    restart = FormStart(op.form_id, form["formType"], data=notes.get("start"), reset=True)
    _check_restart(d, restart, form)
    d.retract()
    start = read_only.left_out(schema.shape, named(schema.shape, restart.data or {}))
    # A completed form still has the masks of the secrets that it has lost.
    data = read_only.carried_over(schema, without_masks(secrets.whole_data(form, notes)), start)
    fresh = Notes(digest=notes["digest"], marks=notes["marks"], refused=[])
    open_form(d, restart, form["schema"], schema, fresh, orjson.loads(orjson.dumps(data)))
    return "form-started", {"formId": op.form_id}


def read(d: Decision, query: FormQuery) -> Form:
    form, _ = _latest(d, query.form_id)
    if form is None:
        raise records.no_such_form(query.form_id)
    return form


def read_secrets(d: Decision, query: SecretsQuery) -> dict[str, Any]:
    if notes := records.all_notes(d).get(query.form_id):
        return secrets.by_field(notes.get("secrets", {}))
    if not d.archived("form", query.form_id):
        raise records.no_such_form(query.form_id)
    return {}


def timers(d: Decision) -> Iterator[Timer]:
    for form_id, notes in records.all_notes(d).items():
        if "shownAt" in notes:
            deadline = max(notes["shownAt"] + d.settings.form_ttl, jobs.need_values_until(d))
            yield Timer(deadline, partial(_clean_up, form_id))


def show_completed(d: Decision, form_id: str, notes: Notes) -> None:
    """Start the time for which a completed form stays in the state."""
    records.keep_notes(d, form_id, {**notes, "refused": [], "shownAt": d.steady})
    d.wake_by(d.steady + d.settings.form_ttl)


def _clean_up(form_id: str, d: Decision) -> Happened:
    # It has been in the archive since it was completed.
    d.delete(("forms", form_id))
    records.drop_notes(d, form_id)
    return "form-cleaned-up", {"formId": form_id}


def _latest(d: Decision, form_id: str) -> tuple[Form | None, list[Marks]]:
    if form_id in d.state["forms"]:
        form, notes = records.find(d, form_id)
        return form, notes["marks"]
    if row := d.archived("form", form_id):
        filed: Filed = row.value
        return filed["form"], filed["marks"]
    return None, []


def _check_restart(d: Decision, op: FormStart, earlier: Form) -> None:
    form = f"The form {quote(op.form_id)}"
    if op.form_type != earlier["formType"]:
        problem = f"{form} has the formType {quote(earlier['formType'])}."
        raise SessionwireError("conflict", f"{problem} Use that, or another formId.")
    if op.reset and d.is_user and earlier["status"] == "submitted":
        problem = f"{form} is submitted, and can't be reset until the backend has answered."
        raise SessionwireError("conflict", problem)


def _bring_back(d: Decision, form: Form, marks: list[Marks], markings: list[Marks]) -> None:
    d.set(("forms", form["id"]), {**form, "data": concealed(form["data"], markings)[0]})
    notes = Notes(digest=digest_of(form["schema"]), marks=marks, refused=[])
    if markings:
        notes["secretMarks"] = markings
    show_completed(d, form["id"], notes)
