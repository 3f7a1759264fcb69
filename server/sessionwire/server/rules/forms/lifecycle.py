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
from .answers import without_nulls
from .assessment import Assessment
from .changes import difference, record, size_of
from .defaults import with_defaults
from .effort import check_effort
from .locating import unknown_field
from .masks import concealed, mask_paths, without_masks
from .paths import join
from .progress import reviewed
from .records import Filed, Notes
from .reviewing import named
from .rows import RowIds
from .schema import Origin, Schema, compiled, digest_of
from .sensitive import Marks, redacted, without_marked

_MAX_MARKINGS = 100


def start(d: Decision, op: FormStart) -> Happened | None:
    live = d.state["forms"].get(op.form_id)
    earlier, marks = _latest(d, op.form_id)
    if earlier:
        _check_restart(d, op, earlier)
    chosen = _choose_schema(d, op, earlier)
    _note_who_chose(d, op, earlier)
    source = secrets.with_passwords_marked(chosen)
    if live and not op.reset and same(source, live["schema"]) and not _lacks_defaults(d, live):
        return None
    if not live and len(d.state["forms"]) >= d.settings.max_forms:
        problem = f"A session holds at most {d.settings.max_forms} forms."
        raise SessionwireError("too_large", f"{problem} Complete some, or reuse a formId.")

    digest = digest_of(source)
    schema = compiled(digest, source, _origin(d, op, chosen, earlier))
    marks_more = bool(schema.marks) and schema.marks not in marks
    if marks_more:
        marks = _with_marks(d, marks, schema.marks)
        if earlier:
            _mark_earlier_copies(d, op.form_id, marks)

    markings = _secret_markings(d, earlier) if earlier else []
    hides_more = bool(earlier and schema.secret_marks) and schema.secret_marks not in markings
    if hides_more:
        markings = _with_marks(d, markings, schema.secret_marks)
        _hide_earlier_copies(d, op.form_id, markings, marks)

    notes = Notes(digest=digest, marks=marks, refused=[])
    if earlier and op.reset:
        d.retract()
    if not earlier or op.reset:
        _start_afresh(d, op, source, schema, notes, earlier)
    elif not live:
        _bring_back(d, earlier, marks, markings)
    elif live["status"] == "open":
        if markings:
            notes["secretMarks"] = markings
        _redeploy(
            d, live, source, schema, notes, is_trusted=not d.is_user or chosen is not op.schema
        )
    elif marks_more or hides_more:
        # Clients may see no change, but only an event starts the timeout that will scrub it.
        _mark_accepted(d, live, marks, markings)
    else:
        return None
    return "form-started", {"formId": op.form_id}


def reset(d: Decision, op: FormReset) -> Happened | None:
    form, notes = records.find(d, op.form_id)
    schema = records.schema_of(form, notes)
    restart = FormStart(op.form_id, form["formType"], data=notes.get("start"), reset=True)
    _check_restart(d, restart, form)
    d.retract()
    data = read_only.carried_over(
        schema, secrets.whole_data(form, notes), named(schema.shape, restart.data or {})
    )
    fresh = Notes(digest=notes["digest"], marks=notes["marks"], refused=[])
    _open(d, restart, form["schema"], schema, fresh, orjson.loads(orjson.dumps(data)))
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


def _lacks_defaults(d: Decision, form: Form) -> bool:
    """A form that was stored or imported without them."""
    notes = records.all_notes(d)[form["id"]]
    schema, data = records.schema_of(form, notes), secrets.whole_data(form, notes)
    return form["status"] == "open" and _with_defaults(schema, data, form) is not data


def _with_defaults(schema: Schema, data: dict[str, Any], form: Form) -> dict[str, Any]:
    return with_defaults(schema, data, [*form["validation"]["touched"], *form.get("review", ())])


def _check_restart(d: Decision, op: FormStart, earlier: Form) -> None:
    form = f"The form {quote(op.form_id)}"
    if op.form_type != earlier["formType"]:
        problem = f"{form} has the formType {quote(earlier['formType'])}."
        raise SessionwireError("conflict", f"{problem} Use that, or another formId.")
    if op.reset and d.is_user and earlier["status"] == "submitted":
        problem = f"{form} is submitted, and can't be reset until the backend has answered."
        raise SessionwireError("conflict", problem)


