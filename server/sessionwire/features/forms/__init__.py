"""Forms: drafts that are checked against a JSON Schema as people type, and submitted once."""

from collections.abc import Callable
from typing import Any

from sessionwire.kernel.transaction import NewEvent, Transaction
from sessionwire.protocol import ops
from sessionwire.protocol.queries import FormQuery, Query, SecretsQuery

from . import editing, lifecycle, submitting
from .lifecycle import timers
from .schema import Schema
from .scrubbing import scrub

RULES: dict[type[ops.Op], Callable[[Transaction, Any], NewEvent | None]] = {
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
}
QUERIES: dict[type[Query], Callable[[Transaction, Any], Any]] = {
    FormQuery: lifecycle.read,
    SecretsQuery: lifecycle.read_secrets,
}

__all__ = ["QUERIES", "RULES", "Schema", "scrub", "timers"]
