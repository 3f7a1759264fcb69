"""What a form's schema and its registered model together make of its data."""

from typing import Any

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.state import Form

from . import secrets, wording
from .assessment import Assessment, Findings
from .blaming import Blamed, blame
from .definitions import Model, registered_forms
from .paths import parents
from .progress import shown_findings
from .quoting import quoting_messages
from .records import Notes
from .schema import Schema
from .transaction import Transaction

CRASHED = "Something went wrong while checking your answers. Look them over and try again."


def model_of(tx: Transaction, form: Form) -> Model | None:
    registered = registered_forms(tx).get(form["formType"])
    return registered.model if registered else None


class Judgement(Assessment):
    """The schema's errors, and the model's for the fields that the schema has no quarrel with."""

    def __init__(
        self, tx: Transaction, form: Form, notes: Notes, schema: Schema, data: dict[str, Any]
    ) -> None:
        super().__init__(schema, data)
        self.model_errors: dict[str, str] = {}
        if not (model := model_of(tx, form)) or not (faults := model(self.submitted)):
            return
        markings = [*notes["marks"], *secrets.markings_of(schema, notes)]
        quoting = quoting_messages(model, faults, self.submitted, markings)
        failing = {outer for field in self.errors for outer in ("", field, *parents(field))}
        for each in blame(faults, schema.shape, self.submitted):
            field, fault = self.field_in_draft(each.field), each.fault
            if field not in failing and not (failing and fault.kind == "missing"):
                self.model_errors.setdefault(field, _text(each, fault.text in quoting))
        self.errors |= self.model_errors


def best_judgement(tx: Transaction, form: Form, notes: Notes, schema: Schema) -> Findings:
    """For what can't be refused: a form that is past a limit goes by what it already shows."""
    try:
        return Judgement(tx, form, notes, schema, secrets.whole_data(form, notes))
    except SessionwireError:
        return shown_findings(form)


def _text(blamed: Blamed, may_quote: bool) -> str:
    fault = blamed.fault
    if fault.kind == "crashed":
        return CRASHED
    if fault.wording != "standard" and fault.text and not may_quote:
        return fault.text
    messages = (part.keywords.get("x-message") for part in blamed.shape.parts)
    # A field that is missing, but not in this form's schema, leaves its fault to the one above.
    is_clear = not may_quote and not (fault.kind == "missing" and blamed.value is not None)
    fallback = (is_clear and fault.text) or wording.unclear(blamed.field)
    return next(filter(None, messages), fallback)