def _choose_schema(d: Decision, op: FormStart, earlier: Form | None) -> dict[str, Any]:
    if registered := d.registry.forms.get(op.form_type):
        return dict(orjson.loads(registered))
    if d.is_user and earlier and (_registered_only(d) or op.form_id not in d.ledger["userSchemas"]):
        return earlier["schema"]
    if d.is_user and _registered_only(d):
        problem = f"The formType {quote(op.form_type)} is not registered on this server."
        raise SessionwireError("forbidden", f"{problem} A user can start only those that are.")
    if op.schema is not None:
        return op.schema
    return earlier["schema"] if earlier else {}


def _origin(d: Decision, op: FormStart, chosen: dict[str, Any], earlier: Form | None) -> Origin:
    if op.form_type in d.registry.forms or (chosen is op.schema and not d.is_user):
        return "backend"
    return "store" if earlier and same(chosen, earlier["schema"]) else "user"


def _registered_only(d: Decision) -> bool:
    only = d.settings.registered_forms_only
    return bool(d.registry.forms) if only is None else only


def _note_who_chose(d: Decision, op: FormStart, earlier: Form | None) -> None:
    if d.is_user and op.form_type not in d.registry.forms:
        if not earlier:
            d.note(("userSchemas", op.form_id), True)
    elif op.form_id in d.ledger["userSchemas"]:
        keeps_schema = earlier and earlier["status"] == "submitted" and not op.reset
        if not keeps_schema:
            d.forget(("userSchemas", op.form_id))


def check_schema_still_allowed(d: Decision, form: Form) -> None:
    """A user may have brought the schema before the app registered its own."""
    is_users = d.is_user and form["id"] in d.ledger["userSchemas"]
    if is_users and (form["formType"] in d.registry.forms or _registered_only(d)):
        problem = f"The form {quote(form['id'])} has a schema that this server no longer takes."
        raise SessionwireError("forbidden", f"{problem} Start it again, as a reload does.")


def _with_marks(d: Decision, marks: list[Marks], more: Marks) -> list[Marks]:
    marks = [*marks, more]
    if len(marks) > _MAX_MARKINGS or size_of(marks) > d.settings.max_op_bytes:
        problem = "This form has had too many x-sensitive or x-secret fields to remember."
        raise SessionwireError("too_large", f"{problem} Mark whole objects, or use a new formId.")
    return marks


def _mark_earlier_copies(d: Decision, form_id: str, marks: list[Marks]) -> None:
    # Even a value that is no longer in the form may still be in the log.
    records.note_sensitive(d)
    if row := d.archived("form", form_id):
        records.file(d, row.value["form"], marks, row.rank)


def _secret_markings(d: Decision, form: Form) -> list[Marks]:
    if notes := records.all_notes(d).get(form["id"]):
        return secrets.markings_of(records.schema_of(form, notes), notes)
    own = compiled(digest_of(form["schema"]), form["schema"]).secret_marks
    return [own] if own else []


def _hide_earlier_copies(
    d: Decision, form_id: str, markings: list[Marks], marks: list[Marks]
) -> None:
    """What has just become secret is in the open in the log, in waiting jobs and in the archive."""
    d.scrubs = True
    jobs.refile(d, scrubbed=True)
    if row := d.archived("form", form_id):
        form: Form = row.value["form"]
        records.file(d, {**form, "data": concealed(form["data"], markings)[0]}, marks, row.rank)


def _mark_accepted(d: Decision, form: Form, marks: list[Marks], markings: list[Marks]) -> None:
    notes = records.without_marked_start(records.all_notes(d)[form["id"]], markings)
    records.keep_notes(d, form["id"], {**notes, "marks": marks, "secretMarks": markings})
    data = secrets.whole_data(form, notes)
    # The backend has yet to read the secrets of a submitted form, unless it has lost some already.
    if form["status"] == "submitted" and not mask_paths(data):
        data = secrets.hide(d, form["id"], data, markings, notes)
    else:
        data = concealed(data, markings)[0]
    d.patch += difference(("forms", form["id"], "data"), form["data"], data)


