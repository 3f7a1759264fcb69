"""The `validation`, `progress` and `review` that a form shows to clients."""

from collections.abc import Collection, Iterable, Mapping

from sessionwire.protocol.state import Form, Progress, Review, Validation

from ..data.fields import parents
from ..data.values import value_at
from .results import ValidationResult

_MAX_REVIEWED = 100  # With more fields to review, the whole form is named instead.


def with_validation(
    form: Form, result: ValidationResult, touched: Iterable[str], backend_errors: Mapping[str, str]
) -> Form:
    """A copy of the form that shows a validation result, with the backend's errors on top."""
    shown = dict.fromkeys([*touched, *backend_errors])
    errors = {**result.errors, **backend_errors}
    validation: Validation = {
        "errors": {field: text for field, text in errors.items() if field in shown},
        "warnings": {field: text for field, text in result.warnings.items() if field in shown},
        "touched": list(shown),
    }
    if form["status"] != "open":
        validation["errors"] = {}  # Nobody can edit a submitted form to fix errors.

    failing = {outer for field in errors for outer in (field, *parents(field))}
    done = [field for field, filled in result.fields.items() if filled and field not in failing]
    # Fields keep their places in the list, so that a change makes a short patch.
    still_done = filter(set(done).__contains__, form["progress"]["completedFields"])
    progress: Progress = {
        **form["progress"],
        "requiredFields": result.required,
        "completedFields": list(dict.fromkeys([*still_done, *done])),
        "completion": completion(result.required or result.fields, done),
    }
    return {**form, "validation": validation, "progress": progress}


def last_result(form: Form) -> ValidationResult:
    """The result that a form already shows, for when it can't be validated again."""
    validation, progress = form["validation"], form["progress"]
    fields = dict.fromkeys(form["schema"].get("properties", ()), False)
    for field in progress["completedFields"]:
        fields[field] = value_at(form["data"], field) is not None
    errors, warnings = dict(validation["errors"]), dict(validation["warnings"])
    return ValidationResult(fields, list(progress["requiredFields"]), errors, warnings)


def completion(counted: Collection[str], completed: Iterable[str]) -> int:
    return 100 * len(set(completed).intersection(counted)) // len(counted) if counted else 0


def with_review(form: Form, review: dict[str, Review]) -> Form:
    new: Form = {**form, "review": review}
    if len(review) > _MAX_REVIEWED:
        new["review"] = {"": next(iter(review.values()))}
    elif not review:
        del new["review"]
    return new
