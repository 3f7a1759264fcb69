"""Forms: drafts that are checked against a JSON Schema as people type, and submitted once.

Each part imports only those below it:

    exports, registration    copies of a session, and `wire.register_form`
    queries                  reading forms and their secrets
    ops/                     the rules for ops and timers. Start reading here.
    pydantic/                a model's schema, validator and messages
    records                  how a form is stored
    validation/              errors, progress, defaults and active branches
    schema/                  compiling a JSON Schema, within its limits
    sensitive/               marks and masks, for `x-sensitive` and `x-secret`
    data/                    field names, empty values, row ids and diffs
"""

from sessionwire.kernel.feature import Feature
from sessionwire.protocol import ops as op_types
from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import CompletedFormsQuery, FormQuery, SecretsQuery
from sessionwire.protocol.state import State

from . import exports, queries
from .ops import edit, scrub, start, submit
from .records import Transaction


def feature() -> Feature[Transaction]:
    return Feature(
        "forms",
        ops={
            op_types.FormStart: start.start,
            op_types.FormSet: edit.set_field,
            op_types.FormInsert: edit.insert_row,
            op_types.FormChoose: edit.choose,
            op_types.FormRemove: edit.remove_row,
            op_types.FormStep: edit.go_to_step,
            op_types.FormSubmit: submit.submit,
            op_types.FormReset: start.reset,
            op_types.FormKeep: edit.keep,
            op_types.FormComplete: submit.complete,
            op_types.FormFail: submit.fail,
        },
        events=(
            *("form-started", "form-progress", "form-submitted", "form-rejected"),
            *("form-completed", "form-failed", "form-cleaned-up"),
        ),
        queries={
            FormQuery: queries.read_form,
            CompletedFormsQuery: queries.read_completed,
            SecretsQuery: queries.read_secrets,
        },
        internal_state=lambda: {"forms": {}, "userSchemas": {}},
        summarize=_summarize,
        timers=submit.clean_up_timers,
        row_kinds=("form",),
        holds_sensitive=lambda tx: tx.internal["sensitive"] and bool(tx.internal["forms"]),
        scrub=scrub.scrub,
        on_job_failure={"form-submitted": submit.reopen_after_failed_job},
        export=exports.export,
        restore=exports.restore,
    )


def _summarize(summary: Object, state: State, internal: object) -> None:
    summary["forms"] = {id: form["progress"]["completion"] for id, form in state["forms"].items()}
