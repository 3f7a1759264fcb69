"""The `validation` and `progress` that a form shows."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import Form, Progress, Validation

from .answers import value_of
from .assessment import Assessment, Findings
from .paths import parents
from .schema import Schema


def reviewed(
    form: Form, assessment: Findings, touched: Iterable[str], refusals: Mapping[str, str]
) -> Form:
    """A copy of the form that shows this assessment, and the backend's errors on top of it."""
    shown = dict.fromkeys([*touched, *refusals])
    errors = {**assessment.errors, **refusals}
    validation: Validation = {
        "errors": {field: text for field, text in errors.items() if field in shown},
        "warnings": {field: text for field, text in assessment.warnings.items() if field in shown},
        "touched": list(shown),
    }
    if form["status"] != "open":
        validation["errors"] = {}  # It was accepted, and nobody could fix them.

    failing = {outer for field in errors for outer in (field, *parents(field))}
    done = [field for field, filled in assessment.fields.items() if filled and field not in failing]
    # Fields keep their places in the list, so that a change to it is one small step.
    still_done = filter(set(done).__contains__, form["progress"]["completedFields"])
    progress: Progress = {
        **form["progress"],
        "requiredFields": assessment.required,
        "completedFields": list(dict.fromkeys([*still_done, *done])),
        "completion": completion(assessment.required or assessment.fields, done),
    }
    return {**form, "validation": validation, "progress": progress}


def best_findings(
    form: Form, schema: Schema, data: dict[str, Any], *, accepted: bool = False
) -> Findings:
    """For what can't be refused: a form that is past a limit goes by what it already shows."""
    try:
        return Assessment(schema, data, accepted=accepted)
    except SessionwireError:
        return shown_findings(form)


def shown_findings(form: Form) -> Findings:
    validation, progress = form["validation"], form["progress"]
    fields = dict.fromkeys(form["schema"].get("properties", ()), False)
    for field in progress["completedFields"]:
        fields[field] = value_of(form["data"], field) is not None
    required = list(progress["requiredFields"])
    return Findings(fields, required, dict(validation["errors"]), dict(validation["warnings"]))


def completion(counted: Collection[str], completed: Iterable[str]) -> int:
    return 100 * len(set(completed).intersection(counted)) // len(counted) if counted else 0
