"""The short way to set a field that stands alone. It leaves the form as the long way would."""

from typing import Any

from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .answers import answered
from .assessment import assess_alone
from .progress import completion
from .schema import Schema
from .transaction import Transaction


def set_standalone(
    tx: Transaction, form: Form, schema: Schema, field: str, value: Any
) -> int | None:
    """Returns the form's completion, or None if nothing changed."""
    form_id, validation, progress = form["id"], form["validation"], form["progress"]
    changes = not same(form["data"].get(field), value)
    if field not in validation["touched"]:
        tx.add(("forms", form_id, "validation", "touched"), field)
    elif not changes:
        return None
    if changes:
        _put(tx, ("forms", form_id, "data", field), value)
    tx.set(("forms", form_id, "lastUpdatedAt"), tx.now)

    answer = answered(value)
    error, warning = assess_alone(schema, field, answer)
    if error != validation["errors"].get(field):
        _put(tx, ("forms", form_id, "validation", "errors", field), error)
    if warning != validation["warnings"].get(field):
        _put(tx, ("forms", form_id, "validation", "warnings", field), warning)

    completed = progress["completedFields"]
    is_complete = answer is not None and error is None
    if is_complete == (field in completed):
        return progress["completion"]
    if is_complete:
        tx.add(("forms", form_id, "progress", "completedFields"), field)
    else:
        tx.delete(("forms", form_id, "progress", "completedFields", completed.index(field)))
    percent = completion(progress["requiredFields"] or schema.standalone, {field} ^ set(completed))
    if percent != progress["completion"]:
        tx.set(("forms", form_id, "progress", "completion"), percent)
    return percent


def _put(tx: Transaction, path: tuple[str, ...], value: Any) -> None:
    if value is None:
        tx.delete(path)
    else:
        tx.set(path, value)