def _start_afresh(
    d: Decision,
    op: FormStart,
    source: dict[str, Any],
    schema: Schema,
    notes: Notes,
    earlier: Form | None,
) -> None:
    data = without_nulls(op.data or {})
    check_effort(schema.root, data)  # Looking the names up can run patterns.
    for name in data:
        if not schema.shape.child(name):
            raise unknown_field(join("", name), schema.shape)
    if schema.secret_marks:
        data = without_masks(data) or {}
    is_own_schema = op.form_id in d.ledger["userSchemas"] or not earlier
    if d.is_user and (op.form_type in d.registry.forms or not is_own_schema):
        kept = read_only.carried_over(schema, without_masks(earlier["data"]) if earlier else {}, {})
        data = read_only.carried_over(schema, orjson.loads(orjson.dumps(kept)), data)
        read_only.check_unchanged(schema, kept, data)
    _open(d, op, source, schema, notes, data)


def _open(
    d: Decision,
    op: FormStart,
    source: dict[str, Any],
    schema: Schema,
    notes: Notes,
    data: dict[str, Any],
) -> None:
    if start := without_marked(data, [schema.secret_marks]):
        notes["start"] = orjson.loads(orjson.dumps(start))
    data = with_defaults(schema, data, ())
    if data and any(redacted(data, marks) != data for marks in notes["marks"]):
        records.note_sensitive(d)
    if old := records.all_notes(d).get(op.form_id):
        secrets.discard(d, old)
    records.keep_notes(d, op.form_id, notes)
    form: Form = {
        "id": op.form_id,
        "formType": op.form_type,
        "schema": source,
        "status": "open",
        "startedAt": d.now,
        "lastUpdatedAt": d.now,
        "data": secrets.hide(d, op.form_id, data, [schema.secret_marks], notes),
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
    if replaced := d.state["forms"].get(op.form_id):  # An edit that comes late must find no row.
        ids = RowIds(replaced, d.seq)
        ids.replace("", replaced["data"], form["data"])
        form = ids.put_in(form)
    d.set(("forms", op.form_id), reviewed(form, Assessment(schema, data), (), {}))


def _bring_back(d: Decision, form: Form, marks: list[Marks], markings: list[Marks]) -> None:
    d.set(("forms", form["id"]), {**form, "data": concealed(form["data"], markings)[0]})
    notes = Notes(digest=digest_of(form["schema"]), marks=marks, refused=[])
    if markings:
        notes["secretMarks"] = markings
    show_completed(d, form["id"], notes)


def _redeploy(
    d: Decision,
    form: Form,
    source: dict[str, Any],
    schema: Schema,
    notes: Notes,
    *,
    is_trusted: bool,
) -> None:
    old = records.all_notes(d)[form["id"]]
    refusals = records.refusals_of(form, old)
    notes["refused"] = list(refusals)
    if "secrets" in old:
        notes["secrets"] = {}
    if "start" in old:
        notes["start"] = without_marked(old["start"], secrets.markings_of(schema, notes))
    if "markedAt" in old:
        notes["markedAt"] = old["markedAt"]
    records.keep_notes(d, form["id"], notes)
    # With schemas of their own, a user could ask the validator anything about a secret.
    new = secrets.unmasked(form) if "secrets" in old and not is_trusted else form
    data = secrets.whole_data(form, old) if is_trusted else new["data"]
    data = _with_defaults(schema, data, new)
    records.note_write(d, notes, ())
    new = reviewed(new, Assessment(schema, data), new["validation"]["touched"], refusals)
    new["data"] = secrets.hide(d, form["id"], data, secrets.markings_of(schema, notes), notes)
    new["progress"]["totalSteps"] = schema.total_steps
    new["progress"]["currentStep"] = min(form["progress"]["currentStep"], schema.total_steps)
    # Replaced and never patched: the compiled form of the old schema still points into it.
    d.set(("forms", form["id"], "schema"), source)
    record(d, form, new)
