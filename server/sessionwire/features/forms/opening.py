"""Making an open form: a new one from its starting data, or a draft under a new schema."""

from typing import Any

import orjson

from sessionwire.protocol.ops import FormStart
from sessionwire.protocol.state import Form

from . import read_only, records, secrets
from .answers import without_nulls
from .changes import record
from .defaults import with_defaults
from .definitions import registered_forms
from .effort import check_effort
from .judging import Judgement
from .locating import unknown_field
from .masks import without_masks
from .paths import join
from .progress import reviewed
from .records import Notes
from .rows import RowIds
from .schema import Schema
from .sensitive import redacted, without_marked
from .transaction import Transaction


def start_afresh(
    tx: Transaction,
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
    is_own_schema = op.form_id in tx.internal["userSchemas"] or not earlier
    if tx.is_user and (op.form_type in registered_forms(tx) or not is_own_schema):
        kept = read_only.carried_over(schema, without_masks(earlier["data"]) if earlier else {}, {})
        data = read_only.carried_over(schema, orjson.loads(orjson.dumps(kept)), data)
        read_only.check_unchanged(schema, kept, data)
        if earlier and (old := records.all_notes(tx).get(op.form_id)):
            whole = without_masks(secrets.whole_data(earlier, old))  # Read-only secrets stay too.
            data = read_only.carried_over(schema, orjson.loads(orjson.dumps(whole)), data)
    open_form(tx, op, source, schema, notes, data)


def open_form(
    tx: Transaction,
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
        records.note_sensitive(tx)
    if old := records.all_notes(tx).get(op.form_id):
        secrets.discard(tx, old)
        if notes["marks"] or schema.secret_marks:
            notes["markedAt"] = tx.seq
    records.keep_notes(tx, op.form_id, notes)
    form: Form = {
        "id": op.form_id,
        "formType": op.form_type,
        "schema": source,
        "status": "open",
        "startedAt": tx.now,
        "lastUpdatedAt": tx.now,
        "data": secrets.hide(tx, op.form_id, data, [schema.secret_marks], notes),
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
    if replaced := tx.state["forms"].get(op.form_id):  # An edit that comes late must find no row.
        ids = RowIds(replaced, tx.seq)
        ids.replace("", replaced["data"], form["data"])
        form = ids.put_in(form)
    tx.set(("forms", op.form_id), reviewed(form, Judgement(tx, form, notes, schema, data), (), {}))


def redeploy(
    tx: Transaction,
    form: Form,
    source: dict[str, Any],
    schema: Schema,
    notes: Notes,
    *,
    is_trusted: bool,
) -> None:
    old = records.all_notes(tx)[form["id"]]
    refusals = records.refusals_of(form, old)
    notes["refused"] = list(refusals)
    if "secrets" in old:
        notes["secrets"] = {}
    if "start" in old:
        notes["start"] = without_marked(old["start"], secrets.markings_of(schema, notes))
    if "markedAt" in old:
        notes["markedAt"] = old["markedAt"]
    records.keep_notes(tx, form["id"], notes)
    # With schemas of their own, a user could ask the validator anything about a secret.
    new = secrets.unmasked(form) if "secrets" in old and not is_trusted else form
    data = secrets.whole_data(form, old) if is_trusted else new["data"]
    data = with_untouched_defaults(schema, data, new)
    records.note_write(tx, notes, ())
    judgement = Judgement(tx, new, notes, schema, data)
    new = reviewed(new, judgement, new["validation"]["touched"], refusals)
    new["data"] = secrets.hide(tx, form["id"], data, secrets.markings_of(schema, notes), notes)
    new["progress"]["totalSteps"] = schema.total_steps
    new["progress"]["currentStep"] = min(form["progress"]["currentStep"], schema.total_steps)
    # Replaced and never patched: the compiled form of the old schema still points into it.
    tx.set(("forms", form["id"], "schema"), source)
    record(tx, form, new)


def lacks_defaults(tx: Transaction, form: Form) -> bool:
    """A form that was stored or imported without them."""
    notes = records.all_notes(tx)[form["id"]]
    schema, data = records.schema_of(form, notes), secrets.whole_data(form, notes)
    return form["status"] == "open" and with_untouched_defaults(schema, data, form) is not data


def with_untouched_defaults(schema: Schema, data: dict[str, Any], form: Form) -> dict[str, Any]:
    return with_defaults(schema, data, [*form["validation"]["touched"], *form.get("review", ())])
