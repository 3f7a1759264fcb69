"""Forms: drafts that are checked against a JSON Schema as people type, and submitted once."""

from sessionwire.kernel.feature import Feature
from sessionwire.protocol import ops, queries
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import State

from . import copying, editing, lifecycle, scrubbing, submitting
from .transaction import Transaction


def feature() -> Feature[Transaction]:
    return Feature(
        "forms",
        ops={
            ops.FormStart: lifecycle.start,
            ops.FormSet: editing.set_field,
            ops.FormInsert: editing.insert_row,
            ops.FormChoose: editing.choose,
            ops.FormRemove: editing.remove_row,
            ops.FormStep: editing.go_to_step,
            ops.FormSubmit: submitting.submit,
            ops.FormReset: lifecycle.reset,
            ops.FormKeep: editing.keep,
            ops.FormComplete: submitting.complete,
            ops.FormFail: submitting.fail,
        },
        events=(
            *("form-started", "form-progress", "form-submitted", "form-rejected"),
            *("form-completed", "form-failed", "form-cleaned-up"),
        ),
        queries={queries.FormQuery: lifecycle.read, queries.SecretsQuery: lifecycle.read_secrets},
        internal_state=lambda: {"forms": {}, "userSchemas": {}},
        summarize=_summarize,
        timers=lifecycle.timers,
        row_kinds=("form",),
        holds_sensitive=lambda tx: tx.internal["sensitive"] and bool(tx.internal["forms"]),
        scrub=scrubbing.scrub,
        on_job_failure={"form-submitted": submitting.reopen_after_failed_job},
        export=copying.export,
        restore=copying.restore,
    )


def _summarize(summary: Object, state: State, internal: object) -> None:
    summary["forms"] = {id: form["progress"]["completion"] for id, form in state["forms"].items()}
